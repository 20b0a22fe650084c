//! The benchmark workload, configured by environment variables:
//!
//! - `BYR_BENCH_POSTS`: the size of a generated corpus (20,000 unless set).
//! - `BYR_BENCH_CORPUS`: a JSON Lines file to use instead.
//! - `BYR_BENCH_DATABASE`: a data directory with the corpus already imported. It is modified.
//! - `BYR_BENCH_QUERIES`: lines of class, query, board, start and end, with tabs between.

#![allow(dead_code, reason = "no bench uses all of it")]

mod corpus;

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::Duration;

use byr_mcp::config::{Settings, get_env_var};
use byr_mcp::service::{SearchArguments, Service};
use byr_mcp::store::{Store, jsonl};
use byr_mcp::util::cancellation::CancellationToken;
use tempfile::TempDir;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub(crate) struct Workload {
    pub corpus: PathBuf,
    /// Each with its class.
    pub queries: Vec<(String, SearchArguments)>,
    temp_directory: TempDir,
}

impl Workload {
    pub(crate) fn from_environment() -> Workload {
        let temp_directory = TempDir::new().unwrap();
        let corpus = get_env_var("BYR_BENCH_CORPUS").map(PathBuf::from).unwrap_or_else(|| {
            let posts = get_env_var("BYR_BENCH_POSTS").map_or(20_000, |posts| {
                posts.replace([',', '_'], "").parse().expect("BYR_BENCH_POSTS should be a number")
            });
            let path = temp_directory.path().join("corpus.jsonl");
            let file = BufWriter::new(File::create(&path).unwrap());
            corpus::CorpusGenerator::new(1).write_posts(posts, file).unwrap();
            path
        });
        let queries = match get_env_var("BYR_BENCH_QUERIES") {
            Some(path) => {
                std::fs::read_to_string(path).expect("BYR_BENCH_QUERIES should be a file")
            }
            None => corpus::CorpusGenerator::new(2).generate_queries(),
        };
        Workload {
            corpus,
            queries: queries.lines().filter_map(parse_query_line).collect(),
            temp_directory,
        }
    }

    /// Returns the data directory, importing the corpus on first use.
    pub(crate) fn prepare_data_directory(&self) -> PathBuf {
        get_env_var("BYR_BENCH_DATABASE").map(PathBuf::from).unwrap_or_else(|| {
            let directory = self.temp_directory.path().join("data");
            if !directory.exists() {
                self.import_into(&directory);
            }
            directory
        })
    }

    pub(crate) fn open_service(&self) -> Service {
        open_service_at(&self.prepare_data_directory())
    }

    pub(crate) fn import_into(&self, directory: &Path) {
        let corpus = File::open(&self.corpus).expect("BYR_BENCH_CORPUS should be a file");
        jsonl::import_jsonl(
            &Store::new(directory),
            corpus,
            &CancellationToken::default(),
            &mut || {},
        )
        .unwrap();
    }
}

/// Opens a service on `directory`, with a closed port as the forum URL.
pub(crate) fn open_service_at(directory: &Path) -> Service {
    let base_url = "http://127.0.0.1:1".parse().unwrap();
    Service::new(Settings { database: directory.to_owned(), delay: Duration::ZERO, base_url })
}

fn parse_query_line(line: &str) -> Option<(String, SearchArguments)> {
    let mut cells =
        line.split('\t').map(|cell| Some(cell.to_owned()).filter(|value| !value.is_empty()));
    let class = cells.next()?.filter(|class| !class.starts_with('#'))?;
    let arguments = SearchArguments {
        query: cells.next()??,
        board: cells.next().flatten(),
        start_date: cells.next().flatten(),
        end_date: cells.next().flatten(),
        limit: 20,
        ..SearchArguments::default()
    };
    Some((class, arguments))
}

/// Prints the percentiles that criterion does not give.
pub(crate) fn print_percentiles(name: &str, mut times: Vec<Duration>) {
    times.sort_unstable();
    let percentile =
        |percent: usize| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1000.0;
    println!(
        "{name:<24} p50 {:7.3} ms   p95 {:7.3} ms   max {:7.3} ms",
        percentile(50),
        percentile(95),
        percentile(100)
    );
}
