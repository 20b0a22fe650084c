//! The cursor that resumes inside truncated posts.

use std::fmt;

use crate::model::Post;
use crate::service::views::PostView;

/// Resumes at character `offset` of `post_id`. Later posts up to `last_post_id` were already
/// returned up to character `truncated_at`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PageCursor {
    pub post_id: u64,
    pub offset: usize,
    pub last_post_id: u64,
    pub truncated_at: usize,
}

impl PageCursor {
    pub(crate) fn parse(text: &str) -> Option<PageCursor> {
        let numbers = text.trim().split('-').map(|number| number.parse().ok());
        let [post_id, offset, last_post_id, truncated_at] =
            numbers.collect::<Option<Vec<u64>>>()?[..]
        else {
            return None;
        };
        let (offset, truncated_at) = (offset.try_into().ok()?, truncated_at.try_into().ok()?);
        (post_id <= last_post_id).then_some(PageCursor {
            post_id,
            offset,
            last_post_id,
            truncated_at,
        })
    }

    /// Returns how many characters of post `id` were already returned, or `None` if it is new.
    pub(crate) fn get_resume_offset(self, id: u64) -> Option<usize> {
        (id <= self.last_post_id).then_some(if id == self.post_id {
            self.offset
        } else {
            self.truncated_at
        })
    }

    pub(crate) fn has_unread_text(self, post: &Post) -> bool {
        self.get_resume_offset(post.id)
            .is_none_or(|offset| PostView::format_text(post).chars().nth(offset).is_some())
    }

    /// Returns the cursor that remains after the posts up to `id` are complete.
    pub(crate) fn advance_past(self, id: u64) -> Option<PageCursor> {
        match id {
            _ if id < self.post_id => Some(self),
            _ if id < self.last_post_id => {
                Some(PageCursor { post_id: id + 1, offset: self.truncated_at, ..self })
            }
            _ => None,
        }
    }
}

impl fmt::Display for PageCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}-{}", self.post_id, self.offset, self.last_post_id, self.truncated_at)
    }
}
