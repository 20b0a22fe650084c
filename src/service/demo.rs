//! A demo service with synthetic threads, which needs no setup or network.

use anyhow::{Context, Result};

use super::Service;
use crate::config::Settings;
use crate::store::jsonl;
use crate::util::cancellation::CancellationToken;

const DEMO_JSONL: &[u8] = include_bytes!("../../fixtures/demo.jsonl");

impl Service {
    pub fn new_demo(settings: Settings) -> Result<Service> {
        let directory = tempfile::Builder::new().prefix("byr-demo-").tempdir();
        let directory =
            directory.context("the demo needs a temporary directory; set TMPDIR to one")?;
        let settings = Settings { database: directory.path().to_owned(), ..settings };
        let service = Service { demo_directory: Some(directory), ..Service::new(settings) };
        jsonl::import_jsonl(&service.store, DEMO_JSONL, &CancellationToken::default(), &mut || {})?;
        Ok(service)
    }
}
