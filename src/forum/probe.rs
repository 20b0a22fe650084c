//! Live checks for `doctor`. The report contains only counts and fixed messages, never a user id,
//! cookie or forum text, so it is safe to share.

use super::auth::keyring;
use super::cookies::CookieJar;
use super::error::build_parse_error;
use super::{
    Credentials, EndpointKind, Error, FeedResponse, ForumClient, ListPage, RequestContext, Result,
    ThreadPage,
};
use crate::model::{Precision, ThreadRef};
use crate::util::cancellation::CancellationToken;
use crate::util::check::{CheckResult, CheckStatus};

impl ForumClient {
    /// Checks that the keyring is readable, and whether it has a session. Sends no request.
    pub fn check_keyring(&self, cancel: &CancellationToken) -> CheckResult {
        let result = match &self.options.credentials {
            Credentials::Cookie(header) => CookieJar::from_cookie_header(header)
                .map(|_| "not used: BYR_SESSION_COOKIE is set and well formed"),
            Credentials::Guest => Ok("not used"),
            Credentials::Keyring => {
                keyring::read_session(&self.settings, cancel).map(|stored| match stored {
                    Some(_) => "holds a session",
                    None => "answers, and holds no session",
                })
            }
        };
        match result {
            Ok(detail) => CheckResult::new("keyring", CheckStatus::Ok, detail),
            // Only a warning: nothing but login requires a keyring.
            Err(error) => CheckResult::new("keyring", CheckStatus::Warning, error),
        }
    }

    /// Requests each endpoint once, with no fallback, even during a backoff, which it clears if
    /// none fails. Skips the remaining checks after a fatal error such as a rate limit.
    pub fn probe_endpoints(&self, cancel: &CancellationToken) -> Result<Vec<CheckResult>> {
        let context = RequestContext::with_circuit_breaker_bypass(cancel);
        let mut runner = ProbeRunner::default();
        runner.run_check("robots.txt", || Ok((self.fetch_robots(context)?, "read".into())));
        for (name, query_suffix) in [("section list", "&bo=1"), ("section list as links", "")] {
            runner.run_check(name, || {
                describe_entries(self.fetch_board_list(
                    context.as_guest(),
                    "list-section",
                    query_suffix,
                )?)
            });
        }
        let top_ten = runner.run_check("top-ten feed", || {
            describe_entries(self.fetch_top_ten_feed(context)?.threads)
        });
        let board = match top_ten.as_ref().and_then(|top_ten| top_ten.first()) {
            Some(first) => first.thread.metadata.key.board.clone(),
            None => "Talking".parse().expect("a built-in board"),
        };
        let proof_and_feed = runner.run_check("board feed", || {
            let result = self.fetch_public_proof(context, &board)?;
            let (proof, feed) =
                result.ok_or_else(|| build_parse_error("a public board has none"))?;
            let with_body_count =
                feed.threads.iter().filter(|update| !update.thread.posts.is_empty()).count();
            let detail = format!("{} items, {with_body_count} with text", feed.threads.len());
            Ok(((proof, feed), detail))
        });
        let feed = proof_and_feed.as_ref().map(|(_, feed)| feed);
        let thread: Option<&ThreadRef> =
            feed.and_then(|feed| feed.threads.first()).map(|first| &first.thread.metadata.key);
        runner.run_dependent_check(
            "conditional feed",
            feed.and_then(|feed| feed.last_modified.as_ref()),
            |last_modified| {
                let is_unchanged = matches!(
                    self.fetch_feed(context, &board, Some(last_modified))?,
                    FeedResponse::NotModified { .. }
                );
                Ok(((), if is_unchanged { "answered 304" } else { "sent again in full" }.into()))
            },
        );
        runner.run_dependent_check(
            "mobile thread",
            proof_and_feed.as_ref().zip(thread),
            |((proof, _), thread)| {
                describe_thread_page(&self.fetch_mobile_thread(context, thread, 1, proof)?)
            },
        );

        let session = match self.require_session(context) {
            Err(Error::NeedsLogin(_)) if !runner.is_aborted => {
                let skipped = CheckResult::new("session", CheckStatus::Skipped, "not logged in");
                runner.checks.push(skipped);
                None
            }
            session => runner.run_check("session", || {
                session?;
                let is_accepted = self.fetch_account_status(context)?.logged_in;
                if is_accepted { Ok(((), "accepted".into())) } else { Err(Error::SessionExpired) }
            }),
        };
        runner.run_dependent_check("board tree", session, |()| {
            describe_entries(self.fetch_board_tree(context)?)
        });
        runner.run_dependent_check("section page", session, |()| {
            describe_entries(self.fetch_section_page(context, "1")?.boards)
        });
        runner.run_dependent_check("home page", session, |()| {
            describe_entries(self.fetch_home_page(context)?.threads)
        });
        runner.run_dependent_check("desktop list", session, |()| {
            describe_list_page(&self.fetch_desktop_list(context, &board, 1)?)
        });
        runner.run_dependent_check("mobile list", session, |()| {
            describe_list_page(&self.fetch_mobile_list(context, &board, 1)?)
        });
        runner.run_dependent_check("desktop thread", session.and(thread), |thread| {
            describe_thread_page(&self.fetch_desktop_thread(context, thread, 1)?)
        });
        runner.run_dependent_check("title search", session, |()| {
            describe_list_page(&self.search_titles(context, &board, ("的", None), 1)?)
        });

        cancel.check_cancelled()?;
        if runner.checks.iter().all(|check| check.status != CheckStatus::Failed) {
            self.clear_backoff()?;
        }
        Ok(runner.checks)
    }
}

#[derive(Default)]
struct ProbeRunner {
    checks: Vec<CheckResult>,
    is_aborted: bool,
}

impl ProbeRunner {
    fn run_check<T>(
        &mut self,
        name: &'static str,
        operation: impl FnOnce() -> ProbeOutput<T>,
    ) -> Option<T> {
        self.run_dependent_check(name, Some(()), |()| operation())
    }

    /// Runs `operation`, or skips it if `prerequisite` is `None` or the run was aborted.
    fn run_dependent_check<N, T>(
        &mut self,
        name: &'static str,
        prerequisite: Option<N>,
        operation: impl FnOnce(N) -> ProbeOutput<T>,
    ) -> Option<T> {
        let (status, detail, value) = match prerequisite.filter(|_| !self.is_aborted).map(operation)
        {
            None => (CheckStatus::Skipped, "depends on a check above".into(), None),
            Some(Ok((value, detail))) => (CheckStatus::Ok, detail, Some(value)),
            Some(Err(error)) => {
                self.is_aborted =
                    error.is_fatal_for_sync() && !matches!(error, Error::NeedsLogin(_));
                let detail = match error {
                    Error::Parse(detail) => format!("not understood: {detail}"),
                    Error::BackoffActive(backoff) => backoff.to_string(),
                    Error::StateDirectory(_) => {
                        "the rate limiter's state directory is unusable".into()
                    }
                    other => other.to_string(),
                };
                (CheckStatus::Failed, detail, None)
            }
        };
        self.checks.push(CheckResult { name, status, detail });
        value
    }
}

/// A value for later checks, and the detail to report.
type ProbeOutput<T> = Result<(T, String)>;

fn describe_entries<T>(entries: Vec<T>) -> ProbeOutput<Vec<T>> {
    let detail = format!("{} entries", entries.len());
    Ok((entries, detail))
}

fn describe_list_page(list: &ListPage) -> ProbeOutput<()> {
    Ok(((), format!("{} rows, page 1 of {}", list.rows.len(), list.total_pages)))
}

fn describe_thread_page(page: &ThreadPage) -> ProbeOutput<()> {
    let posts = &page.update.thread.posts;
    let expected_precision = if page.endpoint_kind == EndpointKind::Desktop {
        Precision::Second
    } else {
        Precision::Day
    };
    let dated_posts = posts
        .iter()
        .filter_map(|post| post.posted_at)
        .filter(|posted_at| posted_at.precision() >= expected_precision);
    Ok((
        (),
        format!(
            "posts: {}, dated: {}, pages: {}",
            posts.len(),
            dated_posts.count(),
            page.total_pages
        ),
    ))
}
