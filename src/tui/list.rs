//! The selected index and the visible range of a list.

use std::ops::Range;

use super::keys::ScrollAmount;

#[derive(Debug, Default)]
pub(crate) struct ListState {
    pub selected: usize,
    /// As of the last render.
    pub visible_range: Range<usize>,
}

impl ListState {
    pub(crate) fn get_target_index(&self, amount: ScrollAmount) -> usize {
        self.selected.saturating_add_signed(amount.to_line_delta(self.visible_range.len()))
    }

    pub(crate) fn move_selection(&mut self, step: ScrollAmount, item_count: usize) {
        self.selected = self.get_target_index(step).min(item_count.saturating_sub(1));
    }

    /// Scrolls minimally to show the selected item in full. The last visible item may be clipped.
    pub(crate) fn scroll_to_selection(
        &mut self,
        item_count: usize,
        rows: usize,
        item_height: impl Fn(usize) -> usize,
    ) {
        let min_start_for = |last: usize| {
            let mut used_rows = 0;
            let fits = |&index: &usize| {
                used_rows += item_height(index);
                used_rows <= rows
            };
            (0..item_count.min(last + 1)).rev().take_while(fits).last().unwrap_or(last)
        };
        let max_start = min_start_for(item_count.saturating_sub(1)).min(self.selected);
        let start = self
            .visible_range
            .start
            .min(max_start)
            .max(min_start_for(self.selected))
            .min(item_count);
        let (mut end, mut used_rows) = (start, 0);
        while end < item_count && used_rows < rows {
            (end, used_rows) = (end + 1, used_rows + item_height(end));
        }
        self.visible_range = start..end;
    }
}
