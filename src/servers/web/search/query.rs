//! A validated search query.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::servers::web::error::{ErrorKind, Result};
use crate::text::truncate_chars;

const MAX_QUERY_CHARS: usize = 499;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) enum TimeRange {
    #[serde(rename = "d", alias = "day")]
    Day,
    #[serde(rename = "w", alias = "week")]
    Week,
    #[serde(rename = "m", alias = "month")]
    Month,
    #[serde(rename = "y", alias = "year")]
    Year,
}

pub(crate) struct SearchQuery {
    pub(super) text: String,
    pub(super) max_hits: usize,
    /// `None` means all regions.
    pub(super) region: Option<Region>,
    pub(super) time_range: Option<TimeRange>,
}

pub(crate) struct Region {
    pub country: String,
    pub language: String,
}

impl SearchQuery {
    pub(crate) fn new(
        text: &str,
        max_hits: usize,
        region: &str,
        time_range: Option<TimeRange>,
    ) -> Result<SearchQuery> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if !(1..=MAX_QUERY_CHARS).contains(&text.chars().count()) {
            let message =
                format!("`query` must have 1 to {MAX_QUERY_CHARS} characters; give a few keywords");
            return Err(ErrorKind::InvalidInput.into_error(message));
        }
        Ok(SearchQuery { text, max_hits, region: Region::parse(region)?, time_range })
    }

    /// Engines choose the result language by `Accept-Language` more than by any parameter.
    pub(super) fn format_accept_language(&self) -> String {
        match &self.region {
            Some(region) => format!("{},{};q=0.9", region.format_market_code(), region.language),
            None if self.text.contains(crate::text::is_han) => "zh-CN,zh;q=0.9".into(),
            None => "en-US,en;q=0.9".into(),
        }
    }
}

impl Region {
    fn parse(text: &str) -> Result<Option<Region>> {
        let code = text.trim().to_ascii_lowercase();
        let is_code = |part: &str| {
            (2..=3).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_lowercase())
        };
        match code.split_once(['-', '_']) {
            Some(("wt", "wt")) => Ok(None),
            // `zh` and `en` are not country codes, so this is a language tag, in reverse order.
            Some((language @ ("zh" | "en"), country)) | Some((country, language))
                if is_code(country) && is_code(language) =>
            {
                Ok(Some(Region { country: country.into(), language: language.into() }))
            }
            _ => Err(ErrorKind::InvalidInput.into_error(format!(
                "{:?} is not a valid `region`; pass a country and a language, as in cn-zh or us-en",
                truncate_chars(text, 20)
            ))),
        }
    }

    /// Returns `zh-CN` for `cn-zh`. Maps DuckDuckGo's nonstandard codes to ISO codes.
    pub(crate) fn format_market_code(&self) -> String {
        let language = match self.language.as_str() {
            "tzh" => "zh",
            "jp" => "ja",
            "kr" => "ko",
            other => other,
        };
        let country = if self.country == "uk" { "gb" } else { &self.country };
        format!("{language}-{}", country.to_ascii_uppercase())
    }
}
