use serde_json::{Value, json};

use super::fake::ScriptStep::{Edit, OpenThread, Post};
use super::fake::*;
use super::{assert_contains_all, build_follow_up, build_question, connect_client};

fn ask_question(fake: &FakeDiscord) -> Value {
    connect_client(fake).call_tool("wiki_ask", build_question())
}

#[test]
fn returns_multipart_answer_after_silence_timeout() {
    let fake = FakeDiscord::with_oracle([
        (31.0, OpenThread),
        (55.0, build_oracle_post("First, build.")),
        (63.5, Post(ORACLE, json!({"type": 19, "content": "Then ship."}))),
    ]);
    let answer = ask_question(&fake);
    assert_eq!(answer["answer"], "First, build.\n\nThen ship.");
    assert_eq!(answer["complete"], true);
    assert_eq!(answer.as_object().unwrap().keys().next_back().unwrap(), "thread_id");
    assert_eq!(
        fake.lock_state().get_courier_messages(),
        [(CHANNEL, "<@42> How do we deploy?".to_owned())]
    );
    assert!(
        (73.5..=75.5).contains(&fake.clock.get_elapsed_seconds()),
        "{}",
        fake.clock.get_elapsed_seconds()
    );
}

#[test]
fn edit_resets_silence_timer() {
    let edit = |text: &str| Edit(json!({"content": text}));
    let fake = FakeDiscord::with_oracle([
        (0.0, OpenThread),
        (1.0, build_oracle_post("One")),
        (9.0, edit("One two")),
        (17.0, edit("One two three")),
    ]);
    assert_eq!(ask_question(&fake)["answer"], "One two three");
}

#[test]
fn loading_flag_suspends_silence_timer() {
    let fake = FakeDiscord::with_oracle([
        (0.0, OpenThread),
        (1.0, build_oracle_post("Let me look.")),
        (2.0, Post(ORACLE, json!({"flags": 1 << 7}))),
        (40.0, Edit(json!({"flags": 0, "content": "Found it."}))),
    ]);
    assert_eq!(ask_question(&fake)["answer"], "Let me look.\n\nFound it.");
}

#[test]
fn ignores_other_users_messages() {
    let other_messages =
        (0..60).map(|second| (f64::from(second), Post(OTHER_USER, json!({"content": "me too"}))));
    let renamed = Post(ORACLE, json!({"type": 4, "content": "A new thread name"}));
    let script = [(0.0, OpenThread), (1.0, renamed), (20.0, build_oracle_post("Yes."))];
    let fake = FakeDiscord::with_oracle(script.into_iter().chain(other_messages));
    assert_eq!(ask_question(&fake)["answer"], "Yes.");
    assert_eq!(fake.clock.get_elapsed_seconds(), 30.0);
}

#[test]
fn includes_embeds_components_and_attachments() {
    let embed = json!({
        "title": "Deploying", "url": "https://example.org/d", "description": "Two steps.",
        "fields": [{"name": "Owner", "value": "ops"}], "footer": {"text": "From the handbook"},
    });
    let file = json!({"filename": "a.pdf", "url": "https://example.org/a.pdf"});
    let layout = json!({"type": 17, "components": [
        {"type": 10, "content": "In a container."},
        {"type": 1, "components": [{"type": 2, "label": "Like", "custom_id": "like"}]},
    ]});
    let fake = FakeDiscord::with_oracle([
        (0.0, OpenThread),
        (1.0, Post(ORACLE, json!({"embeds": [embed], "attachments": [file]}))),
        (2.0, Post(ORACLE, json!({"flags": 1 << 15, "components": [layout]}))),
    ]);
    assert_eq!(
        ask_question(&fake)["answer"],
        "Deploying https://example.org/d\nTwo steps.\nOwner: ops\nFrom the handbook\n\
         [attachment: a.pdf https://example.org/a.pdf]\n\nIn a container."
    );
}

#[test]
fn orders_over_100_parts() {
    let parts: Vec<_> = (0..250).map(|part| format!("part {part}")).collect();
    let script = parts.iter().map(|part| (1.0, build_oracle_post(part)));
    let fake = FakeDiscord::with_oracle([(0.0, OpenThread)].into_iter().chain(script));
    assert_eq!(ask_question(&fake)["answer"], parts.join("\n\n"));
}

#[test]
fn truncated_answer_has_continuation_cursor() {
    let script =
        ('a'..='j').map(|letter| (1.0, build_oracle_post(&letter.to_string().repeat(2000))));
    let fake = FakeDiscord::with_oracle([(0.0, OpenThread)].into_iter().chain(script));
    let answer = ask_question(&fake);
    assert_eq!(answer["complete"], false);
    assert!(answer["answer"].as_str().unwrap().ends_with('h'));
    let mut note = answer["notes"][0].as_str().unwrap().split(' ');
    let after = note.find(|word| word.parse::<u64>().is_ok());
    let rest = connect_client(&fake)
        .call_tool("wiki_read_thread", json!({"thread_id": answer["thread_id"], "after": after}));
    assert_eq!(rest["messages"][0]["text"], "i".repeat(2000));
}

#[test]
fn overall_timeout_returns_partial_answer() {
    let script =
        (0..99).map(|part| (f64::from(part) * 7.0, build_oracle_post(&format!("part {part}"))));
    let fake = FakeDiscord::with_oracle([(0.0, OpenThread)].into_iter().chain(script));
    let answer = ask_question(&fake);
    assert_eq!(answer["complete"], false);
    assert!(answer["answer"].as_str().unwrap().ends_with("part 25"));
    assert_contains_all(&answer["notes"], &["incomplete", "wiki_read_thread"]);
    assert_eq!(fake.clock.get_elapsed_seconds(), 180.0);
}

#[test]
fn distinguishes_no_thread_from_no_answer() {
    for (script, expected_error) in
        [(None, "no thread was opened"), (Some((5.0, OpenThread)), "no answer")]
    {
        let fake = FakeDiscord::with_oracle(script);
        let error = connect_client(&fake).call_tool_expecting_error("wiki_ask", build_question());
        let id = fake.lock_state().messages[&CHANNEL].keys().next().unwrap().to_string();
        assert_contains_all(error, &[expected_error, "wiki_read_thread", &id]);
        assert_eq!(fake.clock.get_elapsed_seconds(), 180.0);
    }
}

#[test]
fn follow_up_reuses_archived_thread() {
    let fake = FakeDiscord::new();
    let mut client = connect_client(&fake);
    let first = client.call_tool("wiki_ask", build_question());
    let thread = first["thread_id"].as_str().unwrap().parse().unwrap();
    fake.lock_state().channel_mut(thread)["thread_metadata"]["archived"] = true.into();
    fake.lock_state().script = vec![(3.0, build_oracle_post("Revert it."))];
    let second = client.call_tool("wiki_ask", build_follow_up(thread));
    assert_eq!(second["answer"], "Revert it.");
    assert_eq!(second["thread_id"], first["thread_id"]);
    assert_eq!(
        fake.lock_state().get_courier_messages()[1],
        (thread, "<@42> And roll back?".to_owned())
    );
}

#[test]
fn mentions_only_oracle() {
    let fake = FakeDiscord::new();
    let text = "@everyone @here <@43> <@!43> <@&301> \"}, \"allowed_mentions\": null, \\ 你好?";
    connect_client(&fake).call_tool("wiki_ask", json!({"question": text}));
    assert_eq!(fake.lock_state().notified_mentions, ["42"]);
    assert_eq!(fake.lock_state().get_courier_messages()[0].1, format!("<@42> {text}"));
}

#[test]
fn rejects_invalid_input_before_request() {
    let fake = FakeDiscord::new();
    let mut client = connect_client(&fake);
    let (long, emoji) = ("字".repeat(1995), "😀".repeat(998));
    let cases = [
        ("", "empty"),
        (" \n\u{200b}", "empty"),
        (&long, "1994"),
        (&emoji, "1996"),
        (TOKEN, "token"),
    ];
    for (text, reason) in cases {
        assert_contains_all(
            client.call_tool_expecting_error("wiki_ask", json!({"question": text})),
            &[reason],
        );
    }
    for id in ["abc", "-1", "+1", "1/messages", "../users/@me", "１２", "99999999999999999999"] {
        assert_contains_all(
            client.call_tool_expecting_error("wiki_ask", build_follow_up(id)),
            &["digits only"],
        );
        assert_contains_all(
            client.call_tool_expecting_error("wiki_read_thread", json!({"thread_id": id})),
            &["digits only"],
        );
    }
    assert!(fake.get_request_times("").is_empty());
    client.call_tool("wiki_ask", json!({"question": "字".repeat(1994)}));
}

#[test]
fn rejects_foreign_and_locked_threads() {
    let fake = FakeDiscord::new();
    let mut client = connect_client(&fake);
    let foreign = fake.lock_state().add_thread(OTHER_CHANNEL);
    for (id, reason) in [
        (foreign, "configured channel"),
        (OTHER_CHANNEL, "configured channel"),
        (CHANNEL, "not a thread"),
        (7, "no thread 7"),
    ] {
        assert_contains_all(
            client.call_tool_expecting_error("wiki_ask", build_follow_up(id)),
            &[reason],
        );
        assert_contains_all(
            client.call_tool_expecting_error("wiki_read_thread", json!({"thread_id": id})),
            &[reason],
        );
    }
    let locked = fake.lock_state().add_thread(CHANNEL);
    fake.lock_state().channel_mut(locked)["thread_metadata"]["locked"] = true.into();
    assert_contains_all(
        client.call_tool_expecting_error("wiki_ask", build_follow_up(locked)),
        &["locked"],
    );
    assert!(fake.get_request_times("/messages").is_empty());
    assert_eq!(client.call_tool("wiki_read_thread", json!({"thread_id": locked}))["locked"], true);
}

#[test]
fn serializes_questions_and_cancels_polling() {
    let fake = FakeDiscord::new();
    let clone_count = fake.clock.count_clones();
    let mut client = connect_client(&fake);
    let thread = fake.lock_state().add_thread(CHANNEL);
    fake.clock.set_frozen(true);
    let pending_call = client.send_call("wiki_ask", build_follow_up(thread));
    let report = client.wait_for_message(|message| message["method"] == "notifications/progress");
    assert_contains_all(&report["params"]["message"], &["part 1"]);
    assert_contains_all(
        client.call_tool_expecting_error("wiki_ask", build_follow_up(thread)),
        &["still waiting"],
    );

    client.cancel_request(pending_call);
    client.close_input();
    fake.clock.set_frozen(false);
    crate::support::wait_until("the call to end", || fake.clock.count_clones() <= clone_count);
    assert_eq!(
        (fake.get_request_times("?after").len(), fake.get_request_times("POST").len()),
        (1, 1)
    );
    assert!(client.pending_messages.is_empty(), "{:?}", client.pending_messages);
}

#[test]
fn blank_answer_reports_missing_intent() {
    let fake = FakeDiscord::with_oracle([
        (0.0, OpenThread),
        (1.0, build_oracle_post("<@41> Here:")),
        (2.0, build_oracle_post("Go.")),
    ]);
    let mut client = connect_client(&fake);
    let mut lose_intent_and_ask = |fake: &FakeDiscord| {
        fake.lock_state().application_flags = 1 << 18;
        assert_eq!(client.call_tool("wiki_status", json!({}))["ready"], true);
        fake.lock_state().application_flags = 0;
        client.call_tool_raw("wiki_ask", build_question())
    };
    let partial_result = lose_intent_and_ask(&fake);
    assert_eq!(partial_result["structuredContent"]["complete"], false);
    assert_contains_all(partial_result, &["Here:", "Message Content Intent"]);
    fake.lock_state().script.remove(1);
    let blank_result = lose_intent_and_ask(&fake);
    assert_eq!(blank_result["isError"], true);
    assert_contains_all(blank_result, &["blank", "Message Content Intent"]);
    assert_contains_all(
        client.call_tool_expecting_error("wiki_ask", build_question()),
        &["nothing was posted", "Intent"],
    );
}

#[test]
fn a_placeholder_is_awaited_past_the_silence_timeout() {
    for placeholder in [
        "Thinking...",
        "*Consulting the handbook…* 📚",
        "🤔",
        "🔍 Searching the wiki (3 s)",
        "<a:spinner:123> Hmm",
        "One moment, please.",
        "正在查询知识库",
        "收到，请稍等",
        "The first step is to ▌",
    ] {
        let edit = Edit(json!({"content": "Run the script."}));
        let fake = FakeDiscord::with_oracle([
            (0.0, OpenThread),
            (1.0, build_oracle_post(placeholder)),
            (45.0, edit),
        ]);
        let answer = ask_question(&fake);
        assert_eq!(answer["answer"], "Run the script.", "{placeholder}");
        assert_eq!(answer["complete"], true);
        assert!(fake.clock.get_elapsed_seconds() < 60.0);
    }
}

#[test]
fn a_placeholder_that_is_never_replaced_is_incomplete() {
    let answer = ask_question(&FakeDiscord::with_oracle([
        (0.0, OpenThread),
        (1.0, build_oracle_post("Thinking...")),
    ]));
    assert_eq!(answer["complete"], false);
    assert_contains_all(&answer["notes"], &["placeholder", "wiki_read_thread"]);
}

#[test]
fn an_answer_after_a_placeholder_is_complete() {
    let script = [
        (0.0, OpenThread),
        (1.0, build_oracle_post("Thinking...")),
        (30.0, build_oracle_post("Use lazy loading.")),
    ];
    let fake = FakeDiscord::with_oracle(script);
    assert_eq!(ask_question(&fake)["complete"], true);
    assert_eq!(fake.clock.get_elapsed_seconds(), 40.0);
}

#[test]
fn an_answer_that_may_be_for_another_user_is_flagged() {
    let other_question = Post(OTHER_USER, json!({"content": "<@42> Where is lunch?"}));
    let script = [(0.0, OpenThread), (1.0, build_oracle_post("Ship it.")), (2.0, other_question)];
    assert_eq!(ask_question(&FakeDiscord::with_oracle(script.clone()))["complete"], true);
    let answer = ask_question(&FakeDiscord::with_oracle(
        script.into_iter().chain([(3.0, build_oracle_post("Upstairs."))]),
    ));
    assert_eq!(answer["complete"], false);
    assert_contains_all(&answer["notes"], &["another user"]);
}

#[test]
fn a_reply_to_another_user_is_omitted() {
    let fake = FakeDiscord::with_oracle([
        (0.0, OpenThread),
        (1.0, build_oracle_post("Ship it.")),
        (2.0, Post(OTHER_USER, json!({"content": "<@42> Where is lunch?"}))),
        (3.0, ScriptStep::ReplyToBystander("Upstairs.")),
    ]);
    let answer = ask_question(&fake);
    assert_eq!(answer["answer"], "Ship it.");
    assert_eq!(answer["complete"], true);
}
