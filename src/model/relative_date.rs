//! Dates relative to today, such as `7d`, `3个月前` and `yesterday`.

use jiff::Span;
use jiff::civil::Date;

use crate::text::fold;

/// Parses a named day, month or year, and returns its first and last day.
pub(super) fn parse_named_period(text: &str, today: Date) -> Option<(Date, Date)> {
    let to_month = |day: Date| (day.first_of_month(), day.last_of_month());
    let to_year = |day: Date| (day.first_of_year(), day.last_of_year());
    let yesterday = today.yesterday().ok()?;
    match fold(text).trim() {
        "today" | "now" | "今天" | "今日" => Some((today, today)),
        "yesterday" | "昨天" | "昨日" => Some((yesterday, yesterday)),
        "前天" => yesterday.yesterday().ok().map(|day| (day, day)),
        "this month" | "本月" | "这个月" => Some(to_month(today)),
        "last month" | "上月" | "上个月" => {
            today.first_of_month().yesterday().ok().map(to_month)
        }
        "this year" | "今年" => Some(to_year(today)),
        "last year" | "去年" => today.first_of_year().yesterday().ok().map(to_year),
        _ => None,
    }
}

/// Parses a count of days, weeks, months or years, and returns the day that long before `today`.
pub(super) fn parse_days_ago(text: &str, today: Date) -> Option<Date> {
    let compact_text = fold(text).replace(' ', "");
    let prefixes = ["-", "last", "past", "最近", "近", "过去"];
    let text = prefixes.iter().find_map(|prefix| compact_text.strip_prefix(prefix));
    let text = text.unwrap_or(&compact_text);
    let suffixes = ["ago", "以前", "前", "以内", "内"];
    let text = suffixes.iter().find_map(|suffix| text.strip_suffix(suffix)).unwrap_or(text);
    let has_marker = text.len() < compact_text.len();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let (count, unit): (i32, _) = match &text[..text.len() - unit.len()] {
        "" if has_marker && unit.is_ascii() => (1, unit),
        digits => (digits.parse().ok()?, unit),
    };
    let span = match unit {
        "d" | "day" | "days" | "天" => Span::new().try_days(count),
        "w" | "week" | "weeks" | "周" | "星期" | "个星期" => Span::new().try_weeks(count),
        "m" | "mo" | "month" | "months" | "个月" => Span::new().try_months(count),
        "y" | "year" | "years" => Span::new().try_years(count),
        // A bare `24年` is short for 2024, not 24 years.
        "年" if has_marker || count < 10 => Span::new().try_years(count),
        _ => return None,
    };
    // Rejects `2024年前`, which is not a count of years.
    today.checked_sub(span.ok()?).ok().filter(|day| day.year() >= 1900)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TODAY: Date = Date::constant(2024, 3, 31);

    #[test]
    fn subtracts_calendar_units() {
        for (texts, expected) in [
            (&["7d", "7D", "-7d", "1w", "last week", "7 days ago", "最近7天"][..], "2024-03-24"),
            (&["1m", "1个月前", "past month"], "2024-02-29"),
            (&["2y", "2年", "近2年", "２ｙ"], "2022-03-31"),
        ] {
            for text in texts {
                assert_eq!(parse_days_ago(text, TODAY).unwrap().to_string(), expected, "{text}");
            }
        }
        for text in ["", "d", "7", "3月", "24年", "2024年前", "7x", "1.5y", "99999999999d"] {
            assert_eq!(parse_days_ago(text, TODAY), None, "{text}");
        }
    }

    #[test]
    fn expands_named_periods() {
        let expected = (Date::constant(2024, 2, 1), Date::constant(2024, 2, 29));
        assert_eq!(parse_named_period("上个月", TODAY), Some(expected));
    }
}
