//! Runs the TUI with its real workers and service on a test backend.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use byr_mcp::config::Settings;
use byr_mcp::service::{SearchArguments, Service};
use byr_mcp::store::{Store, jsonl};
use byr_mcp::tui::App;
use byr_mcp::util::cancellation::CancellationToken;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::{Cell, CellWidth};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::CLOSED_URL;
use crate::support::mock_forum::MockForum;

pub(crate) fn build_post(board: &str, thread: u64, floor: u64, title: &str, body: &str) -> Value {
    json!({
        "board": board, "thread_id": thread, "post_id": thread + floor, "floor": floor,
        "title": title, "author": format!("u{floor}"), "body": body,
        "posted_at": format!("{}-03-05T10:00:00+08:00", 2020 + thread / 1000 % 5),
    })
}

/// Threads of 2021, 2022 and 2023. The first has 60 posts, and 暖气 on floors 40 and 55.
pub(crate) fn build_sample_posts() -> Vec<Value> {
    let reply_body = |floor| match floor {
        40 | 55 => "暖气很足，晚上要开窗".to_owned(),
        _ => format!("第{floor}条闲话"),
    };
    let long = (0..60)
        .map(|floor| build_post("Talking", 1000, floor, "学六宿舍怎么样", &reply_body(floor)));
    let others = [
        build_post("Job", 2000, 0, "秋招总结", "先投实习，再投秋招"),
        build_post("JobInfo", 3000, 0, "招后端实习生", "每周四天，有转正机会"),
    ];
    long.chain(others).collect()
}

pub(crate) fn import_posts(store: &Store, posts: &[Value]) {
    let lines: String = posts.iter().map(|post| format!("{post}\n")).collect();
    jsonl::import_jsonl(
        store,
        std::io::Cursor::new(lines),
        &CancellationToken::default(),
        &mut || {},
    )
    .unwrap();
}

pub(crate) fn build_settings(home: &Path, url: &str) -> Settings {
    Settings { database: home.join("data"), delay: Duration::ZERO, base_url: url.parse().unwrap() }
}

/// A service with a dedicated mock forum.
pub(crate) struct TuiFixture {
    pub service: Arc<Service>,
    pub forum: MockForum,
    pub home: TempDir,
}

impl TuiFixture {
    pub(crate) fn new(posts: &[Value]) -> TuiFixture {
        let (forum, home) = (MockForum::start(), TempDir::new().unwrap());
        let service = Service::new(build_settings(home.path(), &forum.url)).with_forum_client(
            forum.create_client(home.path(), Some(forum.create_session_cookie())),
        );
        if !posts.is_empty() {
            import_posts(&Store::new(service.data_directory()), posts);
        }
        TuiFixture { service: Arc::new(service), forum, home }
    }

    pub(crate) fn open_tui(&self) -> TuiHarness {
        TuiHarness::new(self.service.clone(), &SearchArguments::default())
    }
}

pub(crate) fn create_demo_service() -> Arc<Service> {
    Arc::new(Service::new_demo(build_settings(Path::new("unused"), CLOSED_URL)).unwrap())
}

pub(crate) struct TuiHarness {
    pub screen: App,
    pub terminal: Terminal<TestBackend>,
}

impl TuiHarness {
    pub(crate) fn new(service: Arc<Service>, arguments: &SearchArguments) -> TuiHarness {
        let request = arguments.to_request(&service).unwrap();
        let screen = App::new(service, request).unwrap();
        let mut harness =
            TuiHarness { screen, terminal: Terminal::new(TestBackend::new(80, 24)).unwrap() };
        harness.run_until_idle();
        harness
    }

    /// Sends text and `<keys>` in one batch, and runs until the workers are idle.
    pub(crate) fn press_keys(&mut self, keys: &str) -> &mut TuiHarness {
        self.send_keys(keys);
        self.run_until_idle()
    }

    pub(crate) fn send_keys(&mut self, keys: &str) {
        for (index, part) in keys.split(['<', '>']).enumerate() {
            let key_events: Vec<_> = match index % 2 {
                0 => part.chars().map(|c| KeyCode::Char(c).into()).collect(),
                _ => vec![parse_key(part)],
            };
            key_events.into_iter().for_each(|key| self.screen.handle_input(Event::Key(key)));
        }
    }

    pub(crate) fn paste_text(&mut self, text: &str) -> &mut TuiHarness {
        self.screen.handle_input(Event::Paste(text.to_owned()));
        self.run_until_idle()
    }

    pub(crate) fn resize_terminal(&mut self, columns: u16, rows: u16) -> &mut TuiHarness {
        self.terminal.backend_mut().resize(columns, rows);
        self.run_until_idle()
    }

    pub(crate) fn run_until_idle(&mut self) -> &mut TuiHarness {
        self.run_until(|harness| harness.screen.is_idle())
    }

    pub(crate) fn run_until(&mut self, is_done: impl Fn(&TuiHarness) -> bool) -> &mut TuiHarness {
        loop {
            // Unlike a terminal, the test backend retains cells overlapped by a wide character.
            self.terminal.clear().unwrap();
            self.screen.draw_frame(&mut self.terminal).unwrap();
            if is_done(self) {
                return self;
            }
            self.screen.process_events().unwrap();
        }
    }

    /// Returns the text of the cells that satisfy `predicate`, row by row.
    pub(crate) fn get_filtered_text(&self, predicate: impl Fn(&Cell) -> bool) -> String {
        let buffer = self.terminal.backend().buffer();
        let mut text = String::new();
        for y in 0..buffer.area.height {
            let mut x = 0;
            while let Some(cell) = buffer.cell((x, y)) {
                text += if predicate(cell) { cell.symbol() } else { "" };
                x += cell.symbol().cell_width().max(1);
            }
            text.push('\n');
        }
        text
    }

    pub(crate) fn get_text(&self) -> String {
        self.get_filtered_text(|_| true)
    }

    #[track_caller]
    pub(crate) fn assert_contains(&mut self, text: &str) -> &mut TuiHarness {
        assert!(self.get_text().contains(text), "{text:?} is not in\n{}", self.get_text());
        self
    }

    #[track_caller]
    pub(crate) fn assert_not_contains(&mut self, text: &str) -> &mut TuiHarness {
        assert!(!self.get_text().contains(text), "{text:?} is in\n{}", self.get_text());
        self
    }
}

fn parse_key(name: &str) -> KeyEvent {
    use KeyCode::*;
    if let Some(letter) = name.strip_prefix("C-") {
        return KeyEvent::new(Char(letter.parse().unwrap()), KeyModifiers::CONTROL);
    }
    let named = [Enter, Esc, Tab, BackTab, Up, Down, Left, Right, Home, End, PageUp, PageDown];
    match name {
        "S-Down" => KeyEvent::new(Down, KeyModifiers::SHIFT),
        _ if let Some(Ok(number)) = name.strip_prefix('F').map(str::parse) => F(number).into(),
        "BS" => Backspace.into(),
        _ => named.into_iter().find(|code| format!("{code:?}") == name).unwrap().into(),
    }
}
