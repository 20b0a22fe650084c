//! Forum client tests against the mock, captures, the reference server and a real keyring.

mod auth;
mod captures;
mod cleaning;
mod crawl;
mod endpoints;
mod mutation;
mod outage;
pub(crate) mod rate_limit;
mod title_search;
mod tls;

use std::sync::LazyLock;

use crate::support::mock_forum::MockForum;
use byr_mcp::forum::{ForumClient, RequestContext, Result, ThreadPage};
use byr_mcp::model::{BoardName, Coverage, ThreadRef};
use byr_mcp::util::cancellation::CancellationToken;
use byr_mcp::util::check::CheckStatus;
use tempfile::TempDir;

static NEVER_CANCELLED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::default);

fn create_agent_context() -> RequestContext<'static> {
    RequestContext::for_agent(&NEVER_CANCELLED)
}

fn parse_board(name: &str) -> BoardName {
    name.parse().unwrap()
}

fn build_thread_ref(name: &str, id: u64) -> ThreadRef {
    ThreadRef { board: parse_board(name), id }
}

fn fetch_page(forum: &ForumClient, name: &str, id: u64, page: u32) -> Result<ThreadPage> {
    forum.fetch_thread_page(
        create_agent_context(),
        &build_thread_ref(name, id),
        page,
        &Coverage::default(),
    )
}

fn create_logged_in_client() -> (MockForum, ForumClient, TempDir) {
    let (mock, home) = (MockForum::start(), TempDir::new().unwrap());
    let forum = mock.create_client(home.path(), Some(mock.create_session_cookie()));
    (mock, forum, home)
}
