//! Moderators' marks, which order the threads of `sync full`.

use super::fixture::SyncFixture;
use crate::support::mock_forum::Fault;

fn list_fetched_ids(fixture: &SyncFixture, line: &str) -> Vec<u64> {
    let targets = fixture.collect_requests(line, "/article/ML_DM/");
    let parse_id = |target: &String| target.split(['/', '?']).nth(3).unwrap().parse().unwrap();
    let mut ids: Vec<u64> = targets.iter().map(parse_id).collect();
    ids.sort_unstable();
    ids
}

fn set_marks(fixture: &SyncFixture, marks: &[(u64, char)]) {
    fixture.forum.lock_state().boards.get_mut("ML_DM").unwrap().marks =
        marks.iter().copied().collect();
}

#[test]
fn marked_threads_are_fetched_first_across_runs() {
    let fixture = SyncFixture::new_logged_in().with_long_list();
    set_marks(&fixture, &[(2, 'm'), (7, 'g'), (40, 'b')]);
    assert_eq!(list_fetched_ids(&fixture, "sync full --board ML_DM --max-threads 2"), [7, 40]);
    let resume = "sync full --board ML_DM --content-only --max-threads 2";
    assert_eq!(list_fetched_ids(&fixture, resume), [2, 100]);
}

#[test]
fn mobile_list_marks_count_and_removed_marks_do_not() {
    let fixture = SyncFixture::new_logged_in();
    (1..5).for_each(|id| fixture.add_old_thread("ML_DM", id, 1));
    set_marks(&fixture, &[(3, 'm')]);
    fixture.run_for_report("sync full --board ML_DM --catalog-only");
    set_marks(&fixture, &[(1, 'm')]);
    fixture.forum.add_reply("ML_DM", 100, "新的回复");
    fixture.forum.inject_fault("/board/ML_DM", 9, Fault::Text("<p>改版了</p>".into()));
    assert_eq!(list_fetched_ids(&fixture, "sync full --board ML_DM --max-threads 1"), [1]);
}
