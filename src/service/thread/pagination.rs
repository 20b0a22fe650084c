//! Paginates posts within a character budget, with a cursor to resume from.
//!
//! A post over `max_chars_per_post` is truncated and later posts still follow, so several may be
//! incomplete at once. All are truncated at the same length, which keeps the cursor small.

use super::arguments::ThreadRequest;
use super::cursor::PageCursor;
use crate::model::Post;
use crate::service::budget::{
    MIN_RESPONSE_CHARS, count_fitting_chars, count_json_chars, split_at_char,
};
use crate::service::views::PostView;

/// A post is deferred if fewer characters than this fit, unless the response would be empty.
const MIN_FRAGMENT_CHARS: usize = 200;

#[derive(Default)]
pub(crate) struct ResponsePage {
    pub posts: Vec<PostView>,
    /// Set if a post was truncated.
    pub cursor: Option<PageCursor>,
    /// Whether content was omitted because the budget was exhausted.
    pub is_full: bool,
}

impl ResponsePage {
    /// Includes some text even if `available_chars` is 0, so that following `next` terminates.
    pub(crate) fn new(
        posts: &[&Post],
        request: &ThreadRequest,
        mut available_chars: usize,
    ) -> ResponsePage {
        let mut page = ResponsePage::default();
        for post in posts {
            let is_first = page.posts.is_empty();
            let resume_point = request
                .cursor
                .and_then(|cursor| Some((cursor, cursor.get_resume_offset(post.id)?)));
            let offset = resume_point.map_or(0, |(_, offset)| offset);
            let mut view = PostView::new(&request.key, post);
            let full_text = std::mem::take(&mut view.text);
            let rest = split_at_char(&full_text, offset).1;
            if resume_point.is_some() {
                (view.from_char, view.attachments) = (Some(offset), Vec::new());
            } else if is_first {
                view.limit_attachments(available_chars / 2);
            }
            let length = rest.chars().count();
            let requested_chars = length.min(request.max_chars_per_post);
            view.truncated = true;
            let available_text_chars = available_chars.checked_sub(count_json_chars(&view) + 1);
            let fitting_chars = available_text_chars.map(|available_chars| {
                count_fitting_chars(split_at_char(rest, requested_chars).0, available_chars)
            });
            let taken_chars = match fitting_chars {
                Some(char_count) if char_count == requested_chars => char_count,
                _ if is_first => fitting_chars
                    .unwrap_or(0)
                    .max(MIN_RESPONSE_CHARS as usize / 2)
                    .min(requested_chars),
                Some(char_count) if char_count >= MIN_FRAGMENT_CHARS && page.cursor.is_none() => {
                    char_count
                }
                _ => return ResponsePage { is_full: true, ..page },
            };
            (view.text, view.truncated) =
                (split_at_char(rest, taken_chars).0.to_owned(), taken_chars < length);
            available_chars = available_chars.saturating_sub(count_json_chars(&view) + 1);
            page.posts.push(view);

            let current = PageCursor {
                post_id: post.id,
                offset: offset + taken_chars,
                last_post_id: post.id,
                truncated_at: taken_chars,
            };
            match (&mut page.cursor, resume_point) {
                (Some(existing), _) => existing.last_post_id = post.id,
                _ if taken_chars == length => {}
                (None, None) if taken_chars == requested_chars => page.cursor = Some(current),
                (None, resume_point) => {
                    let PageCursor { last_post_id, truncated_at, .. } =
                        resume_point.map_or(current, |(cursor, _)| cursor);
                    page.cursor = Some(PageCursor { last_post_id, truncated_at, ..current });
                    return ResponsePage { is_full: true, ..page };
                }
            }
        }
        page
    }
}
