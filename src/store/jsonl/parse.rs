//! Lenient parser for one line, accepting the value types that scripts and spreadsheets emit.

use std::borrow::Cow;
use std::fmt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::{Deserializer, Visitor};

use super::records::{ExportLine, PostLine};
use crate::model::{Day, PostTime, Provenance};
use crate::text::truncate_chars;

/// A field's JSON value before type validation.
#[derive(Default)]
enum Scalar<'a> {
    #[default]
    Absent,
    Null,
    Number(u64),
    Text(Cow<'a, str>),
}

impl<'de: 'a, 'a> Deserialize<'de> for Scalar<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(ScalarVisitor)
    }
}

struct ScalarVisitor;

impl<'de> Visitor<'de> for ScalarVisitor {
    type Value = Scalar<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text or a number")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Scalar::Null)
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Scalar::Number(number))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Scalar::Text(number.to_string().into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        Ok(Scalar::Text(number.to_string().into()))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Scalar::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Scalar::Text(text.to_owned().into()))
    }
}

impl<'a> Scalar<'a> {
    fn into_text(self) -> Cow<'a, str> {
        match self {
            Scalar::Absent | Scalar::Null => "".into(),
            Scalar::Number(number) => number.to_string().into(),
            Scalar::Text(text) => text,
        }
    }

    fn require_present(self, field_name: &str) -> Result<Scalar<'a>> {
        ensure!(!matches!(self, Scalar::Absent), "it has no `{field_name}`");
        Ok(self)
    }

    /// Parses the required field `field_name` as an integer in `0..=max`.
    fn parse_integer(self, field_name: &str, max: u64) -> Result<u64> {
        let number = match self.require_present(field_name)? {
            Scalar::Number(number) => Some(number),
            other => other.into_text().trim().parse().ok(),
        };
        let number = number.filter(|&number| number <= max);
        number.with_context(|| format!("`{field_name}` is not a whole number from 0 to {max}"))
    }

    fn parse_time(self) -> Result<Option<PostTime>> {
        let text = self.into_text();
        let unix_time = text.trim().parse::<f64>().map(|number| number as i64);
        // From 1995 until tomorrow, so that 2024030510 and 202403051000 are not misread.
        let is_plausible =
            |seconds| (800_000_000..Day::today().add_days(2).start_seconds()).contains(&seconds);
        Ok(match (text.trim(), unix_time) {
            ("", _) => None,
            (_, Ok(seconds)) if is_plausible(seconds) => Some(PostTime::from_unix_seconds(seconds)),
            (_, Ok(millis)) if is_plausible(millis / 1000) => {
                Some(PostTime::from_unix_seconds(millis / 1000))
            }
            (text, _) => Some(text.parse().context("`posted_at`")?),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"), expecting = "an object")]
struct RawFields<'a> {
    kind: Scalar<'a>,
    board: Scalar<'a>,
    thread_id: Scalar<'a>,
    post_id: Scalar<'a>,
    floor: Scalar<'a>,
    title: Scalar<'a>,
    author: Scalar<'a>,
    posted_at: Scalar<'a>,
    body: Scalar<'a>,
    attachments: Option<Vec<String>>,
    behind_login: Option<bool>,
    #[serde(rename = "seen")]
    provenance: Option<Provenance>,
    cleaner_version: Option<u8>,
}

/// The largest integer that an `f64`, and so every JSON parser, represents exactly.
const MAX_ID: u64 = (1 << 53) - 1;
const MAX_FLOOR: u64 = 10_000_000;

/// Parses `line`. An error has no line number; the caller adds it.
pub(crate) fn parse_line(line: &[u8]) -> Result<ExportLine> {
    let Ok(line) = simdutf8::basic::from_utf8(line) else {
        bail!("it is not UTF-8; save the file in that encoding");
    };
    ensure!(line.trim_start().starts_with('{'), "it is not a JSON object");
    let fields: RawFields =
        serde_json::from_str(line).map_err(|error| describe_json_error(line, error))?;
    if !matches!(&*fields.kind.into_text(), "" | "post") {
        return Ok(ExportLine::Other(
            serde_json::from_str(line).map_err(|error| describe_json_error(line, error))?,
        ));
    }
    let author = fields.author.into_text();
    let post = PostLine {
        board: fields.board.require_present("board")?.into_text().parse().context("`board`")?,
        thread_id: fields.thread_id.parse_integer("thread_id", MAX_ID)?,
        post_id: fields.post_id.parse_integer("post_id", MAX_ID)?,
        floor: fields.floor.parse_integer("floor", MAX_FLOOR)? as u32,
        title: fields.title.into_text().into_owned(),
        author: Some(author.trim()).filter(|id| !id.is_empty()).map(String::from),
        posted_at: fields.posted_at.parse_time()?,
        body: fields.body.require_present("body")?.into_text().into_owned(),
        attachments: fields.attachments.unwrap_or_default(),
        behind_login: fields.behind_login.unwrap_or_default(),
        provenance: fields.provenance.unwrap_or_default(),
        cleaner_version: fields.cleaner_version.unwrap_or_default(),
    };
    ensure!(
        post.floor == 0 || post.post_id != post.thread_id,
        "the thread's first post has `floor` {}, but floors count from 0",
        post.floor
    );
    Ok(ExportLine::Post(post))
}

fn describe_json_error(line: &str, error: serde_json::Error) -> anyhow::Error {
    if error.is_eof() {
        return anyhow!("its JSON does not end; each post must be whole, on one line");
    }
    // serde_json always reports "line 1", which is not the line number in the file.
    let cause = error.to_string().replace("line 1 column", "column");
    let rest = &line[line.floor_char_boundary(error.column().saturating_sub(1))..];
    match error.is_syntax() {
        true => anyhow!("it is not JSON from `{}` on ({cause})", truncate_chars(rest, 16)),
        false => anyhow!("{}", truncate_chars(&cause, 200)),
    }
}
