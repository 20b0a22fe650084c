//! A headless browser process, started for one screenshot, with no direct network access.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::channel::{DevToolsChannel, DevToolsTransport};
use crate::servers::web::error::{ErrorKind, Result, WebError};
use crate::servers::web::html::sanitize_line;
use crate::servers::web::net::Deadline;

const EXECUTABLE_NAMES: [&str; 7] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "microsoft-edge",
    "msedge",
];

/// On macOS and Windows, browsers are not on `PATH`.
const INSTALL_PATHS: [&str; 5] = [
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
];

/// Routes every connection to an unresolvable proxy, so that traffic which the relay does not
/// intercept (WebSocket, WebRTC, preconnects, background services) fails.
const NETWORK_ISOLATION_FLAGS: [&str; 6] = [
    "--proxy-server=http://nowhere.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ^NOTFOUND",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-features=MediaRouter,WebRtcHideLocalIpsWithMdns",
];

const HEADLESS_FLAGS: [&str; 14] = [
    "--headless",
    "--blink-settings=lazyLoadEnabled=false",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-extensions",
    "--disable-gpu",
    "--disable-sync",
    "--hide-scrollbars",
    "--mute-audio",
    "--no-first-run",
    "--password-store=basic",
    "--use-mock-keychain",
];

const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Runs the browser, then removes its profile, even if this process has been killed. Also sets up
/// file descriptors 3 and 4 for the browser, which std cannot do without `unsafe`.
const WRAPPER_SCRIPT: &str = r#""$@" 3<&0 4>&1 </dev/null >/dev/null; rm -rf -- "$0""#;

pub(crate) fn find_executable() -> Option<PathBuf> {
    EXECUTABLE_NAMES.iter().chain(&INSTALL_PATHS).find_map(|name| which::which(name).ok())
}

pub(crate) struct BrowserProcess {
    child: Child,
    profile: TempDir,
    log: File,
    pub channel: DevToolsChannel,
}

impl BrowserProcess {
    pub(crate) fn launch(
        program: &Path,
        transport: DevToolsTransport,
        deadline: &Deadline,
    ) -> Result<BrowserProcess> {
        let (mut child, profile, log) = spawn_browser(program, transport)
            .map_err(|cause| build_stopped_error(&cause.to_string()))?;
        let (channel, endpoints) = DevToolsChannel::new();
        let pipes = child.stdin.take().zip(child.stdout.take());
        let mut process = BrowserProcess { child, profile, log, channel };
        match pipes {
            Some((input, output)) => endpoints.connect_pipes(input, output),
            None => {
                let address = process.wait_for_websocket_url(deadline)?;
                endpoints
                    .connect_websocket(&address)
                    .map_err(|cause| build_stopped_error(&cause.to_string()))?;
            }
        }
        Ok(process)
    }

    fn wait_for_websocket_url(&mut self, deadline: &Deadline) -> Result<String> {
        while let Ok(None) = self.child.try_wait() {
            let port_file = std::fs::read_to_string(self.profile.path().join("DevToolsActivePort"));
            if let Some((port, path)) = port_file.unwrap_or_default().split_once('\n') {
                return Ok(format!("ws://127.0.0.1:{}{}", port.trim(), path.trim()));
            }
            deadline.cancel.sleep(POLL_INTERVAL.min(deadline.get_remaining_time()?))?;
        }
        Err(self.build_exit_error())
    }

    /// Returns the error for an exited browser, quoting the `FATAL` or last line of its log.
    pub(crate) fn build_exit_error(&self) -> WebError {
        let log =
            (&self.log).rewind().and_then(|()| io::read_to_string(&self.log)).unwrap_or_default();
        let fatal = log.lines().find(|entry| entry.contains("FATAL"));
        build_stopped_error(fatal.or(log.lines().next_back()).unwrap_or("it gave no reason"))
    }
}

impl Drop for BrowserProcess {
    fn drop(&mut self) {
        // A graceful exit also terminates the browser's child processes.
        self.channel.sender.send_command(None, "Browser.close", serde_json::json!({}));
        let started_at = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && started_at.elapsed() < EXIT_TIMEOUT {
            self.channel.incoming.try_iter().for_each(drop);
            std::thread::sleep(POLL_INTERVAL);
        }
        if cfg!(unix) && matches!(self.child.try_wait(), Ok(None)) {
            let kill_group = format!("kill -s KILL -- -{}", self.child.id());
            let _ = Command::new("/bin/sh").args(["-c", &kill_group]).output();
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn spawn_browser(
    program: &Path,
    transport: DevToolsTransport,
) -> io::Result<(Child, TempDir, File)> {
    let mut directory_builder = tempfile::Builder::new();
    #[cfg(unix)]
    directory_builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let profile = directory_builder.prefix("byr-mcp-browser-").tempdir()?;
    let mut command;
    match transport {
        DevToolsTransport::Pipes => {
            command = Command::new("/bin/sh");
            command.args(["-c", WRAPPER_SCRIPT]).args([profile.path(), program]);
            command.arg("--remote-debugging-pipe").stdin(Stdio::piped()).stdout(Stdio::piped());
        }
        DevToolsTransport::Socket => {
            command = Command::new(program);
            command.arg("--remote-debugging-port=0").stdin(Stdio::null()).stdout(Stdio::null());
        }
    }
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    // Chromium's sandbox cannot run as root; the profile's owner gives the effective uid.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&profile.path().metadata()?) == 0 {
        command.arg("--no-sandbox");
    }
    let mut user_data_flag = std::ffi::OsString::from("--user-data-dir=");
    user_data_flag.push(profile.path());
    command
        .args(NETWORK_ISOLATION_FLAGS)
        .args(HEADLESS_FLAGS)
        .arg(user_data_flag)
        .arg("--no-startup-window");
    // Otherwise crash reports are written to the user's default browser profile.
    command.env("BREAKPAD_DUMP_LOCATION", profile.path());
    let log = tempfile::tempfile()?;
    Ok((command.stderr(log.try_clone()?).spawn()?, profile, log))
}

fn build_stopped_error(reason: &str) -> WebError {
    ErrorKind::Browser.into_error(format!(
        "the browser stopped ({}); check that it runs, or name another in MCP_BROWSER_PATH",
        sanitize_line(reason, 300)
    ))
}
