//! Jar for the forum's four cookies. Cookie crates drop names that contain brackets.
//!
//! Nothing here implements `Debug`, so that no secret can be logged by accident.

use serde::{Deserialize, Serialize};
use ureq::http::HeaderMap;

use crate::forum::{Error, Result};

const COOKIE_NAMES: [&str; 4] = ["UTMPUSERID", "UTMPKEY", "UTMPNUM", "PASSWORD"];
const USER_INDEX: usize = 0;
const KEY_INDEX: usize = 1;
const NUM_INDEX: usize = 2;
const PASSWORD_INDEX: usize = 3;
/// Maximum number of sessions whose rotated key is stored.
const MAX_ROTATED_KEYS: usize = 16;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct CookieJar([Option<String>; 4]);

/// The `UTMPKEY` and `UTMPNUM` that the forum issued to replace a session's stale ones. Stored
/// separately from the session, so that saving them cannot undo a logout.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RotatedSessionKey {
    #[serde(rename = "session")]
    session_fingerprint: u64,
    key: Option<String>,
    number: Option<String>,
}

fn unescape_brackets(text: &str) -> String {
    text.replace("nforum%5B", "nforum[")
        .replace("nforum%5b", "nforum[")
        .replace("%5D=", "]=")
        .replace("%5d=", "]=")
}

impl CookieJar {
    /// Parses a session from a user-supplied `Cookie` header, tolerating quotes and escapes.
    pub(crate) fn from_cookie_header(text: &str) -> Result<CookieJar> {
        let mut jar = CookieJar::default();
        let text = unescape_brackets(text);
        for pair in text.split([';', '\n', '\r']) {
            let Some(start) = pair.find("nforum[") else { continue };
            // Quotes and delimiters that a shell, JSON or a document adds around a header.
            let is_delimiter = |c: char| "\"'`“”‘’,^\\".contains(c);
            if let Some((name, value)) = pair[start..].split_once('=') {
                let value = value.trim().split(is_delimiter).find(|part| !part.is_empty());
                let value = value.unwrap_or_default().trim();
                if !value.bytes().all(|byte| byte.is_ascii_graphic()) {
                    return Err(Error::InvalidCookie("holds a character that no cookie has"));
                }
                jar.set_cookie(name, value);
            }
        }
        if jar.is_guest() {
            return Err(Error::InvalidCookie("is a guest's cookie"));
        }
        match &jar.0 {
            [Some(_), Some(_), Some(_), _] | [Some(_), _, _, Some(_)] => Ok(jar),
            [None, ..] => Err(Error::InvalidCookie("has no nforum[UTMPUSERID]")),
            _ => Err(Error::InvalidCookie("has neither nforum[PASSWORD] nor UTMPKEY with UTMPNUM")),
        }
    }

    /// Parses the `Set-Cookie` headers. For a duplicate name, the last value is used.
    pub(crate) fn from_response_headers(headers: &HeaderMap) -> CookieJar {
        let mut jar = CookieJar::default();
        for header in headers.get_all("set-cookie") {
            let text = header.to_str().ok().map(unescape_brackets);
            let pair = text.as_ref().and_then(|text| text.split(';').next());
            if let Some((name, value)) = pair.and_then(|pair| pair.split_once('=')) {
                jar.set_cookie(name, value.trim());
            }
        }
        jar
    }

    fn set_cookie(&mut self, name: &str, value: &str) {
        let name = name.trim().strip_circumfix("nforum[", ']');
        if let Some(index) = COOKIE_NAMES.iter().position(|candidate| Some(*candidate) == name) {
            self.0[index] = Some(value.to_owned()).filter(|value| !value.is_empty());
        }
    }

    pub(crate) fn merge_from(&mut self, newer: &CookieJar) {
        for (current, newer) in self.0.iter_mut().zip(&newer.0) {
            *current = newer.clone().or(current.take());
        }
    }

    pub(crate) fn to_header_value(&self) -> String {
        let format_pair = |(name, value): (_, &Option<String>)| {
            value.as_ref().map(|value| format!("nforum[{name}]={value}"))
        };
        COOKIE_NAMES.iter().zip(&self.0).filter_map(format_pair).collect::<Vec<_>>().join("; ")
    }

    pub(crate) fn user(&self) -> Option<&str> {
        self.0[USER_INDEX].as_deref()
    }

    /// PHP clears a cookie by setting it to `deleted`.
    pub(crate) fn is_guest(&self) -> bool {
        matches!(self.user(), Some("guest" | "deleted"))
    }

    /// Returns a copy of this session with its latest key from `rotated_keys`, if any.
    pub(crate) fn with_rotated_key(&self, rotated_keys: &[RotatedSessionKey]) -> CookieJar {
        let mut jar = self.clone();
        if let Some(newest) = rotated_keys
            .iter()
            .find(|entry| entry.session_fingerprint == self.compute_fingerprint())
        {
            (jar.0[KEY_INDEX], jar.0[NUM_INDEX]) = (newest.key.clone(), newest.number.clone());
        }
        jar
    }

    /// Records in `rotated_keys` the new key, if any, that `response_cookies` sets.
    pub(crate) fn record_rotation(
        &self,
        response_cookies: &CookieJar,
        rotated_keys: &mut Vec<RotatedSessionKey>,
    ) {
        if response_cookies.is_guest()
            || response_cookies.0[KEY_INDEX].is_none() && response_cookies.0[NUM_INDEX].is_none()
        {
            return;
        }
        let mut jar = self.with_rotated_key(rotated_keys);
        jar.merge_from(response_cookies);
        let CookieJar([_, key, number, _]) = jar;
        self.remove_rotated_key(rotated_keys);
        rotated_keys.insert(
            0,
            RotatedSessionKey { session_fingerprint: self.compute_fingerprint(), key, number },
        );
        rotated_keys.truncate(MAX_ROTATED_KEYS);
    }

    pub(crate) fn remove_rotated_key(&self, rotated_keys: &mut Vec<RotatedSessionKey>) {
        rotated_keys.retain(|entry| entry.session_fingerprint != self.compute_fingerprint());
    }

    /// FNV-1a hash, stable across builds, of all cookies except the password.
    fn compute_fingerprint(&self) -> u64 {
        let bytes =
            self.0[..PASSWORD_INDEX].iter().flatten().flat_map(|value| value.bytes().chain([0]));
        bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CANONICAL_HEADER: &str =
        "nforum[UTMPUSERID]=u1; nforum[UTMPKEY]=7; nforum[UTMPNUM]=8; nforum[PASSWORD]=a%2B%3D";

    #[test]
    fn parses_quoted_and_escaped_cookie_headers() {
        for input in [
            format!("Cookie: {CANONICAL_HEADER}\r\n"),
            format!("\u{feff}\"{CANONICAL_HEADER}\""),
            format!("-H 'cookie: _ga=1; {CANONICAL_HEADER}; login-user=u1'"),
            format!("“{CANONICAL_HEADER};”"),
            format!(r#"{{"Cookie":"{CANONICAL_HEADER}\n"}}"#),
            format!("-b ^\"{CANONICAL_HEADER}^\" \\"),
            CANONICAL_HEADER.replace("; ", "\n"),
            CANONICAL_HEADER.replace('[', "%5B").replace(']', "%5D"),
        ] {
            assert_eq!(
                CookieJar::from_cookie_header(&input).unwrap().to_header_value(),
                CANONICAL_HEADER,
                "{input}"
            );
        }
    }

    #[test]
    fn rejects_invalid_cookie_without_leaking_it() {
        for input in [
            "hunter2",
            "nforum[UTMPUSERID]=u1; nforum[UTMPKEY]=hunter2",
            "nforum[UTMPUSERID]=guest; nforum[PASSWORD]=hunter2",
            "nforum[UTMPUSERID]=u1; nforum[PASSWORD]=hunter2…",
        ] {
            let message = CookieJar::from_cookie_header(input).err().unwrap().to_string();
            assert!(message.contains("BYR_SESSION_COOKIE") && !message.contains("hunter2"));
        }
    }

    #[test]
    fn uses_last_duplicate_set_cookie() {
        let mut headers = HeaderMap::new();
        for cookie in ["nforum[UTMPUSERID]=guest; path=/", "nforum[UTMPUSERID]=u1; path=/"] {
            headers.append("set-cookie", cookie.parse().unwrap());
        }
        assert_eq!(CookieJar::from_response_headers(&headers).user(), Some("u1"));
    }
}
