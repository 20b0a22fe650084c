//! Parses login and session responses. They contain the full user profile; only the id is kept.

use serde_json::Value;

use super::{decode_gbk, json, parse_user_id};
use crate::forum::error::{Error, Result, build_parse_error};

/// Returns the id of the logged-in user.
pub fn parse_login_response(bytes: &[u8]) -> Result<String> {
    let response = json::parse_json(&decode_gbk(bytes))?;
    if let Some(user) = extract_user_id(&response) {
        return Ok(user);
    }
    let code = json::parse_number::<u32>(&response["ajax_code"]);
    let reason = match code.ok_or_else(|| build_parse_error("a login with no outcome"))? {
        100 => "no user name was given",
        101 => "the user name or the password is wrong; check both and try again",
        102 => "the account has too many sessions; log out elsewhere first",
        103 => "the account is banned",
        104 | 107 => "this network address may not log in; try from another network",
        105 => return Err(Error::RateLimited),
        106 => "the site is full; try again later",
        code => {
            let hint = "log in with a browser and set BYR_SESSION_COOKIE";
            return Err(Error::LoginRejected(format!("it gave code {code:04}; {hint}")));
        }
    };
    Err(Error::LoginRejected(reason.into()))
}

/// The id of the session's user, or none for a guest.
pub fn parse_session_response(bytes: &[u8]) -> Result<Option<String>> {
    let response = json::parse_json(&decode_gbk(bytes))?;
    if response["is_login"].is_null() && response["ajax_st"].is_null() {
        return Err(build_parse_error("it says nothing of the session"));
    }
    Ok(extract_user_id(&response))
}

fn extract_user_id(response: &Value) -> Option<String> {
    let is_login =
        response["is_login"] == true || json::parse_number(&response["is_login"]) == Some(1_u8);
    parse_user_id(response["id"].as_str()?).filter(|id| is_login && id != "guest")
}
