//! Validated board names and the built-in board list.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use super::{ParseError, impl_string_serde, quote_input};

/// The anonymous board. Its authors expect posts to expire, so syncs fetch it only if named.
pub const ANONYMOUS_BOARD: &str = "IWhisper";

/// A board name that is safe in a URL path. Case-preserving; comparisons are case-insensitive.
#[derive(Clone, Debug)]
pub struct BoardName(Arc<str>);

impl BoardName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn lowercase_bytes(&self) -> impl Iterator<Item = u8> {
        to_lowercase_bytes(&self.0)
    }
}

fn to_lowercase_bytes(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().map(|byte| byte.to_ascii_lowercase())
}

impl FromStr for BoardName {
    type Err = ParseError;

    /// Canonicalizes the letter case of a built-in board's name.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let name = text.trim();
        let boards = get_built_in_boards();
        if let Ok(index) = boards
            .binary_search_by(|board| board.name.lowercase_bytes().cmp(to_lowercase_bytes(name)))
        {
            return Ok(boards[index].name.clone());
        }
        let is_allowed_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        if name.len() <= 40
            && name.bytes().all(is_allowed_byte)
            && name.bytes().any(|byte| byte.is_ascii_alphabetic())
            && name.trim_matches(['.', '-']) == name
        {
            return Ok(BoardName(name.into()));
        }
        Err(ParseError(format!(
            "{} is not a board name; names are letters, digits and _, such as Job or ML_DM",
            quote_input(text)
        )))
    }
}

impl fmt::Display for BoardName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl_string_serde!(BoardName);

impl PartialEq for BoardName {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Eq for BoardName {}

impl Ord for BoardName {
    fn cmp(&self, other: &Self) -> Ordering {
        self.lowercase_bytes().cmp(other.lowercase_bytes())
    }
}

impl PartialOrd for BoardName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for BoardName {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.lowercase_bytes().for_each(|byte| state.write_u8(byte));
        state.write_u8(0);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BoardInfo {
    pub name: BoardName,
    /// The Chinese title; empty if not known.
    pub title: String,
    /// The title of the board's section; empty if not known.
    pub section: String,
}

/// Returns the boards in `data/boards.tsv`, sorted by name.
pub fn get_built_in_boards() -> &'static [BoardInfo] {
    static BOARDS: LazyLock<Vec<BoardInfo>> = LazyLock::new(|| {
        let parse_row = |line: &str| {
            let mut cells = line.split('\t');
            let name = BoardName(cells.next()?.into());
            Some(BoardInfo { name, title: cells.next()?.into(), section: cells.next()?.into() })
        };
        let mut boards: Vec<_> =
            include_str!("../../data/boards.tsv").lines().filter_map(parse_row).collect();
        boards.sort_by(|a, b| a.name.cmp(&b.name));
        boards
    });
    &BOARDS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canonicalizes_built_in_board_names() {
        assert_eq!(" jobinfo".parse::<BoardName>().unwrap().as_str(), "JobInfo");
        assert_eq!("ml_dm".parse::<BoardName>().unwrap().as_str(), "ML_DM");
        assert_eq!("NewOne".parse::<BoardName>().unwrap(), "newone".parse().unwrap());
    }

    #[test]
    fn rejects_url_unsafe_names() {
        for invalid_name in
            ["", "../user", "..", "a/b", "a?p=1", "a b", "123", "学六", "a%2f", "Job."]
        {
            assert!(invalid_name.parse::<BoardName>().is_err(), "{invalid_name}");
        }
    }
}
