//! A parsed query.

use std::fmt;

use crate::model::ThreadRef;
use crate::text::fold;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    /// A full match satisfies every clause. No clause is an `And` or a `Not`.
    pub clauses: Vec<Expression>,
    /// A match satisfies none of these.
    pub excluded: Vec<Expression>,
    /// The raw values of `board:` and `-board:`.
    pub boards: Vec<String>,
    pub excluded_boards: Vec<String>,
    /// The threads named by URL. If there are any, only they are searched.
    pub threads: Vec<ThreadRef>,
    pub excluded_threads: Vec<ThreadRef>,
    pub only_op: bool,
    /// Negated terms do not remove their spelling variants. Set for `exact_only`.
    pub has_literal_exclusions: bool,
    /// How ambiguous input was read, and what was ignored.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Term(Term),
    And(Vec<Expression>),
    Or(Vec<Expression>),
    Not(Box<Expression>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Term {
    pub raw_text: String,
    /// Normalized, without wrapping marks, and with at least one unigram.
    pub text: String,
    /// `text` with its wrapping marks, if they affect ranking.
    pub marked_text: Option<String>,
    pub is_quoted: bool,
    pub title_only: bool,
    /// It is an operand of an explicit `AND`.
    pub is_mandatory: bool,
}

impl Query {
    /// Whether the queries differ at most in their filters, and in what normalization removes.
    pub(in crate::search) fn has_same_terms(&self, other: &Query) -> bool {
        let normalize = |clauses: &[Expression]| -> Vec<_> {
            clauses.iter().map(|clause| fold(&clause.to_string())).collect()
        };
        normalize(&self.clauses) == normalize(&other.clauses) && self.excluded == other.excluded
    }
}

impl Expression {
    /// Flattens nested conjunctions. Returns `None` if there is no operand.
    pub(super) fn from_conjuncts(operands: Vec<Expression>) -> Option<Expression> {
        let flattened = operands.into_iter().flat_map(Expression::into_conjuncts);
        Expression::combine_operands(flattened, Expression::And)
    }

    /// Flattens nested disjunctions. Returns `None` if there is no operand.
    pub(super) fn from_disjuncts(operands: Vec<Expression>) -> Option<Expression> {
        let flattened = operands.into_iter().flat_map(|operand| match operand {
            Expression::Or(operands) => operands,
            other => vec![other],
        });
        Expression::combine_operands(flattened, Expression::Or)
    }

    fn combine_operands(
        operands: impl Iterator<Item = Expression>,
        operator: fn(Vec<Expression>) -> Expression,
    ) -> Option<Expression> {
        let mut distinct = Vec::new();
        for operand in operands {
            if !distinct.contains(&operand) {
                distinct.push(operand);
            }
        }
        if distinct.len() > 1 { Some(operator(distinct)) } else { distinct.pop() }
    }

    pub(super) fn into_conjuncts(self) -> Vec<Expression> {
        match self {
            Expression::And(operands) => operands,
            other => vec![other],
        }
    }

    pub(super) fn into_negation(self) -> Expression {
        match self {
            Expression::Not(operand) => *operand,
            other => Expression::Not(Box::new(other)),
        }
    }

    pub fn as_term(&self) -> Option<&Term> {
        match self {
            Expression::Term(term) => Some(term),
            _ => None,
        }
    }

    /// Returns the terms that are not under a `Not`.
    pub fn list_terms(&self) -> Vec<&Term> {
        match self {
            Expression::Term(term) => vec![term],
            Expression::And(operands) | Expression::Or(operands) => {
                operands.iter().flat_map(Expression::list_terms).collect()
            }
            Expression::Not(_) => Vec::new(),
        }
    }

    /// Whether a partial hit may lack this clause: only a term with no operator is optional.
    pub fn is_optional(&self) -> bool {
        self.as_term().is_some_and(|term| !(term.is_quoted || term.title_only || term.is_mandatory))
    }
}

/// Writes query syntax, with every compound expression in parentheses.
impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (operands, separator) = match self {
            Expression::Term(term) => {
                let field = if term.title_only { "title:" } else { "" };
                let quote = if term.is_quoted { "\"" } else { "" };
                return write!(f, "{field}{quote}{}{quote}", term.raw_text);
            }
            Expression::Not(operand) => return write!(f, "-{operand}"),
            Expression::And(operands) => (operands, " "),
            Expression::Or(operands) => (operands, " OR "),
        };
        let operands: Vec<_> = operands.iter().map(Expression::to_string).collect();
        write!(f, "({})", operands.join(separator))
    }
}
