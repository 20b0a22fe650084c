//! Parses board lists and board counts.

use scraper::ElementRef;
use serde_json::Value;

use super::html::{self, css};
use super::{decode_gbk, json, parse_thread_link, sanitize_line};
use crate::forum::error::{Result, build_parse_error};
use crate::forum::{BoardCounts, SectionPage};
use crate::model::{BoardInfo, BoardName};

/// An entry of the board list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BoardListEntry {
    Board {
        name: BoardName,
        title: String,
    },
    /// A section or a directory. Its name is safe in a URL.
    Directory {
        name: String,
        title: String,
    },
}

impl BoardListEntry {
    fn new_directory(name: &str, title: &str) -> Option<BoardListEntry> {
        let is_safe = name.parse::<u8>().is_ok() || name.parse::<BoardName>().is_ok();
        is_safe.then(|| BoardListEntry::Directory {
            name: name.trim().to_owned(),
            title: sanitize_line(title),
        })
    }

    fn new_board(name: &str, title: &str) -> Option<BoardListEntry> {
        Some(BoardListEntry::Board { name: name.parse().ok()?, title: sanitize_line(title) })
    }

    fn from_link(link: ElementRef) -> Option<BoardListEntry> {
        let href = link.attr("href")?.replace("%5F", "_");
        match href.split('?').next()?.rsplit('/').collect::<Vec<_>>()[..] {
            [name, "board", ..] => BoardListEntry::new_board(name, &html::extract_text(link)),
            [name, "section", ..] => BoardListEntry::new_directory(name, &html::extract_text(link)),
            _ => None,
        }
    }
}

/// Parses `/section/ajax_list.json`, whose entries are either names or HTML links.
pub fn parse_board_list(bytes: &[u8]) -> Result<Vec<BoardListEntry>> {
    let parse_entry = |entry: &Value| {
        if let Some(markup) = entry["t"].as_str() {
            let fragment = html::parse_html(markup).ok()?;
            return BoardListEntry::from_link(fragment.root_element().select(css!("a")).next()?);
        }
        let (name, title) = (json::parse_string(&entry["name"])?, entry["desc"].as_str()?);
        BoardListEntry::new_board(&name, title)
            .or_else(|| BoardListEntry::new_directory(&name, title))
    };
    let list = json::parse_json(&decode_gbk(bytes))?;
    let list = list.as_array().ok_or_else(|| build_parse_error("no list of boards"))?;
    // Skip invalid entries, unless they are the majority.
    let entries: Vec<_> = list.iter().filter_map(parse_entry).collect();
    if entries.len() * 2 < list.len() {
        return Err(build_parse_error("a list of boards in an unknown form"));
    }
    Ok(entries)
}

/// Parses `/n/b/section.json`. A board in two sections is returned twice.
pub fn parse_board_tree(bytes: &[u8]) -> Result<Vec<BoardInfo>> {
    // serde_json bounds the depth.
    fn collect_boards(nodes: &Value, section: Option<&str>, boards: &mut Vec<BoardInfo>) {
        for node in nodes.as_array().into_iter().flatten() {
            let title = sanitize_line(node["name"].as_str().unwrap_or_default());
            let is_leaf = node["dir"] == false || node["dir"] == 0;
            match node["id"].as_str().and_then(|name| name.parse().ok()).filter(|_| is_leaf) {
                Some(name) => {
                    boards.push(BoardInfo { name, title, section: section.unwrap_or("").into() });
                }
                None => collect_boards(&node["children"], section.or(Some(&title)), boards),
            }
        }
    }
    let mut boards = Vec::new();
    collect_boards(&json::parse_mobile_response(bytes)?["boards"], None, &mut boards);
    if boards.is_empty() { Err(build_parse_error("no board is listed")) } else { Ok(boards) }
}

/// The page of a section or a directory.
pub fn parse_section_page(bytes: &[u8]) -> Result<SectionPage> {
    let text = decode_gbk(bytes);
    let page = html::parse_html(&text)?;
    let table = page.root_element().select(css!("table.board-list")).next();
    let table = table.ok_or_else(|| html::diagnose_missing_element(&page, "list of boards"))?;
    html::require_closing_tag(&text, "class=\"board-list", "</table>")?;
    let mut section = SectionPage::default();
    for row in table.select(css!("tr")) {
        match row.select(css!("td.title_1 a")).next().and_then(BoardListEntry::from_link) {
            Some(BoardListEntry::Directory { name, .. }) => section.directories.push(name),
            Some(BoardListEntry::Board { name, .. }) => section.boards.push(
                parse_board_counts(name, row)
                    .ok_or_else(|| build_parse_error("a board without counts"))?,
            ),
            None => {}
        }
    }
    if section == SectionPage::default() && !html::extract_text(table).contains("不存在任何版面")
    {
        return Err(build_parse_error("a section with no boards"));
    }
    Ok(section)
}

fn parse_board_counts(board: BoardName, row: ElementRef) -> Option<BoardCounts> {
    let parse_count = |cell| html::parse_number(row.select(cell).next()?);
    let newest_thread = row.select(css!("td.title_3")).next().and_then(|cell| {
        let thread = parse_thread_link(cell.select(css!("a")).next()?.attr("href")?).ok()?;
        let text = html::extract_text(cell);
        let mut words = text.split_whitespace().rev();
        let time = words.next().zip(words.next()).map(|(clock, day)| format!("{day} {clock}"));
        Some((thread.id, time.and_then(|time| time.parse().ok())))
    });
    Some(BoardCounts {
        board,
        posts_today: parse_count(css!("td.title_5"))?,
        threads: parse_count(css!("td.title_6"))?,
        posts: parse_count(css!("td.title_7"))?,
        newest_thread,
    })
}
