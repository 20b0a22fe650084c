//! Oversized input is rejected in bounded memory and time; valid input scales linearly.

use std::fs::File;
use std::io::Write;

use super::*;

const MAX_RSS_KILOBYTES: u64 = 500_000;
const RUN_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Debug)]
struct ResourceUsage {
    /// CPU time, which is independent of other load on the machine.
    ticks: u64,
    kilobytes: u64,
}

fn run_with_limits(sandbox: &Sandbox, arguments: &[&str]) -> (ProcessOutput, ResourceUsage) {
    let [out, err] = ["out", "err"].map(|name| sandbox.home().join(name));
    let mut command = sandbox.build_cli_command(arguments);
    command.stdout(File::create(&out).unwrap()).stderr(File::create(&err).unwrap());
    let (mut process, started_at) = (ChildGuard(command.spawn().unwrap()), Instant::now());
    let (pid, mut usage) = (process.0.id(), ResourceUsage { ticks: 0, kilobytes: 0 });
    let status = loop {
        usage.kilobytes = usage.kilobytes.max(read_status_kilobytes(pid, "RssAnon").unwrap_or(0));
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        usage.ticks = stat.split(' ').skip(13).take(2).flat_map(str::parse::<u64>).sum();
        assert!(
            usage.kilobytes < MAX_RSS_KILOBYTES && started_at.elapsed() < RUN_TIMEOUT,
            "{usage:?}"
        );
        match process.0.try_wait().unwrap() {
            Some(status) => break status,
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    };
    let [stdout, stderr] = [out, err].map(|file| fs::read_to_string(file).unwrap());
    (ProcessOutput { code: status.code(), stdout, stderr }, usage)
}

/// Concatenated gzip members decompress as one stream.
fn build_gzip_bomb(byte: u8, megabytes: usize) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    gzip.write_all(&vec![byte; 1 << 20]).unwrap();
    gzip.finish().unwrap().repeat(megabytes)
}

#[test]
fn rejects_input_over_limit() {
    let sandbox = Sandbox::from_jsonl(DEMO);
    let nested =
        |field: &str| format!(r#"{{"kind":"checkpoint","{field}":{}"#, "[".repeat(1 << 20));
    for (line, file, expected_error) in [
        ("import in", build_post_line(1, 0, &"x".repeat(4 << 20)).into_bytes(), "over 4 MB"),
        ("import in", build_gzip_bomb(b'x', 10_000), "does not end"),
        ("import in", nested("value").into(), "line 1"),
        ("import /dev/zero", vec![], "not UTF-8"),
        ("sync history --from in", build_gzip_bomb(b'x', 10_000), "archive"),
        (&format!("search {}", "长".repeat(1001)), vec![], "over 1000 characters"),
    ] {
        sandbox.write_file("in", file);
        let (output, usage) = run_with_limits(&sandbox, &split_arguments(line));
        let stderr = output.expect_failure();
        eprintln!("refused at {usage:?}: {}", stderr.lines().next().unwrap());
        assert!(stderr.contains(expected_error));
    }
}

#[test]
fn accepts_input_just_below_limit() {
    let sandbox = Sandbox::from_jsonl(DEMO);
    let bytes = select_scale(30_000, (4 << 20) - 300);
    for unit in ["长", "长 ", "x", "a1", "：", "【 在 ", "\n: ", "㍿", "ﷺ"] {
        let text = unit.repeat(bytes / (json!(unit).to_string().len() - 2));
        sandbox.write_file("in", build_post_line(fastrand::u64(1..1 << 40), 0, &text));
        let query: String = text.chars().take(1000).collect();
        for arguments in [["import", "in"], ["search", &query]] {
            let (output, usage) = run_with_limits(&sandbox, &arguments);
            eprintln!("{} of {unit:?}: {usage:?}", arguments[0]);
            output.expect_success();
        }
    }
}

#[test]
fn resource_usage_scales_linearly() {
    type InputGenerator = fn(u64) -> String;
    let workloads: [(&str, u64, InputGenerator); 4] = [
        ("posts", select_scale(300, 10_000), generate_corpus),
        ("a thread backwards", select_scale(1000, 10_000), |size| {
            (0..size)
                .rev()
                .map(|floor| build_post_line(1, floor, &format!("第{floor}楼")))
                .collect()
        }),
        ("a thread edited throughout", 1000, |size| {
            (0..2 * size)
                .map(|line| build_post_line(1, line % size, &format!("第{line}稿")))
                .collect()
        }),
        ("one post", select_scale(10_000, 40_000), |size| {
            build_post_line(1, 0, &"宿舍，".repeat(size as usize))
        }),
    ];
    for (workload, size, generate) in workloads {
        let [small, large] = [size, 10 * size].map(|size| {
            let sandbox = Sandbox::new();
            sandbox.write_file("in", generate(size));
            ["import in", "search 标题", "export"].map(|line| {
                let (output, usage) = run_with_limits(&sandbox, &split_arguments(line));
                output.expect_success();
                usage
            })
        });
        eprintln!(
            "{workload}: import, search and export of {size}: {small:?}; ten times: {large:?}"
        );
        for (small, large) in small.iter().zip(large) {
            assert!(!is_long_run() || large.ticks <= 15 * (small.ticks + 3), "{workload}");
            assert!(large.kilobytes <= 10 * small.kilobytes.max(10_000), "{workload}");
        }
    }
}
