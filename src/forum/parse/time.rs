//! Parsers for the forum's time formats.

use jiff::civil;

use crate::model::{Day, PostTime, Timestamp};

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// `Tue May  5 01:30:13 2026`, in a post's header.
pub(crate) fn parse_header_time(text: &str) -> Option<PostTime> {
    let mut months = MONTHS.iter().zip(1..);
    let (month, rest) = months.find_map(|(name, month)| Some((month, text.split_once(name)?.1)))?;
    let mut words = rest.split_whitespace();
    let (day, clock, year) = (words.next()?, words.next()?, words.next()?);
    format!("{year}-{month}-{day} {clock}").parse().ok()
}

/// A list's `2026-04-25`, or `15:57:31` for today.
pub(crate) fn parse_list_time(text: &str, fetched_at: Timestamp) -> Option<PostTime> {
    let Ok(clock) = civil::Time::strptime("%H:%M:%S", text.trim()) else {
        return text.parse().ok();
    };
    let combine_with_day =
        |day: Day| PostTime::from_beijing_datetime(day.date().to_datetime(clock));
    // Near midnight, the forum's current day may be the day before `fetched_at`.
    let today = combine_with_day(fetched_at.day());
    Some(match today.seconds() - fetched_at.to_post_time().seconds() {
        seconds_ahead if seconds_ahead > 12 * 3600 => {
            combine_with_day(fetched_at.day().add_days(-1))
        }
        _ => today,
    })
}

/// The day of a mobile time: `刚刚`, `12分钟前`, `今天 14:05`, or a date with perhaps a minute.
pub(crate) fn parse_mobile_time(text: &str, fetched_at: Timestamp) -> Option<PostTime> {
    let day_minutes_ago = |minutes: u16| {
        Day::from_unix_seconds(fetched_at.to_post_time().seconds() - i64::from(minutes) * 60)
    };
    let find_unambiguous_day = |min_minutes, max_minutes| {
        Some(day_minutes_ago(min_minutes)).filter(|day| *day == day_minutes_ago(max_minutes))
    };
    let day = match text.trim() {
        "刚刚" => find_unambiguous_day(0, 5)?,
        text if text.starts_with("今天") => fetched_at.day(),
        text => match text.strip_suffix("分钟前") {
            Some(minutes) => minutes
                .parse()
                .ok()
                .and_then(|minutes: u16| find_unambiguous_day(minutes, minutes.checked_add(1)?))?,
            None => text.split(' ').next()?.parse().ok()?,
        },
    };
    Some(PostTime::from_day(day))
}

/// A feed's `Thu, 27 Jul 2017 07:13:10 GMT`.
pub(crate) fn parse_feed_time(text: &str) -> Option<PostTime> {
    let parser = jiff::fmt::rfc2822::DateTimeParser::new();
    parser.parse_timestamp(text.trim()).ok()?.to_string().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_time(time: Option<PostTime>) -> String {
        time.map_or("unknown".into(), |time| time.to_string())
    }

    #[test]
    fn resolves_relative_times_near_midnight() {
        let fetched_at = "2026-05-01T00:02:00+08:00".parse().unwrap();
        assert_eq!(
            format_time(parse_list_time("23:59:58\u{2003}", fetched_at)),
            "2026-04-30T23:59:58+08:00"
        );
        assert_eq!(
            format_time(parse_list_time("00:01:00", fetched_at)),
            "2026-05-01T00:01:00+08:00"
        );
        assert_eq!(format_time(parse_list_time("2026-04-25", fetched_at)), "2026-04-25");
        assert_eq!(format_time(parse_mobile_time("12分钟前", fetched_at)), "2026-04-30");
        assert_eq!(format_time(parse_mobile_time("刚刚", fetched_at)), "unknown");
        assert_eq!(format_time(parse_mobile_time("2026-04-30 14:05", fetched_at)), "2026-04-30");
    }
}
