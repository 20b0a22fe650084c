//! A request to the forum, before its cookies are resolved.

use crate::forum::AccountHash;
use crate::forum::cookies::CookieJar;

/// Selects the cookies sent with a request.
pub(crate) enum CookieSource {
    Account,
    Guest,
    None,
    /// A login to this account, with no cookies.
    Login(AccountHash),
    /// The cookies of a session that is no longer stored, for logout.
    Explicit(CookieJar),
}

pub(crate) struct Request {
    /// The path and query.
    pub target: String,
    pub cookie_source: CookieSource,
    /// Desktop pages need `X-Requested-With`, and feeds come back empty with it.
    pub is_ajax: bool,
    pub if_modified_since: Option<String>,
    pub form: Option<String>,
}

impl Request {
    pub(crate) fn new(target: impl Into<String>, cookie_source: CookieSource) -> Request {
        Request {
            target: target.into(),
            cookie_source,
            is_ajax: false,
            if_modified_since: None,
            form: None,
        }
    }

    pub(crate) fn new_ajax(target: impl Into<String>, cookie_source: CookieSource) -> Request {
        Request { is_ajax: true, ..Request::new(target, cookie_source) }
    }
}
