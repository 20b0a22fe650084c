//! Screenshots in a real browser; `/proc` is scanned for leaked processes.

#![cfg(target_os = "linux")]

use std::net::UdpSocket;
use std::time::{Duration, Instant};
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::mock::{MockSite, build_html_response, build_not_found, build_redirect, build_response};
use super::{NOTICE_HTML, WebServer, assert_contains, create_sandbox, expect_str};

const SCREENSHOT_TOOL: &str = "screenshot_webpage";

/// Puts the browser profile in the server's home, so that path identifies the browser's processes.
fn start_server(site: &MockSite) -> WebServer {
    let home = create_sandbox(site);
    let directory = home.home().display().to_string();
    WebServer::start(home.with_env("TMPDIR", directory))
}

fn get_home_prefix(web: &WebServer) -> String {
    format!("{}/", web.home.home().display())
}

fn count_processes(home_prefix: &str) -> usize {
    let commands = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .flat_map(|entry| fs::read(entry.path().join("cmdline")));
    commands.filter(|command| String::from_utf8_lossy(command).contains(home_prefix)).count()
}

fn list_files(home_prefix: &str) -> Vec<String> {
    let names = fs::read_dir(home_prefix)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| !name.starts_with('.')).collect()
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(20));
        thread::sleep(Duration::from_millis(20));
    }
}

/// Returns the result and the dimensions from the PNG header.
fn take_screenshot(web: &mut WebServer, arguments: Value) -> (Value, [u32; 2]) {
    let mut result = web.client.call_tool_raw(SCREENSHOT_TOOL, arguments);
    assert_eq!(result["content"][1]["mimeType"], "image/png", "{result}");
    let png = BASE64_STANDARD.decode(expect_str(&result["content"][1]["data"])).unwrap();
    let size =
        [16, 20].map(|offset| u32::from_be_bytes(png[offset..offset + 4].try_into().unwrap()));
    (result["structuredContent"].take(), size)
}

#[test]
#[ignore = "needs Chromium"]
fn captures_viewport_or_full_page_and_cleans_up() {
    let site = MockSite::new(|request| match request.path() {
        "/moved" => build_response(302, &[("Location", "/grows"), ("Set-Cookie", "seen=1")], ""),
        "/grows" => build_html_response(
            "<!DOCTYPE html><body style='margin: 0'><script>alert(1); fetch('/height', {method: 'POST', body: 'px'})\
             .then(reply => reply.text()).then(height => document.body.style.height = height)</script>",
        ),
        "/height" if request.headers["cookie"] == "seen=1" => {
            build_html_response(format!("3000{}", request.body))
        }
        "/endless" => build_html_response("<div style='height: 999999px'>"),
        _ => build_html_response(NOTICE_HTML),
    });
    let mut web = start_server(&site);
    assert_eq!(take_screenshot(&mut web, json!({"url": site.build_url("/")})).1, [1280, 720]);
    let (result, size) = take_screenshot(
        &mut web,
        json!({"url": site.build_url("/moved"), "full_page": true, "width": 400}),
    );
    assert_eq!(
        (size, expect_str(&result["data"]["url"])),
        ([400, 3000], &*site.build_url("/grows"))
    );
    let (result, size) = take_screenshot(
        &mut web,
        json!({"url": site.build_url("/endless"), "full_page": true, "width": 320}),
    );
    assert_eq!(size, [320, 16_384]);
    assert_contains(&result["notes"], "its top 16384");
    wait_until(|| count_processes(&get_home_prefix(&web)) == 0);
    assert_eq!(list_files(&get_home_prefix(&web)), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn blocks_subresources_at_refused_addresses() {
    let (private, stun) =
        (MockSite::new(|_| build_html_response("secret")), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (host, udp, blocked_url) =
        (&private.host, stun.local_addr().unwrap(), private.build_url("/"));
    let page = format!(
        "<link rel=preconnect href=//{host}><link rel=prefetch href=//{host}/a><link rel=stylesheet href=//{host}/b>
        <img src=//{host}/c><img src=/away><img src=/allowed><iframe src=//{host}/d></iframe>
        <iframe sandbox=allow-scripts srcdoc='<img src=//{host}/e>'></iframe>
        <script>
        fetch('//{host}/f'); navigator.sendBeacon('//{host}/g'); new WebSocket('ws://{host}/h'); open('//{host}/i');
        new Worker(URL.createObjectURL(new Blob([`fetch('http://{host}/j')`])));
        const peer = new RTCPeerConnection({{iceServers: [{{urls: 'stun:{udp}'}},
            {{urls: 'turn:{host}?transport=tcp', username: 'a', credential: 'b'}}]}});
        peer.createDataChannel('k'); peer.setLocalDescription().then(() => fetch('/ran'));
        </script>"
    );
    let site = MockSite::new(move |request| match request.path() {
        "/" => build_html_response(&page),
        "/away" => build_redirect(302, &blocked_url),
        "/leaves" => build_html_response(format!("<script>location = '{blocked_url}'</script>")),
        _ => build_not_found(),
    });
    let mut web = start_server(&site);
    assert_contains(
        &take_screenshot(&mut web, json!({"url": site.build_url("/")})).0["notes"],
        "MCP_ALLOW_HOSTS",
    );
    for url in [private.build_url("/"), site.build_url("/away"), site.build_url("/leaves")] {
        web.expect_error("address_refused", SCREENSHOT_TOOL, json!({"url": url}));
    }
    web.expect_error("invalid_input", SCREENSHOT_TOOL, json!({"url": "file:///x"}));
    assert!(
        ["/allowed", "/ran"]
            .iter()
            .all(|path| site.get_request_paths().contains(&path.to_string()))
    );
    assert_eq!(private.get_request_paths(), [""; 0]);
    stun.set_nonblocking(true).unwrap();
    assert!(stun.recv(&mut [0; 64]).is_err());
}

#[test]
#[ignore = "needs Chromium"]
fn stalled_script_does_not_block_screenshot() {
    let site = MockSite::new(|request| {
        if request.path() == "/never.js" {
            thread::sleep(Duration::from_mins(1));
        }
        build_html_response("<script src=/never.js></script>hello")
    });
    assert_contains(
        &take_screenshot(&mut start_server(&site), json!({"url": site.build_url("/")})).0["notes"],
        "did not finish",
    );
}

#[test]
#[ignore = "needs Chromium"]
fn reports_robots_download_and_redirect_errors() {
    let site = MockSite::new(|request| match request.path() {
        "/robots.txt" => build_html_response("User-agent: *\nDisallow: /private"),
        "/door" => build_redirect(302, "/private"),
        "/loop" => build_redirect(302, "/loop"),
        _ => build_response(200, &[("Content-Type", "application/zip")], "PK\x03\x04\0"),
    });
    let mut web = start_server(&site);
    for (path, kind) in [
        ("/private", "robots"),
        ("/door", "robots"),
        ("/a.zip", "unsupported_type"),
        ("/loop", "http_status"),
    ] {
        web.expect_error(kind, SCREENSHOT_TOOL, json!({"url": site.build_url(path)}));
    }
    assert_eq!(list_files(&get_home_prefix(&web)), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn kills_hung_browser_on_cancel_or_exit() {
    for termination in ["cancel", "close", "kill"] {
        let site = MockSite::new(|_| {
            build_html_response(
                "<script>fetch('/ran'); setTimeout(() => { for (;;); }, 50)</script>",
            )
        });
        let mut web = start_server(&site);
        let home_prefix = get_home_prefix(&web);
        let id = web.client.send_call(SCREENSHOT_TOOL, json!({"url": site.build_url("/")}));
        wait_until(|| site.get_request_paths().contains(&"/ran".into()));
        assert!(count_processes(&home_prefix) > 1);
        match termination {
            "cancel" => web.client.cancel_request(id),
            "close" => web.client.close_input(),
            _ => drop(web.client),
        }
        wait_until(|| count_processes(&home_prefix) == 0);
        wait_until(|| list_files(&home_prefix).is_empty());
    }
}

#[test]
fn reports_browser_launch_failure() {
    let site = MockSite::new(|_| build_not_found());
    let mut web = WebServer::start(create_sandbox(&site).with_env("MCP_BROWSER_PATH", "false"));
    assert_contains(
        web.expect_error("browser", SCREENSHOT_TOOL, json!({"url": site.build_url("/")})),
        "MCP_BROWSER_PATH",
    );
}

#[test]
fn kills_browser_process_group() {
    let site = MockSite::new(|_| build_not_found());
    let home = create_sandbox(&site);
    let (directory, program) = (home.home().display().to_string(), home.home().join(".browser"));
    fs::write(&program, "#!/bin/sh\n(sleep 60; :) & sleep 60\n").unwrap();
    fs::set_permissions(&program, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    let mut web = WebServer::start(
        home.with_env("TMPDIR", directory).with_env("MCP_BROWSER_PATH", program.display()),
    );
    let home_prefix = get_home_prefix(&web);
    let id = web.client.send_call(SCREENSHOT_TOOL, json!({"url": site.build_url("/")}));
    wait_until(|| count_processes(&home_prefix) >= 3);
    web.client.cancel_request(id);
    wait_until(|| count_processes(&home_prefix) == 0 && list_files(&home_prefix).is_empty());
}
