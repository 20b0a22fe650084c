//! Normalizes tables for Markdown, which needs a header row and has no merged cells.
//!
//! Notices contain tables pasted from Word, with merged cells and no `<th>`, and older sites use
//! a table for the page layout.

use dom_query::{NodeRef, Selection};

use super::has_any_tag_name;
use crate::servers::web::html::sanitize_line;

const MAX_COLUMNS: usize = 64;
/// Per page, since expanding `rowspan` and `colspan` multiplies the cell count.
const MAX_CELLS: usize = 50_000;
const MAX_REPEATED_CHARS: usize = 60;

/// A grid position: the cell that spans it, and whether it is that cell's top-left position.
type GridSlot<'a> = Option<(NodeRef<'a>, bool)>;

pub(crate) fn normalize_tables(root: &NodeRef) {
    let mut remaining_cells = MAX_CELLS;
    for table in Selection::from(*root).select("table").nodes() {
        let sections = table.element_children();
        let rows = sections.iter().flat_map(|element| match element.has_name("tr") {
            true => vec![*element],
            false => element.element_children(),
        });
        let rows: Vec<_> = rows.filter(|row| row.has_name("tr")).collect();
        match build_grid(table, &rows, remaining_cells) {
            Some(grid) => {
                remaining_cells -= grid.len() * grid[0].len();
                rebuild_table(table, &grid);
            }
            None => flatten_table(table, &rows),
        }
    }
    // Readability may select a cell as the main content, leaving table elements with no `<table>`.
    for element in root.element_children() {
        if has_any_tag_name(&element, &["tbody", "tr", "td"]) {
            element.rename("div");
        }
    }
}

/// Expands `rows` into a rectangular grid. Returns `None` for a layout or oversized table.
fn build_grid<'a>(
    table: &NodeRef,
    rows: &[NodeRef<'a>],
    max_cells: usize,
) -> Option<Vec<Vec<GridSlot<'a>>>> {
    let block_tags = ["table", "pre", "h1", "h2", "h3", "blockquote"];
    if rows.len() < 2 || table.descendants_it().any(|node| has_any_tag_name(&node, &block_tags)) {
        return None;
    }
    let max_columns = MAX_COLUMNS.min(max_cells / rows.len());
    let mut grid: Vec<Vec<GridSlot>> = vec![Vec::new(); rows.len()];
    for (row_index, row) in rows.iter().enumerate() {
        for cell in row.element_children() {
            let span =
                |name| cell.attr(name).and_then(|n| n.trim().parse().ok()).unwrap_or(1).max(1);
            let start_column =
                grid[row_index].iter().position(Option::is_none).unwrap_or(grid[row_index].len());
            if start_column >= max_columns {
                return None;
            }
            let end_column = start_column.saturating_add(span("colspan")).min(max_columns);
            for (row_offset, slots) in
                grid[row_index..].iter_mut().take(span("rowspan")).enumerate()
            {
                slots.resize(slots.len().max(end_column), None);
                slots[start_column..end_column].fill(Some((cell, false)));
                slots[start_column] = Some((cell, row_offset == 0));
            }
        }
    }
    // Drop trailing columns in which no cell starts; they come from an oversized `colspan`.
    let is_cell_origin = |slot: &GridSlot| matches!(slot, Some((_, true)));
    let width = grid.iter().filter_map(|slots| slots.iter().rposition(is_cell_origin)).max()? + 1;
    grid.iter_mut().for_each(|slots| slots.resize(width, None));
    (width > 1).then_some(grid)
}

/// Rebuilds `table` from `grid`, repeating the text of a `rowspan` cell in each row it spans.
fn rebuild_table(table: &NodeRef, grid: &[Vec<GridSlot>]) {
    for element in table.element_children().iter().filter(|element| !element.has_name("caption")) {
        element.remove_from_parent();
    }
    let append = |parent: &NodeRef, name| {
        let child = table.tree.new_element(name);
        parent.append_child(&child);
        child
    };
    let (head, body) = (append(table, "thead"), append(table, "tbody"));
    let mut labels = vec![None; grid[0].len()];
    for (row_index, slots) in grid.iter().enumerate() {
        let (section, name) = if row_index == 0 { (&head, "th") } else { (&body, "td") };
        let row = append(section, "tr");
        for (slot, label) in slots.iter().zip(&mut labels) {
            match (slot, &label) {
                (Some((cell, true)), _) => {
                    replace_images_with_alt_text(cell);
                    let has_rowspan = cell.has_attr("rowspan");
                    *label = has_rowspan
                        .then(|| (cell.id, sanitize_line(&cell.text(), MAX_REPEATED_CHARS)));
                    cell.rename(name);
                    row.append_child(cell);
                }
                (Some((cell, false)), Some((id, text))) if cell.id == *id => {
                    append(&row, name).set_text(text.as_str());
                }
                _ => _ = append(&row, name),
            }
        }
    }
}

/// Check marks and crosses are often images, and an empty cell would lose their meaning.
fn replace_images_with_alt_text(cell: &NodeRef) {
    let images = cell.descendants().into_iter().filter(|node| node.has_name("img"));
    for image in images {
        let label = image.attr("alt").filter(|label| !label.trim().is_empty());
        image.replace_with(&cell.tree.new_text(label.unwrap_or("(picture)".into())));
    }
}

fn flatten_table(table: &NodeRef, rows: &[NodeRef]) {
    let cells = rows.iter().flat_map(NodeRef::element_children);
    for element in cells.chain(rows.iter().copied()).chain(table.element_children()).chain([*table])
    {
        element.rename("div");
    }
}
