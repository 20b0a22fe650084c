//! The one-way associations of `data/related.txt`, from everyday expressions to forum terms.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

/// No expression is longer.
pub(crate) const MAX_EXPRESSION_BYTES: usize = 40;

static LOWERCASE_TEXT: LazyLock<String> =
    LazyLock::new(|| include_str!("../../../data/related.txt").to_ascii_lowercase());

/// Maps each expression to the right-hand sides of its lines.
static TERM_LISTS: LazyLock<FxHashMap<&str, Vec<&str>>> = LazyLock::new(|| {
    let mut term_lists = FxHashMap::<_, Vec<_>>::default();
    let lines = LOWERCASE_TEXT.lines().filter(|line| !line.starts_with('#'));
    for (expressions, terms) in lines.filter_map(|line| line.split_once(" => ")) {
        for expression in expressions.split(", ") {
            term_lists.entry(expression).or_default().push(terms);
        }
    }
    term_lists
});

/// Returns the terms related to normalized `expression`, the closest first.
pub(crate) fn list_related_terms(expression: &str) -> Vec<&'static str> {
    TERM_LISTS.get(expression).into_iter().flatten().flat_map(|terms| terms.split(", ")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::fold;

    #[test]
    fn built_in_entries_are_normalized_and_within_the_length_limit() {
        for expression in TERM_LISTS.keys() {
            assert!(expression.len() <= MAX_EXPRESSION_BYTES, "{expression}");
            for text in list_related_terms(expression).iter().chain([expression]) {
                assert_eq!(fold(text), *text);
            }
        }
    }
}
