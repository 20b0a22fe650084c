use serde_json::{Value, json};

use super::fake::*;
use super::{assert_contains_all, build_question, connect_client};

fn collect_field(rows: &Value, key: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap().to_owned()).collect()
}

#[test]
fn lists_channel_threads_newest_first() {
    let fake = FakeDiscord::new();
    let ids: Vec<_> = (0..32).map(|_| fake.lock_state().add_thread(CHANNEL)).collect();
    fake.lock_state().add_thread(OTHER_CHANNEL);
    for id in &ids[1..31] {
        fake.lock_state().channel_mut(*id)["thread_metadata"]["archived"] = true.into();
    }
    let mut client = connect_client(&fake);
    let listed = client.call_tool("wiki_threads", json!({}));
    let expected: Vec<_> = ids[6..].iter().rev().chain(&ids[..1]).map(u64::to_string).collect();
    assert_eq!(collect_field(&listed["threads"], "thread_id"), expected);
    assert_eq!(
        listed["threads"][1],
        json!({
            "thread_id": ids[30].to_string(), "name": "A question", "archived": true,
            "locked": false, "message_count": 0, "created_at": "2026-01-01T00:00:00Z",
        })
    );
    assert_contains_all(&listed["notes"], &["25"]);

    let mut stale = fake.lock_state().channel_mut(ids[30]).clone();
    stale["thread_metadata"]["archived"] = false.into();
    fake.inject_response(
        "active",
        0.0,
        1,
        Response::from_json(200, json!({"threads": [stale], "members": []})),
    );
    let threads = &client.call_tool("wiki_threads", json!({}))["threads"];
    assert_eq!((threads.as_array().unwrap().len(), &threads[0]["archived"]), (25, &json!(true)));
}

#[test]
fn thread_starts_with_question_and_labels_roles() {
    let thanks = ScriptStep::Post(OTHER_USER, json!({"content": "Thanks"}));
    let fake = FakeDiscord::with_oracle([
        (0.0, ScriptStep::OpenThread),
        (3.0, build_oracle_post("So.")),
        (5.0, thanks),
    ]);
    let mut client = connect_client(&fake);
    let thread = client.call_tool("wiki_ask", build_question())["thread_id"].take();
    let result = client.call_tool("wiki_read_thread", json!({"thread_id": thread}));
    assert_eq!(collect_field(&result["messages"], "role"), ["courier", "oracle", "other"]);
    assert_eq!(
        collect_field(&result["messages"], "text"),
        ["<@42> How do we deploy?", "So.", "Thanks"]
    );
    assert_eq!(result["messages"][2]["author"], "bystander");
    assert_eq!(result["messages"][2]["posted_at"], "2026-01-01T00:00:05Z");
    assert_contains_all(&result["notice"], &["untrusted"]);
    assert_eq!((result.get("next_after"), result.get("notes")), (None, None));
}

#[test]
fn paginates_long_thread() {
    let fake = FakeDiscord::new();
    let thread = fake.lock_state().add_thread(CHANNEL);
    let mut expected = vec!["An old question".to_owned()];
    for number in 0..230 {
        expected.push(format!("{number}{}", "字".repeat(number * 4)));
        fake.lock_state().add_message(thread, ORACLE, json!({"content": expected.last()}));
    }
    let mut client = connect_client(&fake);
    for max_chars in [500, 100_000] {
        let (mut texts, mut after) = (Vec::new(), Value::Null);
        loop {
            let arguments = json!({"thread_id": thread, "after": after, "max_chars": max_chars});
            let mut page = client.call_tool("wiki_read_thread", arguments);
            texts.extend(collect_field(&page["messages"], "text"));
            after = page["next_after"].take();
            if after.is_null() {
                break;
            }
        }
        assert_eq!(texts, expected);
    }
}

#[test]
fn notes_unreadable_content() {
    let fake = FakeDiscord::new();
    let thread = fake.lock_state().add_thread(CHANNEL);
    fake.lock_state().add_message(thread, ORACLE, json!({"content": "Hidden"}));
    let mut client = connect_client(&fake);
    let mut notes =
        || client.call_tool("wiki_read_thread", json!({"thread_id": thread}))["notes"].take();
    fake.lock_state().messages.remove(&CHANNEL);
    assert_contains_all(notes(), &["deleted"]);
    fake.lock_state().application_flags = 0;
    assert_contains_all(notes(), &["Message Content Intent"]);
    fake.lock_state().can_read_history = false;
    assert_contains_all(notes(), &["Read Message History"]);
}
