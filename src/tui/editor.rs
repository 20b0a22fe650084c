//! A single-line editor whose cursor moves by grapheme cluster.

use unicode_segmentation::UnicodeSegmentation;

use super::text_layout::measure_width;
use crate::service::MAX_QUERY_CHARS;
use crate::text::sanitize_text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CursorMotion {
    Left,
    Right,
    WordLeft,
    WordRight,
    Start,
    End,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum EditOperation {
    Insert(String),
    Move(CursorMotion),
    Delete(CursorMotion),
}

#[derive(Debug, thiserror::Error)]
#[error("The query would be over {MAX_QUERY_CHARS} characters, which is the maximum; shorten it.")]
pub(crate) struct QueryTooLongError;

#[derive(Debug, Default)]
pub(crate) struct LineEditor {
    text: String,
    /// Byte offset into `text`.
    cursor: usize,
}

impl LineEditor {
    pub(crate) fn new(text: &str) -> LineEditor {
        let text = to_single_line(text);
        LineEditor { cursor: text.len(), text }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn apply_edit(&mut self, edit: EditOperation) -> Result<(), QueryTooLongError> {
        match edit {
            EditOperation::Insert(text) => {
                if self.text.chars().chain(text.chars()).nth(MAX_QUERY_CHARS).is_some() {
                    return Err(QueryTooLongError);
                }
                let text = to_single_line(&text);
                self.text.insert_str(self.cursor, &text);
                self.cursor += text.len();
            }
            EditOperation::Move(motion) => self.cursor = self.get_target_offset(motion),
            EditOperation::Delete(motion) => {
                let target = self.get_target_offset(motion);
                let range = self.cursor.min(target)..self.cursor.max(target);
                self.cursor = range.start;
                self.text.replace_range(range, "");
            }
        }
        Ok(())
    }

    fn get_target_offset(&self, motion: CursorMotion) -> usize {
        let (before, after) = self.text.split_at(self.cursor);
        let in_word = |c: char| !c.is_whitespace();
        match motion {
            CursorMotion::Left => {
                before.grapheme_indices(true).next_back().map_or(0, |(offset, _)| offset)
            }
            CursorMotion::Right => self.cursor + after.graphemes(true).next().map_or(0, str::len),
            CursorMotion::WordLeft => before.trim_end().trim_end_matches(in_word).len(),
            CursorMotion::WordRight => {
                self.text.len() - after.trim_start().trim_start_matches(in_word).len()
            }
            CursorMotion::Start => 0,
            CursorMotion::End => self.text.len(),
        }
    }

    /// Returns the suffix that keeps the cursor within `columns`, and the cursor's column.
    pub(crate) fn get_visible_text(&self, columns: usize) -> (&str, usize) {
        let (mut start, mut column) = (self.cursor, 0);
        for (offset, grapheme) in self.text[..self.cursor].grapheme_indices(true).rev() {
            if column + measure_width(grapheme) >= columns {
                break;
            }
            (start, column) = (offset, column + measure_width(grapheme));
        }
        (&self.text[start..], column)
    }
}

/// Replaces line breaks and tabs with spaces. Terminals paste a line break as CR.
fn to_single_line(text: &str) -> String {
    let text = text.trim_end_matches(['\r', '\n']).replace("\r\n", " ");
    sanitize_text(&text.replace(['\r', '\n', '\t'], " ")).into_owned()
}

#[cfg(test)]
mod tests {
    use super::{CursorMotion::*, EditOperation::*, *};

    #[track_caller]
    fn assert_edit_result(text: &str, edits: &[EditOperation], expected: &str) {
        let mut editor = LineEditor::new(text);
        edits.iter().for_each(|edit| editor.apply_edit(edit.clone()).unwrap());
        editor.text.insert(editor.cursor, '|');
        assert_eq!(editor.text, expected);
    }

    #[test]
    fn moves_by_grapheme_cluster() {
        assert_edit_result("学六👨‍👩‍👧", &[Delete(Left)], "学六|");
        assert_edit_result("学e\u{301}六", &[Move(Left), Move(Left), Delete(Right)], "学|六");
        assert_edit_result("六", &[Move(Start), Delete(Left), Insert("学".into())], "学|六");
    }

    #[test]
    fn splits_words_at_ideographic_space() {
        assert_edit_result("学六\u{3000}宿舍 ", &[Delete(WordLeft)], "学六\u{3000}|");
        assert_edit_result(
            "学六 宿舍 网速",
            &[Move(Start), Move(WordRight), Delete(WordRight)],
            "学六| 网速",
        );
    }

    #[test]
    fn joins_pasted_lines() {
        assert_edit_result("", &[Insert("学六\r宿舍\r\n网\x1b速\n".into())], "学六 宿舍 网速|");
    }

    #[test]
    fn keeps_cursor_visible() {
        assert_eq!(LineEditor::new("学六宿舍ab").get_visible_text(6), ("舍ab", 4));
        assert_eq!(LineEditor::new("学六").get_visible_text(0), ("", 0));
    }
}
