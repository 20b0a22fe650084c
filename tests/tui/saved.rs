//! The total and its histogram, saved searches, similar threads, and Markdown files.

use byr_mcp::model::Timestamp;
use byr_mcp::store::Store;

use super::harness::{TuiFixture, build_post, build_sample_posts, import_posts};

#[test]
fn shows_the_total_and_a_histogram_by_year() {
    let fixture = TuiFixture::new(&build_sample_posts());
    let mut tui = fixture.open_tui();
    tui.press_keys("实习").assert_contains("2 threads · 2022 ██ 2023");
    tui.press_keys("<C-u>暖气").assert_contains("1 thread · 2021");
}

#[test]
fn saves_a_search_and_marks_its_unread_hits() {
    let fixture = TuiFixture::new(&build_sample_posts());
    let mut tui = fixture.open_tui();
    tui.press_keys("<F3>").assert_contains("No search is saved");
    tui.press_keys("<Esc>实习<F2>jobs<Enter>").assert_contains("Saved as jobs");
    tui.press_keys("<F2>jobs<Enter>").assert_contains("already exists");

    let mut post = build_post("Job", 9000, 0, "前端实习机会", "每周三天");
    post["posted_at"] = Timestamp::now().to_post_time().to_string().into();
    import_posts(&Store::new(fixture.service.data_directory()), &[post]);
    tui.press_keys("<C-u><F3><Enter>").assert_contains("jobs has 1 unread thread");
    let text = tui.get_text();
    let marked_rows: Vec<_> = text.lines().filter(|line| line.contains(" new ")).collect();
    assert!(matches!(marked_rows[..], [row] if row.contains("前端实习机会")), "{text}");
    tui.press_keys("<Enter><Esc>").assert_not_contains(" new ");
    tui.press_keys("<F3><Enter>").assert_contains("jobs has 0 unread threads");
}

#[test]
fn writes_the_hits_or_the_thread_without_replacing_a_file() {
    let fixture = TuiFixture::new(&build_sample_posts());
    let [hits_path, thread_path] = ["hits.md", "thread.md"].map(|it| fixture.home.path().join(it));
    let mut tui = fixture.open_tui();
    tui.press_keys("实习<F6>").assert_contains("byr-实习.md");
    tui.paste_text(hits_path.to_str().unwrap()).press_keys("<Enter>").assert_contains("Wrote ");
    let hits = std::fs::read_to_string(&hits_path).unwrap();
    assert!(hits.contains("[秋招总结](https://bbs.byr.cn/article/Job/2000)"), "{hits}");

    tui.press_keys("<C-u>暖气<Enter><F6>").paste_text(hits_path.to_str().unwrap());
    tui.press_keys("<Enter>").assert_contains("already exists");
    assert_eq!(std::fs::read_to_string(&hits_path).unwrap(), hits);
    tui.press_keys("<C-u>").paste_text(thread_path.to_str().unwrap()).press_keys("<Enter>");
    let thread = std::fs::read_to_string(thread_path).unwrap();
    assert!(thread.starts_with("# 学六宿舍怎么样") && thread.contains("第59条闲话"), "{thread}");
}

#[test]
fn lists_threads_like_the_selected_one_and_goes_back() {
    let mut posts = build_sample_posts();
    posts.push(build_post("Talking", 4000, 0, "羽毛球馆怎么预约", "周末想去打球"));
    posts.push(build_post("Talking", 5000, 0, "羽毛球馆预约攻略", "每天中午放场"));
    let fixture = TuiFixture::new(&posts);
    let mut tui = fixture.open_tui();
    tui.press_keys("title:怎么预约").assert_not_contains("攻略");
    tui.press_keys("<F4>").assert_contains("like 羽毛球馆怎么预约").assert_contains("攻略");
    tui.press_keys("<Esc>").assert_contains("> title:怎么预约").assert_not_contains("攻略");
}
