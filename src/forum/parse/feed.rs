//! Parses RSS feeds. They are not well-formed XML, so each item is extracted and parsed separately.

use super::post::PostContent;
use super::thread::is_full_title_of;
use super::{
    build_fetched_thread, clean_truncated_title, decode_gbk, error_message, html,
    parse_thread_link, parse_user_id, strip_reply_prefix, time,
};
use crate::forum::error::{Result, build_parse_error};
use crate::forum::{EndpointKind, Feed, TopTen};
use crate::model::{
    BoardName, CLEANER_VERSION, Post, Provenance, Source, Thread, ThreadUpdate, Timestamp,
    Top10Entry,
};

/// Excludes CDATA. The rss crate recurses into unknown elements without a depth limit.
const MAX_TAGS_PER_ITEM: usize = 100;
/// A real feed has twenty items. Each malformed item can cost a scan of the remaining input.
const MAX_ITEMS: usize = 500;

/// Parses a board's feed, skipping malformed items. Fails if all items are malformed.
pub fn parse_board_feed(bytes: &[u8], board: &BoardName, fetched_at: Timestamp) -> Result<Feed> {
    let parse_item = |item: Result<FeedItem>| {
        let (title, item) = item?;
        let mut thread =
            parse_item_thread(&html_escape::decode_html_entities(title), &item, fetched_at)?;
        if thread.metadata.key.board != *board {
            return Err(build_parse_error("it is of another board"));
        }
        if thread.metadata.author.is_some() {
            let published = item.pub_date().and_then(time::parse_feed_time);
            thread.metadata.posted_at = thread.metadata.posted_at.or(published);
        }
        Ok(thread.into())
    };
    let results: Vec<Result<ThreadUpdate>> =
        split_items(&decode_feed(bytes))?.into_iter().map(parse_item).collect();
    let item_error = results.iter().find_map(|item| item.as_ref().err().cloned());
    let threads: Vec<_> = results.into_iter().flatten().collect();
    match item_error {
        Some(error) if threads.is_empty() => Err(error),
        _ => Ok(Feed { threads, item_error, last_modified: None, fetched_at }),
    }
}

/// Parses the top-ten feed. Titles are unescaped; `pubDate` is the last activity, so is ignored.
pub fn parse_top_ten_feed(bytes: &[u8], fetched_at: Timestamp) -> Result<TopTen> {
    let parse_item = |(item, rank): (Result<FeedItem>, u32)| {
        let (title, item) = item?;
        let mut thread = parse_item_thread(title, &item, fetched_at)?;
        thread.metadata.top10.push(Top10Entry { day: fetched_at.day(), rank, count: None });
        Ok(thread.into())
    };
    let threads = split_items(&decode_feed(bytes))?
        .into_iter()
        .zip(1..)
        .map(parse_item)
        .collect::<Result<_>>()?;
    Ok(TopTen { threads, endpoint_kind: EndpointKind::Feed })
}

/// Decodes each CDATA section separately, as a truncated character would consume the next `]`.
fn decode_feed(bytes: &[u8]) -> String {
    let ends = memchr::memmem::find_iter(bytes, b"]]>").chain([bytes.len()]);
    let mut start = 0;
    ends.map(|end| decode_gbk(&bytes[std::mem::replace(&mut start, end)..end])).collect()
}

/// An item's raw title, and its other fields.
type FeedItem<'a> = (&'a str, rss::Item);

fn split_items(feed: &str) -> Result<Vec<Result<FeedItem<'_>>>> {
    let Some((_, mut rest)) = feed.split_once("<channel") else {
        return Err(error_message::parse_bare_error(feed)
            .unwrap_or_else(|| build_parse_error("it is not a feed")));
    };
    let mut items = Vec::new();
    while let Some((_, item)) = rest.split_once("<item>") {
        if items.len() == MAX_ITEMS {
            return Err(build_parse_error("a feed with too many items"));
        }
        rest = item;
        let mut extract_item = || {
            let (before, from_title) = item.split_once("<title>")?;
            let (title, after) = from_title.split_once("</title>")?;
            let fields;
            (fields, rest) = after.split_once("</item>")?;
            let fields = escape_cdata(&[before, fields].concat())?;
            if fields.matches('<').count() > MAX_TAGS_PER_ITEM {
                return None;
            }
            let xml = format!("<rss><channel><item>{fields}</item></channel></rss>");
            let [item] = xml.parse::<rss::Channel>().ok()?.items.try_into().ok()?;
            Some((title.strip_circumfix("<![CDATA[", "]]>").unwrap_or(title), item))
        };
        items.push(extract_item().ok_or_else(|| build_parse_error("a feed's item is broken")));
    }
    if rest.contains("</channel>") { Ok(items) } else { Err(html::build_truncation_error()) }
}

/// Replaces CDATA sections with escaped text, so that every remaining `<` starts a tag.
fn escape_cdata(mut xml: &str) -> Option<String> {
    let mut escaped = String::new();
    while let Some((markup, raw)) = xml.split_once("<![CDATA[") {
        let text;
        (text, xml) = raw.split_once("]]>")?;
        escaped += markup;
        html_escape::encode_text_to_string(text, &mut escaped);
    }
    Some(escaped + xml)
}

fn parse_item_thread(title: &str, item: &rss::Item, fetched_at: Timestamp) -> Result<Thread> {
    let key = parse_thread_link(item.link().unwrap_or_default())?;
    let title = clean_truncated_title(title);
    let author = item.author().and_then(parse_user_id);
    let Some(markup) = item.description().filter(|markup| !markup.trim().is_empty()) else {
        // If the first post was deleted, the item describes the first reply.
        let is_reply = strip_reply_prefix(&title) != title;
        let mut thread =
            build_fetched_thread(key, strip_reply_prefix(&title), Source::Feed, fetched_at);
        thread.metadata.author = author.filter(|_| !is_reply);
        return Ok(thread);
    };
    let mut content = PostContent::parse_with_header(html::parse_html(markup)?.root_element());
    let title = content
        .title
        .take()
        .filter(|full_title| is_full_title_of(full_title, &title))
        .unwrap_or(title);
    content.author = author.or(content.author);
    let provenance = Provenance { source: Source::Feed, fetched_at: Some(fetched_at) };
    let post =
        Post { id: key.id, provenance, cleaner_version: CLEANER_VERSION, ..content.into_post() };
    let mut thread = build_fetched_thread(key, &title, Source::Feed, fetched_at);
    (thread.metadata.author, thread.metadata.posted_at) = (post.author.clone(), post.posted_at);
    thread.posts.push(post);
    Ok(thread)
}
