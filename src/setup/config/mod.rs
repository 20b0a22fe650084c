//! A client's configuration file. Edits change only the fields that `setup` manages.

mod json;
mod toml;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};

pub(crate) use json::find_trailing_comma_line;

use super::location::ConfigLocation;
use crate::util::fs;

pub(crate) const BOM: char = '\u{FEFF}';

/// A server entry, or the fields to set in one. Nested tables are merged with existing ones.
pub(crate) type FieldMap = Map<String, Value>;

struct SyntaxError {
    line: usize,
    cause: String,
}

pub(crate) struct ConfigFile {
    location: ConfigLocation,
    /// Empty for a file that does not exist.
    text: String,
    entry: Option<FieldMap>,
}

impl ConfigFile {
    pub(crate) fn read(location: ConfigLocation) -> Result<ConfigFile> {
        let bytes = match std::fs::read(&location.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read_result => {
                read_result.with_context(|| format!("cannot read {}", location.file.display()))?
            }
        };
        let mut config = ConfigFile { location, text: String::new(), entry: None };
        config.text = String::from_utf8(bytes).map_err(|error| {
            let line = get_line_number(error.as_bytes(), error.utf8_error().valid_up_to());
            config
                .build_syntax_error(SyntaxError { line, cause: "it is not saved as UTF-8".into() })
        })?;
        config.entry = config.find_entry()?;
        Ok(config)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.location.file
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn entry(&self) -> Option<&FieldMap> {
        self.entry.as_ref()
    }

    /// Whether nothing exists at the path, not even a dangling symlink.
    pub(crate) fn is_missing(&self) -> bool {
        self.path().symlink_metadata().is_err()
    }

    /// Returns the file's full text, with `fields` set in the entry.
    pub(crate) fn render_with_fields(&self, fields: &FieldMap) -> Result<String> {
        if self.entry.as_ref().is_some_and(|entry| contains_fields(entry, fields)) {
            return Ok(self.text.clone());
        }
        let body = self.text.trim_start_matches(BOM);
        let bom = &self.text[..self.text.len() - body.len()];
        Ok(bom.to_owned() + &self.set_fields(body, fields)?)
    }

    /// Returns a document that contains only `fields`.
    pub(crate) fn render_snippet(&self, fields: &FieldMap) -> Result<String> {
        self.set_fields("", fields)
    }

    /// Rereads the file, which the client may have modified, then sets `fields` and writes it.
    pub(crate) fn write_fields(&mut self, fields: &FieldMap) -> Result<()> {
        *self = ConfigFile::read(self.location.clone())?;
        let text = self.render_with_fields(fields)?;
        if text != self.text {
            replace_file(self.path(), &text).map_err(|error| {
                anyhow!(
                    "cannot write {} ({error}); to add the server by hand, run this again with --print",
                    self.path().display()
                )
            })?;
            self.text = text;
            self.entry = self.find_entry()?;
        }
        Ok(())
    }

    fn is_toml(&self) -> bool {
        self.path().extension().is_some_and(|extension| extension == "toml")
    }

    fn set_fields(&self, text: &str, fields: &FieldMap) -> Result<String> {
        let set_fields = if self.is_toml() { toml::set_fields } else { json::set_fields };
        set_fields(text, &self.location.keys, fields)
            .map_err(|error| self.build_syntax_error(error))
    }

    fn find_entry(&self) -> Result<Option<FieldMap>> {
        let parse = if self.is_toml() { toml::parse_fields } else { json::parse_fields };
        let root = parse(self.text.trim_start_matches(BOM))
            .map_err(|error| self.build_syntax_error(error))?;
        let mut table = &root;
        for key in &self.location.keys {
            table = match table.get(key) {
                None | Some(Value::Null) => return Ok(None),
                Some(Value::Object(nested_table)) => nested_table,
                Some(_) => bail!(
                    "{key:?} in {} must be an object or table; correct it and run this again \
                     (nothing was changed)",
                    self.path().display()
                ),
            };
        }
        Ok(Some(table.clone()))
    }

    /// The error does not quote the line, which may contain a secret.
    fn build_syntax_error(&self, SyntaxError { line, cause }: SyntaxError) -> anyhow::Error {
        anyhow!(
            "cannot read line {line} of {}: {cause}; correct it and run this again (nothing was changed)",
            self.path().display()
        )
    }
}

/// Whether setting `fields` would change nothing.
fn contains_fields(table: &FieldMap, fields: &FieldMap) -> bool {
    fields.iter().all(|(key, expected)| match (table.get(key), expected) {
        (Some(Value::Object(table)), Value::Object(fields)) => contains_fields(table, fields),
        (actual, _) => actual == Some(expected),
    })
}

fn get_line_number(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

/// Atomically replaces the file at `path`, preserving symlinks to it, its permissions and owner.
fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let path = resolve_symlinks(path);
    let directory = path.parent().unwrap_or(Path::new("."));
    fs::create_directory(directory)?;
    let mut temp_file = tempfile::NamedTempFile::new_in(directory)?;
    if let Ok(old_metadata) = path.metadata() {
        if old_metadata.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        preserve_owner(temp_file.as_file(), &old_metadata)?;
        temp_file.as_file().set_permissions(old_metadata.permissions())?;
    }
    temp_file.write_all(text.as_bytes())?;
    temp_file.as_file().sync_all()?;
    fs::rename_temporary_file(temp_file, &path)
}

/// Unlike `canonicalize`, also resolves a dangling symlink. A symlink loop would already have
/// failed in `ConfigFile::read`.
fn resolve_symlinks(path: &Path) -> PathBuf {
    match (std::fs::read_link(path), path.parent()) {
        (Ok(target), Some(directory)) => resolve_symlinks(&directory.join(target)),
        _ => path.to_owned(),
    }
}

#[cfg_attr(not(unix), expect(unused_variables))]
fn preserve_owner(new_file: &File, old_metadata: &std::fs::Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let new_metadata = new_file.metadata()?;
        if (new_metadata.uid(), new_metadata.gid()) != (old_metadata.uid(), old_metadata.gid()) {
            fchown(new_file, Some(old_metadata.uid()), Some(old_metadata.gid()))?;
        }
    }
    Ok(())
}
