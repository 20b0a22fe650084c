//! The alerts of `sync watch`, and its polling of busy boards.

use super::fixture::{BackgroundProcess, SyncFixture};

fn spawn_watch(fixture: &SyncFixture, interval: &str) -> BackgroundProcess {
    let arguments = ["sync", "watch", "--interval", interval];
    BackgroundProcess::start(fixture.sandbox.build_cli_command(&arguments))
}

#[test]
fn polls_only_a_busy_board_between_rounds_and_alerts_without_a_desktop() {
    let fixture = SyncFixture::new_guest();
    (0..8).for_each(|n| _ = fixture.forum.create_thread("Job", &format!("帖{n}"), "内容"));
    fixture.run_for_report("saved add quantum 量子");
    let watch = spawn_watch(&fixture, "3600");
    watch.wait_for_line("Round");
    fixture.forum.take_requests();
    for title in ["量子计算岗位", "量子通信岗位"] {
        fixture.forum.create_thread("Job", title, "内容");
        watch.wait_for_line("quantum: 1 new thread");
        watch.wait_for_line(title.trim_start_matches("量子"));
    }
    let requests = fixture.forum.take_requests();
    let mut feeds = requests.iter().filter(|target| target.starts_with("/rss/"));
    assert!(feeds.all(|target| target == "/rss/board-Job"), "{requests:?}");
}

#[cfg(target_os = "linux")]
mod desktop {
    use std::collections::HashMap;
    use std::process::Command;
    use std::sync::mpsc::{self, Sender};
    use std::time::Duration;

    use zbus::zvariant::OwnedValue;

    use super::*;

    /// Sends the summary and the body of each notification.
    struct NotificationServer(Sender<(String, String)>);

    #[zbus::interface(name = "org.freedesktop.Notifications")]
    impl NotificationServer {
        #[expect(clippy::too_many_arguments, reason = "the specification fixes the signature")]
        fn notify(
            &self,
            _application: String,
            _replaced_id: u32,
            _icon: String,
            summary: String,
            body: String,
            _actions: Vec<String>,
            _hints: HashMap<String, OwnedValue>,
            _timeout: i32,
        ) -> u32 {
            self.0.send((summary, body)).unwrap();
            1
        }
    }

    /// It lists no service directory, so the bus can start no program.
    const BUS_CONFIG: &str = r#"<busconfig><type>session</type><listen>ADDRESS</listen>
        <policy context="default">
          <allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
        </policy></busconfig>"#;

    #[test]
    #[ignore = "needs dbus-daemon"]
    fn sends_a_notification_with_escaped_titles() {
        let mut fixture = SyncFixture::new_guest();
        let address = format!("unix:path={}", fixture.sandbox.home().join("bus").display());
        let config_path = fixture.sandbox.home().join("bus.conf");
        std::fs::write(&config_path, BUS_CONFIG.replace("ADDRESS", &address)).unwrap();
        let mut command = Command::new("dbus-daemon");
        command.args(["--nofork", "--print-address", "--config-file"]).arg(config_path);
        let bus = BackgroundProcess::start(command);
        bus.wait_for_line("unix:path=");
        let (sender, notifications) = mpsc::channel();
        let _connection = zbus::blocking::connection::Builder::address(address.as_str())
            .and_then(|builder| builder.name("org.freedesktop.Notifications"))
            .and_then(|it| {
                it.serve_at("/org/freedesktop/Notifications", NotificationServer(sender))
            })
            .and_then(|builder| builder.build())
            .unwrap();
        fixture.sandbox = fixture.sandbox.with_env("DBUS_SESSION_BUS_ADDRESS", &address);

        fixture.run_for_report("saved add quantum 量子");
        fixture.forum.create_thread("Job", "量子 <a href='x'>A&B</a>", "内容");
        let _watch = spawn_watch(&fixture, "3600");
        let (summary, body) = notifications.recv_timeout(Duration::from_secs(90)).unwrap();
        assert_eq!(summary, "quantum: 1 new thread");
        assert_eq!(body, "量子 &lt;a href='x'&gt;A&amp;B&lt;/a&gt;");
    }
}
