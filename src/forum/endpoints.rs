//! The forum's endpoints, and the fallback of each operation after a parse error.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::Ordering;

use super::error::build_parse_error;
use super::http::request::{CookieSource, Request};
use super::parse::{self, BoardListEntry};
use super::{
    EndpointKind, Error, Feed, FeedResponse, ForumClient, LastModified, ListPage, Priority,
    RequestContext, Result, SectionCounts, SectionPage, ThreadPage, TopTen,
};
use crate::model::{BoardInfo, BoardName, Coverage, ThreadRef};

/// Maximum sections and directories visited in one traversal. The forum has about twenty.
const MAX_SECTIONS: usize = 100;
const MAX_DESKTOP_PARSE_FAILURES: u64 = 3;

/// Proof that a board's feed was served in the last 24 hours. The mobile endpoint has no access
/// control, so requesting a thread from it requires this proof.
pub(super) struct PublicBoardProof(());

impl ForumClient {
    /// Fetches the boards visible to the account or a guest; some may still deny access. One
    /// request with a login, eleven without. On failure, use `model::get_built_in_boards`.
    pub fn fetch_boards(&self, context: RequestContext) -> Result<Vec<BoardInfo>> {
        let fetch_from_list = || {
            with_fallback(self.fetch_boards_recursively(context, "&bo=1"), || {
                self.fetch_boards_recursively(context, "")
            })
        };
        let mut boards = match self.get_user_id(context)? {
            Some(_) => with_fallback(self.fetch_board_tree(context), fetch_from_list)?,
            None => fetch_from_list()?,
        };
        let mut seen = HashSet::new();
        boards.retain(|board| seen.insert(board.name.clone()));
        Ok(boards)
    }

    /// Fetches every board's current counts, in about twenty requests.
    pub fn fetch_section_counts(&self, context: RequestContext) -> Result<SectionCounts> {
        let mut counts = SectionCounts::default();
        let mut sections: Vec<String> = (0..10).map(|number| number.to_string()).collect();
        let mut seen = HashSet::new();
        for index in 0..MAX_SECTIONS {
            let Some(section_name) = sections.get(index).cloned() else { break };
            match self.fetch_section_page(context, &section_name) {
                Ok(SectionPage { boards, mut directories }) => {
                    counts.boards.extend(
                        boards.into_iter().filter(|counts| seen.insert(counts.board.clone())),
                    );
                    directories.retain(|directory| !sections.contains(directory));
                    sections.extend(directories);
                }
                Err(error) if error.is_fatal_for_sync() => return Err(error),
                Err(error) => counts.failed_sections.push((section_name, error)),
            }
        }
        Ok(counts)
    }

    /// Fetches the 1-based `page` of `board`: thirty threads, sorted by last reply.
    pub fn fetch_board_page(
        &self,
        context: RequestContext,
        board: &BoardName,
        page: u32,
    ) -> Result<ListPage> {
        with_fallback(self.fetch_desktop_list(context, board, page), || {
            self.fetch_mobile_list(context, board, page)
        })
    }

    /// Fetches the 1-based `page` of `thread`: up to ten posts.
    ///
    /// Without a login the board must be public. If neither `coverage` nor the cache shows that,
    /// its feed is fetched first and returned in [`ThreadPage::feed`]. An expired session is an
    /// error; retry with [`RequestContext::as_guest`] for guest access.
    pub fn fetch_thread_page(
        &self,
        context: RequestContext,
        thread: &ThreadRef,
        page: u32,
        coverage: &Coverage,
    ) -> Result<ThreadPage> {
        let cached_proof = self.get_cached_public_proof(&thread.board, coverage);
        let desktop_error = match self.fetch_desktop_thread_with_retry(context, thread, page) {
            Ok(mut thread_page) => {
                for post in &mut thread_page.update.thread.posts {
                    post.behind_login = cached_proof.is_none();
                }
                return Ok(thread_page);
            }
            // With a session the error would be `SessionExpired`, so `NeedsLogin` sent no request.
            Err(error @ (Error::NeedsLogin(_) | Error::Parse(_))) => error,
            Err(error) => return Err(error),
        };
        let (proof, feed) = match cached_proof {
            Some(proof) => (proof, None),
            None => match self.fetch_public_proof(context, &thread.board) {
                Ok(Some((proof, feed))) => (proof, Some(feed)),
                Err(error) if !(error.allows_fallback() && desktop_error.allows_fallback()) => {
                    return Err(error);
                }
                _ => return Err(desktop_error),
            },
        };
        match self.fetch_mobile_thread(context, thread, page, &proof) {
            Ok(thread_page) => Ok(ThreadPage { feed, ..thread_page }),
            // Not for syncs: they store feeds anyway, and would treat one post as the thread.
            Err(error)
                if error.allows_fallback() && page == 1 && context.priority == Priority::Agent =>
            {
                self.find_first_post_in_feed(context, thread, feed)?.ok_or(error)
            }
            Err(error) => Err(error),
        }
    }

    /// Retries parse errors in syncs, up to `MAX_DESKTOP_PARSE_FAILURES` consecutive ones: the
    /// mobile fallback has only day precision, and a sync does not refetch a thread.
    fn fetch_desktop_thread_with_retry(
        &self,
        context: RequestContext,
        thread: &ThreadRef,
        page: u32,
    ) -> Result<ThreadPage> {
        loop {
            let result = self.fetch_desktop_thread(context, thread, page);
            if result.is_ok() {
                self.desktop_parse_failures.store(0, Ordering::Relaxed);
            }
            let should_retry = result.as_ref().is_err_and(Error::allows_fallback)
                && context.priority == Priority::Background
                && self.desktop_parse_failures.fetch_add(1, Ordering::Relaxed)
                    < MAX_DESKTOP_PARSE_FAILURES;
            if !should_retry {
                return result;
            }
        }
    }

    pub fn fetch_top_ten(&self, context: RequestContext) -> Result<TopTen> {
        match self.fetch_top_ten_feed(context) {
            Err(error) if error.allows_fallback() && self.get_user_id(context)?.is_some() => {
                self.fetch_home_page(context)
            }
            result => result,
        }
    }

    /// Fetches the newest threads of `board`, conditionally on `if_modified_since`. Always sent as
    /// a guest, so success proves that the board is public.
    pub fn fetch_feed(
        &self,
        context: RequestContext,
        board: &BoardName,
        if_modified_since: Option<&LastModified>,
    ) -> Result<FeedResponse> {
        let mut request = Request::new(format!("/rss/board-{board}"), CookieSource::Guest);
        request.if_modified_since = if_modified_since.map(|last_modified| last_modified.0.clone());
        let send_request = || {
            self.fetch_with_retry(context, &request, |response| {
                let feed_response = match response.status {
                    304 if if_modified_since.is_some() => {
                        FeedResponse::NotModified { fetched_at: response.fetched_at }
                    }
                    200 if response.is_empty() => FeedResponse::NoFeed,
                    _ => FeedResponse::Modified(Feed {
                        last_modified: response.last_modified.clone().map(LastModified),
                        ..parse::parse_board_feed(
                            response.require_body()?,
                            board,
                            response.fetched_at,
                        )?
                    }),
                };
                self.feed_results.lock().insert(
                    board.clone(),
                    (feed_response != FeedResponse::NoFeed, response.fetched_at),
                );
                Ok(feed_response)
            })
        };
        match send_request()? {
            // An overloaded forum also returns an empty body, so retry once if that is unexpected.
            FeedResponse::NoFeed
                if if_modified_since.is_some() || context.priority == Priority::Agent =>
            {
                send_request()
            }
            feed_response => Ok(feed_response),
        }
    }

    fn get_cached_public_proof(
        &self,
        board: &BoardName,
        coverage: &Coverage,
    ) -> Option<PublicBoardProof> {
        let last_result = self.feed_results.lock().get(board).copied();
        let recent =
            last_result.filter(|(_, fetched_at)| (0..24).contains(&fetched_at.age().as_hours()));
        recent
            .map_or(coverage.is_public(board), |(has_feed, _)| has_feed)
            .then_some(PublicBoardProof(()))
    }

    pub(super) fn fetch_public_proof(
        &self,
        context: RequestContext,
        board: &BoardName,
    ) -> Result<Option<(PublicBoardProof, Feed)>> {
        Ok(match self.fetch_feed(context, board, None)? {
            FeedResponse::Modified(feed) => Some((PublicBoardProof(()), feed)),
            _ => None,
        })
    }

    fn find_first_post_in_feed(
        &self,
        context: RequestContext,
        thread: &ThreadRef,
        feed: Option<Feed>,
    ) -> Result<Option<ThreadPage>> {
        let feed = match feed {
            None => self.fetch_public_proof(context, &thread.board)?.map(|(_, feed)| feed),
            fetched => fetched,
        };
        let mut threads = feed.iter().flat_map(|feed| &feed.threads);
        let matching_update = threads.find(|update| {
            update.thread.metadata.key == *thread && !update.thread.posts.is_empty()
        });
        let endpoint_kind = EndpointKind::Feed;
        Ok(matching_update.cloned().map(|update| ThreadPage {
            update,
            page: 1,
            total_pages: 1,
            endpoint_kind,
            feed,
            popular_floors: Vec::new(),
        }))
    }
}

/// One method per endpoint, with no fallback.
impl ForumClient {
    pub(super) fn fetch_board_tree(&self, context: RequestContext) -> Result<Vec<BoardInfo>> {
        let request = Request::new_ajax("/n/b/section.json", CookieSource::Account);
        self.fetch_with_retry(context, &request, |response| {
            parse::parse_board_tree(response.require_body()?)
        })
    }

    pub(super) fn fetch_board_list(
        &self,
        context: RequestContext,
        root: &str,
        query_suffix: &str,
    ) -> Result<Vec<BoardListEntry>> {
        let cookie_source = if self.get_user_id(context)?.is_some() {
            CookieSource::Account
        } else {
            CookieSource::Guest
        };
        let request = Request::new_ajax(
            format!("/section/ajax_list.json?root={root}{query_suffix}"),
            cookie_source,
        );
        self.fetch_with_retry(context, &request, |response| {
            parse::parse_board_list(response.require_body()?)
        })
    }

    fn fetch_boards_recursively(
        &self,
        context: RequestContext,
        query_suffix: &str,
    ) -> Result<Vec<BoardInfo>> {
        let mut boards = Vec::new();
        let mut sections = VecDeque::from([("list-section".to_owned(), None)]);
        let mut seen = HashSet::new();
        while let Some((root, section)) = sections.pop_front() {
            for entry in self.fetch_board_list(context, &root, query_suffix)? {
                match (entry, &section) {
                    (BoardListEntry::Board { name, title }, Some(section)) => {
                        boards.push(BoardInfo { name, title, section: String::clone(section) });
                    }
                    (BoardListEntry::Board { name, title }, None) => {
                        sections.push_back((format!("sec-{name}"), Some(title)));
                    }
                    (BoardListEntry::Directory { name, title }, _) if seen.insert(name.clone()) => {
                        sections
                            .push_back((format!("sec-{name}"), section.clone().or(Some(title))));
                    }
                    (BoardListEntry::Directory { .. }, _) => {}
                }
            }
            if seen.len().max(sections.len()) > MAX_SECTIONS {
                return Err(build_parse_error("the list of sections does not end"));
            }
        }
        if boards.is_empty() { Err(build_parse_error("no board is listed")) } else { Ok(boards) }
    }

    pub(super) fn fetch_section_page(
        &self,
        context: RequestContext,
        name: &str,
    ) -> Result<SectionPage> {
        let request = Request::new_ajax(format!("/section/{name}"), CookieSource::Account);
        self.fetch_with_retry(context, &request, |response| {
            parse::parse_section_page(response.require_body()?)
        })
    }

    pub(super) fn fetch_desktop_list(
        &self,
        context: RequestContext,
        board: &BoardName,
        page: u32,
    ) -> Result<ListPage> {
        let request = Request::new_ajax(format!("/board/{board}?p={page}"), CookieSource::Account);
        self.fetch_with_retry(context, &request, |response| {
            check_list_page(
                page,
                parse::parse_desktop_list(response.require_body()?, response.fetched_at)?,
            )
        })
    }

    pub(super) fn fetch_mobile_list(
        &self,
        context: RequestContext,
        board: &BoardName,
        page: u32,
    ) -> Result<ListPage> {
        let request = Request::new_ajax(
            format!("/n/b/board/{board}.json?page={page}"),
            CookieSource::Account,
        );
        self.fetch_with_retry(context, &request, |response| {
            check_list_page(
                page,
                parse::parse_mobile_list(response.require_body()?, board, response.fetched_at)?,
            )
        })
    }

    pub(super) fn fetch_desktop_thread(
        &self,
        context: RequestContext,
        thread: &ThreadRef,
        page: u32,
    ) -> Result<ThreadPage> {
        let request =
            Request::new_ajax(format!("/article/{thread}?p={page}"), CookieSource::Account);
        self.fetch_with_retry(context, &request, |response| {
            check_thread_page(
                page,
                parse::parse_desktop_thread(response.require_body()?, thread, response.fetched_at)?,
            )
        })
    }

    pub(super) fn fetch_mobile_thread(
        &self,
        context: RequestContext,
        thread: &ThreadRef,
        page: u32,
        _: &PublicBoardProof,
    ) -> Result<ThreadPage> {
        let request = Request::new_ajax(
            format!("/n/b/article/{thread}.json?page={page}"),
            CookieSource::Guest,
        );
        self.fetch_with_retry(context, &request, |response| match response.status {
            // The board's feed has answered, so this concerns only the thread.
            404 if response.is_empty() => Err(Error::ThreadNotFound),
            _ => check_thread_page(
                page,
                parse::parse_mobile_thread(response.require_body()?, thread, response.fetched_at)?,
            ),
        })
    }

    pub(super) fn fetch_top_ten_feed(&self, context: RequestContext) -> Result<TopTen> {
        let request = Request::new("/rss/topten", CookieSource::Guest);
        self.fetch_with_retry(context, &request, |response| {
            parse::parse_top_ten_feed(response.require_body()?, response.fetched_at)
        })
    }

    pub(super) fn fetch_home_page(&self, context: RequestContext) -> Result<TopTen> {
        let request = Request::new_ajax("/default", CookieSource::Account);
        self.fetch_with_retry(context, &request, |response| {
            parse::parse_home_page(response.require_body()?, response.fetched_at)
        })
    }
}

fn with_fallback<T>(primary: Result<T>, fallback: impl FnOnce() -> Result<T>) -> Result<T> {
    match primary {
        Err(error) if error.allows_fallback() => {
            tracing::info!(%error, "trying the fallback endpoint");
            fallback()
        }
        result => result,
    }
}

/// Checks `actual_page`, because the forum returns the last page for an out-of-range request.
fn check_page_number(requested_page: u32, actual_page: u32, last: u32) -> Result<()> {
    match requested_page.max(1) {
        requested_page if requested_page == actual_page => Ok(()),
        requested_page if requested_page > last => {
            Err(Error::PageOutOfRange { requested: requested_page, last })
        }
        requested_page => Err(build_parse_error(format!(
            "requested page {requested_page}, but received page {actual_page}"
        ))),
    }
}

pub(super) fn check_list_page(requested_page: u32, list: ListPage) -> Result<ListPage> {
    check_page_number(requested_page, list.page, list.total_pages).map(|()| list)
}

fn check_thread_page(requested_page: u32, thread: ThreadPage) -> Result<ThreadPage> {
    check_page_number(requested_page, thread.page, thread.total_pages).map(|()| thread)
}
