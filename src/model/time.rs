//! Dates and times, all in the forum's time zone (Beijing, UTC+8).

use std::fmt;
use std::str::FromStr;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use super::relative_date::{parse_days_ago, parse_named_period};
use super::{ParseError, impl_string_serde, quote_input};

const BEIJING_OFFSET: Offset = Offset::constant(8);
const SECONDS_PER_DAY: i64 = 86_400;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 8, 0, 0, 0);
const VALID_YEARS: std::ops::RangeInclusive<i16> = 1900..=9998;

fn to_beijing_datetime(seconds: i64) -> DateTime {
    EPOCH.saturating_add(SignedDuration::from_secs(seconds))
}

/// A calendar day in UTC+8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Day(i32);

impl Day {
    pub fn today() -> Day {
        Timestamp::now().day()
    }

    /// Returns the day that contains the Unix time `seconds`.
    pub fn from_unix_seconds(seconds: i64) -> Day {
        Day((seconds + i64::from(BEIJING_OFFSET.seconds())).div_euclid(SECONDS_PER_DAY) as i32)
    }

    pub fn from_date(date: Date) -> Day {
        Day::from_unix_seconds(DateTime::from(date).duration_since(EPOCH).as_secs())
    }

    /// Unix time of the day's midnight.
    pub fn start_seconds(self) -> i64 {
        i64::from(self.0) * SECONDS_PER_DAY - i64::from(BEIJING_OFFSET.seconds())
    }

    pub fn date(self) -> Date {
        to_beijing_datetime(self.start_seconds()).date()
    }

    pub fn add_days(self, days: i32) -> Day {
        Day(self.0 + days)
    }

    pub fn days_since(self, earlier: Day) -> i32 {
        self.0 - earlier.0
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.date().fmt(f)
    }
}

impl FromStr for Day {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Day, ParseError> {
        match parse_period(text)? {
            (first, last) if first == last => Ok(first),
            _ => Err(ParseError(format!(
                "{} names no day; write it as 2024-03-05",
                quote_input(text)
            ))),
        }
    }
}

impl_string_serde!(Day, fields { 0: number });

/// Parses `text` as a year, month or day, and returns its first and last day.
fn parse_period(text: &str) -> Result<(Day, Day), ParseError> {
    let normalized = crate::text::fold(text);
    let digits = normalized.trim().trim_end_matches(['年', '月', '日', '号']);
    let parts: Vec<&str> = match digits.len() {
        8 if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            vec![&digits[..4], &digits[4..6], &digits[6..]]
        }
        _ => digits.split(['-', '/', '.', '年', '月']).map(str::trim).collect(),
    };
    let parse_bounds = || {
        let year = parts[0].parse().ok().filter(|year| VALID_YEARS.contains(year))?;
        match parts[1..] {
            [] => Date::new(year, 1, 1).ok().map(|first| (first, first.last_of_year())),
            [month] => {
                let first = Date::new(year, month.parse().ok()?, 1).ok()?;
                Some((first, first.last_of_month()))
            }
            [month, day] => {
                Date::new(year, month.parse().ok()?, day.parse().ok()?).ok().map(|day| (day, day))
            }
            _ => None,
        }
    };
    let (first, last) = parse_bounds().ok_or_else(|| {
        let hint = "write a real one, year first, such as 2024, 2024-03 or 2024-03-05";
        ParseError(format!("{} is not a date; {hint}", quote_input(text)))
    })?;
    Ok((Day::from_date(first), Day::from_date(last)))
}

/// Parses a bound of a [`DateRange`] to its first day, its last day and its time of day, if any.
fn parse_bound(text: &str) -> Result<(Day, Day, Option<PostTime>), ParseError> {
    let error = match parse_period(text) {
        Ok((first, last)) => return Ok((first, last, None)),
        Err(error) => error,
    };
    if let Ok(time) = text.parse::<PostTime>() {
        return Ok((time.day(), time.day(), Some(time)));
    }
    let today = Day::today().date();
    parse_named_period(text, today)
        .or_else(|| parse_days_ago(text, today).map(|day| (day, day)))
        .map(|(first, last)| (Day::from_date(first), Day::from_date(last), None))
        .ok_or_else(|| ParseError(format!("{error}, or a relative one: 7d, 2w, 3m, 1y, today")))
}

/// An inclusive range of days, optionally narrowed by a time of day at either bound. A missing
/// bound is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DateRange {
    pub start: Option<Day>,
    pub end: Option<Day>,
    /// A time on the day `start`.
    start_time: Option<PostTime>,
    /// A time on the day `end`.
    end_time: Option<PostTime>,
}

impl DateRange {
    pub fn from_days(start: Option<Day>, end: Option<Day>) -> DateRange {
        DateRange { start, end, ..DateRange::default() }
    }

    /// Parses a period, a time or a relative date on its own. A length such as `7d` runs to today.
    pub fn parse_single_period(text: &str) -> Result<DateRange, ParseError> {
        let today = Day::today().date();
        let is_length =
            parse_named_period(text, today).is_none() && parse_days_ago(text, today).is_some();
        DateRange::parse(Some(text), (!is_length).then_some(text))
    }

    /// A year or a month means its first day as `start`, and its last day as `end`. A relative
    /// date such as `7d` means the day that long before today.
    pub fn parse(start: Option<&str>, end: Option<&str>) -> Result<DateRange, ParseError> {
        let (start, end) = (start.map(parse_bound).transpose()?, end.map(parse_bound).transpose()?);
        let range = DateRange {
            start: start.map(|(first, ..)| first),
            end: end.map(|(_, last, _)| last),
            start_time: start.and_then(|(.., time)| time),
            end_time: end.and_then(|(.., time)| time),
        };
        match (range.start_bound(), range.end_bound()) {
            (Some(start), Some(end)) if range.first_second() > range.last_second() => {
                Err(ParseError(format!(
                    "the start date {start} is after the end date {end}; swap them"
                )))
            }
            _ => Ok(range),
        }
    }

    /// The lower bound, at the precision that was parsed.
    pub fn start_bound(&self) -> Option<PostTime> {
        self.start_time.or(self.start.map(PostTime::from_day))
    }

    /// The upper bound, at the precision that was parsed.
    pub fn end_bound(&self) -> Option<PostTime> {
        self.end_time.or(self.end.map(PostTime::from_day))
    }

    /// The earliest time in the range.
    pub fn first_second(&self) -> Option<PostTime> {
        self.start_bound().map(|start| PostTime::from_unix_seconds(start.seconds))
    }

    /// The latest time in the range.
    pub fn last_second(&self) -> Option<PostTime> {
        self.end_time.or(self
            .end
            .map(|day| PostTime::from_unix_seconds(day.add_days(1).start_seconds() - 1)))
    }

    pub fn is_unbounded(&self) -> bool {
        self.start.is_none() && self.end.is_none()
    }

    pub fn contains(&self, day: Day) -> bool {
        self.overlaps(day, day)
    }

    /// Whether the range overlaps `first..=last`.
    pub fn overlaps(&self, first: Day, last: Day) -> bool {
        self.start.is_none_or(|start| start <= last) && self.end.is_none_or(|end| first <= end)
    }
}

impl fmt::Display for DateRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.start_bound(), self.end_bound()) {
            (Some(start), Some(end)) if start == end => write!(f, "on {start}"),
            (Some(start), Some(end)) => write!(f, "from {start} to {end}"),
            (Some(start), None) => write!(f, "from {start} on"),
            (None, Some(end)) => write!(f, "up to {end}"),
            (None, None) => f.write_str("at any date"),
        }
    }
}

/// Precision of a time reported by the forum, ordered from coarse to fine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Precision {
    Day,
    Second,
}

/// A posting time with its precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PostTime {
    seconds: i64,
    precision: Precision,
}

impl PostTime {
    pub fn from_unix_seconds(seconds: i64) -> PostTime {
        PostTime { seconds, precision: Precision::Second }
    }

    /// Interprets `time`, which has no offset, as UTC+8.
    pub fn from_beijing_datetime(time: DateTime) -> PostTime {
        PostTime::from_unix_seconds(time.duration_since(EPOCH).as_secs())
    }

    pub fn from_day(day: Day) -> PostTime {
        PostTime { seconds: day.start_seconds(), precision: Precision::Day }
    }

    /// Unix time; midnight if only the day is known.
    pub fn seconds(self) -> i64 {
        self.seconds
    }

    pub fn precision(self) -> Precision {
        self.precision
    }

    pub fn day(self) -> Day {
        Day::from_unix_seconds(self.seconds)
    }

    /// Compares at the coarser precision of `self` and `other`.
    pub fn is_later_than(self, other: PostTime) -> bool {
        match self.precision.min(other.precision) {
            Precision::Day => self.day() > other.day(),
            Precision::Second => self.seconds > other.seconds,
        }
    }

    /// Whether both may denote the same instant.
    pub fn overlaps(self, other: PostTime) -> bool {
        !self.is_later_than(other) && !other.is_later_than(self)
    }

    /// The Unix time at which its second or day ends.
    pub fn get_end_seconds(self) -> i64 {
        match self.precision {
            Precision::Day => self.seconds + SECONDS_PER_DAY,
            Precision::Second => self.seconds + 1,
        }
    }
}

impl fmt::Display for PostTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.precision {
            Precision::Day => self.day().fmt(f),
            Precision::Second => write!(f, "{}+08:00", to_beijing_datetime(self.seconds)),
        }
    }
}

impl FromStr for PostTime {
    type Err = ParseError;

    /// Parses RFC 3339, RFC 2822, or a date with an optional time. The default offset is UTC+8.
    fn from_str(text: &str) -> Result<PostTime, ParseError> {
        let text = text.trim();
        let time = match text.parse::<jiff::Timestamp>() {
            Ok(instant) => Some(PostTime::from_unix_seconds(instant.as_second())),
            Err(_) if text.contains([':', '：']) => {
                parse_numeric_datetime(text).or_else(|| parse_textual_datetime(text))
            }
            Err(_) => text.parse().ok().map(PostTime::from_day),
        };
        time.filter(|time| VALID_YEARS.contains(&to_beijing_datetime(time.seconds).year()))
            .ok_or_else(|| {
                let hint = "write a real one, year first, such as 2024-03-05T10:00:00+08:00";
                ParseError(format!("{} is not a time; {hint}", quote_input(text)))
            })
    }
}

/// Parses formats such as `2024/3/5 1:00 PM` and `2024年3月5日10:00:00 +0800`.
fn parse_numeric_datetime(text: &str) -> Option<PostTime> {
    let text = crate::text::fold(text);
    let (prefix, rest) = text.split_once(':')?;
    let day = prefix.trim_end_matches(|c: char| c.is_ascii_digit());
    let hour: i8 = prefix[day.len()..].parse().ok()?;
    let day: Day = day.trim_end_matches([' ', 't']).parse().ok()?;
    let rest = rest.replace(' ', "").replace("utc", "z").replace("gmt", "z").replace("z+", "+");
    let (hour, rest) = match (rest.strip_suffix("am"), rest.strip_suffix("pm")) {
        (Some(rest), _) if hour <= 12 => (hour % 12, rest),
        (_, Some(rest)) if hour <= 12 => (hour % 12 + 12, rest),
        _ => (hour, &*rest),
    };
    let text = format!("{day}T{hour:02}:{rest}");
    let zoned_result = text
        .parse::<jiff::Timestamp>()
        .map(|instant| PostTime::from_unix_seconds(instant.as_second()));
    zoned_result.or_else(|_| text.parse().map(PostTime::from_beijing_datetime)).ok()
}

/// Parses RFC 2822 (feeds) or the `ctime` format (post headers).
fn parse_textual_datetime(text: &str) -> Option<PostTime> {
    let rfc2822_result = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text);
    let parse_header_time =
        || DateTime::strptime("%a %b %e %H:%M:%S %Y", text).map(PostTime::from_beijing_datetime);
    rfc2822_result
        .map(|instant| PostTime::from_unix_seconds(instant.as_second()))
        .or_else(|_| parse_header_time())
        .ok()
}

impl_string_serde!(PostTime, fields { seconds: seconds, precision: precision });

/// Local wall-clock time in Unix milliseconds, precise enough to order two updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(i64);

impl Timestamp {
    pub fn now() -> Timestamp {
        Timestamp(super::clock::get_unix_millis())
    }

    pub fn from_millis(millis: i64) -> Timestamp {
        Timestamp(millis)
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    pub fn to_post_time(self) -> PostTime {
        PostTime::from_unix_seconds(self.0.div_euclid(1000))
    }

    pub fn day(self) -> Day {
        self.to_post_time().day()
    }

    /// Negative if the clock has been set back since.
    pub fn age(self) -> SignedDuration {
        SignedDuration::from_millis(Timestamp::now().0 - self.0)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+08:00", EPOCH.saturating_add(SignedDuration::from_millis(self.0)))
    }
}

impl FromStr for Timestamp {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Timestamp, ParseError> {
        let time: PostTime = text.parse()?;
        let millis = text.parse::<jiff::Timestamp>().map(|instant| instant.as_millisecond());
        Ok(Timestamp(millis.unwrap_or(time.seconds * 1000)))
    }
}

impl_string_serde!(Timestamp, fields { 0: millis });

#[cfg(test)]
mod tests {
    use super::*;

    fn format_range(text: &str) -> String {
        DateRange::parse(Some(text), Some(text)).map_or("refused".into(), |range| range.to_string())
    }

    #[test]
    fn parses_common_date_formats() {
        for text in ["2024-03-05", "2024/3/5", "20240305", "2024年3月5日", "２０２４.３.５"]
        {
            assert_eq!(format_range(text), "on 2024-03-05", "{text}");
        }
        assert_eq!(format_range("2024"), "from 2024-01-01 to 2024-12-31");
        assert_eq!(format_range("2024年2月"), "from 2024-02-01 to 2024-02-29");
        for text in ["2023-02-29", "2024-13", "01/02/2024", "24", "soon", "", "2024-1-2-3"] {
            assert_eq!(format_range(text), "refused", "{text}");
        }
    }

    #[test]
    fn formats_times_in_beijing_offset() {
        for text in [
            "2024-03-05T01:00:00+08:00",
            "2024-03-04T17:00:00.250Z",
            "2024-03-05 01:00:00",
            "2024/3/5 1:00",
            "2024年3月5日 01:00:00+08:00",
            "2024年3月5日1：00",
            "2024-03-05 01:00:00 +0800",
            "2024-03-04 17:00:00 UTC",
            "2024/3/5 1:00:00 AM",
            "2024/3/4 17:00 GMT",
            "Mon, 04 Mar 2024 17:00:00 GMT",
            "Tue Mar  5 01:00:00 2024",
        ] {
            assert_eq!(text.parse::<PostTime>().unwrap().to_string(), "2024-03-05T01:00:00+08:00");
        }
        assert_eq!("2024/3/5".parse::<PostTime>().unwrap().to_string(), "2024-03-05");
        assert!("2024-03-05 25:00".parse::<PostTime>().is_err());
    }

    #[test]
    fn timestamp_round_trips_milliseconds() {
        let timestamp = Timestamp::from_millis(1_700_000_000_120);
        assert_eq!(timestamp.to_string().parse::<Timestamp>().unwrap(), timestamp);
    }
}
