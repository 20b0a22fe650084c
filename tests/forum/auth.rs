//! The `auth` commands, through the real binary.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::*;
use crate::support::reference_server::ReferenceServer;

fn build_auth_command(url: &str, home: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_byr-mcp"));
    crate::support::mock_forum::configure_command(
        url,
        command.arg("auth").args(arguments.split(' ')),
        home,
    );
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Returns whether `command` succeeded, and its stdout and stderr.
fn run_with_input(command: &mut Command, input: &str) -> (bool, String) {
    let mut child = command.spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn environment_cookie_overrides_keyring() {
    let (mock, _, home) = create_logged_in_client();
    let run_with_cookie = |cookie: &str, arguments| {
        run_with_input(
            build_auth_command(&mock.url, home.path(), arguments).env("BYR_SESSION_COOKIE", cookie),
            "",
        )
    };
    let cookie = format!("\"Cookie: {}\"\r\n", mock.create_session_cookie());
    let (succeeded, status) = run_with_cookie(&cookie, "status --json");
    let expected = serde_json::json!({"logged_in": true, "user": "alice", "source": "environment"});
    assert!(succeeded && serde_json::from_str::<serde_json::Value>(&status).unwrap() == expected);
    mock.expire_sessions();
    assert!(run_with_cookie(&cookie, "status").1.contains("has expired; log in again"));
    mock.take_requests();

    for (cookie, arguments, message) in
        [("x=1", "status", "has no nforum[UTMPUSERID]"), (&cookie, "logout", "unset it")]
    {
        let (succeeded, output) = run_with_cookie(cookie, arguments);
        assert!(!succeeded && output.contains(message), "{output}");
    }
    assert!(mock.take_requests().is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn login_without_keyring_fails_before_prompt() {
    let (mock, _, home) = create_logged_in_client();
    let (succeeded, output) =
        run_with_input(&mut build_auth_command(&mock.url, home.path(), "login"), "");
    assert!(
        !succeeded
            && output.contains("keyring cannot be used")
            && output.contains("BYR_SESSION_COOKIE")
    );
    assert!(mock.lock_state().log.is_empty());
}

#[test]
#[ignore = "needs kill"]
fn reports_stopped_lock_owner_and_releases_on_exit() {
    let (mock, forum, home) = create_logged_in_client();
    let second = Duration::from_secs(1);
    mock.inject_fault("/user/", 1, crate::support::mock_forum::Fault::Stall(second * 20));
    let mut status = build_auth_command(&mock.url, home.path(), "status");
    let mut lock_owner =
        status.env("BYR_SESSION_COOKIE", mock.create_session_cookie()).spawn().unwrap();
    rate_limit::wait_for_request(&mock, "/user/");
    Command::new("sh").args(["-c", &format!("kill -STOP {}", lock_owner.id())]).status().unwrap();
    let result = crate::support::mock_forum::create_client(
        &mock.url,
        home.path(),
        None,
        Duration::ZERO,
        second,
    )
    .fetch_top_ten(create_agent_context());
    lock_owner.kill().unwrap();
    lock_owner.wait().unwrap();
    assert!(result.unwrap_err().to_string().contains(&format!("process {} ", lock_owner.id())));
    forum.fetch_top_ten(create_agent_context()).unwrap();
}

/// A private session bus at `home/bus`, with an unlocked keyring.
struct SecretService(Vec<Child>);

impl SecretService {
    fn start(home: &Path) -> SecretService {
        let address = format!("unix:path={}", home.join("bus").display());
        let command = |program: &str| {
            let mut command = Command::new(program);
            command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
            command.env("HOME", home).env("XDG_RUNTIME_DIR", home);
            command.env("DBUS_SESSION_BUS_ADDRESS", &address);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
            command
        };
        let mut service = SecretService(Vec::new());
        let options = ["--session", "--nofork", "--print-address", "--address", &address];
        service.0.push(command("dbus-daemon").args(options).spawn().unwrap());
        BufReader::new(service.0[0].stdout.as_mut().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        let options = ["--foreground", "--unlock", "--components=secrets"];
        service.0.push(command("gnome-keyring-daemon").args(options).spawn().unwrap());
        service.0[1].stdin.take().unwrap().write_all(b"test").unwrap();
        let list_names =
            "--session --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.ListNames";
        let is_up = |_| {
            std::thread::sleep(Duration::from_millis(50));
            run_with_input(command("dbus-send").args(list_names.split(' ')), "")
                .1
                .contains("org.freedesktop.secrets")
        };
        assert!((0..400).any(is_up));
        service
    }
}

impl Drop for SecretService {
    fn drop(&mut self) {
        for process in self.0.iter_mut().rev() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

fn read_all_files(directory: &Path) -> Vec<u8> {
    let read = |path: std::path::PathBuf| match path.is_dir() {
        true => read_all_files(&path),
        false => std::fs::read(path).unwrap_or_default(),
    };
    std::fs::read_dir(directory).unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

#[test]
#[ignore = "needs ../shared, dbus and gnome-keyring"]
fn keyring_stores_session_until_logout() {
    let (reference_server, home) = (ReferenceServer::start(50, &[]), TempDir::new().unwrap());
    let _service = SecretService::start(home.path());
    let command = |arguments| build_auth_command(&reference_server.url, home.path(), arguments);
    let mut all_output = String::new();
    let mut expect = |mut command: Command, input, succeeds, phrase| {
        let (succeeded, output) = run_with_input(command.env("BYR_LOG", "trace"), input);
        assert!(succeeded == succeeds && output.contains(phrase), "{phrase}: {output}");
        all_output += &output;
    };
    let login = "login --username demo --password-stdin";
    expect(command("status"), "", true, "Not logged in");
    expect(command(login), "\u{feff}demo-password\r\n", true, "Logged in as demo");
    expect(command(login), "wrong\n", false, "password is wrong");
    assert_eq!(reference_server.get_stats()["failed_logins"], 1);
    expect(command("status --database elsewhere"), "", true, "Not logged in");

    reference_server.post_json("rotate", serde_json::json!({}));
    expect(command("status"), "", true, "Logged in as demo");
    let without_address = |runtime: &Path| {
        let mut status = command("status");
        status.env_remove("DBUS_SESSION_BUS_ADDRESS").env("XDG_RUNTIME_DIR", runtime);
        status
    };
    expect(without_address(home.path()), "", true, "Logged in as demo");
    expect(without_address(&home.path().join("none")), "", false, "pass DBUS_SESSION_BUS_ADDRESS");
    assert_eq!(reference_server.get_stats()["relogins"], 1);

    reference_server.post_json("expire", serde_json::json!({}));
    expect(command("status"), "", true, "session of demo in the system keyring has expired");
    expect(command("status"), "", true, "has expired");
    expect(command(login), "demo-password", true, "Logged in as demo");
    expect(command("logout"), "", true, "Logged out.");
    expect(command("status"), "", true, "Not logged in");

    assert!(
        !all_output.contains("demo-password")
            && !all_output.replace(' ', "").contains("2d70617373")
    );
    reference_server.assert_no_canary(all_output.as_bytes());
    reference_server.assert_no_canary(&read_all_files(home.path()));
    assert_eq!(reference_server.get_stats()["violations"], serde_json::json!([]));
}
