//! Web server benchmarks: HTML-to-Markdown extraction, and a batch of slow URLs.
//!
//! `BYR_BENCH_PAGES` is a directory of `.html` files that replaces the fixtures.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/web/mock.rs"]
mod mock;
#[expect(dead_code, reason = "only the sandbox and the client are used")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Duration;
use std::{env, fs, hint, thread};

use byr_mcp::servers::web::{decode, extract_page};
use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn bench_extraction(criterion: &mut Criterion) {
    let directory = env::var_os("BYR_BENCH_PAGES").unwrap_or("fixtures/web".into());
    let files = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let files = files.filter(|file| file.extension().is_some_and(|extension| extension == "html"));
    let pages: Vec<_> = files.map(|file| fs::read(file).unwrap()).collect();
    let url = "https://example.com/".parse().unwrap();
    let mut group = criterion.benchmark_group("pages");
    group
        .sample_size(20)
        .throughput(Throughput::Bytes(pages.iter().map(Vec::len).sum::<usize>() as u64));
    group.bench_function("bytes to Markdown", |bencher| {
        bencher.iter(|| {
            for page in &pages {
                hint::black_box(
                    extract_page(&decode(page, "text/html", None, &url), &url).unwrap(),
                );
            }
        })
    });
}

fn bench_batch_request(criterion: &mut Criterion) {
    let site = mock::MockSite::new(|request| {
        thread::sleep(Duration::from_millis(200));
        if request.path() == "/7" {
            Box::new(std::io::empty())
        } else {
            mock::build_html_response(request.path())
        }
    });
    let sandbox = support::Sandbox::new()
        .with_env("MCP_ALLOW_HOSTS", &site.host)
        .with_env("MCP_RATE_LIMIT_HTTP", 100_000);
    let mut client = sandbox.start_server(&["web"]);
    let urls: Vec<_> = (0..20).map(|n| site.build_url(&format!("/{n}"))).collect();
    let mut group = criterion.benchmark_group("batch");
    group.sample_size(20).sampling_mode(SamplingMode::Flat);
    group.bench_function("20 addresses of 200 ms, one failing", |bencher| {
        bencher.iter(|| {
            let result =
                client.call_tool("batch_http_request", json!({"urls": urls, "max_concurrent": 20}));
            for n in 0..20 {
                assert_eq!(result["data"][n]["body"] == format!("/{n}"), n != 7);
            }
        })
    });
}

criterion_group!(benches, bench_extraction, bench_batch_request);
criterion_main!(benches);
