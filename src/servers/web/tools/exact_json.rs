//! Compact JSON whose numbers keep every digit. `serde_json::Value` rounds them to 64 bits.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct ExactJson(#[schemars(with = "Value")] Box<RawValue>);

impl ExactJson {
    /// Removes whitespace and needless `\u` escapes, and copies all other tokens.
    pub(crate) fn parse(text: &str) -> serde_json::Result<ExactJson> {
        // Unlike `RawValue`, this limits the depth and rejects unpaired surrogates.
        serde_json::from_str::<Value>(text)?;
        let (mut compact, mut rest) = (String::new(), text);
        loop {
            let (tokens, from_quote) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
            compact.extend(tokens.split_ascii_whitespace());
            let mut strings = Deserializer::from_str(from_quote).into_iter::<String>();
            let Some(string) = strings.next() else { break };
            compact += &serde_json::to_string(&string?)?;
            rest = &from_quote[strings.byte_offset()..];
        }
        RawValue::from_string(compact).map(ExactJson)
    }

    pub(crate) fn as_str(&self) -> &str {
        self.0.get()
    }
}
