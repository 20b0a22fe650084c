//! The forum's error messages, most of which come with status 200.

use super::decode_gbk;
use crate::forum::Error;

/// Returns the error whose phrase occurs in `message`, which must not be a full page.
pub(crate) fn find_error_in_message(message: &str) -> Option<Error> {
    match_error_phrase(|phrase| message.contains(phrase))
}

/// Returns the error if `text` consists only of its message.
pub(crate) fn parse_bare_error(text: &str) -> Option<Error> {
    let text = text.trim();
    match_error_phrase(|phrase| text.len() < 90 && text.starts_with(phrase))
}

/// Detects a rate-limit or ban response. Any endpoint may send one in GBK, whatever its charset.
pub fn parse_rate_limit_error(body: &[u8]) -> Option<Error> {
    let body = Some(body).filter(|body| body.len() < 256)?;
    let error = parse_bare_error(&decode_gbk(body))
        .or_else(|| parse_bare_error(&String::from_utf8_lossy(body)));
    error.filter(|error| matches!(error, Error::RateLimited | Error::Banned))
}

fn match_error_phrase(matches_phrase: impl Fn(&str) -> bool) -> Option<Error> {
    let messages = [
        ("请勿频繁登录", Error::RateLimited),
        ("您的IP地址不允许访问", Error::Banned),
        ("您未登录", Error::NeedsLogin(None)),
        ("指定的版面不存在", Error::NoSuchBoard),
        ("未指定版面", Error::NoSuchBoard),
        ("不存在的版面", Error::NoSuchBoard),
        ("您无权阅读", Error::AccessDenied),
        ("无此权限", Error::AccessDenied),
        ("没有权限", Error::AccessDenied),
        ("指定的文章不存在", Error::ThreadDeleted),
    ];
    messages.into_iter().find(|(phrase, _)| matches_phrase(phrase)).map(|(_, error)| error)
}
