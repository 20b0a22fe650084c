//! Responses fit `max_chars`, and `next` neither repeats nor skips text.

use super::*;

#[test]
fn paginates_long_posts_within_budget() {
    let forum = MockForum::start();
    let body = |floor: usize| {
        Vec::from_iter((0..2000).map(|n| ["天地玄黄", "宇宙洪荒"][(n / (floor + 1)) % 2])).concat()
    };
    let id = forum.create_thread("Job", "长文", &body(0));
    (1..10).for_each(|floor| _ = forum.add_reply("Job", id, &body(floor)));
    let sandbox = create_logged_in_sandbox(&forum);
    let responses =
        follow_pagination(&mut sandbox.start_server(&[]), json!({"board": "Job", "thread_id": id}));
    assert!(responses.iter().all(|response| count_chars(response) <= 8000));
    assert!(responses.len() <= 13, "{} calls", responses.len());
    assert_contains(&responses[0]["notes"], "Cut at floor 0, 1, 2");
    assert!(join_post_texts(&responses).into_values().eq((0..10).map(body)));
}

#[test]
fn pagination_returns_each_post_once() {
    let mut rng = fastrand::Rng::with_seed(7);
    let forum = MockForum::start();
    let (live, local) = (create_logged_in_sandbox(&forum), Sandbox::new());
    let (mut threads, mut all) = (Vec::new(), Vec::new());
    for _ in 0..6 {
        let mut body = || {
            let length = [3, 40, 300, 2500][rng.usize(..4)];
            let words =
                (0..rng.usize(..length)).map(|_| rng.choice(["学", "a", "\"", "\\", "甲\n乙"]));
            let words: String = words.flatten().collect();
            words + if rng.bool() { "暖气" } else { "末" }
        };
        let mut bodies = Vec::from_iter(std::iter::repeat_with(&mut body).take(35));
        bodies.truncate(rng.usize(1..=35));
        // The mock assigns the same post ids as `build_import_lines`.
        let id = forum.create_thread("Job", "标题", &bodies[0]);
        bodies[1..].iter().for_each(|body| _ = forum.add_reply("Job", id, body));
        forum.edit_thread("Job", id, |thread| {
            thread
                .posts
                .iter_mut()
                .zip(0..)
                .for_each(|(post, n)| post.author = format!("u{}", n % 4));
        });
        all.extend(build_import_lines(id, "标题", &bodies));
        threads.push((id, bodies));
    }
    import_lines(&local, &all);
    for (sandbox, source, rounds) in [(&local, "local", 60), (&live, "forum", 12)] {
        let mut client = sandbox.start_server(&[]);
        for _ in 0..rounds {
            let (id, bodies) = &threads[rng.usize(..threads.len())];
            let (floor, max_chars) = (rng.usize(..bodies.len()), rng.usize(1400..9000));
            let (only_op, has_query) = (rng.u8(..4) == 0, rng.u8(..4) == 0);
            let per_post = rng.choice([1, 30, 250, 2000, 100_000]).unwrap();
            let arguments = json!({
                "board": "Job", "thread_id": id, "floor": floor, "only_op": only_op,
                "query": has_query.then_some("暖气"),
                "max_chars": max_chars, "max_chars_per_post": per_post,
            });
            let responses = follow_pagination(&mut client, arguments.clone());
            for response in &responses {
                assert!(
                    count_chars(response) <= max_chars && response["source"] == source,
                    "{response}"
                );
            }
            let is_capped =
                |post: &Value| post["text"].as_str().unwrap().chars().count() <= per_post;
            assert!(as_array(&responses[0]["posts"]).iter().all(is_capped));
            let expected =
                (*id..).zip(bodies.iter().cloned()).skip(floor).filter(|(post, body)| {
                    (!only_op || (post - id) % 4 == 0) && (!has_query || body.contains("暖气"))
                });
            assert!(join_post_texts(&responses).into_iter().eq(expected), "{arguments}");
        }
    }
}

#[test]
fn pagination_terminates_with_minimal_budget() {
    let (sandbox, bodies) = (Sandbox::new(), ["字".repeat(400), String::new(), "尾".into()]);
    import_lines(&sandbox, &build_import_lines(1, "标题", &bodies));
    let arguments = json!({"board": "Job", "thread_id": 1, "max_chars": 100});
    assert!(
        join_post_texts(&follow_pagination(&mut sandbox.start_server(&[]), arguments))
            .into_values()
            .eq(bodies)
    );
}
