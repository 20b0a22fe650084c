//! English plurals: `LLM` and `LLMs`, `library` and `libraries`.

use frostem::{Algorithm, Stemmer};

use super::Respelling;
use crate::text::unigrams::Unigram;

/// Shorter singulars would conflate acronyms: `iOS` and `IO`.
const MIN_SINGULAR_CHARS: usize = 3;
/// Pairs of a singular and a plural ending.
const ENDINGS: [(&str, &str); 7] = [
    ("", "s"),
    ("y", "ies"),
    ("s", "ses"),
    ("x", "xes"),
    ("ch", "ches"),
    ("sh", "shes"),
    ("o", "oes"),
];

/// Candidates come from `ENDINGS`, because equal stems alone would also conflate `university` and
/// `universe`. The stemmer rejects the false pairs, such as `new` and `news`.
fn is_plural_of(plural: &str, singular: &str) -> bool {
    let stemmer = Stemmer::new(Algorithm::English);
    // Snowball does not strip the `s` of `llms` or `gpus`.
    let is_acronym = !singular.ends_with('s')
        && (singular.ends_with('u')
            || !singular[..singular.len() - 1].contains(['a', 'e', 'i', 'o', 'u', 'y']));
    singular.len() >= MIN_SINGULAR_CHARS
        && (is_acronym || stemmer.stem(plural) == stemmer.stem(singular))
}

pub(super) fn respell_noun(term: &str, unigram: Unigram) -> Option<Respelling> {
    let word = &term[unigram.start..unigram.end];
    if word.len() < MIN_SINGULAR_CHARS || !word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return None;
    }
    let mut spellings = Vec::new();
    for (singular_ending, plural_ending) in ENDINGS {
        let plural = word.strip_suffix(singular_ending).map(|stem| [stem, plural_ending].concat());
        spellings.extend(plural.filter(|plural| is_plural_of(plural, word)));
        let singular =
            word.strip_suffix(plural_ending).map(|stem| [stem, singular_ending].concat());
        spellings.extend(singular.filter(|singular| is_plural_of(word, singular)));
    }
    Some(Respelling { end: unigram.end, spellings })
}
