//! Search results, prepared for rendering.

use std::sync::Arc;

use anyhow::Result;

use super::list::ListState;
use crate::search::{Matcher, Snippet};
use crate::service::{HitView, SearchRequest, Service};
use crate::util::cancellation::CancellationToken;

pub(crate) struct HitRow {
    pub hit: HitView,
    pub title: Snippet,
    /// The hit's snippet, with a leading title stripped.
    pub passage: Snippet,
}

impl HitRow {
    fn new(hit: HitView, matcher: &Matcher) -> HitRow {
        let (title, snippet) = (&hit.thread.title, &hit.snippet);
        let (prefix, _) = snippet.text.split_once(" | ").unwrap_or_default();
        let is_title = |text: &str| text.split_whitespace().eq(title.split_whitespace());
        let prefix_len = match snippet.text.strip_prefix(&format!("{title} | ")) {
            _ if hit.floor.is_none() && is_title(&snippet.text) => snippet.text.len(),
            Some(suffix) => snippet.text.len() - suffix.len(),
            None if !prefix.is_empty() && is_title(prefix) => prefix.len() + " | ".len(),
            None => 0,
        };
        let highlights =
            snippet.highlights.iter().filter(|highlight| highlight.start >= prefix_len);
        let passage = Snippet {
            text: snippet.text[prefix_len..].to_owned(),
            highlights: highlights
                .map(|highlight| highlight.start - prefix_len..highlight.end - prefix_len)
                .collect(),
        };
        let title =
            Snippet { highlights: matcher.find_highlights(title, hit.kind), text: title.clone() };
        HitRow { hit, title, passage }
    }

    pub(crate) fn height(&self) -> usize {
        1 + usize::from(!self.passage.text.is_empty())
    }
}

/// The result pages loaded so far for one search.
pub(crate) struct HitList {
    pub rows: Vec<HitRow>,
    pub selection: ListState,
    pub matcher: Arc<Matcher>,
    pub notes: Vec<String>,
    pub coverage: String,
    pub coverage_summary: String,
    pub next_offset: Option<u32>,
    pub is_index_empty: bool,
}

impl HitList {
    pub(crate) fn run_search(
        service: &Service,
        request: &SearchRequest,
        cancel: &CancellationToken,
    ) -> Result<HitList> {
        let is_index_empty = service.is_index_empty()?;
        let result = service.search(request, cancel)?;
        let (_, mut matcher) = service.compile_query(&request.query, &mut Vec::new())?;
        // A corrected spelling is highlighted too.
        for wording in result.hits.iter().filter_map(|hit| hit.matched_query.as_deref()) {
            matcher.add_alternative(wording);
        }
        Ok(HitList {
            rows: result.hits.into_iter().map(|hit| HitRow::new(hit, &matcher)).collect(),
            selection: ListState::default(),
            matcher: Arc::new(matcher),
            notes: result.notes,
            coverage: result.coverage,
            coverage_summary: service.summarize_coverage(&result.filter)?,
            next_offset: result.next_offset,
            is_index_empty,
        })
    }

    /// Appends `page`, dropping duplicates caused by an index commit between the two searches.
    pub(crate) fn append_page(&mut self, mut page: HitList) {
        page.rows.retain(|new_row| {
            self.rows.iter().all(|row| row.hit.thread_key() != new_row.hit.thread_key())
        });
        self.rows.append(&mut page.rows);
        self.next_offset = page.next_offset;
    }

    pub(crate) fn get_selected_row(&self) -> Option<&HitRow> {
        self.rows.get(self.selection.selected)
    }
}
