//! Lists of threads: a board, search hits, and the home page's top ten.

use std::collections::HashSet;

use scraper::ElementRef;
use serde_json::Value;

use super::html::{self, css};
use super::{
    FIRST_POST_DELETED, build_fetched_thread, clean_truncated_title, decode_gbk, json,
    parse_thread_link, parse_user_id, resolve_board_name, strip_reply_prefix, time,
};
use crate::forum::error::{Result, build_parse_error};
use crate::forum::{EndpointKind, ListPage, ListRow, TopTen};
use crate::model::{
    BoardName, ListEntry, ReplyCount, Source, Thread, ThreadRef, Timestamp, Top10Entry,
};

const EMPTY_LIST_MESSAGES: [&str; 2] = ["该版面没有任何主题", "没有搜索到任何主题"];

/// Parses a board page or a page of search results.
pub fn parse_desktop_list(bytes: &[u8], fetched_at: Timestamp) -> Result<ListPage> {
    let text = decode_gbk(bytes);
    let page = html::parse_html(&text)?;
    let table = page.root_element().select(css!("table.board-list")).next();
    let table = table.ok_or_else(|| html::diagnose_missing_element(&page, "list of threads"))?;
    let endpoint_kind = EndpointKind::Desktop;
    if let [only_cell] = table.select(css!("td")).take(2).collect::<Vec<_>>()[..]
        && EMPTY_LIST_MESSAGES.iter().any(|phrase| html::extract_text(only_cell).contains(phrase))
    {
        return Ok(ListPage {
            rows: vec![],
            page: 1,
            total_pages: 1,
            total_threads: Some(0),
            endpoint_kind,
        });
    }
    let pager = html::parse_trailing_pager(&text, &page)?;
    let rows = table.select(css!("tr")).filter(|row| row.select(css!("td")).next().is_some());
    let rows = rows.map(|row| parse_desktop_row(row, fetched_at)).collect::<Result<Vec<_>>>()?;
    if rows.is_empty() {
        return Err(build_parse_error("a list with no rows"));
    }
    let (page, total_pages, total_threads) =
        (pager.page, pager.total_pages, Some(pager.total_items));
    Ok(ListPage { rows: deduplicate_rows(rows), page, total_pages, total_threads, endpoint_kind })
}

fn parse_desktop_row(row: ElementRef, fetched_at: Timestamp) -> Result<ListRow> {
    let link = row.select(css!("td.title_9 a[href]")).next();
    let replies = row.select(css!("td.title_11")).next().and_then(html::parse_number);
    let (link, replies) =
        link.zip(replies).ok_or_else(|| build_parse_error("a row without its link or count"))?;
    let key = parse_thread_link(link.attr("href").unwrap_or_default())?;
    let author = row.select(css!("td.title_12")).next().map_or_default(html::extract_text);
    let author = author.trim().trim_start_matches('|').trim();
    let mut times = row
        .select(css!("td.title_10"))
        .map(|cell| time::parse_list_time(&html::extract_text(cell), fetched_at));

    let mut thread =
        build_listed_thread(key, &html::extract_text(link), author, replies, fetched_at);
    // If the first post was deleted, the date column shows a reply's date.
    thread.metadata.posted_at = times.next().flatten().filter(|_| author != FIRST_POST_DELETED);
    thread.metadata.last_reply_at = times.next().flatten();
    let is_sticky = row.value().classes().any(|class| class == "top");
    let mut marks = row.select(css!(".ico-pos-article-m, .ico-pos-article-g, .ico-pos-article-b"));
    Ok(build_row(thread, is_sticky, marks.next().is_some()))
}

fn build_row(mut thread: Thread, is_sticky: bool, is_marked: bool) -> ListRow {
    let head = &mut thread.metadata;
    let has_opening_post = head.author.is_some();
    head.list_entry = head.reply_count.map(|ReplyCount { replies, fetched_at, .. }| ListEntry {
        replies,
        // An unparsed time may be as late as the fetch.
        last_reply_at: (replies > 0 || !has_opening_post)
            .then(|| head.last_reply_at.unwrap_or(fetched_at.to_post_time())),
        at: fetched_at,
        may_be_orphaned: is_sticky || !has_opening_post,
    });
    ListRow { update: thread.into(), is_sticky, is_marked }
}

pub fn parse_mobile_list(
    bytes: &[u8],
    board: &BoardName,
    fetched_at: Timestamp,
) -> Result<ListPage> {
    let data = json::parse_mobile_response(bytes)?;
    let board = resolve_board_name(board, data["name"].as_str())?;
    let parse_row = |row: &Value| {
        let key = ThreadRef { board: board.clone(), id: json::parse_number(&row["gid"])? };
        let derive_from_post_count =
            || json::parse_number::<u32>(&row["replyCount"])?.checked_sub(1);
        let replies = json::parse_number(&row["num"]).or_else(derive_from_post_count)?;
        let title = json::parse_string(&row["title"])?;
        let author = json::parse_string(&row["poster"]).unwrap_or_default();
        let mut thread = build_listed_thread(
            key,
            &html_escape::decode_html_entities(&title),
            &author,
            replies,
            fetched_at,
        );
        thread.metadata.last_reply_at =
            row["replyTime"].as_str().and_then(|text| time::parse_mobile_time(text, fetched_at));
        Some(build_row(thread, row["tag"] == "top", row["tag"] == "m"))
    };
    let rows = data["posts"].as_array().and_then(|rows| rows.iter().map(parse_row).collect());
    let rows = deduplicate_rows(rows.ok_or_else(|| build_parse_error("no list of threads"))?);
    let (page, total_pages) = json::parse_pagination(&data)?;
    Ok(ListPage {
        rows,
        page,
        total_pages,
        total_threads: None,
        endpoint_kind: EndpointKind::Mobile,
    })
}

fn build_listed_thread(
    key: ThreadRef,
    title: &str,
    author: &str,
    replies: u32,
    fetched_at: Timestamp,
) -> Thread {
    let title = clean_truncated_title(title);
    let title = if author == FIRST_POST_DELETED { strip_reply_prefix(&title) } else { &title };
    let mut thread = build_fetched_thread(key, title, Source::List, fetched_at);
    thread.metadata.author = parse_user_id(author);
    thread.metadata.reply_count = Some(ReplyCount { replies, is_lower_bound: false, fetched_at });
    thread
}

/// Keeps the last row of each thread. A sticky thread can also appear in its sorted position, and
/// a sync stops at the first unchanged non-sticky row.
fn deduplicate_rows(mut rows: Vec<ListRow>) -> Vec<ListRow> {
    let mut seen = HashSet::new();
    rows.reverse();
    rows.retain(|row| seen.insert(row.update.thread.metadata.key.clone()));
    rows.reverse();
    rows
}

/// Parses the top ten from the home page.
pub fn parse_home_page(bytes: &[u8], fetched_at: Timestamp) -> Result<TopTen> {
    let text = decode_gbk(bytes);
    let page = html::parse_html(&text)?;
    let mut threads = Vec::new();
    for (link, rank) in page.root_element().select(css!("li#topten li > a")).zip(1..) {
        let label = html::extract_text(link);
        let title_and_count = label.trim_end().strip_suffix(')').and_then(|label| {
            let (title, count) = label.rsplit_once('(')?;
            Some((title, Some(count.parse().ok()?)))
        });
        let (title, count) = title_and_count.unwrap_or((&label, None));
        let key = parse_thread_link(link.attr("href").unwrap_or_default())?;
        let mut thread =
            build_fetched_thread(key, &clean_truncated_title(title), Source::List, fetched_at);
        thread.metadata.top10.push(Top10Entry { day: fetched_at.day(), rank, count });
        threads.push(thread.into());
    }
    if threads.is_empty() {
        return Err(html::diagnose_missing_element(&page, "top ten"));
    }
    html::require_closing_tag(&text, "id=\"topten\"", "</ul>")?;
    Ok(TopTen { threads, endpoint_kind: EndpointKind::Desktop })
}
