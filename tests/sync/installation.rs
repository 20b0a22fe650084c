//! A data directory and a mock forum in this process, so that both follow the test's clock.

use std::time::Duration;

use byr_mcp::config::Settings;
use byr_mcp::forum::ForumClient;
use byr_mcp::model::{
    BoardName, DateRange, Thread, ThreadRef, Timestamp, advance_clock, set_clock,
};
use byr_mcp::service::{BoardView, ListBoardsArguments, Service, ThreadArguments};
use byr_mcp::store::{Store, jsonl};
use byr_mcp::sync::{FullSyncOptions, SyncReport, Syncer};
use byr_mcp::util::cancellation::CancellationToken;
use jiff::SignedDuration;
use tempfile::TempDir;

use crate::support::mock_forum::MockForum;

#[derive(Clone, Copy, Debug)]
pub(crate) enum User {
    Guest,
    Member,
}

pub(crate) struct Installation<'a> {
    forum: &'a MockForum,
    cookie: String,
    home: TempDir,
}

/// Sets the clock to 09:00 on 2025-03-03, and starts a mock forum.
pub(crate) fn start_forum() -> MockForum {
    set_clock("2025-03-03 09:00".parse().unwrap());
    MockForum::start()
}

pub(crate) fn advance_minutes(minutes: i64) {
    advance_clock(SignedDuration::from_mins(minutes));
}

pub(crate) fn advance_days(days: i64) {
    advance_minutes(days * 24 * 60);
}

fn parse_boards(names: &[&str]) -> Vec<BoardName> {
    names.iter().map(|name| name.parse().unwrap()).collect()
}

impl<'a> Installation<'a> {
    pub(crate) fn new(forum: &'a MockForum) -> Installation<'a> {
        Installation {
            forum,
            cookie: forum.create_session_cookie(),
            home: tempfile::tempdir().unwrap(),
        }
    }

    pub(crate) fn open_service(&self, user: User) -> Service {
        let (database, base_url) = (self.home.path().join("data"), self.forum.url.parse().unwrap());
        Service::new(Settings { database, delay: Duration::ZERO, base_url })
            .with_forum_client(self.create_client(user))
    }

    pub(crate) fn open_store(&self) -> Store {
        Store::new(&self.home.path().join("data"))
    }

    fn create_client(&self, user: User) -> ForumClient {
        let cookie = matches!(user, User::Member).then(|| self.cookie.clone());
        self.forum.create_client(self.home.path(), cookie)
    }

    pub(crate) fn run_sync(
        &self,
        user: User,
        boards: &[&str],
        sync: impl FnOnce(&Syncer) -> anyhow::Result<SyncReport>,
    ) -> SyncReport {
        let syncer = Syncer {
            store: &self.open_store(),
            forum: &self.create_client(user),
            cancel: &CancellationToken::default(),
            crawl_delay: Duration::ZERO,
            boards: &parse_boards(boards),
            observer: &|_| {},
        };
        let report = sync(&syncer).unwrap();
        assert!(report.stop_error.is_none(), "{:?}", report.stop_error);
        report
    }

    pub(crate) fn sync_recent(&self, user: User, boards: &[&str]) -> SyncReport {
        self.run_sync(user, boards, |syncer| syncer.sync_recent())
    }

    pub(crate) fn sync_full(&self, boards: &[&str], options: FullSyncOptions) -> SyncReport {
        self.run_sync(User::Member, boards, |syncer| syncer.sync_full(&options))
    }

    /// Calls `get_thread`, which fails for a thread that `user` cannot read.
    pub(crate) fn read_page(
        &self,
        user: User,
        board: &str,
        id: u64,
        page: u32,
    ) -> anyhow::Result<()> {
        let (board, thread_id) = (Some(board.to_owned()), Some(id));
        let arguments = ThreadArguments { board, thread_id, page, ..ThreadArguments::default() };
        self.open_service(user)
            .get_thread(&arguments, &CancellationToken::default(), &mut |_, _| {})
            .map(drop)
    }

    pub(crate) fn export_lines(&self) -> String {
        let (store, mut output) = (self.open_store(), Vec::new());
        jsonl::export_jsonl(&store, &mut output, &CancellationToken::default(), &mut |_, _| {})
            .unwrap();
        String::from_utf8(output).unwrap()
    }

    pub(crate) fn import_lines(&self, lines: &str) {
        let store = self.open_store();
        let input = std::io::Cursor::new(lines.to_owned());
        let report =
            jsonl::import_jsonl(&store, input, &CancellationToken::default(), &mut || {}).unwrap();
        assert_eq!(report.bad_line_count, 0);
    }

    pub(crate) fn get_thread(&self, board: &str, id: u64) -> Option<Thread> {
        let snapshot = self.open_store().load_snapshot().unwrap();
        snapshot.read_thread(&ThreadRef { board: board.parse().unwrap(), id }).unwrap()
    }

    pub(crate) fn has_post(&self, board: &str, thread_id: u64, post_id: u64) -> bool {
        let thread = self.get_thread(board, thread_id);
        thread.is_some_and(|thread| thread.live_posts().any(|post| post.id == post_id))
    }

    pub(crate) fn get_board(&self, name: &str) -> BoardView {
        let arguments = ListBoardsArguments { query: name.to_owned() };
        let boards = self.open_service(User::Guest).list_boards(&arguments).unwrap().boards;
        boards.into_iter().find(|board| board.name.as_str() == name).unwrap()
    }

    /// Whether `list_boards` says that replies on `board` were checked at or after `time`.
    pub(crate) fn is_checked_since(&self, board: &str, time: Timestamp) -> bool {
        self.get_board(board).replies_checked_at >= Some(time.to_post_time())
    }

    pub(crate) fn get_coverage(&self, boards: &[&str], dates: DateRange) -> String {
        let service = self.open_service(User::Guest);
        service.describe_coverage(
            &self.open_store().load_snapshot().unwrap(),
            &byr_mcp::service::SearchFilter {
                boards: parse_boards(boards),
                dates,
                ..Default::default()
            },
        )
    }
}
