//! Styles. They use the terminal's own palette and background, so they suit light and dark themes.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};

const HIGHLIGHT_COLOR: Color = Color::Red;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dim();
pub(crate) const HIGHLIGHT: Style = Style::new().fg(HIGHLIGHT_COLOR).bold().not_dim();
pub(crate) const ACCENT: Style = Style::new().fg(Color::Cyan).not_dim();
pub(crate) const NOTICE: Style = Style::new().fg(Color::Magenta);

/// Implements `NO_COLOR`, underlining highlights instead. crossterm's own handling turns each
/// color change into a reset, which also clears bold and dim.
pub(crate) fn strip_colors(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        if std::mem::take(&mut cell.fg) == HIGHLIGHT_COLOR {
            cell.modifier |= Modifier::UNDERLINED;
        }
    }
}
