//! Measures, truncates and wraps text by terminal columns.

use std::ops::Range;

use ratatui::buffer::CellWidth;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

use super::theme;
use crate::text::sanitize_text;

const NO_BREAK_BEFORE_CHARS: &str = "，。、；：？！）】》」』”’…～,.;:?!)]%";
const NO_BREAK_AFTER_CHARS: &str = "（【《「『“‘([";

/// Returns the width in columns as ratatui renders `text`, excluding control characters.
pub(crate) fn measure_width(text: &str) -> usize {
    let visible_graphemes =
        text.graphemes(true).filter(|grapheme| !grapheme.contains(char::is_control));
    visible_graphemes.map(|grapheme| usize::from(grapheme.cell_width())).sum()
}

pub(crate) fn pad_to_width(text: &str, columns: usize) -> String {
    format!("{text}{}", " ".repeat(columns.saturating_sub(measure_width(text))))
}

/// Returns the byte length of the longest prefix of `graphemes` that fits in `columns`.
fn count_fitting_bytes<'a>(graphemes: impl Iterator<Item = &'a str>, mut columns: usize) -> usize {
    let consume_grapheme = |grapheme: &str| {
        columns = columns.checked_sub(measure_width(grapheme))?;
        Some(grapheme.len())
    };
    graphemes.map_while(consume_grapheme).sum()
}

/// Splits `text[range]` into spans, styling the parts covered by `highlights`.
pub(crate) fn build_highlighted_spans(
    text: &str,
    highlights: &[Range<usize>],
    range: Range<usize>,
) -> Vec<Span<'static>> {
    let (mut spans, mut offset) = (Vec::new(), range.start);
    let highlights =
        highlights[highlights.partition_point(|highlight| highlight.end <= range.start)..].iter();
    for highlight in highlights.take_while(|highlight| highlight.start < range.end) {
        let (start, end) = (highlight.start.max(offset), highlight.end.min(range.end));
        spans.push(Span::raw(text[offset..start].to_owned()));
        spans.push(Span::styled(text[start..end].to_owned(), theme::HIGHLIGHT));
        offset = end;
    }
    spans.push(Span::raw(text[offset..range.end].to_owned()));
    spans
}

/// Truncates `text` to one line of at most `columns`, keeping the first highlight visible.
pub(crate) fn truncate_line(
    text: &str,
    highlights: &[Range<usize>],
    columns: usize,
) -> Line<'static> {
    let mut start = 0;
    if let Some(first) = highlights.first()
        && measure_width(text) > columns
        && measure_width(&text[..first.end]) > columns * 3 / 4
    {
        let left_context =
            (columns / 4).max(columns.saturating_sub(measure_width(&text[first.start..]) + 1));
        start = first.start
            - count_fitting_bytes(text[..first.start].graphemes(true).rev(), left_context);
    }
    let prefix = if start > 0 { "…" } else { "" };
    let (remaining_text, available_width) =
        (&text[start..], columns.saturating_sub(measure_width(prefix)));
    let (end, suffix) = match count_fitting_bytes(remaining_text.graphemes(true), available_width) {
        fitting_bytes if fitting_bytes == remaining_text.len() => (text.len(), ""),
        _ => (
            start
                + count_fitting_bytes(
                    remaining_text.graphemes(true),
                    available_width.saturating_sub(1),
                ),
            "…",
        ),
    };
    let spans = build_highlighted_spans(text, highlights, start..end);
    [prefix.into()].into_iter().chain(spans).chain([Span::raw(suffix)]).collect()
}

/// Returns the byte range of each wrapped line. Chinese breaks between any two characters except
/// at punctuation; other words break only if wider than `columns`.
pub(crate) fn wrap_text(text: &str, columns: usize) -> Vec<Range<usize>> {
    let mut lines = Vec::new();
    let (mut start, mut used_columns, mut break_offset, mut previous) = (0, 0, 0, "");
    for (offset, grapheme) in text.grapheme_indices(true) {
        if grapheme == "\n" {
            lines.push(start..offset);
            (start, used_columns) = (offset + 1, 0);
            continue;
        }
        if can_break_between(previous, grapheme) {
            break_offset = offset;
        }
        let grapheme_width = measure_width(grapheme);
        // A trailing space may exceed `columns`.
        while used_columns + grapheme_width > columns && offset > start && grapheme != " " {
            let end = if break_offset > start { break_offset } else { offset };
            lines.push(start..end);
            (start, used_columns) = (end, measure_width(&text[end..offset]));
        }
        (used_columns, previous) = (used_columns + grapheme_width, grapheme);
    }
    lines.push(start..text.len());
    lines
}

fn can_break_between(previous: &str, next: &str) -> bool {
    next != " "
        && (previous == " " || measure_width(previous) > 1 || measure_width(next) > 1)
        && !NO_BREAK_BEFORE_CHARS.contains(next)
        && !NO_BREAK_AFTER_CHARS.contains(previous)
}

/// Sanitizes and wraps `text`. If it exceeds `max_lines`, the last line ends in `…`.
pub(crate) fn wrap_paragraph(
    text: &str,
    style: Style,
    columns: usize,
    max_lines: usize,
) -> Vec<Line<'static>> {
    let text = sanitize_text(text);
    let lines = wrap_text(&text, columns).into_iter().take(max_lines).zip(1..);
    let line = |(line, number): (Range<usize>, usize)| match number == max_lines {
        true => truncate_line(&text[line.start..], &[], columns).style(style),
        false => Line::styled(text[line].to_owned(), style),
    };
    lines.map(line).collect()
}

/// Capitalizes and punctuates `error`, whose text is written to follow the program name.
pub(crate) fn format_error(error: &anyhow::Error) -> String {
    let mut text = format!("{error:#}");
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    if text.ends_with(['.', '?']) { text } else { text + "." }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_wrapped(text: &str, columns: usize, expected: &str) {
        let lines: Vec<_> = wrap_text(text, columns).into_iter().map(|line| &text[line]).collect();
        assert_eq!(lines.join("|"), expected);
    }

    #[test]
    fn wraps_at_han_and_word_boundaries() {
        assert_wrapped("学六宿舍网速", 5, "学六|宿舍|网速");
        assert_wrapped("用PyTorch跑 big models", 8, "用|PyTorch|跑 big |models");
        assert_wrapped("abcdefg\n\nh", 3, "abc|def|g||h");
    }

    #[test]
    fn keeps_punctuation_with_word() {
        assert_wrapped("四人间，没独卫", 6, "四人|间，没|独卫");
        assert_wrapped("学六（北）", 6, "学六|（北）");
    }

    #[test]
    fn truncation_keeps_highlight_visible() {
        let (text, highlight) = ("一二三四五六七八九十暖气一二三四五六", 30..36);
        assert_eq!(truncate_line(text, &[highlight], 12).to_string(), "…十暖气一二…");
        assert_eq!(truncate_line(text, &[], 6).to_string(), "一二…");
    }

    #[test]
    fn wrapping_preserves_text_within_width() {
        let fragments = ["学", "，", "（", "a", "word", " ", "\n", "👨‍👩‍👧", "e\u{301}", "ｶﾞ"];
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..500 {
            let text: String = (0..30).map(|_| fragments[rng.usize(..fragments.len())]).collect();
            let columns = rng.usize(3..12);
            let lines: Vec<_> =
                wrap_text(&text, columns).into_iter().map(|range| &text[range]).collect();
            assert_eq!(lines.concat(), text.replace('\n', ""));
            assert!(
                lines.iter().all(|line| measure_width(line.trim_end()) <= columns),
                "{lines:?}"
            );
        }
    }
}
