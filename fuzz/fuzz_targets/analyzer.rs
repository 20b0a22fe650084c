//! Every offset that the analyzer produces is a character boundary of the text that it refers to.

#![no_main]

use byr_mcp::text::{self, NormalizedText, Segmenter};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &str| {
    let own_text = text::extract_own_text(input);
    let (folded, normalized) = (text::fold(&own_text), NormalizedText::new(&own_text));
    let check_range = |range: std::ops::Range<usize>| {
        assert!(folded.get(range.clone()).is_some());
        assert!(own_text.get(normalized.map_range(range)).is_some());
    };
    text::split_unigrams(&folded).for_each(|unigram| check_range(unigram.start..unigram.end));
    text::for_each_bigram(&folded, |_, range| check_range(range));
    Segmenter::default().segment_text(&folded, check_range);
    for term in folded.split(' ').filter(|term| !term.is_empty()).take(3) {
        text::find_term(&folded, term).for_each(check_range);
        for spelling in text::list_spellings(term) {
            let spelling = text::remove_spacing(&spelling);
            text::find_matches_ignoring_spacing(&folded, &spelling).for_each(check_range);
        }
    }
});
