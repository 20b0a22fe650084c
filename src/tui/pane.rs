//! Line layout and scroll position of a thread.
//!
//! Posts are laid out lazily, when they become visible, so opening a long thread is fast.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use ratatui::text::{Line, Span};

use super::keys::ScrollAmount;
use super::text_layout::{build_highlighted_spans, wrap_paragraph, wrap_text};
use super::theme;
use crate::model::{PostTime, Precision};
use crate::search::Matcher;
use crate::service::{FullThreadView, HitView, PostView};
use crate::text::extract_own_text;

/// A post index and a line index within that post.
type ScrollPosition = (usize, usize);

pub(crate) struct ThreadPane {
    pub content: FullThreadView,
    pub hit: HitView,
    /// Index of the post used for links and navigation. Always at least partly visible.
    pub current_post: usize,
    matcher: Arc<Matcher>,
    /// `None` until the next render, which scrolls `current_post` into view.
    scroll_position: Option<ScrollPosition>,
    columns: usize,
    rows: usize,
    layouts: Vec<OnceCell<PostLayout>>,
}

struct PostLayout {
    lines: Vec<Line<'static>>,
    first_match_line: usize,
}

impl ThreadPane {
    /// Selects the post that `hit` refers to.
    pub(crate) fn new(content: FullThreadView, hit: HitView, matcher: Arc<Matcher>) -> ThreadPane {
        let current_post =
            content.posts.iter().position(|post| Some(post.floor) == hit.floor).unwrap_or(0);
        let layouts = Vec::new();
        ThreadPane {
            content,
            hit,
            current_post,
            matcher,
            scroll_position: None,
            columns: 0,
            rows: 0,
            layouts,
        }
    }

    /// Replaces the thread with the newer `content`, preserving the scroll position.
    pub(crate) fn replace_content(&mut self, content: FullThreadView) {
        let remap_index = |post_index: usize| {
            let id = self.content.posts.get(post_index)?.post_id;
            content.posts.iter().position(|post| post.post_id >= id)
        };
        self.scroll_position = self
            .scroll_position
            .and_then(|(post_index, line)| Some((remap_index(post_index)?, line)));
        self.current_post = remap_index(self.current_post).unwrap_or(0);
        self.content = content;
        self.layouts.clear();
    }

    pub(crate) fn get_current_url(&self) -> &str {
        self.content.posts.get(self.current_post).map_or(&self.content.thread.url, |post| &post.url)
    }

    pub(crate) fn scroll_by(&mut self, amount: ScrollAmount) {
        self.update_viewport(self.columns, self.rows);
        let (Some(top), Some(max_top)) = (self.scroll_position, self.get_max_scroll_position())
        else {
            return;
        };
        let lines = amount.to_line_delta(self.rows.saturating_sub(1));
        let new_top = match amount {
            ScrollAmount::Start => (0, 0),
            ScrollAmount::End => max_top,
            _ => self.offset_position(top, lines).min(max_top),
        };
        self.scroll_position = Some(new_top);
        let bottom = self.offset_position(new_top, self.rows.saturating_sub(1).cast_signed());
        self.current_post = match amount {
            ScrollAmount::Start => 0,
            ScrollAmount::End => bottom.0,
            _ if new_top == top => self.current_post.saturating_add_signed(lines.signum()),
            _ => self.current_post,
        }
        .clamp(new_top.0, bottom.0);
    }

    pub(crate) fn move_by_posts(&mut self, delta: isize) {
        let last_index = self.content.posts.len().saturating_sub(1);
        (self.current_post, self.scroll_position) =
            (self.current_post.saturating_add_signed(delta).min(last_index), None);
    }

    /// Selects the next matching post in `direction`, wrapping around. Returns `false` if none.
    pub(crate) fn move_to_match(&mut self, direction: isize) -> bool {
        let posts = &self.content.posts;
        let (post_count, start_index) =
            (posts.len().cast_signed(), self.current_post.cast_signed());
        let mut candidates = (1..=post_count)
            .map(|n| (start_index + n * direction).rem_euclid(post_count).cast_unsigned());
        let has_match = |&post_index: &usize| {
            !self
                .matcher
                .find_highlights(&extract_own_text(&posts[post_index].text), self.hit.kind)
                .is_empty()
        };
        let Some(match_index) = candidates.find(has_match) else { return false };
        (self.current_post, self.scroll_position) = (match_index, None);
        true
    }

    /// Returns the visible lines, each with whether it belongs to `current_post`.
    pub(crate) fn get_visible_lines(
        &mut self,
        columns: usize,
        rows: usize,
    ) -> Vec<(Line<'static>, bool)> {
        self.update_viewport(columns, rows);
        let Some((first_post, line)) = self.scroll_position else { return Vec::new() };
        let lines = (first_post..self.layouts.len()).flat_map(|post_index| {
            let lines = &self.get_post_layout(post_index).lines;
            let is_current = post_index == self.current_post;
            lines.iter().zip(1..).map(move |(line, n)| (line, is_current && n < lines.len()))
        });
        lines.skip(line).take(rows).map(|(line, is_current)| (line.clone(), is_current)).collect()
    }

    fn update_viewport(&mut self, columns: usize, rows: usize) {
        if columns != self.columns {
            self.layouts.clear();
            // Rewrapping changes line indexes, so keep only a position inside `current_post`.
            self.scroll_position = self
                .scroll_position
                .filter(|&(post_index, line)| post_index == self.current_post && line > 0);
        }
        (self.columns, self.rows) = (columns, rows);
        self.layouts.resize_with(self.content.posts.len(), OnceCell::new);
        let Some(max_top) = self.get_max_scroll_position() else { return };
        let (post_index, line) = self.scroll_position.unwrap_or_else(|| {
            let line = self.get_post_layout(self.current_post).first_match_line;
            (self.current_post, if line < rows { 0 } else { line - rows / 3 })
        });
        let top = (post_index, line.min(self.get_post_height(post_index) - 1)).min(max_top);
        let min_top =
            self.offset_position((self.current_post, 0), -rows.saturating_sub(1).cast_signed());
        self.scroll_position = Some(top.max(min_top));
    }

    /// Returns the scroll position at which the thread's last line is on the bottom row.
    fn get_max_scroll_position(&self) -> Option<ScrollPosition> {
        let post_index = self.layouts.len().checked_sub(1)?;
        Some(self.offset_position(
            (post_index, self.get_post_height(post_index) - 1),
            -self.rows.cast_signed(),
        ))
    }

    fn offset_position(
        &self,
        (mut post_index, line): ScrollPosition,
        line_delta: isize,
    ) -> ScrollPosition {
        let mut line = line.cast_signed() + line_delta;
        while line < 0 && post_index > 0 {
            post_index -= 1;
            line += self.get_post_height(post_index).cast_signed();
        }
        let mut line = line.max(0).cast_unsigned();
        while line >= self.get_post_height(post_index) && post_index + 1 < self.layouts.len() {
            line -= self.get_post_height(post_index);
            post_index += 1;
        }
        (post_index, line.min(self.get_post_height(post_index) - 1))
    }

    fn get_post_height(&self, post_index: usize) -> usize {
        self.get_post_layout(post_index).lines.len()
    }

    /// Returns the cached layout: heading, text, attachments and a blank line.
    fn get_post_layout(&self, post_index: usize) -> &PostLayout {
        self.layouts[post_index].get_or_init(|| {
            let post = &self.content.posts[post_index];
            let text = post.text.trim_end().replace('\t', "    ");
            let quoted_ranges = find_quoted_lines(&text);
            let is_quoted = |offset: usize| {
                let next =
                    quoted_ranges.get(quoted_ranges.partition_point(|line| line.end <= offset));
                next.is_some_and(|line| line.contains(&offset))
            };
            let mut highlights = self.matcher.find_highlights(&text, self.hit.kind);
            highlights.retain(|highlight| !is_quoted(highlight.start));
            let wrapped = wrap_text(&text, self.columns);
            let first_match_line = highlights.first().map_or(0, |highlight| {
                wrapped.partition_point(|line| line.start <= highlight.start)
            });

            let mut lines = vec![self.build_heading(post)];
            lines.extend(wrapped.into_iter().map(|line| {
                let style = if is_quoted(line.start) { theme::DIM } else { theme::PLAIN };
                Line::from(build_highlighted_spans(&text, &highlights, line)).style(style)
            }));
            for url in &post.attachments {
                let text = format!("Attachment: {url}");
                lines.extend(wrap_paragraph(&text, theme::DIM, self.columns, usize::MAX));
            }
            lines.push(Line::default());
            PostLayout { lines, first_match_line }
        })
    }

    fn build_heading(&self, post: &PostView) -> Line<'static> {
        let is_op = post.author.is_some() && post.author == self.content.thread.author;
        let labels =
            [post.author.clone(), is_op.then(|| "OP".into()), post.posted_at.map(format_post_time)];
        let labels: Vec<_> = labels.into_iter().flatten().collect();
        Line::from(vec![
            Span::styled(format!("#{} ", post.floor), theme::ACCENT),
            Span::styled(labels.join(" · "), theme::DIM),
        ])
    }
}

/// Returns the byte ranges of the quoted lines in `text`.
fn find_quoted_lines(text: &str) -> Vec<Range<usize>> {
    let mut end = 0;
    let to_quoted_range = |line: &str| {
        end += line.len();
        extract_own_text(line).is_empty().then_some(end - line.len()..end)
    };
    text.split_inclusive('\n').filter_map(to_quoted_range).collect()
}

fn format_post_time(time: PostTime) -> String {
    let (day, minutes) = (time.day(), (time.seconds() - time.day().start_seconds()) / 60);
    match time.precision() {
        Precision::Day => day.to_string(),
        Precision::Second => format!("{day} {:02}:{:02}", minutes / 60, minutes % 60),
    }
}
