//! Toneless pinyin readings of Han characters, and the characters of each syllable.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use pinyin::ToPinyinMulti;
use rustc_hash::FxHashMap;

/// The characters that a correction may contain. Each is three bytes of UTF-8.
pub(crate) const COMMON_HAN: RangeInclusive<char> = '\u{4E00}'..='\u{9FFF}';
pub(crate) const MAX_SYLLABLE_BYTES: usize = "zhuang".len();
/// Further readings of a character are archaic.
const MAX_READINGS: usize = 2;
/// The negative log probability that a character stands for its second reading.
const SECOND_READING_COST: f32 = 2.5;

/// A character that has a given reading, with the negative log probability of that reading.
pub(crate) type Homophone = (char, f32);

/// Returns the distinct readings of `c`, the usual one first.
fn list_readings(c: char) -> Vec<&'static str> {
    let mut readings = Vec::new();
    for reading in c.to_pinyin_multi().into_iter().flatten().map(|pinyin| pinyin.plain()) {
        if readings.len() < MAX_READINGS && !readings.contains(&reading) {
            readings.push(reading);
        }
    }
    readings
}

/// Returns the characters that are typed as `syllable`; none if it is not a syllable.
pub(crate) fn get_syllable_chars(syllable: &str) -> &'static [Homophone] {
    static CHARS: LazyLock<FxHashMap<String, Vec<Homophone>>> = LazyLock::new(|| {
        let mut by_reading = FxHashMap::<_, Vec<_>>::default();
        for c in COMMON_HAN {
            for (reading, cost) in list_readings(c).into_iter().zip([0.0, SECOND_READING_COST]) {
                by_reading.entry(reading).or_default().push((c, cost));
            }
        }
        // Interjections such as `m` and `ng` would make most Latin words pinyin.
        by_reading.retain(|reading, _| reading.contains(['a', 'e', 'i', 'o', 'u', 'ü']));
        let mut chars = FxHashMap::<_, Vec<_>>::default();
        for (reading, homophones) in by_reading {
            // ü is typed as v or u.
            let respellings = ["v", "u"].map(|letter| reading.replace('ü', letter));
            for syllable in respellings.into_iter().filter(|_| reading.contains('ü')) {
                chars.entry(syllable).or_default().extend(&homophones);
            }
            chars.entry(reading.to_owned()).or_default().extend(homophones);
        }
        chars
    });
    CHARS.get(syllable).map_or(&[], Vec::as_slice)
}

/// Returns the characters that are read as `c` usually is, including `c`.
pub(crate) fn get_homophones(c: char) -> &'static [Homophone] {
    list_readings(c).first().map_or(&[], |reading| get_syllable_chars(reading))
}
