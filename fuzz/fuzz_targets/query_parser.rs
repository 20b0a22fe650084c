//! Any text parses and compiles as a query, and highlights only whole characters.

#![no_main]

use byr_mcp::search::{MatchKind, Matcher, Query, SynonymMap};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &str| {
    let matcher = Matcher::new(&Query::parse(input), &SynonymMap::default().into());
    for kind in [MatchKind::Exact, MatchKind::Equivalent, MatchKind::Partial] {
        for range in matcher.find_highlights(input, kind) {
            assert!(input.get(range).is_some());
        }
    }
});
