//! Class years: `27届`, `2027届` and `2027校招`.

use super::Respelling;
use crate::text::unigrams::{Unigram, UnigramKind};

/// Groups of interchangeable suffixes of a year. Within a group, a suffix precedes its prefixes.
const AUTUMN: &[&str] = &["届秋招", "秋招", "年秋招"];
const SPRING: &[&str] = &["届春招", "春招", "年春招"];
const GRADUATION: &[&str] =
    &["届校招", "届校园招聘", "届", "校招", "校园招聘", "应届", "年校招", "年校园招聘", "年应届"];
const ENROLLMENT: &[&str] = &["级"];
/// These imply the graduation year, but not the reverse.
const SEASONS: &[&str] = &["秋招", "春招", "秋季校", "春季校"];

/// Respells a year from 2010 to 2039 at `unigram`, with its suffix.
pub(super) fn respell_class_year(term: &str, unigram: Unigram) -> Option<Respelling> {
    let digits = &term[unigram.start..unigram.end];
    // `第27届` is an ordinal.
    if unigram.kind != UnigramKind::Digits || term[..unigram.start].ends_with('第') {
        return None;
    }
    let year = digits.strip_prefix("20").filter(|year| year.len() == 2).unwrap_or(digits);
    if year.len() != 2 || !("10"..="39").contains(&year) {
        return None;
    }
    let (group, suffix) =
        [AUTUMN, SPRING, GRADUATION, ENROLLMENT].into_iter().find_map(|group| {
            Some((group, group.iter().find(|&&suffix| term[unigram.end..].starts_with(suffix))?))
        })?;
    let suffixes = group.iter().chain(if group == GRADUATION { SEASONS } else { &[] });
    let mut spellings: Vec<_> = suffixes
        .flat_map(|suffix| [format!("{year}{suffix}"), format!("20{year}{suffix}")])
        .collect();
    // An ordinal or a level, such as `十二级`, is not a year, but is the same number.
    if digits == year {
        let number = super::numerals::respell_number(term, unigram)?;
        spellings.extend(number.spellings.into_iter().skip(1).map(|number| number + suffix));
    }
    Some(Respelling { end: unigram.end + suffix.len(), spellings })
}
