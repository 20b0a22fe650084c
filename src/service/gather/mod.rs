//! `gather_posts`: searches, fetches the top threads, and returns their highest-scoring posts.

mod archive;
mod budget_allocator;
mod excerpt;
mod fetch;
mod pages;
mod post_scorer;
mod request;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Serialize;

use super::budget::{self, count_json_chars};
use super::fetch::context::ProgressCallback;
use super::search::format_low_confidence_note;
use super::views::{PostView, ThreadView, UNTRUSTED_TEXT_NOTICE, format_count};
use super::{SearchFilter, SearchOutput, Service};
use crate::model::Thread;
use crate::search::{Confidence, Hit, MatchKind};
use crate::util::cancellation::CancellationToken;
use fetch::FetchReport;
use post_scorer::{PostScorer, RankedPosts};
use request::MAX_THREADS;
pub use request::{GatherArguments, GatherRequest};

/// With a smaller budget per thread, only its metadata would fit, and no post text.
const MIN_CHARS_PER_THREAD: usize = 600;
/// Without a high-confidence hit, this many hits may get requests and text, as a reply may answer.
const MAX_FALLBACK_THREADS: usize = 3;
const MIN_FALLBACK_COVERAGE: f32 = 0.35;

#[derive(Debug, Serialize, JsonSchema)]
pub struct GatherResult {
    pub notice: &'static str,
    /// What the index holds and lacks. It comes first so that a cut reply keeps it.
    pub coverage: String,
    /// The suffix of `coverage` that names the boards consulted on the forum. Summaries keep it.
    #[serde(skip)]
    pub live_coverage: String,
    /// The filter that `coverage` describes, including the query's board operators.
    #[serde(skip)]
    pub filter: SearchFilter,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The spelling that was also searched, for a typo or pinyin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub corrected_query: Option<String>,
    pub threads: Vec<GatheredThread>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct GatheredThread {
    #[serde(flatten)]
    pub thread: ThreadView,
    #[serde(rename = "match")]
    pub kind: MatchKind,
    pub confidence: Confidence,
    /// The alternative that found the thread, if `query` did not. `match` refers to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched_query: Option<String>,
    /// The words that a partial match lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// The most useful ones, in order of floor. A low-confidence thread usually has none.
    pub posts: Vec<PostView>,
}

/// A search hit with its stored thread.
struct CandidateThread {
    hit: Hit,
    thread: Thread,
}

/// The hits of `output`, in rank order within each group.
struct Selection {
    /// These get requests and post text.
    candidates: Vec<CandidateThread>,
    /// These are given as a title and a link.
    listed_hits: Vec<Hit>,
}

/// Selects the high-confidence hits or, if there are none, the closest few.
fn select_threads(output: &mut SearchOutput) -> Result<Selection> {
    let hits = std::mem::take(&mut output.page.hits);
    let has_high_hit = hits.iter().any(|hit| hit.confidence == Confidence::High);
    let mut selection = Selection { candidates: Vec::new(), listed_hits: Vec::new() };
    for (rank, hit) in hits.into_iter().enumerate() {
        let is_fallback = !has_high_hit
            && (rank == 0 || rank < MAX_FALLBACK_THREADS && hit.coverage >= MIN_FALLBACK_COVERAGE);
        if hit.confidence == Confidence::High || is_fallback {
            let thread = output.snapshot.read_thread_at(hit.address)?;
            selection.candidates.push(CandidateThread { hit, thread });
        } else {
            selection.listed_hits.push(hit);
        }
    }
    Ok(selection)
}

impl GatheredThread {
    /// Builds a view with no posts.
    fn new(thread: ThreadView, hit: &Hit) -> GatheredThread {
        GatheredThread {
            thread,
            kind: hit.kind,
            confidence: hit.confidence,
            matched_query: hit.matched_query.clone(),
            missing: hit.missing.clone(),
            posts: Vec::new(),
        }
    }
}

impl Service {
    pub fn gather_posts(
        &self,
        request: &GatherRequest,
        cancel: &CancellationToken,
        on_progress: ProgressCallback,
    ) -> Result<GatherResult> {
        let mut wordings = request.alternatives.iter().chain([&request.query]);
        ensure!(
            request.similar_to.is_some() || wordings.any(|text| !text.trim().is_empty()),
            "the query is empty; give `query` or `similar_to`"
        );
        ensure!(
            (1..=MAX_THREADS).contains(&request.max_threads),
            "max_threads must be from 1 to {MAX_THREADS}"
        );
        let max_chars = budget::validate_max_chars(request.max_chars)?;
        let thread_limit =
            (request.max_threads as usize).min((max_chars / MIN_CHARS_PER_THREAD).max(1));
        let search_request = request.to_search_request(thread_limit);
        let (mut output, selection, report) = if request.fetch && !self.is_demo() {
            self.fetch_selection(&search_request, cancel, on_progress)?
        } else {
            let (output, selection) =
                self.select_readable_threads(&search_request, cancel, |_| false, |_| false)?;
            let mut report = FetchReport::default();
            let incomplete_count = selection
                .candidates
                .iter()
                .filter(|candidate| candidate.thread.has_unfetched_posts())
                .count();
            if incomplete_count > 0 && !self.is_demo() {
                let incomplete_count = format_count(incomplete_count as u64, "thread");
                report.notes.push(format!(
                    "Fetching is off, so posts of {incomplete_count} may be missing."
                ));
            }
            (output, selection, report)
        };
        let (Selection { candidates, listed_hits }, mut notes) = (selection, report.notes);
        if candidates.is_empty() && listed_hits.is_empty() {
            output = self.add_no_hits_note(output)?;
        }
        let scorer = PostScorer::new(&output.matcher);
        let mut ranked_threads: Vec<_> =
            (candidates.iter().map(|candidate| scorer.rank_posts(candidate)))
                .chain(listed_hits.iter().map(RankedPosts::from_title))
                .collect();
        // A fetched reply can raise the confidence of a thread.
        ranked_threads.sort_by_key(|ranked| ranked.thread_view.confidence);
        let confidences = ranked_threads.iter().map(|ranked| ranked.thread_view.confidence);
        notes.extend(format_low_confidence_note(confidences, &search_request));
        let snapshot = self.store.load_snapshot()?;
        let mut coverage = self.describe_coverage(&snapshot, &SearchFilter::from(&output.request));
        let live_coverage =
            report.discovery.describe_sources().map_or_default(|text| format!(" {text}"));
        coverage += &live_coverage;
        let notes = [&output.notes[..], &notes].concat();
        let build_result = |threads, omitted_note: Option<String>| GatherResult {
            notice: UNTRUSTED_TEXT_NOTICE,
            coverage: coverage.clone(),
            live_coverage: live_coverage.clone(),
            filter: SearchFilter::from(&output.request),
            notes: notes.iter().cloned().chain(omitted_note).collect(),
            corrected_query: output.corrected_query.clone(),
            threads,
        };
        let max_length_note = budget_allocator::OmittedCounts::MAX.format_note(true);
        let available_chars =
            max_chars.saturating_sub(count_json_chars(&build_result(Vec::new(), max_length_note)));
        let (threads, omitted) =
            budget_allocator::allocate_budget(&ranked_threads, &output.matcher, available_chars);
        Ok(build_result(threads, omitted.format_note(output.page.has_more)))
    }
}
