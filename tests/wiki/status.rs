use serde_json::{Value, json};

use super::fake::*;
use super::{assert_contains_all, build_question, connect_client};

const VIEW_CHANNEL: u64 = 1 << 10;
const SEND_MESSAGES: u64 = 1 << 11;
const SEND_MESSAGES_IN_THREADS: u64 = 1 << 38;

/// Returns the first letter of each check's status, and the checks.
fn get_status(change: impl FnOnce(&FakeDiscord)) -> (String, Value) {
    let fake = FakeDiscord::new();
    change(&fake);
    let mut status = connect_client(&fake).call_tool("wiki_status", json!({}));
    let checks = status["checks"].as_array().unwrap();
    let statuses: String = checks.iter().map(|c| &c["status"].as_str().unwrap()[..1]).collect();
    assert_eq!(status["ready"], statuses == "oooooo");
    assert!(
        checks.iter().all(|check| check["remedy"].is_string() == (check["status"] == "failed"))
    );
    (statuses, status["checks"].take())
}

#[track_caller]
fn assert_statuses(statuses: &str, hint: &str, change: impl FnOnce(&FakeDiscord)) {
    let (actual, checks) = get_status(change);
    assert_eq!(actual, statuses, "{checks:#}");
    assert_contains_all(&checks[statuses.find('f').unwrap()]["remedy"], &[hint]);
}

#[test]
fn each_failure_has_hint() {
    assert_eq!(get_status(|_| ()).0, "oooooo");
    let refuse = |part, status, code| {
        move |fake: &FakeDiscord| {
            fake.inject_response(part, 0.0, 9, Response::from_error(status, code, "No"))
        }
    };
    assert_statuses("fsssss", "PYTHIA_COURIER_TOKEN", refuse("users", 401, 0));
    assert_statuses("fsssss", "second bot", |fake| {
        fake.inject_response("users", 0.0, 1, Response::from_json(200, build_user(ORACLE)))
    });
    assert_statuses("ofosso", "PYTHIA_GUILD_ID", refuse("guilds", 404, 10004));
    assert_statuses("oofoso", "PYTHIA_ORACLE_CHANNEL_ID", |fake| {
        fake.lock_state().channels.clear()
    });
    assert_statuses("oofoso", "View Channel", refuse("channels", 403, 50001));
    assert_statuses("oofoso", "same server", |fake| {
        fake.lock_state().channel_mut(CHANNEL)["guild_id"] = "9".into()
    });
    assert_statuses("oofoso", "forum", |fake| {
        fake.lock_state().channel_mut(CHANNEL)["type"] = 15.into()
    });
    assert_statuses("ooofoo", "PYTHIA_ORACLE_BOT_ID", |fake| {
        drop(fake.lock_state().members.remove(&ORACLE))
    });
    assert_statuses("ooooof", "Message Content Intent", |fake| {
        fake.lock_state().application_flags = 0
    });
}

/// Returns the permissions reported missing under `overwrites`: (id, allow bits, deny bits).
fn get_missing_permissions(
    overwrites: &[(u64, u64, u64)],
    change: impl FnOnce(&mut DiscordState),
) -> String {
    let overwrites = overwrites.iter().map(|(id, allow, deny)| {
        json!({
            "id": id.to_string(), "type": u8::from([COURIER, OTHER_USER].contains(id)),
            "allow": allow.to_string(), "deny": deny.to_string(),
        })
    });
    let (_, checks) = get_status(|fake| {
        fake.lock_state().channel_mut(CHANNEL)["permission_overwrites"] = overwrites.collect();
        change(&mut fake.lock_state());
    });
    let detail = checks[4]["detail"].as_str().unwrap();
    detail.strip_prefix("the courier lacks ").unwrap_or_default().to_owned()
}

#[test]
fn applies_overwrites_in_precedence_order() {
    let [first, second] = COURIER_ROLES;
    let check = |overwrites: &[_], missing: &str| {
        assert_eq!(get_missing_permissions(overwrites, |_| ()), missing)
    };
    check(&[(GUILD, 0, SEND_MESSAGES)], "Send Messages");
    check(&[(first, SEND_MESSAGES, 0), (GUILD, 0, SEND_MESSAGES)], "");
    check(
        &[(first, 0, SEND_MESSAGES_IN_THREADS), (GUILD, SEND_MESSAGES_IN_THREADS, 0)],
        "Send Messages in Threads",
    );
    check(&[(first, SEND_MESSAGES, 0), (second, 0, SEND_MESSAGES)], "");
    check(&[(first, 0, SEND_MESSAGES), (second, SEND_MESSAGES, 0)], "");
    check(&[(COURIER, 0, 1 << 16), (first, 1 << 16, 0)], "Read Message History");
    check(&[(COURIER, SEND_MESSAGES, 0), (first, 0, SEND_MESSAGES)], "");
    check(&[(303, 0, SEND_MESSAGES), (OTHER_USER, 0, SEND_MESSAGES)], "");
    check(
        &[(GUILD, 0, VIEW_CHANNEL)],
        "View Channel, Send Messages, Read Message History, Send Messages in Threads",
    );
}

#[test]
fn handles_owner_administrator_and_timeout() {
    let denied = [(COURIER, 0, INVITE_PERMISSIONS)];
    let set = |key: &'static str, value: Value| {
        move |state: &mut DiscordState| state.members.get_mut(&COURIER).unwrap()[key] = value
    };
    assert_eq!(get_missing_permissions(&denied, |state| state.guild["owner_id"] = "41".into()), "");
    assert_eq!(get_missing_permissions(&denied, set("roles", json!(["303"]))), "");
    let until =
        |year| set("communication_disabled_until", json!(format!("{year}-01-01T00:00:00Z")));
    assert_eq!(
        get_missing_permissions(&[], until(2999)),
        "Send Messages, Send Messages in Threads"
    );
    assert_eq!(get_missing_permissions(&[], until(2020)), "");
}

#[test]
fn rejects_questions_until_checks_pass() {
    let fake = FakeDiscord::new();
    let mut client = connect_client(&fake);
    fake.lock_state().guild["roles"][1]["permissions"] =
        (INVITE_PERMISSIONS - SEND_MESSAGES_IN_THREADS).to_string().into();
    fake.lock_state().application_flags = 0;
    assert_contains_all(
        client.call_tool_expecting_error("wiki_ask", build_question()),
        &["Send Messages in Threads", "Intent"],
    );
    assert!(fake.get_request_times("POST").is_empty());
    fake.lock_state().guild["roles"][0]["permissions"] =
        SEND_MESSAGES_IN_THREADS.to_string().into();
    fake.lock_state().application_flags = 1 << 18;
    client.call_tool("wiki_ask", build_question());
    client.call_tool("wiki_ask", build_question());
    assert_eq!(fake.get_request_times("applications").len(), 2);
}
