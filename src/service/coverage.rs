//! Builds the coverage statement: what the index contains and lacks for given boards and dates.

use std::collections::BTreeSet;

use anyhow::Result;

use super::boards::list_all_boards;
use super::views::{format_board_list, format_count};
use super::{SearchFilter, Service};
use crate::index::{Snapshot, ThreadStats};
use crate::model::{ANONYMOUS_BOARD, AccessRestriction, BoardCoverage, BoardName, DateRange};

const EMPTY_INDEX_NOTE: &str = "The index is empty. gather_posts fills it from the forum as you ask; \
    so does `byr-mcp sync history` (top-ten titles, 2018 to 2024), `byr-mcp sync public` \
    (the latest posts) or `byr-mcp import FILE`.";
const DEMO_NOTE: &str = "These are made-up demo threads, and their links lead nowhere. For real ones, \
    run `byr-mcp sync history`.";
const DEMO_SUMMARY: &str = "These are made-up demo threads, and their links lead nowhere.";
const ALL_EXCLUDED_NOTE: &str = "Every requested board is excluded, so no thread was searched.";
const MAX_LISTED_BOARDS: usize = 3;

impl Service {
    /// Describes the index's coverage of the boards and dates of `filter`.
    pub fn describe_coverage(&self, snapshot: &Snapshot, filter: &SearchFilter) -> String {
        if self.is_demo() {
            return DEMO_NOTE.to_owned();
        }
        if snapshot.is_empty() {
            return EMPTY_INDEX_NOTE.to_owned();
        }
        let Some(scope) = CoverageScope::new(snapshot, filter) else {
            return ALL_EXCLUDED_NOTE.to_owned();
        };
        let sentences = [
            scope.describe_contents(),
            scope.describe_uncataloged_boards(),
            scope.describe_inaccessible_boards(),
            scope.describe_gaps(),
            scope.describe_unforgotten_threads(),
            scope.describe_freshness(),
        ];
        sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// Like [`Service::describe_coverage`], in one line. Only an empty index gets the next steps.
    pub fn summarize_coverage(&self, filter: &SearchFilter) -> Result<String> {
        let snapshot = self.store.load_snapshot()?;
        Ok(match CoverageScope::new(&snapshot, filter) {
            _ if self.is_demo() => DEMO_SUMMARY.to_owned(),
            Some(scope) if !snapshot.is_empty() => scope.summarize_contents(),
            _ => self.describe_coverage(&snapshot, filter),
        })
    }
}

struct CoverageScope<'a> {
    snapshot: &'a Snapshot,
    /// Empty means all boards except `excluded_boards`.
    boards: Vec<BoardName>,
    excluded_boards: &'a [BoardName],
    dates: DateRange,
}

fn format_boards<'a>(boards: impl IntoIterator<Item = &'a BoardName>) -> Option<String> {
    format_board_list(boards, MAX_LISTED_BOARDS)
}

/// Rounds up, but to 100 only if `count` equals `total_count`.
fn compute_percent(count: u64, total_count: u64) -> u64 {
    if count == total_count { 100 } else { (count * 100).div_ceil(total_count).min(99) }
}

impl<'a> CoverageScope<'a> {
    /// Returns `None` if `filter` excludes every board that it names.
    fn new(snapshot: &'a Snapshot, filter: &'a SearchFilter) -> Option<CoverageScope<'a>> {
        let (mut boards, excluded_boards) = (filter.boards.clone(), &filter.excluded_boards);
        boards.retain(|board| !excluded_boards.contains(board));
        let has_boards = filter.boards.is_empty() || !boards.is_empty();
        has_boards.then_some(CoverageScope {
            snapshot,
            boards,
            excluded_boards,
            dates: filter.dates,
        })
    }

    fn contains_board(&self, board: &BoardName) -> bool {
        (self.boards.is_empty() || self.boards.contains(board))
            && !self.excluded_boards.contains(board)
    }

    fn compute_stats(&self) -> ThreadStats {
        if self.excluded_boards.is_empty() {
            return self.snapshot.compute_thread_stats(&self.boards, self.dates);
        }
        let stored_boards = self.snapshot.stats().boards.keys();
        let boards: Vec<_> =
            stored_boards.filter(|board| self.contains_board(board)).cloned().collect();
        match boards.is_empty() {
            true => ThreadStats::default(),
            false => self.snapshot.compute_thread_stats(&boards, self.dates),
        }
    }

    fn summarize_contents(&self) -> String {
        let stats = self.compute_stats();
        let mut text = format!("Searched {}", format_count(stats.thread_count, "thread"));
        text.extend(stats.latest_day.map(|day| format!(" to {day}")));
        let title_only_count = stats.thread_count - stats.with_body_count;
        if title_only_count > 0 {
            text +=
                &format!(", {}% title only", compute_percent(title_only_count, stats.thread_count));
        }
        let is_complete = stats.complete_count == stats.thread_count
            && self.describe_uncataloged_boards().is_none()
            && self.describe_inaccessible_boards().is_none()
            && self.describe_gaps().is_none()
            && self.describe_unforgotten_threads().is_none();
        // `None` is the minimum if any board has had no check of replies.
        let get_checked_at =
            |name| self.snapshot.coverage.boards.get(name)?.get_replies_checked_at();
        let checked_at =
            self.get_checkable_boards().into_iter().map(get_checked_at).min().flatten();
        match checked_at.filter(|_| is_complete) {
            Some(checked_at) => format!("{text}; new posts checked up to {}.", checked_at.day()),
            None => format!("{text}; incomplete (see status)."),
        }
    }

    /// Iterates over the stored coverage of the boards in scope.
    fn iter_board_coverage(&self) -> impl Iterator<Item = (&BoardName, &BoardCoverage)> {
        let all = self.snapshot.coverage.boards.iter();
        all.filter(|(board, _)| self.contains_board(board))
    }

    fn format_sync_command(&self, subcommand: &str) -> String {
        let options: String = self.boards.iter().map(|board| format!(" --board {board}")).collect();
        format!("`byr-mcp sync {subcommand}{options}`")
    }

    fn describe_contents(&self) -> Option<String> {
        let stats = self.compute_stats();
        let mut text = format!("The index has {}", format_count(stats.thread_count, "thread"));
        let exclusion =
            || format_boards(self.excluded_boards).map(|boards| format!(" outside {boards}"));
        text.extend(
            format_boards(&self.boards).map(|boards| format!(" on {boards}")).or_else(exclusion),
        );
        match stats.earliest_day.zip(stats.latest_day) {
            _ if !self.dates.is_unbounded() => text += &format!(" begun {}", self.dates),
            Some((earliest, latest)) => text += &format!(", {earliest} to {latest}"),
            None => {}
        }
        let incomplete = [
            (stats.thread_count - stats.with_body_count, "only a title"),
            (stats.with_body_count - stats.complete_count, "posts that may be missing"),
        ];
        let incomplete =
            incomplete.into_iter().filter(|&(count, _)| count > 0).map(|(count, description)| {
                let percent = compute_percent(count, stats.thread_count);
                if count == stats.thread_count {
                    format!("all with {description}")
                } else {
                    format!("{percent}% with {description}")
                }
            });
        let incomplete: Vec<_> = incomplete.collect();
        if !incomplete.is_empty() {
            text += &format!(", {} (`byr-mcp sync query` fetches them)", incomplete.join(" and "));
        }
        Some(text + ".")
    }

    fn describe_uncataloged_boards(&self) -> Option<String> {
        let coverage = &self.snapshot.coverage;
        let is_uncataloged = |board: &&BoardName| {
            self.contains_board(board)
                && !coverage.is_cataloged(board)
                && !coverage.forgotten_boards.contains(board)
                && coverage.get_access(board) != Some(AccessRestriction::Refused)
        };
        let clause = if !self.boards.is_empty() {
            format!(
                "Not all threads of {} have been listed",
                format_boards(self.boards.iter().filter(is_uncataloged))?
            )
        } else if self.iter_board_coverage().all(|(board, _)| !coverage.is_cataloged(board)) {
            "This is only part of the forum".to_owned()
        } else {
            let all_boards = list_all_boards(self.snapshot);
            let boards =
                format_boards(all_boards.iter().map(|board| &board.name).filter(is_uncataloged))?;
            if boards == ANONYMOUS_BOARD {
                return Some(format!("{boards} is left out of syncs unless `--board` names it."));
            }
            format!("Not all threads of {boards} have been listed")
        };
        let command = self.format_sync_command("full");
        Some(format!(
            "{clause}, so no hit does not mean no post ({command} lists them, with a login)."
        ))
    }

    fn describe_inaccessible_boards(&self) -> Option<String> {
        let format_boards_with_access = |access| {
            format_boards(
                self.iter_board_coverage()
                    .filter(|(_, board_coverage)| board_coverage.access == Some(access))
                    .map(|(board, _)| board),
            )
        };
        let forgotten = self.snapshot.coverage.forgotten_boards.iter();
        let forgotten = forgotten.filter(|board| self.contains_board(board));
        let sentences = [
            format_boards_with_access(AccessRestriction::NeedsLogin)
                .map(|boards| format!("Only read after `byr-mcp auth login`: {boards}.")),
            format_boards_with_access(AccessRestriction::Refused)
                .map(|boards| format!("Refused by the forum: {boards}.")),
            format_boards(forgotten)
                .map(|boards| format!("Removed with `byr-mcp forget`: {boards}.")),
        ];
        let sentences: Vec<_> = sentences.into_iter().flatten().collect();
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }

    fn describe_gaps(&self) -> Option<String> {
        let gaps = self.iter_board_coverage().flat_map(|(board, board_coverage)| {
            board_coverage.gaps.iter().map(move |gap| (board, gap))
        });
        let gaps: Vec<_> =
            gaps.filter(|(_, gap)| self.dates.overlaps(gap.from.day(), gap.to.day())).collect();
        let from = gaps.iter().map(|(_, gap)| gap.from.day()).min()?;
        let to = gaps.iter().map(|(_, gap)| gap.to.day()).max()?;
        let mut boards: Vec<_> = gaps.iter().map(|&(board, _)| board).collect();
        boards.dedup();
        let (boards, command) = (format_boards(boards)?, self.format_sync_command("full"));
        let period =
            if from == to { format!("on {to}") } else { format!("between {from} and {to}") };
        Some(format!("There are gaps on {boards} {period} ({command} fills them)."))
    }

    fn describe_unforgotten_threads(&self) -> Option<String> {
        let thread_count: usize =
            self.iter_board_coverage().map(|(_, board)| board.unforgotten.len()).sum();
        (thread_count > 0).then(|| {
            let (threads, command) =
                (format_count(thread_count as u64, "thread"), self.format_sync_command("recent"));
            format!("Not fetched again since `byr-mcp forget --undo`: {threads} ({command}).")
        })
    }

    /// The boards that a statement about new posts must account for.
    fn get_checkable_boards(&self) -> BTreeSet<&BoardName> {
        let coverage = &self.snapshot.coverage;
        let mut boards: BTreeSet<_> = self.boards.iter().collect();
        if boards.is_empty() {
            let synced = coverage.boards.iter().filter(|(name, board)| {
                board.checked_at.is_some()
                    || board.access.is_none()
                        && !name.as_str().eq_ignore_ascii_case(ANONYMOUS_BOARD)
            });
            boards.extend(synced.map(|(name, _)| name));
            boards.extend(self.snapshot.stats().boards.keys());
        }
        boards.retain(|name| {
            let access = coverage.boards.get(name).and_then(|board| board.access);
            self.contains_board(name)
                && access != Some(AccessRestriction::Refused)
                && !coverage.forgotten_boards.contains(name)
        });
        boards
    }

    /// The words that limit a statement to the `checked` boards; empty if those are all in scope.
    fn format_board_limit(&self, checked: &[&BoardName], unchecked: &[&BoardName]) -> String {
        let is_scope_known = !self.boards.is_empty()
            || self.iter_board_coverage().any(|(_, board)| board.title.is_some());
        let format_names =
            |boards: &[&BoardName]| format_boards(boards.iter().copied()).unwrap_or_default();
        if is_scope_known && unchecked.is_empty() {
            String::new()
        } else if is_scope_known && checked.len() > unchecked.len().max(MAX_LISTED_BOARDS) {
            format!(" on all boards except {},", format_names(unchecked))
        } else {
            format!(" on {} only,", format_names(checked))
        }
    }

    /// Independent of `dates`, because a thread of any date can have new replies.
    fn describe_freshness(&self) -> Option<String> {
        let get_record = |name: &BoardName| {
            self.snapshot.coverage.boards.get(name).filter(|board| board.checked_at.is_some())
        };
        let (checked, unchecked): (Vec<_>, Vec<_>) =
            self.get_checkable_boards().into_iter().partition(|name| get_record(name).is_some());
        let records = || checked.iter().filter_map(|name| get_record(name));
        let is_stale = records().any(|board| board.stale_since.is_some());
        let command = self.format_sync_command(if is_stale { "full" } else { "recent" });
        let Some(checked_at) = records().filter_map(BoardCoverage::get_threads_checked_at).min()
        else {
            return Some(format!("It has not been checked for new posts ({command})."));
        };
        let limit = self.format_board_limit(&checked, &unchecked);
        let check = format!("were checked{limit} up to {} ({command})", checked_at.to_post_time());
        let edit_note = "Edits and deletions show when their page is next read.";
        if !records().any(|board| board.is_checked_by_feed) {
            return Some(format!("New posts {check}. {edit_note}"));
        }
        // `None` is the minimum if any board has had no check of replies.
        let replies_checked_at = records().map(BoardCoverage::get_replies_checked_at).min()?;
        let missing = replies_checked_at
            .map_or("some".into(), |at| format!("those after {}", at.to_post_time()));
        Some(format!(
            "New threads {check}, but replies need a login, so {missing} may be missing. {edit_note}"
        ))
    }
}
