//! The sequence of tiers that a search runs until its page is full.

use anyhow::Result;

use super::candidates::CandidateGenerator;
use crate::search::MatchKind;
use crate::search::query::{Clause, ConditionId, FeatureSource, Plan};

/// A conjunction of conditions. Its hits rank below those of every earlier tier.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tier {
    pub kind: MatchKind,
    pub required: Vec<ConditionId>,
}

impl Tier {
    /// Whether every document with a score is a candidate.
    pub(crate) fn is_unconstrained(&self) -> bool {
        self.kind == MatchKind::Partial && self.required.is_empty()
    }
}

/// Returns the distinct tiers in rank order. Without scoring there is only one.
pub(crate) fn list_tiers(plan: &Plan, is_scored: bool, exact_only: bool) -> Vec<Tier> {
    let build_tier = |kind, select: fn(&Clause) -> ConditionId| Tier {
        kind,
        required: plan.list_conditions(select),
    };
    let mut tiers = vec![
        build_tier(MatchKind::Exact, |clause| clause.marked),
        build_tier(MatchKind::Exact, |clause| clause.whole_word),
        build_tier(MatchKind::Exact, |clause| clause.literal),
    ];
    if !exact_only {
        tiers.push(build_tier(MatchKind::Equivalent, |clause| clause.equivalent));
    }
    if !is_scored {
        return tiers.split_off(tiers.len() - 1);
    }
    if !exact_only && plan.allows_partial {
        tiers.push(Tier {
            kind: MatchKind::Partial,
            required: plan.list_mandatory_conditions().collect(),
        });
    }
    tiers.dedup_by(|next, previous| next.required == previous.required);
    tiers
}

/// For a query of two keywords, returns a partial tier that requires the rarer one. Its hits would
/// mostly lead anyway, and scoring them is much cheaper than scoring every post.
pub(crate) fn find_rarer_keyword_tier(generator: &CandidateGenerator) -> Result<Option<Tier>> {
    let (clauses, relaxed) = (&generator.plan.clauses, generator.plan.get_relaxed_query());
    let is_keyword_pair = clauses.len() == 2
        && clauses.iter().all(|clause| clause.is_optional)
        && relaxed.content_words.len() == 2
        && !relaxed.is_question;
    let mut frequencies = Vec::new();
    for clause in clauses.iter().filter(|_| is_keyword_pair) {
        let doc_freq = generator.count_feature_docs(&FeatureSource::Clause(clause.equivalent))?;
        frequencies.push((doc_freq, clause.equivalent));
    }
    let rarer = frequencies.into_iter().min().filter(|&(doc_freq, _)| doc_freq > 0);
    Ok(rarer.map(|(_, condition)| Tier { kind: MatchKind::Partial, required: vec![condition] }))
}
