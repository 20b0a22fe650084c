//! The analyzer shared by the index, the query and the highlighter. It does no I/O.
//!
//! The output of `fold`, `split_unigrams`, `for_each_bigram`, `Segmenter` and `extract_own_text` is
//! indexed, so a change to any of them changes the format. `variants` applies only at query time.

mod bigrams;
mod markup;
mod normalizer;
mod post;
mod sanitize;
mod segmenter;
mod unigrams;
mod variants;

pub use bigrams::{for_each_bigram, format_spaced_bigram};
pub use normalizer::{NormalizedText, fold, fold_into};
pub use post::{extract_own_text, is_filler, shorten_quotations};
pub use sanitize::{decode_emoji, sanitize_json, sanitize_text, truncate_chars};
pub use segmenter::{Segmenter, split_trigrams};
pub use unigrams::{Unigram, UnigramKind, classify_char, find_term, is_han, split_unigrams};
pub use variants::{find_matches_ignoring_spacing, list_spellings, remove_spacing};
