//! `--format`: prints a result as text, JSON, Markdown or CSV.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use argh::FromArgValue;
use serde::Serialize;

use super::CommandContext;
use crate::report::{ToCsv, ToMarkdown};
use crate::text::{sanitize_json, sanitize_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputFormat {
    Text,
    Json,
    Markdown,
    Csv,
}

impl FromArgValue for OutputFormat {
    fn from_arg_value(name: &str) -> Result<OutputFormat, String> {
        match name.to_ascii_lowercase().as_str() {
            "text" => Ok(OutputFormat::Text),
            "json" => Ok(OutputFormat::Json),
            "markdown" | "md" => Ok(OutputFormat::Markdown),
            "csv" => Ok(OutputFormat::Csv),
            _ => Err("choose text, json, markdown or csv".to_owned()),
        }
    }
}

impl CommandContext {
    /// Combines `--json` with the value of `--format`.
    pub fn resolve_format(&self, format: Option<OutputFormat>) -> Result<OutputFormat> {
        let default = if self.json { OutputFormat::Json } else { OutputFormat::Text };
        ensure!(
            !self.json || format.is_none_or(|format| format == default),
            "--json and --format are mutually exclusive; pass one of them"
        );
        Ok(format.unwrap_or(default))
    }
}

impl OutputFormat {
    /// `title` heads the Markdown document, and `text` is the sanitized text format. A closed pipe
    /// is an error, so that the caller knows whether `result` was delivered.
    pub fn print_result(
        self,
        result: &(impl Serialize + ToMarkdown + ToCsv),
        title: &str,
        text: impl Display,
    ) -> Result<()> {
        let output = match self {
            OutputFormat::Text => format!("{}\n", text.to_string().trim_end()),
            OutputFormat::Json => sanitize_json(serde_json::to_string_pretty(result)?) + "\n",
            OutputFormat::Markdown => result.to_markdown(title),
            OutputFormat::Csv => {
                if result.list_rows().is_empty() {
                    writeln!(
                        io::stderr(),
                        "No rows. {}",
                        sanitize_text(&result.describe_coverage())
                    )?;
                }
                result.to_csv()?
            }
        };
        let mut stdout = anstream::stdout().lock();
        stdout.write_all(output.as_bytes())?;
        Ok(stdout.flush()?)
    }
}
