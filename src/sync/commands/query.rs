//! `sync query`: fetches all posts of a query's top hits.

use anyhow::Result;

use crate::forum::{TitleSearchPlan, TitleSearchSummary};
use crate::model::{ANONYMOUS_BOARD, BoardName, ThreadRef};
use crate::sync::crawler::Crawler;
use crate::sync::frontier::FetchTask;
use crate::sync::{SyncJob, SyncReport, Syncer};

/// Where `sync query` looks for threads that the index lacks.
pub struct QueryDiscovery {
    pub plan: TitleSearchPlan,
    /// The searches that `plan` requires may exceed this.
    pub max_searches: u32,
    /// A guest fetches their feeds instead.
    pub feed_boards: Vec<BoardName>,
}

impl Syncer<'_> {
    /// `find_hits` returns the ranked hits in the latest commit. Hits are fetched even if marked
    /// complete, as they may have new replies that no listing has reported.
    pub fn sync_query(
        &self,
        discovery: QueryDiscovery,
        find_hits: impl FnOnce() -> Result<Vec<ThreadRef>>,
    ) -> Result<SyncReport> {
        self.run_job(SyncJob::Query, |crawler| {
            crawler.reject_forgotten_boards()?;
            if crawler.is_logged_in {
                crawler.search_titles(discovery.plan, discovery.max_searches)?;
            } else {
                for board in &discovery.feed_boards {
                    crawler.fetch_first_posts_from_feed(board)?;
                }
            }
            let coverage = &crawler.flush_writer()?.coverage;
            let (hits, out_of_scope): (Vec<_>, Vec<_>) =
                find_hits()?.into_iter().partition(|hit| crawler.is_in_scope(&hit.board, coverage));
            if !out_of_scope.is_empty() {
                let note = format!("Hits on {ANONYMOUS_BOARD} are read only if --board names it.");
                crawler.lock_report().notes.push(note);
            } else if hits.is_empty() {
                let note = "No known thread matches. `byr-mcp sync history` and `sync public` add \
                    titles; with a login, --board chooses whose titles are searched on the forum.";
                crawler.lock_report().notes.push(note.into());
            }
            for hit in hits.iter().filter(|hit| crawler.is_inaccessible(&hit.board, coverage)) {
                let access = coverage.boards.get(&hit.board).and_then(|board| board.access);
                crawler
                    .lock_report()
                    .unreadable_boards
                    .extend(access.map(|access| (hit.board.clone(), access)));
            }
            let hits: Vec<_> = hits.into_iter().map(FetchTask::without_priority).collect();
            crawler.fetch_threads_with_progress("Reading hits", &hits).map(drop)
        })
    }
}

impl Crawler<'_> {
    fn search_titles(&self, mut plan: TitleSearchPlan, max_searches: u32) -> Result<()> {
        let (mut search_count, mut searched_boards) = (0, Vec::new());
        while (search_count < max_searches || plan.has_required_search())
            && let Some(search) = plan.select_next_search()
        {
            self.emit_progress(
                "Searching titles",
                search_count as usize,
                max_searches.max(search_count + 1) as usize,
                "searches",
            );
            search_count += 1;
            match search.send_request(self.forum, self.context) {
                Ok(list) => {
                    if !searched_boards.contains(&search.board.to_string()) {
                        searched_boards.push(search.board.to_string());
                    }
                    plan.record_result(search, TitleSearchSummary::from_page(&list));
                    self.store_changed_rows(list, None)?;
                }
                Err(error) => {
                    let location = format!("the title search on {}", search.board);
                    self.handle_fetch_error(Some(&search.board), location, error)?;
                    plan.remove_board(&search.board);
                }
            }
        }
        if !searched_boards.is_empty() {
            let note = format!("Titles were searched on {}.", searched_boards.join(", "));
            self.lock_report().notes.push(note);
        }
        Ok(())
    }
}
