//! F5, which searches the forum for the current query.

use std::time::Duration;

use super::harness::{TuiFixture, TuiHarness, build_sample_posts, create_demo_service};
use crate::support::mock_forum::{Access, Fault};

fn create_fixture() -> TuiFixture {
    let fixture = TuiFixture::new(&build_sample_posts());
    for board in ["Health", "Talking", "Picture", "WorkLife"] {
        fixture.forum.add_board(board, Access::Public);
    }
    fixture.forum.create_thread("Health", "智齿拔完了", "不疼");
    fixture.forum.create_thread("Talking", "智齿的故事", "很疼");
    fixture
}

#[test]
fn adds_forum_rows_and_names_the_boards() {
    let fixture = create_fixture();
    let mut tui = fixture.open_tui();
    tui.press_keys("<F5>").assert_contains("Type a query first");
    tui.press_keys("智齿").assert_contains("no hits");
    assert_eq!(fixture.forum.take_requests(), [""; 0]);
    tui.press_keys("<F5>").assert_contains("智齿拔完了").assert_contains("智齿的故事");
    tui.assert_contains("Titles were searched live on Health");
}

#[test]
fn shows_rows_while_searching_and_stops_on_escape() {
    let fixture = create_fixture();
    fixture.forum.inject_fault("/s/article?b=Talking", 1, Fault::Stall(Duration::from_mins(10)));
    let mut tui = fixture.open_tui();
    tui.send_keys("智齿<F5>");
    tui.run_until(|tui| tui.get_text().contains("智齿拔完了"))
        .assert_contains("Searching the forum");
    tui.press_keys("<Esc>")
        .assert_not_contains("Searching the forum")
        .assert_contains("智齿拔完了");
    assert_eq!(tui.screen.take_effects(), []);
}

#[test]
fn demo_sends_no_request() {
    let mut tui = TuiHarness::new(create_demo_service(), &Default::default());
    tui.press_keys("宿舍<F5>").assert_contains("never uses the network");
}
