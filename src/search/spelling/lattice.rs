//! Finds the indexed words that a lattice of characters spells, by intersecting it with each
//! segment's term dictionary. Only the prefixes that the lattice allows are visited.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tantivy_fst::Automaton;

use super::readings::{COMMON_HAN, Homophone};
use crate::index::Snapshot;
use crate::index::schema::IndexedField;

/// A set of positions is a `u64`.
pub(crate) const MAX_POSITION: usize = 63;
/// The last byte of a UTF-8 sequence holds this many bits.
const CONTINUATION_BITS: u32 = 6;

struct Edge {
    start: usize,
    end: usize,
    cost: f32,
}

/// A directed acyclic graph whose edges are characters. Every word starts at position 0.
pub(crate) struct Lattice {
    edges: FxHashMap<u32, Vec<Edge>>,
    /// For the first two UTF-8 bytes of a character, the positions at which such an edge starts.
    prefix_positions: Vec<u64>,
}

/// An indexed word that spells a path from position 0 to `end`.
pub(crate) struct WordMatch {
    pub text: String,
    pub end: usize,
    pub doc_freq: u64,
    /// The sum of the path's edge costs.
    pub cost: f32,
}

impl Lattice {
    pub(crate) fn new() -> Lattice {
        let prefix_count = 1 << (16 - CONTINUATION_BITS);
        Lattice { edges: FxHashMap::default(), prefix_positions: vec![0; prefix_count] }
    }

    /// Adds an edge from `start` to `end`, at most `MAX_POSITION`, for each of `chars`.
    pub(crate) fn add_edges(&mut self, start: usize, end: usize, chars: &[Homophone]) {
        for &(c, cost) in chars.iter().filter(|(c, _)| COMMON_HAN.contains(c)) {
            self.edges.entry(c.into()).or_default().push(Edge { start, end, cost });
            self.prefix_positions[c as usize >> CONTINUATION_BITS] |= 1 << start;
        }
    }

    pub(crate) fn find_words(&self, snapshot: &Snapshot) -> Result<Vec<WordMatch>> {
        let mut doc_freqs = BTreeMap::<String, u64>::new();
        for segment in &snapshot.segments {
            let dictionary = segment.get_term_dictionary(IndexedField::Words);
            let mut words = dictionary.search(self).into_stream()?;
            while let Some((word, term_info)) = words.next() {
                *doc_freqs.entry(str::from_utf8(word)?.to_owned()).or_default() +=
                    u64::from(term_info.doc_freq);
            }
        }
        let mut matches = Vec::new();
        for (text, doc_freq) in doc_freqs {
            let paths = self.trace_paths(&text).into_iter();
            matches.extend(paths.map(|(end, cost)| WordMatch {
                text: text.clone(),
                end,
                doc_freq,
                cost,
            }));
        }
        Ok(matches)
    }

    fn iter_edges(&self, code_point: u32) -> impl Iterator<Item = &Edge> {
        self.edges.get(&code_point).into_iter().flatten()
    }

    /// Returns the end position and the cost of each path that spells `word`.
    fn trace_paths(&self, word: &str) -> Vec<(usize, f32)> {
        word.chars().fold(vec![(0, 0.0)], |paths, c| {
            let extend_path = |(position, cost): (usize, f32)| {
                let edges = self.iter_edges(c.into()).filter(move |edge| edge.start == position);
                edges.map(move |edge| (edge.end, cost + edge.cost))
            };
            paths.into_iter().flat_map(extend_path).collect()
        })
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct LatticeState {
    /// The positions that the complete characters reach. Empty in the dead state.
    positions: u64,
    /// The bits of the current character that have been read.
    code_point: u32,
    byte_count: u8,
}

impl Automaton for Lattice {
    type State = LatticeState;

    fn start(&self) -> LatticeState {
        LatticeState { positions: 1, ..LatticeState::default() }
    }

    fn is_match(&self, state: &LatticeState) -> bool {
        state.positions != 0 && state.byte_count == 0
    }

    fn can_match(&self, state: &LatticeState) -> bool {
        state.positions != 0
    }

    fn accept(&self, state: &LatticeState, byte: u8) -> LatticeState {
        let code_point = state.code_point << CONTINUATION_BITS | u32::from(byte & 0x3F);
        match (state.byte_count, byte) {
            (0, 0xE4..=0xE9) => {
                LatticeState { code_point: u32::from(byte & 0x0F), byte_count: 1, ..*state }
            }
            (1, _) => {
                let positions = state.positions & self.prefix_positions[code_point as usize];
                LatticeState { positions, code_point, byte_count: 2 }
            }
            (2, _) => {
                let edges = self.iter_edges(code_point);
                let edges = edges.filter(|edge| state.positions >> edge.start & 1 == 1);
                let positions = edges.fold(0, |positions, edge| positions | 1 << edge.end);
                LatticeState { positions, ..LatticeState::default() }
            }
            _ => LatticeState::default(),
        }
    }
}
