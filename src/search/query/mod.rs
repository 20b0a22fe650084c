//! From query text to a plan: lexer, parser, syntax tree, and compilation to conditions.

mod conditions;
mod features;
mod lexer;
mod parser;
mod pattern;
mod plan;
mod related;
mod relaxed;
mod stop_words;
mod synonyms;
mod syntax_tree;
mod terms;

pub(crate) use conditions::{Condition, ConditionId};
pub(crate) use features::{Feature, FeatureSource, build_full_match_features};
pub(crate) use lexer::{Token, tokenize_query};
pub(crate) use pattern::{IndexTerm, Pattern};
pub(crate) use plan::{Clause, Plan, is_personal_name};
pub(crate) use stop_words::{is_sentence_stop_word, is_stop_word};
pub use synonyms::{SynonymMap, SynonymParseError};
pub use syntax_tree::{Expression, Query, Term};
