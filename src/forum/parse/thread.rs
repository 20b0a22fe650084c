//! Parses a thread page from the desktop or mobile endpoint.

use scraper::ElementRef;
use serde_json::Value;

use super::html::{self, css};
use super::post::PostContent;
use super::{
    build_fetched_thread, clean_truncated_title, decode_gbk, json, parse_user_id,
    resolve_board_name, strip_reply_prefix, time,
};
use crate::forum::error::{Error, Result, build_parse_error};
use crate::forum::{EndpointKind, ThreadPage};
use crate::model::{
    CLEANER_VERSION, PAGE_SIZE, PageSpan, Post, Provenance, ReplyCount, Source, ThreadRef,
    ThreadUpdate, Timestamp,
};

/// The fields common to desktop and mobile thread pages.
struct RawThreadPage {
    key: ThreadRef,
    title: String,
    posts: Vec<Post>,
    page: u32,
    total_pages: u32,
    reply_count: Option<u32>,
    popular_floors: Vec<u32>,
}

pub fn parse_desktop_thread(
    bytes: &[u8],
    thread: &ThreadRef,
    fetched_at: Timestamp,
) -> Result<ThreadPage> {
    let text = decode_gbk(bytes);
    let page = html::parse_html(&text)?;
    let root = page.root_element();
    if root.select(css!("div.a-wrap")).next().is_none() {
        return Err(html::diagnose_missing_element(&page, "posts"));
    }
    let pager = html::parse_trailing_pager(&text, &page)?;
    let heading = root.select(css!(".b-head .n-left")).next().map_or_default(html::extract_text);
    let mut title =
        clean_truncated_title(heading.split_once("文章主题:").map_or("", |(_, title)| title));

    let (mut posts, mut floor) = (Vec::new(), None);
    for element in root.select(css!("a[name], div.a-wrap")) {
        if element.value().name() == "a" {
            floor = element.attr("name").and_then(|name| name.strip_prefix('a')?.parse().ok());
            continue;
        }
        let parsed_post = floor.take().zip(parse_desktop_post(element));
        let (floor, (id, mut content)) =
            parsed_post.ok_or_else(|| build_parse_error("a post without its floor, id or text"))?;
        let full_title = content.title.take().filter(|_| id == thread.id);
        title =
            full_title.filter(|full_title| is_full_title_of(full_title, &title)).unwrap_or(title);
        posts.push(Post { id, floor, ..content.into_post() });
    }
    let link = root.select(css!("a.a-post")).find_map(|link| link.attr("href"));
    let board = link.and_then(|link| link.strip_prefix("/article/")?.split('/').next());
    let key = ThreadRef { board: resolve_board_name(&thread.board, board)?, id: thread.id };
    let (page, total_pages, reply_count) =
        (pager.page, pager.total_pages, pager.total_items.checked_sub(1));
    // The first floors have names instead of numbers, and are on this page anyway.
    let popular_floors =
        root.select(css!("#nice_view a.a-nice-comment-floor")).filter_map(|link| {
            html::extract_text(link).trim().strip_prefix('第')?.strip_suffix('楼')?.parse().ok()
        });
    let popular_floors = popular_floors.collect();
    build_thread_page(
        RawThreadPage { key, title, posts, page, total_pages, reply_count, popular_floors },
        EndpointKind::Desktop,
        fetched_at,
    )
}

/// A moderator can rename a thread and leave its first post's header as it was.
pub(super) fn is_full_title_of(full_title: &str, truncated_title: &str) -> bool {
    full_title.starts_with(truncated_title)
}

fn parse_desktop_post(container: ElementRef) -> Option<(u64, PostContent)> {
    let cell = container.select(css!("td.a-content")).next()?;
    let id_from_class =
        cell.value().classes().find_map(|class| class.strip_prefix("body")?.parse().ok());
    let mut links = container.select(css!(".a-head a.a-post")).filter_map(|link| link.attr("href"));
    let id = id_from_class
        .or_else(|| links.find_map(|href| href.split_once("/post/")?.1.parse().ok()))?;
    let mut content = PostContent::parse_with_header(cell);
    let name = container
        .select(css!(".a-u-name"))
        .next()
        .and_then(|name| parse_user_id(&html::extract_text(name)));
    content.author = name.or(content.author);
    Some((id, content))
}

pub fn parse_mobile_thread(
    bytes: &[u8],
    thread: &ThreadRef,
    fetched_at: Timestamp,
) -> Result<ThreadPage> {
    let prefix = String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]);
    if prefix.trim_start().starts_with("sys exception") && prefix.contains("/threads.php") {
        return Err(Error::ThreadDeleted);
    }
    let data = json::parse_mobile_response(bytes)?;
    if json::parse_number(&data["gid"]).is_some_and(|id: u64| id != thread.id) {
        return Err(build_parse_error("it is of another thread"));
    }
    let articles = data["articles"].as_array().ok_or_else(|| build_parse_error("no posts"))?;
    let posts = articles
        .iter()
        .map(|post| parse_mobile_post(post, fetched_at))
        .collect::<Result<Vec<_>>>()?;
    let (page, total_pages) = json::parse_pagination(&data)?;
    let title = json::parse_string(&data["title"]).unwrap_or_default();
    let board = resolve_board_name(&thread.board, data["board"]["name"].as_str())?;
    let popular_replies = data["popularReplies"].as_array().into_iter().flatten();
    let raw_page = RawThreadPage {
        popular_floors: popular_replies
            .filter_map(|post| json::parse_number(&post["pos"]))
            .collect(),
        key: ThreadRef { board, id: thread.id },
        title: clean_truncated_title(&html_escape::decode_html_entities(&title)),
        reply_count: posts.last().filter(|_| page == total_pages).map(|last| last.floor),
        posts,
        page,
        total_pages,
    };
    build_thread_page(raw_page, EndpointKind::Mobile, fetched_at)
}

fn parse_mobile_post(post: &Value, fetched_at: Timestamp) -> Result<Post> {
    let (Some(id), Some(floor), Some(markup)) = (
        json::parse_number(&post["id"]),
        json::parse_number(&post["pos"]),
        json::parse_string(&post["content"]),
    ) else {
        return Err(build_parse_error("a post without its floor, id or text"));
    };
    Ok(Post {
        id,
        floor,
        author: json::parse_string(&post["poster"]["id"]).and_then(|id| parse_user_id(&id)),
        posted_at: post["time"].as_str().and_then(|text| time::parse_mobile_time(text, fetched_at)),
        ..PostContent::parse_without_header(&markup)?.into_post()
    })
}

fn build_thread_page(
    raw_page: RawThreadPage,
    endpoint_kind: EndpointKind,
    fetched_at: Timestamp,
) -> Result<ThreadPage> {
    let RawThreadPage { key, title, mut posts, page, total_pages, reply_count, popular_floors } =
        raw_page;
    let (Some(first), Some(last)) = (posts.first(), posts.last()) else {
        return Err(build_parse_error("no posts"));
    };
    // The store infers deletions from a `PageSpan`, so omit it if the page is inconsistent.
    let (is_first, is_last) = (page == 1, page == total_pages);
    let is_complete_page = posts
        .is_sorted_by(|a, b| a.floor.checked_add(1) == Some(b.floor) && a.id < b.id)
        && is_first == (first.floor == 0)
        && (!is_last || reply_count == Some(last.floor));
    let first_post = posts.iter().find(|post| post.id == key.id);

    let title = if first_post.is_some() { &title } else { strip_reply_prefix(&title) };
    let mut thread = build_fetched_thread(key, title, Source::Page, fetched_at);
    thread.metadata.author = first_post.and_then(|post| post.author.clone());
    thread.metadata.posted_at = first_post.and_then(|post| post.posted_at);
    thread.metadata.fetched_at = Some(fetched_at);
    thread.metadata.reply_count = Some(ReplyCount {
        replies: reply_count.unwrap_or((total_pages - 1).saturating_mul(PAGE_SIZE)),
        is_lower_bound: reply_count.is_none(),
        fetched_at,
    });
    posts.sort_by_key(|post| post.id);
    posts.dedup_by_key(|post| post.id);
    for post in &mut posts {
        post.provenance = Provenance { source: Source::Page, fetched_at: Some(fetched_at) };
        post.cleaner_version = CLEANER_VERSION;
    }
    thread.posts = posts;
    let update = ThreadUpdate {
        thread,
        page: is_complete_page.then_some(PageSpan { is_first, is_last, fetched_at }),
    };
    Ok(ThreadPage { update, page, total_pages, endpoint_kind, feed: None, popular_floors })
}
