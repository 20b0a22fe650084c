//! Numbers: `六级` and `6级`; `15000`, `15,000`, `1.5万` and `一万五`.

use chinese_number::{
    ChineseCase, ChineseCountMethod, ChineseVariant, NumberToChinese, from_chinese_to_u32_naive,
    from_chinese_to_u32_ten_thousand,
};

use super::Respelling;
use crate::text::unigrams::{Unigram, UnigramKind, classify_char};

const MAX_VALUE: u32 = 99_999_999;
const MAX_NUMBER_CHARS: usize = 16;

pub(super) fn is_chinese_numeral(c: char) -> bool {
    matches!(
        c,
        '〇' | '零'
            | '一'
            | '二'
            | '两'
            | '三'
            | '四'
            | '五'
            | '六'
            | '七'
            | '八'
            | '九'
            | '十'
            | '百'
            | '千'
            | '万'
    )
}

/// Respells the number that starts at `unigram`. A number that must keep its spelling is returned
/// with no alternatives, so that its parts are not respelled either.
pub(super) fn respell_number(term: &str, unigram: Unigram) -> Option<Respelling> {
    let (before, rest) = term.split_at(unigram.start);
    let is_number_char = |c: char| c.is_ascii_digit() || is_chinese_numeral(c) || ".,".contains(c);
    let length = rest.find(|c| !is_number_char(c)).unwrap_or(rest.len());
    let number = Some(rest[..length].trim_end_matches(['.', ','])).filter(|run| !run.is_empty())?;
    let is_letter = |c| classify_char(c) == Some(UnigramKind::Letters);
    // `5k` and `rtx4090` are names, and `8:30` is a time.
    let is_attached = |c| is_letter(c) || c == ':';
    let is_name = before.ends_with(is_attached) || rest[number.len()..].starts_with(is_attached);
    // On its own, `十` or `一` is usually part of a word.
    let min_value = if number == term { 11 } else { 1 };
    let value = parse_number(number).filter(|value| (min_value..=MAX_VALUE).contains(value));
    let mut spellings = value.filter(|_| !is_name).map_or_default(format_spellings);
    // The round trip rejects `007`, `五一` and `万一`.
    if !spellings.iter().any(|spelling| spelling == number) {
        spellings.clear();
    }
    // Both are 2, but `二手` is not `两手`.
    spellings.retain(|other| !matches!((number, other.as_str()), ("二", "两") | ("两", "二")));
    Some(Respelling { end: unigram.start + number.len(), spellings })
}

fn parse_number(number: &str) -> Option<u32> {
    if number.chars().count() > MAX_NUMBER_CHARS {
        return None;
    }
    if !number.starts_with(|c: char| c.is_ascii_digit()) {
        let number = number.replace('〇', "零");
        return match number.contains(['十', '百', '千', '万']) {
            true => from_chinese_to_u32_ten_thousand(number).ok(),
            false => from_chinese_to_u32_naive(number.replace('两', "二")).ok(),
        };
    }
    let (digits, unit) = [("万", 1e4), ("千", 1e3), ("", 1.0)]
        .into_iter()
        .find_map(|(suffix, unit)| Some((number.strip_suffix(suffix)?, unit)))?;
    Some((digits.replace(',', "").parse::<f64>().ok()? * unit).round() as u32)
}

fn format_spellings(value: u32) -> Vec<String> {
    let (variant, case) = (ChineseVariant::Simple, ChineseCase::Lower);
    let mut spellings = vec![value.to_string()];
    match value {
        ..1000 => {}
        1000..1_000_000 => spellings.push(format!("{},{:03}", value / 1000, value % 1000)),
        _ => {
            let (millions, thousands) = (value / 1_000_000, value / 1000 % 1000);
            spellings.push(format!("{millions},{thousands:03},{:03}", value % 1000));
        }
    }
    if value.is_multiple_of(1000) {
        let (unit, suffix) = if value < 10_000 { (1e3, '千') } else { (1e4, '万') };
        spellings.push(format!("{}{suffix}", f64::from(value) / unit));
    }
    if let Ok(formal) = value.to_chinese(variant, case, ChineseCountMethod::TenThousand) {
        // Speech drops the last unit: 一万五 for 一万五千.
        let is_abbreviable = formal.chars().count() == 4 && !formal.starts_with('十');
        let abbreviated = formal.strip_suffix(['十', '百', '千']).filter(|_| is_abbreviable);
        for spelling in std::iter::once(formal.as_str()).chain(abbreviated) {
            let unit = spelling.strip_prefix('二').filter(|unit| !unit.starts_with('十'));
            spellings.extend(unit.map(|unit| format!("两{unit}")));
            spellings.push(spelling.to_owned());
        }
    }
    if let (100..10_000, Ok(digit_names)) = (value, value.to_chinese_naive(variant, case)) {
        spellings.extend([digit_names.replace('〇', "零"), digit_names.replace('零', "〇")]);
    }
    spellings.dedup();
    spellings
}
