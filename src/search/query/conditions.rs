//! Compiles expressions to Boolean conditions over patterns.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::pattern::{Pattern, PatternKind};
use super::synonyms::SynonymMap;
use super::syntax_tree::{Expression, Term};
use crate::text::list_spellings;

/// An index into a [`ConditionArena`].
pub(crate) type ConditionId = usize;

#[derive(Clone, PartialEq)]
pub(crate) enum Condition {
    /// A leaf: any of the patterns matches the post or a title of its thread.
    Patterns(Arc<[Pattern]>),
    Any(Vec<ConditionId>),
    All(Vec<ConditionId>),
    Not(ConditionId),
}

/// What a term matches. Each level includes the ones before it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ExpansionLevel {
    /// The term with its wrapping marks, if it has any.
    Marked,
    WholeWord,
    Literal,
    Spellings,
    Synonyms,
}

/// Interns conditions, so that equal ones have equal ids.
#[derive(Clone)]
pub(crate) struct ConditionArena {
    conditions: Vec<Condition>,
    pub synonyms: Arc<SynonymMap>,
    /// The expansion of negated terms, which is the same in every tier.
    pub negated_expansion: ExpansionLevel,
}

impl ConditionArena {
    pub(crate) fn new(
        synonyms: Arc<SynonymMap>,
        negated_expansion: ExpansionLevel,
    ) -> ConditionArena {
        ConditionArena { conditions: Vec::new(), synonyms, negated_expansion }
    }

    pub(crate) fn get(&self, id: ConditionId) -> Option<&Condition> {
        self.conditions.get(id)
    }

    pub(crate) fn intern(&mut self, condition: Condition) -> ConditionId {
        if let Condition::Any(operands) | Condition::All(operands) = &condition
            && let [only] = operands[..]
        {
            return only;
        }
        self.conditions.iter().position(|existing| *existing == condition).unwrap_or_else(|| {
            self.conditions.push(condition);
            self.conditions.len() - 1
        })
    }

    pub(crate) fn intern_patterns(
        &mut self,
        patterns: impl IntoIterator<Item = Pattern>,
    ) -> ConditionId {
        self.intern(Condition::Patterns(patterns.into_iter().collect()))
    }

    pub(crate) fn compile_expression(
        &mut self,
        expression: &Expression,
        expansion: ExpansionLevel,
    ) -> ConditionId {
        let mut compile_operands = |operands: &[Expression]| {
            operands.iter().map(|operand| self.compile_expression(operand, expansion)).collect()
        };
        let condition = match expression {
            Expression::Term(term) => return self.compile_term(term, expansion),
            Expression::And(operands) => Condition::All(compile_operands(operands)),
            Expression::Or(operands) => Condition::Any(compile_operands(operands)),
            Expression::Not(operand) => {
                Condition::Not(self.compile_expression(operand, self.negated_expansion))
            }
        };
        self.intern(condition)
    }

    fn compile_term(&mut self, term: &Term, expansion: ExpansionLevel) -> ConditionId {
        let (kind, text) = match (expansion, &term.marked_text) {
            (ExpansionLevel::Marked, Some(marked_text)) => (PatternKind::Literal, marked_text),
            (ExpansionLevel::Marked | ExpansionLevel::WholeWord, _) => {
                (PatternKind::WholeWord, &term.text)
            }
            _ => (PatternKind::Literal, &term.text),
        };
        let literal = self.intern_patterns([Pattern::new(kind, text, term.title_only)]);
        if term.is_quoted
            || !matches!(expansion, ExpansionLevel::Spellings | ExpansionLevel::Synonyms)
        {
            return literal;
        }
        // A separate leaf, so that the literal's documents are computed once for all tiers.
        let spellings = self.expand_text(text, expansion);
        let variants = self.intern_patterns(spellings.iter().map(|spelling| {
            let kind = if spelling == text { PatternKind::Respaced } else { PatternKind::Variant };
            Pattern::new(kind, spelling, term.title_only)
        }));
        self.intern(Condition::Any(vec![literal, variants]))
    }

    /// Compiles every spelling and synonym of `text`, including itself, as a `Variant`.
    pub(crate) fn compile_variants(&mut self, text: &str, title_only: bool) -> ConditionId {
        let spellings = self.expand_text(text, ExpansionLevel::Synonyms);
        self.intern_patterns(
            spellings
                .iter()
                .map(|spelling| Pattern::new(PatternKind::Variant, spelling, title_only)),
        )
    }

    fn expand_text(&self, text: &str, expansion: ExpansionLevel) -> BTreeSet<String> {
        let spellings = list_spellings(text);
        let mut expanded = BTreeSet::new();
        if expansion == ExpansionLevel::Synonyms {
            let synonyms =
                spellings.iter().flat_map(|spelling| self.synonyms.list_synonyms(spelling));
            expanded.extend(synonyms.flat_map(list_spellings));
        }
        expanded.extend(spellings);
        expanded
    }
}
