//! The service layer: use cases shared by the MCP tools, the CLI and the TUI.

pub mod admin;
mod boards;
mod budget;
mod count;
mod coverage;
mod cursor;
mod demo;
pub(crate) mod fetch;
mod filter;
mod gather;
mod routing;
mod saved;
mod search;
mod thread;
mod views;

use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;

use crate::config::Settings;
use crate::forum::ForumClient;
pub use crate::index::PanicError;
use crate::store::Store;
pub use crate::util::check::CheckStatus;
pub use admin::doctor::DoctorReport;
pub use admin::status::IndexStatus;
pub use boards::{
    BoardView, ListBoardsArguments, ListBoardsResult, resolve_board, resolve_board_list,
};
pub use count::{CountArguments, CountGroup, CountRequest, CountResult, GroupBy, ThreadCounts};
pub use cursor::IndexCursor;
pub use fetch::board::{BoardArguments, BoardResult, RowView};
pub use fetch::context::{ProgressCallback, ResultSource};
pub use fetch::top10::{EntryView, Top10Arguments, Top10Result};
pub use filter::{FilterArguments, SearchFilter};
pub use gather::{GatherArguments, GatherRequest, GatherResult, GatheredThread};
pub use routing::ForumSearchResult;
pub use saved::{
    SavedSearchView, SavedSearchesArguments, SavedSearchesResult, SearchDefinition, UnreadSearch,
};
pub use search::{
    HitView, MAX_QUERY_CHARS, SearchArguments, SearchOutput, SearchRequest, SearchResult,
    parse_similar_to,
};
pub use thread::full::FullThreadView;
pub use thread::{NextPageArguments, ThreadArguments, ThreadResult};
pub use views::{
    PostView, ThreadView, UNTRUSTED_TEXT_NOTICE, format_board_list, format_count, format_number,
    format_single_line,
};

/// Cheap to construct: the index, the dictionary and the keyring are opened lazily.
pub struct Service {
    settings: Settings,
    store: Store,
    forum: ForumClient,
    fetch_timeout: Duration,
    synonym_cache: Mutex<search::synonym_cache::SynonymCache>,
    /// The demo's temporary data directory, deleted on drop.
    demo_directory: Option<tempfile::TempDir>,
}

impl Service {
    pub fn new(settings: Settings) -> Service {
        Service {
            store: Store::new(&settings.database),
            forum: ForumClient::new(&settings),
            fetch_timeout: fetch::context::FETCH_TIMEOUT,
            settings,
            synonym_cache: Mutex::default(),
            demo_directory: None,
        }
    }

    /// Replaces the forum client, for example with one that has its own session and state files.
    pub fn with_forum_client(self, forum: ForumClient) -> Service {
        Service { forum, ..self }
    }

    /// Replaces the time that one call may spend on forum requests.
    pub fn with_fetch_timeout(self, fetch_timeout: Duration) -> Service {
        Service { fetch_timeout, ..self }
    }

    pub fn data_directory(&self) -> &Path {
        self.store.path()
    }

    /// The time since the last forum request started.
    pub fn get_forum_idle_duration(&self) -> Duration {
        self.forum.get_idle_duration()
    }

    /// Whether the threads are synthetic, in which case no forum request may be sent.
    pub fn is_demo(&self) -> bool {
        self.demo_directory.is_some()
    }
}
