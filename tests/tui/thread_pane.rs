use std::time::Duration;

use byr_mcp::tui::SideEffect;
use ratatui::style::Color;

use super::harness::{TuiFixture, build_post, build_sample_posts};
use crate::support::mock_forum::Fault;

#[test]
fn shows_stored_thread_missing_from_forum() {
    let fixture = TuiFixture::new(&build_sample_posts());
    let mut harness = fixture.open_tui();
    harness
        .press_keys("暖气<Enter>")
        .assert_contains("▌ #40 u40 · 2021-03-05 10:00")
        .assert_contains("Not fetched: ");
    harness
        .press_keys("<Tab>")
        .assert_contains("▌ #55")
        .press_keys("n")
        .assert_contains("▌ #40")
        .press_keys("<Left>y")
        .assert_contains("▌ #39");
    let link = "https://bbs.byr.cn/article/Talking/1000?p=4#a39";
    assert_eq!(harness.screen.take_effects(), [SideEffect::CopyUrl(link.into())]);
    harness
        .press_keys("G")
        .assert_contains("▌ 第59条闲话")
        .press_keys("g")
        .assert_contains("▌ #0 u0 · OP");
    harness
        .press_keys("<PageDown>")
        .assert_not_contains("#0 ")
        .press_keys("<PageUp>")
        .assert_contains("#0 ");
    harness
        .resize_terminal(80, 30)
        .assert_contains("#0 ")
        .resize_terminal(80, 24)
        .assert_contains("#0 ");
    harness.press_keys("<Esc>").assert_contains("> 暖气");
}

#[test]
fn fetches_remaining_pages_and_keeps_position() {
    let stored = build_post("Job", 100, 0, "秋招面经 & 心得", "秋招面经 & 心得的第0楼");
    let fixture = TuiFixture::new(&[stored]);
    let mut harness = fixture.open_tui();
    harness
        .press_keys("面经<Enter>")
        .assert_contains("22 replies")
        .assert_contains("1/23")
        .press_keys("<End>")
        .assert_contains("第22楼");
    harness.press_keys("<Esc><C-u>第17楼").assert_contains("▌ #17");
}

#[test]
fn slow_fetch_does_not_block_input() {
    let fixture = TuiFixture::new(&[build_post("Job", 100, 0, "秋招面经 & 心得", "旧的正文")]);
    fixture.forum.inject_fault("/", 9, Fault::Stall(Duration::from_mins(1)));
    let mut harness = fixture.open_tui();
    harness.send_keys("<Enter>");
    harness
        .run_until(|harness| harness.get_text().contains("Fetching"))
        .assert_contains("旧的正文");
    harness.press_keys("<Esc>正文").assert_contains("> 正文").assert_not_contains("Fetching");
}

#[test]
fn preview_scrolls_to_match() {
    let body = format!("{}这里才说到暖气。\n: 引用里的暖气", "前面的铺垫很长。".repeat(300));
    let fixture = TuiFixture::new(&[build_post("Talking", 1000, 0, "长文", &body)]);
    let mut harness = fixture.open_tui();
    for (columns, rows) in [(80, 24), (200, 50), (40, 20)] {
        harness
            .resize_terminal(columns, rows)
            .press_keys("<C-u>暖气")
            .assert_contains("引用里的暖气");
        let highlighted = harness.get_filtered_text(|cell| cell.fg == Color::Red).replace('\n', "");
        assert_eq!(highlighted, "暖气暖气", "{}", harness.get_text());
    }
}

#[test]
fn renders_no_control_characters() {
    let hostile = "标\x1b[2J\x1b]52;c;eA==\x07\u{9b}31m\r\t\u{202E}题";
    let mut line = build_post("Job", 7, 0, hostile, hostile);
    line["author"] = hostile.into();
    let fixture = TuiFixture::new(&[line]);
    let mut harness = fixture.open_tui();
    for keys in ["标", "<Enter>"] {
        harness.press_keys(keys).assert_contains("题");
        let text = harness.get_text().replace('\n', "");
        assert!(!text.contains(|c: char| c.is_control() || c == '\u{202E}'), "{text:?}");
    }
}
