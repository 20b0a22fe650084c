//! A compiled query: for each clause, the condition that it has in each tier.

use std::sync::{Arc, OnceLock};

use super::conditions::{Condition, ConditionArena, ConditionId, ExpansionLevel};
use super::pattern::Pattern;
use super::relaxed::RelaxedQuery;
use super::stop_words::is_stop_word;
use super::synonyms::SynonymMap;
use super::syntax_tree::{Expression, Query};
use crate::text::{UnigramKind, classify_char, is_han};

/// One top-level clause, with its conditions from the strictest to the loosest.
pub(crate) struct Clause {
    /// As reported in a hit's `missing`.
    pub raw_text: String,
    pub marked: ConditionId,
    pub whole_word: ConditionId,
    pub literal: ConditionId,
    /// The literal, its spelling variants and its synonyms.
    pub equivalent: ConditionId,
    /// A term names a vocabulary group, such as 外企.
    pub is_group: bool,
    pub is_optional: bool,
    pub is_stop_word: bool,
}

pub(crate) struct Plan {
    conditions: ConditionArena,
    pub clauses: Vec<Clause>,
    /// Matches the posts that the query's negated clauses remove.
    pub exclusion: ConditionId,
    pub allows_partial: bool,
    pub query: Query,
    /// The text of `query` as typed, if it is an alternative.
    pub alternative_text: Option<String>,
    relaxed_query: OnceLock<RelaxedQuery>,
}

impl Plan {
    pub(crate) fn new(query: &Query, synonyms: &Arc<SynonymMap>) -> Plan {
        let negated_expansion = if query.has_literal_exclusions {
            ExpansionLevel::Literal
        } else {
            ExpansionLevel::Spellings
        };
        let mut conditions = ConditionArena::new(synonyms.clone(), negated_expansion);
        let mut clauses = Vec::new();
        for expression in &query.clauses {
            let mut compile = |expansion| conditions.compile_expression(expression, expansion);
            let terms = expression.list_terms();
            clauses.push(Clause {
                raw_text: Vec::from_iter(terms.iter().map(|term| &*term.raw_text)).join(" OR "),
                marked: compile(ExpansionLevel::Marked),
                whole_word: compile(ExpansionLevel::WholeWord),
                literal: compile(ExpansionLevel::Literal),
                equivalent: compile(ExpansionLevel::Synonyms),
                is_group: terms.iter().any(|term| synonyms.is_group(&term.text)),
                is_optional: expression.is_optional(),
                is_stop_word: terms.iter().all(|term| is_stop_word(&term.text)),
            });
        }
        for (index, pair) in query.clauses.windows(2).enumerate() {
            let Some(joined) = compile_joined_terms(&pair[0], &pair[1], &mut conditions) else {
                continue;
            };
            for clause in &mut clauses[index..index + 2] {
                clause.equivalent =
                    conditions.intern(Condition::Any(vec![clause.equivalent, joined]));
            }
        }
        let excluded = query.excluded.iter();
        let excluded = excluded
            .map(|operand| conditions.compile_expression(operand, negated_expansion))
            .collect();
        let is_single_name = matches!(&query.clauses[..], [Expression::Term(term)]
            if is_personal_name(&term.text, synonyms));
        Plan {
            allows_partial: !is_single_name && clauses.iter().any(|clause| clause.is_optional),
            exclusion: conditions.intern(Condition::Any(excluded)),
            conditions,
            clauses,
            query: query.clone(),
            alternative_text: None,
            relaxed_query: OnceLock::new(),
        }
    }

    /// Built on first use, because it loads jieba's dictionary and only the partial tier needs it.
    pub(crate) fn get_relaxed_query(&self) -> &RelaxedQuery {
        self.relaxed_query
            .get_or_init(|| RelaxedQuery::new(&self.query, &self.clauses, self.conditions.clone()))
    }

    pub(crate) fn get_condition(&self, id: ConditionId) -> &Condition {
        let condition = self.conditions.get(id);
        condition.or_else(|| self.get_relaxed_query().conditions.get(id)).expect("interned id")
    }

    /// Evaluates a condition, calling `match_leaf` with the id and patterns of each leaf reached.
    pub(crate) fn evaluate_condition<E>(
        &self,
        id: ConditionId,
        match_leaf: &impl Fn(ConditionId, &[Pattern]) -> Result<bool, E>,
    ) -> Result<bool, E> {
        let (operands, short_circuit_value) = match self.get_condition(id) {
            Condition::Patterns(patterns) => return match_leaf(id, patterns),
            Condition::Not(operand) => return Ok(!self.evaluate_condition(*operand, match_leaf)?),
            Condition::Any(operands) => (operands, true),
            Condition::All(operands) => (operands, false),
        };
        for &operand in operands {
            if self.evaluate_condition(operand, match_leaf)? == short_circuit_value {
                return Ok(short_circuit_value);
            }
        }
        Ok(!short_circuit_value)
    }

    /// Returns the leaves of a condition that are not negated, each with its patterns.
    pub(crate) fn list_leaves(&self, id: ConditionId) -> Vec<(ConditionId, &[Pattern])> {
        match self.get_condition(id) {
            Condition::Patterns(patterns) => vec![(id, patterns)],
            Condition::Any(operands) | Condition::All(operands) => {
                operands.iter().flat_map(|&operand| self.list_leaves(operand)).collect()
            }
            Condition::Not(_) => Vec::new(),
        }
    }

    /// Returns the patterns of a condition that are not negated.
    pub(crate) fn list_patterns(&self, id: ConditionId) -> Vec<&Pattern> {
        self.list_leaves(id).into_iter().flat_map(|(_, patterns)| patterns).collect()
    }

    pub(crate) fn get_synonyms(&self) -> &Arc<SynonymMap> {
        &self.conditions.synonyms
    }

    /// Returns one condition per clause.
    pub(crate) fn list_conditions(&self, select: fn(&Clause) -> ConditionId) -> Vec<ConditionId> {
        self.clauses.iter().map(select).collect()
    }

    /// Returns the conditions that a partial hit must also satisfy.
    pub(crate) fn list_mandatory_conditions(&self) -> impl Iterator<Item = ConditionId> {
        self.clauses.iter().filter(|clause| !clause.is_optional).map(|clause| clause.equivalent)
    }
}

/// Compiles consecutive terms that may be one spaced term: `spring boot`, `27 届`.
fn compile_joined_terms(
    left: &Expression,
    right: &Expression,
    conditions: &mut ConditionArena,
) -> Option<ConditionId> {
    use UnigramKind::{Character, Digits, Letters};
    let (left, right) = (left.as_term()?, right.as_term()?);
    let left_kind = classify_char(left.text.chars().next_back()?)?;
    let right_kind = classify_char(right.text.chars().next()?)?;
    let is_joinable = matches!((left_kind, right_kind), (Letters, Letters) | (Digits, Character))
        && !(left.is_quoted || right.is_quoted)
        && left.title_only == right.title_only;
    is_joinable
        .then(|| conditions.compile_variants(&[&*left.text, &right.text].concat(), left.title_only))
}

/// Whether `text` is a common surname and one or two characters. 高数书 is not, because it starts
/// with a word of `synonyms`.
pub(crate) fn is_personal_name(text: &str, synonyms: &SynonymMap) -> bool {
    const SURNAMES: &str = "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗高郑梁谢宋唐许韩邓冯曹彭曾肖田董潘袁蔡蒋余\
        于杜叶程魏苏吕丁任卢姚沈钟姜崔谭陆范汪廖石金韦贾夏付方邹熊白孟秦邱侯江尹薛闫雷龙黎史陶贺毛段郝顾龚邵万\
        覃武钱戴严欧莫孔向常汤康易乔赖文施洪辛柯庄傅温樊殷葛倪俞聂章鲁岳翟詹耿焦祝毕齐";
    const DOUBLE_SURNAMES: [&str; 8] =
        ["欧阳", "司马", "上官", "诸葛", "司徒", "皇甫", "夏侯", "慕容"];
    let first_name = DOUBLE_SURNAMES.iter().find_map(|surname| text.strip_prefix(surname));
    let first_name = first_name.or_else(|| text.strip_prefix(|c| SURNAMES.contains(c)));
    first_name.is_some_and(|name| (1..=2).contains(&name.chars().count()))
        && text.chars().all(is_han)
        && !text.char_indices().any(|(end, _)| synonyms.contains(&text[..end]))
}
