use std::fs;

use byr_mcp::service::SearchArguments;
use byr_mcp::store::Store;
use byr_mcp::tui::{App, SideEffect};
use ratatui::style::{Color, Modifier};

use super::harness::{
    TuiFixture, TuiHarness, build_post, build_sample_posts, create_demo_service, import_posts,
};

#[test]
fn updates_and_highlights_hits_on_input() {
    let fixture = TuiFixture::new(&build_sample_posts());
    let mut harness = fixture.open_tui();
    harness.assert_contains("秋招总结").assert_contains("Searched 3 threads");
    harness
        .press_keys("暖氣")
        .assert_contains("学六宿舍怎么样")
        .assert_contains("▌ #40 u40")
        .assert_not_contains("秋招总结");
    let highlighted = harness.get_filtered_text(|cell| cell.fg == Color::Red);
    assert_eq!(highlighted.split_whitespace().collect::<Vec<_>>(), ["暖气", "暖气"]);
    harness
        .press_keys("<BS><BS>滑雪")
        .assert_contains("no hits")
        .assert_contains("The index has no \"滑雪\"")
        .assert_not_contains("#40");
    harness.press_keys(" 暖气").assert_contains("partial Talking").assert_contains("lacks 滑雪");
    assert!(fixture.forum.take_requests().is_empty());
}

#[test]
fn underlines_matches_without_color() {
    let fixture = TuiFixture::new(&build_sample_posts());
    let mut harness = fixture.open_tui();
    harness.screen.disable_color();
    harness.press_keys("转正");
    assert_eq!(harness.get_filtered_text(|cell| cell.fg != Color::Reset).trim(), "");
    assert!(
        harness
            .get_filtered_text(|cell| cell.modifier.contains(Modifier::UNDERLINED))
            .contains("转正")
    );
}

#[test]
fn cursor_tracks_insertion_point() {
    let fixture = TuiFixture::new(&build_sample_posts());
    let mut harness = fixture.open_tui();
    harness.paste_text("学六\r暖气\r").assert_contains("> 学六 暖气").press_keys("<Left>");
    harness.terminal.backend_mut().assert_cursor_position((9, 0));
    harness
        .paste_text(&"长".repeat(5000))
        .assert_contains("over 1000 characters")
        .assert_contains("> 学六 暖气");
}

#[test]
fn type_ahead_waits_for_results() {
    let fixture = TuiFixture::new(&build_sample_posts());
    let mut harness = fixture.open_tui();
    harness.press_keys("暖气<C-y><C-u>秋招<C-o>");
    let expected = [
        SideEffect::CopyUrl("https://bbs.byr.cn/article/Talking/1000?p=5#a40".into()),
        SideEffect::OpenUrl("https://bbs.byr.cn/article/Job/2000".into()),
    ];
    assert_eq!(harness.screen.take_effects(), expected);
    assert_eq!(harness.press_keys("<Esc>").screen.take_effects(), [SideEffect::Quit]);
}

#[test]
fn paginates_during_concurrent_write() {
    let thread = |n: u64| build_post("Job", n, 0, &format!("面经 no{n}"), &format!("第{n}场"));
    let fixture = TuiFixture::new(&(1..=130).map(thread).collect::<Vec<_>>());
    let mut harness = fixture.open_tui();
    harness.press_keys("面经").assert_contains("1/6+");
    harness.press_keys(&"<Down>".repeat(20)).assert_contains("21/56+");
    import_posts(&Store::new(fixture.service.data_directory()), &[thread(1131)]);
    harness.press_keys(&"<PageDown>".repeat(40)).assert_contains("130/130 ");
    harness.press_keys("<C-l>").assert_contains("no1131");
}

#[test]
fn applies_board_date_and_sort_options() {
    let fixture = TuiFixture::new(&build_sample_posts());
    let mut harness = fixture.open_tui();
    harness
        .press_keys("实习<Tab>job<Enter>")
        .assert_contains("─ Job ·")
        .assert_contains("秋招总结")
        .assert_not_contains("招后端");
    harness
        .press_keys("<Tab>job<Tab>jobinfo<Enter>")
        .assert_contains("Job, JobInfo")
        .assert_contains("招后端");
    harness.press_keys("<C-s><C-s>").assert_contains("oldest first").assert_contains("▌ 秋招总结");
    harness
        .press_keys("<C-t>2023年。。<Enter>")
        .assert_contains("from 2023-01-01 on")
        .assert_not_contains("秋招总结");
    harness
        .press_keys("<C-t>2024..2020<Enter>")
        .assert_contains("swap them")
        .press_keys("<Esc>")
        .assert_contains("2023-01-01");
    harness
        .press_keys("<Tab>Jbo<Enter>")
        .assert_contains("the closest is Job")
        .press_keys("<C-u><Enter><C-t><Enter>");
    harness
        .assert_contains("all boards · any date")
        .press_keys("<C-x>")
        .assert_contains("exact only");
}

#[test]
fn validates_options_like_search_command() {
    let fixture = TuiFixture::new(&build_sample_posts());
    let board = |name: &str| SearchArguments { board: Some(name.into()), ..Default::default() };
    let arguments = SearchArguments { query: "实习".into(), ..board("jobinfo") };
    TuiHarness::new(fixture.service.clone(), &arguments)
        .assert_contains("> 实习")
        .assert_contains("─ JobInfo")
        .assert_not_contains("秋招");
    for invalid in [board("Jbo"), SearchArguments { limit: 0, ..Default::default() }] {
        let request = invalid.to_request(&fixture.service);
        let app = request.and_then(|request| App::new(fixture.service.clone(), request));
        let error = app.err().unwrap();
        assert_eq!(
            error.to_string(),
            fixture.service.search_posts(&invalid).unwrap_err().to_string()
        );
    }
}

#[test]
fn persists_query_history() {
    let fixture = TuiFixture::new(&build_sample_posts());
    fixture.open_tui().press_keys("暖气<Down><C-u>秋招<Esc>");
    fixture
        .open_tui()
        .press_keys("<C-r>")
        .assert_contains("▌ 秋招")
        .press_keys("暖<Enter>")
        .assert_contains("> 暖气")
        .assert_contains("#40");
    let file = fixture.service.data_directory().join("search-history.txt");
    assert_eq!(fs::read_to_string(&file).unwrap(), "暖气\n秋招\n");
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);

    fs::write(&file, (0..1000).map(|n| format!("q{n}\r\n")).collect::<String>()).unwrap();
    fixture.open_tui().press_keys("暖气<Esc>");
    let retained = fs::read_to_string(&file).unwrap();
    assert!(retained.starts_with("q501\n") && retained.ends_with("q999\n暖气\n"), "{retained}");
}

#[test]
fn an_open_window_does_not_save_a_query_for_text_forgotten_meanwhile() {
    let fixture = TuiFixture::new(&build_sample_posts());
    let mut harness = fixture.open_tui();
    harness.press_keys("暖气").assert_contains("#40");
    let boards = Store::new(fixture.service.data_directory())
        .load_snapshot()
        .unwrap()
        .stats()
        .boards
        .keys()
        .cloned()
        .collect();
    let target = byr_mcp::service::admin::forget::PurgeTarget::Boards(boards);
    fixture.service.forget_threads(&target, &Default::default()).unwrap();
    harness.press_keys("<Esc>");
    assert!(!fixture.service.data_directory().join("search-history.txt").exists());
}

#[test]
fn keeps_history_in_memory_if_save_fails() {
    let fixture = TuiFixture::new(&build_sample_posts());
    fs::create_dir(fixture.service.data_directory().join("search-history.txt")).unwrap();
    fixture.open_tui().press_keys("暖气<Down><C-u><C-r>").assert_contains("▌ 暖气");
}

#[test]
fn demo_has_no_side_effects() {
    let service = create_demo_service();
    let directory = service.data_directory().to_owned();
    let mut harness = TuiHarness::new(service, &SearchArguments::default());
    harness
        .press_keys("学六<Enter>")
        .assert_not_contains("fetched")
        .press_keys("o")
        .assert_contains("made up");
    assert_eq!(harness.screen.take_effects(), []);
    assert!(!directory.join("search-history.txt").exists());
    drop(harness);
    assert!(!directory.exists());
}

#[test]
fn empty_index_offers_archive_import() {
    let fixture = TuiFixture::new(&[]);
    let archive = fixture.home.path().join("json");
    fs::create_dir(&archive).unwrap();
    let day = r#"[{"title":"食堂新窗口","url":"https://bbs.byr.cn/article/Food/7","count":9}]"#;
    fs::write(archive.join("2020-01-01.json"), day).unwrap();

    let mut harness = fixture.open_tui();
    harness
        .assert_contains("The index is empty")
        .press_keys("<Enter>")
        .assert_contains("Download https://");
    harness
        .paste_text("no-such-file")
        .press_keys("<Enter>")
        .assert_contains("Cannot read the top-ten archive");
    harness
        .press_keys("<Enter>")
        .paste_text(&format!("'{}' ", archive.display()))
        .press_keys("<Enter>");
    harness
        .assert_contains("Stored 1 title")
        .assert_contains("食堂新窗口")
        .assert_contains("Only the title is stored");
}

#[test]
fn help_fits_small_terminal() {
    let fixture = TuiFixture::new(&build_sample_posts());
    let mut harness = fixture.open_tui();
    harness
        .press_keys("？")
        .assert_contains("next, previous match")
        .assert_contains("is:op")
        .assert_contains("sync recent");
    harness.press_keys("<Esc>多大？").assert_contains("> 多大？");
}

#[test]
fn random_keys_and_sizes_cause_no_panic() {
    let keys = "学|暖气|a| |\"|-|👨‍👩‍👧|n|N|G|<Enter>|<Enter>|<Esc>|<Tab>|<Up>|<Down>|<Left>|<Right>|\
        <Home>|<End>|<PageUp>|<PageDown>|<S-Down>|<BS>|<F1>|<C-t>|<C-s>|<C-r>|<C-u>|<C-w>|<C-y>";
    let keys: Vec<_> = keys.split('|').collect();
    let mut harness = TuiHarness::new(create_demo_service(), &SearchArguments::default());
    let mut rng = fastrand::Rng::with_seed(6);
    for _ in 0..1500 {
        if rng.u8(..4) == 0 {
            let columns = rng.choice([0, 1, 2, 3, 4, 5, 9, 30, 80, 120]).unwrap();
            harness.resize_terminal(columns, rng.choice([0, 1, 2, 3, 4, 5, 8, 16, 31]).unwrap());
        }
        harness.press_keys(&(0..3).map(|_| *rng.choice(&keys).unwrap()).collect::<String>());
    }
    harness
        .resize_terminal(80, 24)
        .press_keys("<Esc><Esc><F1>")
        .assert_contains("Reading a thread");
}
