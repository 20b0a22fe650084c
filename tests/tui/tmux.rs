//! Tests of the `byr-search` binary in tmux.

use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::support::{ProcessOutput, Sandbox};

/// Records the binary's pid and reports whether it restored the terminal settings.
const SCRIPT: &str = r#"
before=$(stty -g)
sh -c 'echo $$ > pid; exec "$@"' sh "$@"
code=$?
[ "$(stty -g)" = "$before" ] && echo "restored, exit $code"
exec cat
"#;

/// A private tmux server running `byr-search` in one window.
struct Tmux(Sandbox);

impl Tmux {
    fn start(sandbox: Sandbox, arguments: &[&str]) -> Tmux {
        Tmux::with_program(sandbox, env!("CARGO_BIN_EXE_byr-search"), arguments)
    }

    fn with_program(sandbox: Sandbox, program: &str, arguments: &[&str]) -> Tmux {
        let temporary = sandbox.home().join("tmp");
        fs::create_dir(&temporary).unwrap();
        fs::write(sandbox.home().join("tmux.conf"), "set -s set-clipboard on\n").unwrap();
        let tmux =
            Tmux(sandbox.with_env("TMPDIR", temporary.display()).with_env("LANG", "C.UTF-8"));
        let session = ["-f", "tmux.conf", "new-session", "-d", "-x", "80", "-y", "24"];
        let program = ["sh", "-c", SCRIPT, "sh", program];
        tmux.run_command(&[&session, &program[..], arguments].concat());
        tmux
    }

    fn try_run_command(&self, arguments: &[&str]) -> ProcessOutput {
        let arguments = [&["-u", "-S", "./socket"], arguments].concat();
        self.0.build_command("tmux", &arguments).output().unwrap().into()
    }

    fn run_command(&self, arguments: &[&str]) -> String {
        self.try_run_command(arguments).expect_success()
    }

    fn send_keys(&self, keys: &[&str]) -> &Tmux {
        self.run_command(&[&["send-keys"], keys].concat());
        self
    }

    #[track_caller]
    fn wait_until(&self, is_done: impl Fn() -> bool) {
        let started_at = Instant::now();
        while !is_done() {
            let screen = || self.try_run_command(&["capture-pane", "-p"]).stdout;
            assert!(
                started_at.elapsed() < Duration::from_secs(30),
                "timed out after 30 s; screen:\n{}",
                screen()
            );
            thread::sleep(Duration::from_millis(20));
        }
    }

    #[track_caller]
    fn wait_for_text(&self, text: &str) -> &Tmux {
        self.wait_until(|| self.run_command(&["capture-pane", "-p"]).contains(text));
        self
    }

    #[track_caller]
    fn wait_for_format_value(&self, format: &str, expected: &str) {
        self.wait_until(|| self.run_command(&["display", "-p", format]).trim() == expected);
    }

    fn count_temporary_files(&self) -> usize {
        self.0.home().join("tmp").read_dir().unwrap().count()
    }

    #[track_caller]
    fn assert_exited(&self, code: i32) {
        self.wait_for_text(&format!("restored, exit {code}"));
        self.wait_for_format_value("#{alternate_on} #{cursor_flag} #{wrap_flag}", "0 1 1");
        assert_eq!(self.count_temporary_files(), 0);
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.try_run_command(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs tmux"]
fn handles_typing_paste_resize_and_quit() {
    let tmux = Tmux::start(Sandbox::new(), &["--demo"]);
    tmux.wait_for_text("made-up demo threads")
        .send_keys(&["-l", "学六"])
        .wait_for_text("研一分到学六");
    tmux.wait_for_format_value("#{cursor_x},#{cursor_y} #{cursor_flag}", "6,0 1");
    tmux.send_keys(&["Down"]).wait_for_text(" 2/");
    tmux.run_command(&["set-buffer", " 除湿袋\n", ";", "paste-buffer", "-p", "-d"]);
    tmux.wait_for_text("> 学六 除湿袋").wait_for_text("▌ #6 demo05");
    tmux.run_command(&["resize-window", "-x", "3", "-y", "2"]);
    tmux.send_keys(&["C-l"]).run_command(&["resize-window", "-x", "200", "-y", "50"]);
    tmux.wait_for_text("│  研一分到学六，宿舍条件怎么样？");
    tmux.send_keys(&["Enter", "Left", "C-y"]).wait_for_text("Copied");
    let link = "https://bbs.byr.cn/article/StudentQuery/900000001?p=1#a5";
    tmux.wait_until(|| tmux.try_run_command(&["show-buffer"]).stdout == link);
    tmux.send_keys(&["q"]).wait_for_text("> 学六 除湿袋").send_keys(&["Escape"]).assert_exited(0);
}

#[test]
#[ignore = "needs tmux"]
fn accepts_long_unbracketed_paste() {
    let tmux = Tmux::start(Sandbox::new(), &["--demo"]);
    tmux.wait_for_text("made-up demo threads")
        .send_keys(&["-l", &format!("{}到头了", "长".repeat(900))]);
    tmux.wait_for_text("长到头了").send_keys(&["C-c"]).assert_exited(0);
}

#[test]
#[ignore = "needs tmux"]
fn signal_restores_terminal_and_removes_demo() {
    for signal in ["INT", "TERM", "HUP"] {
        let tmux = Tmux::start(Sandbox::new(), &["--demo"]);
        assert_eq!(tmux.wait_for_text("made-up demo threads").count_temporary_files(), 1);
        let kill = format!("kill -{signal} $(cat pid)");
        assert!(tmux.0.build_command("sh", &["-c", &kill]).status().unwrap().success());
        tmux.assert_exited(1);
    }
}

#[test]
#[ignore = "needs tmux"]
fn hangup_exits_and_removes_demo() {
    let tmux = Tmux::start(Sandbox::new(), &["--demo"]);
    tmux.wait_for_text("made-up demo threads").run_command(&["kill-server"]);
    tmux.wait_until(|| tmux.count_temporary_files() == 0);
}

#[test]
#[ignore = "needs tmux"]
fn refreshes_after_external_import() {
    let tmux = Tmux::start(Sandbox::new(), &["学六"]);
    tmux.wait_for_text("The index is empty");
    tmux.0
        .run_cli(&["import", concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/demo.jsonl")])
        .expect_success();
    tmux.wait_for_text("研一分到学六").send_keys(&["C-c"]).assert_exited(0);
}

#[test]
#[ignore = "needs tmux"]
fn prints_json_on_terminal() {
    Tmux::start(Sandbox::new(), &["--json"]).wait_for_text("\"hits\": []").assert_exited(0);
}

/// Re-executes itself in tmux, runs the TUI, and panics on another thread once `panic-now` exists.
#[test]
#[ignore = "needs tmux"]
fn panic_restores_terminal() {
    if std::env::var_os("BYR_TEST_PANIC").is_some() {
        thread::spawn(|| {
            while !fs::exists("panic-now").unwrap() {
                thread::sleep(Duration::from_millis(20));
            }
            panic!("on purpose");
        });
        let service = std::sync::Arc::into_inner(super::harness::create_demo_service()).unwrap();
        byr_mcp::tui::run_tui(service, Default::default(), Default::default()).unwrap_err();
        std::process::exit(1);
    }
    let arguments = ["--ignored", "--nocapture", "--exact", "tui::tmux::panic_restores_terminal"];
    let (sandbox, test_binary) =
        (Sandbox::new().with_env("BYR_TEST_PANIC", 1), std::env::current_exe().unwrap());
    let tmux = Tmux::with_program(sandbox, test_binary.to_str().unwrap(), &arguments);
    fs::write(tmux.wait_for_text("made-up demo threads").0.home().join("panic-now"), "").unwrap();
    tmux.wait_for_text("on purpose").assert_exited(1);
}

#[test]
#[ignore = "needs tmux"]
fn setup_offers_the_archive() {
    for (answer, expected_text) in [("y", "Stored 1 new"), ("n", "Skipped")] {
        let sandbox = Sandbox::new();
        let archive = sandbox.home().join("archive");
        fs::create_dir(&archive).unwrap();
        let entries = r#"[{"title":"十大","url":"https://bbs.byr.cn/article/Job/1","count":9}]"#;
        fs::write(archive.join("2020-01-02.json"), entries).unwrap();
        let sandbox = sandbox.with_env("BYR_ARCHIVE_URL", archive.display());
        let tmux = Tmux::with_program(sandbox, env!("CARGO_BIN_EXE_byr-mcp"), &["setup", "cursor"]);
        tmux.wait_for_text("[Y/n]").send_keys(&[answer, "Enter"]).wait_for_text(expected_text);
        tmux.wait_for_text("restored, exit 0");
    }
}
