//! Progress on stderr: one line updated in place on a terminal, otherwise a line every 10 s.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

pub(crate) struct ProgressReporter {
    is_terminal: bool,
    /// Start time of the current stage, and its `completed` count at that time.
    stage_start: (Instant, u64),
    stage: String,
    next_report_at: Instant,
    is_line_visible: bool,
}

impl Default for ProgressReporter {
    fn default() -> ProgressReporter {
        let (now, is_terminal) = (Instant::now(), io::stderr().is_terminal());
        let initial_delay = Duration::from_millis(if is_terminal { 300 } else { 3000 });
        ProgressReporter {
            is_terminal,
            stage_start: (now, 0),
            stage: String::new(),
            next_report_at: now + initial_delay,
            is_line_visible: false,
        }
    }
}

impl ProgressReporter {
    /// Throttled, so it can be called for each item. Prints `completed` in `unit`s, and an
    /// estimate of the remaining time if `total` is set.
    pub(crate) fn update_progress(
        &mut self,
        stage: &str,
        completed: u64,
        total: Option<u64>,
        unit: &str,
    ) {
        let now = Instant::now();
        if stage != self.stage {
            (self.stage, self.stage_start) = (stage.to_owned(), (now, completed));
        }
        if now < self.next_report_at {
            return;
        }
        self.next_report_at =
            now + Duration::from_millis(if self.is_terminal { 200 } else { 10_000 });
        let mut line = match total {
            Some(total) => format!("{stage}: {completed} of {total} {unit}"),
            None => format!("{stage}: {completed} {unit}"),
        };
        let (completed_in_stage, remaining) = (
            completed.saturating_sub(self.stage_start.1),
            total.unwrap_or(0).saturating_sub(completed),
        );
        if completed_in_stage > 0 && remaining > 0 {
            let seconds = (now - self.stage_start.0).as_secs_f64() * remaining as f64
                / completed_in_stage as f64;
            line += &format!(", about {} left", format_duration(seconds));
        }
        self.is_line_visible = self.is_terminal;
        let _ = match self.is_terminal {
            true => write!(anstream::stderr(), "\r{line:<72}"),
            false => writeln!(io::stderr(), "{line}"),
        };
    }

    /// Clears the progress line before other output is printed.
    pub(crate) fn clear_line(&mut self) {
        if std::mem::take(&mut self.is_line_visible) {
            let _ = write!(io::stderr(), "\r{:72}\r", "");
        }
    }
}

impl Drop for ProgressReporter {
    fn drop(&mut self) {
        self.clear_line();
    }
}

/// Formats `seconds` in the largest unit in which the value is at least 2.
pub(crate) fn format_duration(seconds: f64) -> String {
    let units = [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")];
    let (unit_seconds, unit) = units
        .into_iter()
        .find(|(unit_seconds, _)| seconds >= 2.0 * unit_seconds)
        .unwrap_or((1.0, "s"));
    format!("{:.0} {unit}", (seconds / unit_seconds).ceil())
}
