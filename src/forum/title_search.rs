//! The forum's title search, which takes one board and at most two words, and has no `OR`.

mod plan;

use super::endpoints::check_list_page;
use super::http::request::{CookieSource, Request};
use super::{ForumClient, ListPage, RequestContext, Result, parse};
use crate::model::BoardName;
pub use plan::{TitleSearchPlan, Wording};

/// One request to the title search.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TitleSearch {
    pub board: BoardName,
    pub word: String,
    pub second_word: Option<String>,
    /// From 1.
    pub page: u32,
}

impl TitleSearch {
    pub fn send_request(&self, forum: &ForumClient, context: RequestContext) -> Result<ListPage> {
        let words = (self.word.as_str(), self.second_word.as_deref());
        forum.search_titles(context, &self.board, words, self.page)
    }

    fn iter_words(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.word.as_str()).chain(self.second_word.as_deref())
    }

    /// Whether every title that matches `other` also matches `self`.
    fn subsumes(&self, other: &TitleSearch) -> bool {
        self.board == other.board
            && self.iter_words().all(|word| other.iter_words().any(|text| text.contains(word)))
    }
}

/// What a [`TitleSearchPlan`] needs to know of a result page. It holds no text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct TitleSearchSummary {
    pub row_count: usize,
    pub has_next_page: bool,
}

impl TitleSearchSummary {
    pub fn from_page(list: &ListPage) -> TitleSearchSummary {
        TitleSearchSummary {
            row_count: list.rows.len(),
            has_next_page: list.page < list.total_pages,
        }
    }
}

impl ForumClient {
    /// Returns up to eighty threads of `board` whose titles contain `word` and any `second_word`.
    pub fn search_titles(
        &self,
        context: RequestContext,
        board: &BoardName,
        (word, second_word): (&str, Option<&str>),
        page: u32,
    ) -> Result<ListPage> {
        let second_word = second_word
            .map_or_default(|second_word| format!("&t2={}", encode_search_word(second_word)));
        // Without the `au` (author) parameter, the forum returns no results.
        let target = format!(
            "/s/article?b={board}&t1={}{second_word}&au=&p={page}",
            encode_search_word(word)
        );
        self.fetch_with_retry(
            context,
            &Request::new_ajax(target, CookieSource::Account),
            |response| {
                check_list_page(
                    page,
                    parse::parse_desktop_list(response.require_body()?, response.fetched_at)?,
                )
            },
        )
    }
}

/// Percent-encodes `word`. The forum decodes it twice, and does not accept `+` for a space.
fn encode_search_word(word: &str) -> String {
    let escaped = word.trim().replace('%', "%25").replace('+', "%2B");
    url::form_urlencoded::byte_serialize(escaped.as_bytes()).collect::<String>().replace('+', "%20")
}
