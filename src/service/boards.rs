//! Board listing, and resolution of user input to a board name.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Service;
use super::views::format_single_line;
use crate::index::Snapshot;
use crate::model::{
    AccessRestriction, BoardInfo, BoardName, CoverageGap, PostTime, find_boards_by_topic,
    get_built_in_boards,
};
use crate::text::{fold, truncate_chars};

const MAX_BOARD_NAME_CHARS: usize = 60;

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct ListBoardsArguments {
    /// Part of a board's name, Chinese title or section, or a subject such as 保研. All boards if left out.
    #[serde(default)]
    pub query: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ListBoardsResult {
    /// Name matches, those with the most threads first; then subject matches, the best first.
    pub boards: Vec<BoardView>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct BoardView {
    pub name: BoardName,
    pub title: String,
    pub section: String,
    /// In the index.
    pub threads: u64,
    pub posts: u64,
    #[serde(skip)]
    pub threads_with_body: u64,
    #[serde(skip)]
    pub complete_threads: u64,
    /// Why it could not be read when last tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<AccessRestriction>,
    /// When all its threads were listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub catalogued_at: Option<PostTime>,
    /// When it was last looked at for new threads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked_at: Option<PostTime>,
    /// Complete threads hold every reply up to this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replies_checked_at: Option<PostTime>,
    /// Spans in which threads were missed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<CoverageGap>,
}

/// The built-in boards, and those that a sync or an import has added.
pub(super) fn list_all_boards(snapshot: &Snapshot) -> Vec<BoardInfo> {
    let built_in = get_built_in_boards().iter().map(|board| (&board.name, board.clone()));
    let mut boards: BTreeMap<_, _> = built_in.collect();
    for name in snapshot.stats().boards.keys().chain(snapshot.coverage.boards.keys()) {
        let build_untitled =
            || BoardInfo { name: name.clone(), title: String::new(), section: String::new() };
        let board = boards.entry(name).or_insert_with(build_untitled);
        if let Some(board_coverage) = snapshot.coverage.boards.get(name) {
            board_coverage
                .title
                .iter()
                .for_each(|title| board.title = format_single_line(title, MAX_BOARD_NAME_CHARS));
            board_coverage
                .section
                .iter()
                .for_each(|title| board.section = format_single_line(title, MAX_BOARD_NAME_CHARS));
        }
    }
    boards.into_values().collect()
}

/// Resolves `text`, a case-insensitive board name or a Chinese title, to an existing board.
pub fn resolve_board(snapshot: &Snapshot, text: &str) -> Result<BoardName> {
    let normalized_query = fold(&truncate_chars(text, MAX_BOARD_NAME_CHARS));
    if let Ok(name) = normalized_query.parse::<BoardName>() {
        let stored = snapshot.stats().boards.get_key_value(&name).map(|(name, _)| name);
        let synced = || snapshot.coverage.boards.get_key_value(&name).map(|(name, _)| name);
        let built_in = || {
            get_built_in_boards()
                .iter()
                .map(|board| &board.name)
                .find(|candidate| **candidate == name)
        };
        if let Some(canonical_name) = stored.or_else(synced).or_else(built_in) {
            return Ok(canonical_name.clone());
        }
    }
    let boards = list_all_boards(snapshot);
    let matches_title = |board: &&BoardInfo| {
        let title = fold(&board.title);
        !title.is_empty()
            && (title == normalized_query || normalized_query.strip_suffix('版') == Some(&title))
    };
    if let Some(board) = boards.iter().find(matches_title) {
        return Ok(board.name.clone());
    }
    let hint = match suggest_boards(&boards, &normalized_query) {
        Some(names) => format!("did you mean {names}?"),
        None => "`byr-mcp boards` or list_boards shows them all".to_owned(),
    };
    bail!("no board is named {:?}; {hint}", truncate_chars(text.trim(), MAX_BOARD_NAME_CHARS))
}

/// Resolves the comma-separated `list` to sorted, distinct board names.
pub fn resolve_board_list(snapshot: &Snapshot, list: &str) -> Result<Vec<BoardName>> {
    let names = list.split([',', '，', '、']).filter(|name| !name.trim().is_empty());
    let mut boards: Vec<_> =
        names.map(|name| resolve_board(snapshot, name)).collect::<Result<_>>()?;
    boards.sort();
    boards.dedup();
    Ok(boards)
}

fn find_topic_matches<'a>(
    boards: &'a [BoardInfo],
    query: &str,
) -> impl Iterator<Item = &'a BoardInfo> + use<'a> {
    let matches = find_boards_by_topic(query).into_iter();
    matches.filter_map(|(name, _)| boards.iter().find(|board| board.name == name))
}

fn suggest_boards(boards: &[BoardInfo], normalized_query: &str) -> Option<String> {
    let compute_similarity = |text: &str| {
        let text = fold(text);
        let bonus = if !text.is_empty() && text.contains(normalized_query) { 0.5 } else { 0.0 };
        strsim::normalized_damerau_levenshtein(&text, normalized_query) + bonus
    };
    let scored = boards.iter().map(|board| {
        (compute_similarity(board.name.as_str()).max(compute_similarity(&board.title)), board)
    });
    let mut scored: Vec<_> = scored.filter(|(similarity, _)| *similarity >= 0.5).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let format_name = |board: &BoardInfo| match &*board.title {
        "" => board.name.to_string(),
        title => format!("{} ({title})", board.name),
    };
    let mut suggestions: Vec<_> = scored.into_iter().map(|(_, board)| board).collect();
    if suggestions.is_empty() {
        suggestions.extend(find_topic_matches(boards, normalized_query));
    }
    let names: Vec<_> = suggestions.into_iter().take(3).map(format_name).collect();
    (!names.is_empty()).then(|| names.join(" or "))
}

impl Service {
    pub fn list_boards(&self, arguments: &ListBoardsArguments) -> Result<ListBoardsResult> {
        let snapshot = self.store.load_snapshot()?;
        let normalized_query = fold(&truncate_chars(&arguments.query, MAX_BOARD_NAME_CHARS));
        let all_boards = list_all_boards(&snapshot);
        let matches_query = |board: &&BoardInfo| {
            let texts = [board.name.as_str(), &board.title, &board.section];
            normalized_query.is_empty()
                || texts.iter().any(|text| fold(text).contains(&normalized_query))
        };
        let build_view = |board: &BoardInfo| {
            let stats = snapshot.stats().boards.get(&board.name).cloned().unwrap_or_default();
            let coverage = snapshot.coverage.boards.get(&board.name).cloned().unwrap_or_default();
            BoardView {
                name: board.name.clone(),
                title: board.title.clone(),
                section: board.section.clone(),
                threads: stats.thread_count,
                posts: stats.post_count,
                threads_with_body: stats.with_body_count,
                complete_threads: stats.complete_count,
                access: coverage.access,
                catalogued_at: coverage.catalogued_at.map(|timestamp| timestamp.to_post_time()),
                checked_at: coverage
                    .get_threads_checked_at()
                    .map(|timestamp| timestamp.to_post_time()),
                replies_checked_at: coverage
                    .get_replies_checked_at()
                    .map(|timestamp| timestamp.to_post_time()),
                gaps: coverage.gaps,
            }
        };
        let mut boards: Vec<_> = all_boards.iter().filter(matches_query).map(build_view).collect();
        boards.sort_by_key(|board| std::cmp::Reverse(board.threads));
        let topic_matches = find_topic_matches(&all_boards, &normalized_query);
        boards.extend(topic_matches.filter(|board| !matches_query(board)).map(build_view));
        let notes =
            boards.is_empty().then(|| match suggest_boards(&all_boards, &normalized_query) {
                Some(names) => format!("No board matches; the closest is {names}."),
                None => "No board matches; leave the query out to see them all.".to_owned(),
            });
        Ok(ListBoardsResult { boards, notes: notes.into_iter().collect() })
    }
}
