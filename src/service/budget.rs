//! Response size budgets, measured in characters of serialized JSON.

use std::io;

use anyhow::{Result, ensure};
use serde::Serialize;

pub(crate) const DEFAULT_RESPONSE_CHARS: u32 = 8000;
pub(crate) const MIN_RESPONSE_CHARS: u32 = 100;
pub(crate) const MAX_RESPONSE_CHARS: u32 = 200_000;

pub(crate) fn validate_max_chars(max_chars: u32) -> Result<usize> {
    ensure!(
        (MIN_RESPONSE_CHARS..=MAX_RESPONSE_CHARS).contains(&max_chars),
        "max_chars must be from {MIN_RESPONSE_CHARS} to {MAX_RESPONSE_CHARS}"
    );
    Ok(max_chars as usize)
}

pub(crate) fn count_json_chars(value: &impl Serialize) -> usize {
    struct CharCounter(usize);
    impl io::Write for CharCounter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.iter().filter(|&&byte| byte & 0xC0 != 0x80).count();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = CharCounter(0);
    serde_json::to_writer(&mut counter, value).expect("a view has only strings for keys");
    counter.0
}

/// Returns how many characters of `text` fit in `available_chars` after JSON escaping.
pub(crate) fn count_fitting_chars(text: &str, available_chars: usize) -> usize {
    let mut used_chars = 0;
    let fits = |c: &char| {
        used_chars += 1 + usize::from(matches!(c, '"' | '\\' | '\n' | '\t'));
        used_chars <= available_chars
    };
    text.chars().take_while(fits).count()
}

/// Splits `text` at `char_index`, or at its end if it is shorter.
pub(crate) fn split_at_char(text: &str, char_index: usize) -> (&str, &str) {
    text.split_at(
        text.char_indices().nth(char_index).map_or(text.len(), |(byte_offset, _)| byte_offset),
    )
}

/// Calls `build` with decreasing `available_chars` until the response fits in `max_chars`. It
/// iterates because the size of the notes depends on what was truncated.
pub(crate) fn fit_response<T: Serialize>(
    max_chars: usize,
    mut available_chars: usize,
    build: impl Fn(usize) -> T,
) -> T {
    loop {
        let response = build(available_chars);
        match count_json_chars(&response).saturating_sub(max_chars) {
            excess if excess == 0 || available_chars == 0 => return response,
            excess => available_chars = available_chars.saturating_sub(excess.max(16)),
        }
    }
}
