//! Enters raw mode and the alternate screen, and restores the terminal on drop or panic.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::terminal::{
    self, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{cursor, execute};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

/// Large enough to flush a full frame in one write.
const FRAME_BUFFER_BYTES: usize = 1 << 16;

static IS_ACTIVE: AtomicBool = AtomicBool::new(false);

/// Keeps the terminal in full-screen mode until it is dropped or any thread panics.
pub(crate) struct TerminalGuard(
    /// `Terminal::drop` panics if the terminal has been closed.
    pub ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
);

impl TerminalGuard {
    pub(crate) fn enter_full_screen(
        on_panic: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<TerminalGuard> {
        let previous_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic_info| {
            restore_terminal();
            previous_hook(panic_info);
            on_panic();
        }));
        let backend =
            CrosstermBackend::new(BufWriter::with_capacity(FRAME_BUFFER_BYTES, io::stdout()));
        let guard = TerminalGuard(ManuallyDrop::new(Terminal::new(backend)?));
        terminal::enable_raw_mode()?;
        IS_ACTIVE.store(true, Ordering::SeqCst);
        // With line wrap off, a terminal that renders `…` or `“` wide corrupts only that row.
        execute!(io::stdout(), EnterAlternateScreen, DisableLineWrap)?;
        // The legacy Windows console has no bracketed paste, and delivers a paste as key events.
        let _ = execute!(io::stdout(), EnableBracketedPaste);
        Ok(guard)
    }

    pub(crate) fn is_active(&self) -> bool {
        IS_ACTIVE.load(Ordering::SeqCst)
    }
}

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        restore_terminal();
    }
}

fn restore_terminal() {
    if IS_ACTIVE.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stdout(), DisableBracketedPaste);
        let _ = execute!(io::stdout(), EnableLineWrap, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}
