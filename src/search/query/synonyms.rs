//! The synonym map of `vocabulary.txt`: equivalent words, and groups with their members.
//!
//! It is applied at query time, so a change needs no reindexing.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::text::{fold, is_han, remove_spacing, split_unigrams};

#[derive(Clone, Debug, Default)]
pub struct SynonymMap {
    /// A directed graph of normalized words without optional spacing.
    edges: FxHashMap<String, Vec<String>>,
    /// The built-in words that are ordinary Chinese, so that their characters have meaning alone.
    general_words: FxHashSet<String>,
    /// The direct members of each group.
    members: FxHashMap<String, Vec<String>>,
    max_word_bytes: usize,
}

/// An invalid line, which is skipped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SynonymParseError {
    pub line: usize,
    pub cause: &'static str,
}

/// The line of the built-in file that the general words follow.
const GENERAL_HEADING: &str = "\n# General words";
const MAX_WORD_CHARS: usize = 40;
/// Each costs a lookup in every segment.
const MAX_SYNONYMS: usize = 500;

impl SynonymMap {
    pub fn load_built_in_synonyms() -> SynonymMap {
        let mut synonyms = SynonymMap::default();
        let text = include_str!("../../../data/vocabulary.txt");
        let (campus_lines, general_lines) = text.split_at(text.find(GENERAL_HEADING).unwrap_or(0));
        synonyms.add_lines(general_lines);
        let han_words = synonyms.edges.keys().filter(|word| !word.is_ascii());
        synonyms.general_words = han_words.cloned().collect();
        synonyms.add_lines(campus_lines);
        synonyms
    }

    /// Adds every valid line, in the format that `data/vocabulary.txt` describes.
    pub fn add_lines(&mut self, text: &str) -> Vec<SynonymParseError> {
        let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')));
        let results = lines.map(|(line, text)| {
            self.add_line(text).map_err(|cause| SynonymParseError { line, cause })
        });
        results.filter_map(Result::err).collect()
    }

    fn add_line(&mut self, line: &str) -> Result<(), &'static str> {
        let line = fold(line);
        // The # of C# starts no comment.
        let line = line.split(" #").next().unwrap_or_default();
        if line.is_empty() || line.starts_with('#') {
            return Ok(());
        }
        match line.split_once('>') {
            _ if line.contains(char::REPLACEMENT_CHARACTER) => {
                Err("it is not UTF-8; save the file in that encoding")
            }
            Some(_) if line.contains('=') => Err("it has both = and >; use a line for each"),
            Some((group, members)) => {
                let members = members.trim_end_matches([',', '、']).split([',', '、']);
                let members: Vec<_> = members.map(parse_word).collect::<Result<_, _>>()?;
                let group = parse_word(group)?;
                let keys = members.iter().map(|member| remove_spacing(member).into_owned());
                self.get_or_insert(group).extend(keys.clone());
                self.members.entry(remove_spacing(group).into_owned()).or_default().extend(keys);
                members.into_iter().for_each(|member| _ = self.get_or_insert(member));
                Ok(())
            }
            None => {
                let words: Vec<_> = line.split('=').map(parse_word).collect::<Result<_, _>>()?;
                // A cycle makes every word reachable from every other.
                for (word, next) in words.iter().zip(words.iter().cycle().skip(1)) {
                    self.get_or_insert(word).push(remove_spacing(next).into_owned());
                }
                Ok(())
            }
        }
    }

    fn get_or_insert(&mut self, word: &str) -> &mut Vec<String> {
        self.max_word_bytes = self.max_word_bytes.max(word.len());
        let word = remove_spacing(word);
        self.general_words.remove(&*word);
        self.edges.entry(word.into_owned()).or_default()
    }

    pub fn contains(&self, term: &str) -> bool {
        self.edges.contains_key(&*remove_spacing(term))
    }

    /// Whether `term` expands to several words, like a group name. An equivalent has one edge.
    pub fn is_group(&self, term: &str) -> bool {
        const MIN_MEMBERS: usize = 4;
        self.edges.get(&*remove_spacing(term)).is_some_and(|words| words.len() >= MIN_MEMBERS)
    }

    pub fn is_general_word(&self, term: &str) -> bool {
        self.general_words.contains(term)
    }

    /// Returns the direct members of the normalized `term` and of its equivalents.
    pub fn list_members(&self, term: &str) -> BTreeSet<&str> {
        let term = remove_spacing(term);
        let mut names = self.list_synonyms(&term);
        names.retain(|name| {
            self.members.contains_key(*name) && self.list_synonyms(name).contains(&&*term)
        });
        let groups = names.into_iter().chain([&*term]).filter_map(|name| self.members.get(name));
        groups.flatten().map(String::as_str).collect()
    }

    pub fn max_word_bytes(&self) -> usize {
        self.max_word_bytes
    }

    /// Returns the words reachable from `term`, which is normalized and has no optional spacing.
    pub fn list_synonyms<'a>(&'a self, term: &'a str) -> Vec<&'a str> {
        let mut reached = vec![term];
        let mut visited_count = 0;
        while let Some(&word) = reached.get(visited_count) {
            for next in self.edges.get(word).into_iter().flatten() {
                if reached.len() <= MAX_SYNONYMS && !reached.contains(&next.as_str()) {
                    reached.push(next);
                }
            }
            visited_count += 1;
        }
        reached.split_off(1)
    }
}

fn parse_word(text: &str) -> Result<&str, &'static str> {
    let word = text.trim_matches(|c: char| c.is_whitespace() || "\"'“”‘’「」;。".contains(c));
    if split_unigrams(word).next().is_none() {
        Err("a word is missing; write `a = b` or `group > a, b`")
    } else if word.contains([',', '、', '>', ':']) || word.contains(' ') && word.contains(is_han) {
        Err("several words stand together; write `a = b` or `group > a, b`")
    } else if word.chars().count() > MAX_WORD_CHARS {
        Err("a word is over 40 characters")
    } else {
        Ok(word)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_file_parses() {
        assert_eq!(
            SynonymMap::default().add_lines(include_str!("../../../data/vocabulary.txt")),
            []
        );
    }

    #[test]
    fn equivalents_are_symmetric_and_groups_are_directed() {
        let mut synonyms = SynonymMap::default();
        synonyms.add_lines("农行＝農業銀行 # 注\r\n银行 > “农行”，工行；\nC# = csharp");
        assert_eq!(synonyms.list_synonyms("农业银行"), ["农行"]);
        assert_eq!(synonyms.list_synonyms("银行"), ["农行", "工行", "农业银行"]);
        assert_eq!(synonyms.list_synonyms("c#"), ["csharp"]);
    }

    #[test]
    fn skips_only_invalid_lines() {
        let mut synonyms = SynonymMap::default();
        let errors = synonyms.add_lines("a =\n\n甲 乙\nb = c\nd = e > f\ng, h");
        assert_eq!(errors.iter().map(|error| error.line).collect::<Vec<_>>(), [1, 3, 5, 6]);
        assert_eq!(synonyms.list_synonyms("c"), ["b"]);
        assert!(!synonyms.contains("a"));
    }
}
