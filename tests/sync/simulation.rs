//! Weeks of random forum changes and user actions, with the coverage verified after each step.
//!
//! The default is one seed of four days. `BYR_LONG_TESTS=1` runs 50 seeds of four weeks, and
//! `BYR_SEED=N` selects one.

use byr_mcp::model::{Completeness, Day, PostTime, ThreadRef, Timestamp};
use byr_mcp::sync::FullSyncOptions;
use fastrand::Rng;

use super::fixture::select_scale;
use super::installation::{Installation, User, advance_minutes, start_forum};
use crate::support::mock_forum::{Fault, MockForum};

const BOARDS: [&str; 3] = ["Job", "ML_DM", "Friends"];

struct Simulation<'a> {
    forum: &'a MockForum,
    installation: Installation<'a>,
    random: Rng,
    /// The threads that most changes and reads go to, so that they interact.
    hot_threads: Vec<(&'static str, u64)>,
    backups: Vec<String>,
    log: Vec<String>,
    /// How many times a complete thread was compared with the forum.
    comparison_count: usize,
}

impl Simulation<'_> {
    fn choose_board(&mut self) -> &'static str {
        BOARDS[self.random.usize(..BOARDS.len())]
    }

    fn choose_thread(&mut self) -> (&'static str, u64) {
        if self.random.u8(..4) > 0 {
            return *self.random.choice(&self.hot_threads).unwrap();
        }
        let board = self.choose_board();
        (board, *self.random.choice(self.forum.lock_state().boards[board].threads.keys()).unwrap())
    }

    fn choose_user(&mut self) -> User {
        if self.random.bool() { User::Guest } else { User::Member }
    }

    fn delete_reply(&mut self, board: &str, id: u64) {
        self.forum.edit_thread(board, id, |thread| {
            let last_index = thread.posts.len() - 1;
            if last_index > 0 {
                let index = self.random.usize(1..=last_index);
                thread.posts.remove(if self.random.bool() { last_index } else { index });
            }
        });
    }

    /// Returns a description of the change.
    fn apply_random_forum_change(&mut self) -> String {
        let (board, id) = self.choose_thread();
        let body = format!("内容{}", self.random.u32(..));
        let description = match self.random.u8(..12) {
            0..3 => format!("reply {}", self.forum.add_reply(board, id, &body)),
            3..7 => {
                self.delete_reply(board, id);
                format!("deletion and reply {}", self.forum.add_reply(board, id, &body))
            }
            7 => {
                self.delete_reply(board, id);
                "deletion".to_owned()
            }
            8 => {
                self.forum.edit_thread(board, id, |thread| {
                    self.random.choice(&mut thread.posts).unwrap().body = body;
                });
                "edit".to_owned()
            }
            9 if !self.hot_threads.contains(&(board, id)) => {
                self.forum.delete_thread(board, id);
                "thread deletion".to_owned()
            }
            _ => {
                let thread_count = *self.random.choice(&[1, 1, 3, 25]).unwrap();
                (0..thread_count).for_each(|_| _ = self.forum.create_thread(board, "新帖", &body));
                format!("{thread_count} new threads")
            }
        };
        format!("{board}/{id}: {description}")
    }

    /// Returns a description of the action.
    fn run_user_action(&mut self) -> String {
        let user = self.choose_user();
        let boards = if self.random.bool() { vec![self.choose_board()] } else { vec![] };
        match self.random.u8(..20) {
            0..6 => {
                let ((board, id), page) = (self.choose_thread(), self.random.u32(1..=3));
                let result = self.installation.read_page(user, board, id, page);
                format!("{user:?} reads {board}/{id} page {page}: {}", result.is_ok())
            }
            6..13 => {
                let has_fault = self.random.u8(..6) == 0;
                if has_fault {
                    let prefix = *self.random.choice(&["/board/", "/article/"]).unwrap();
                    self.forum.inject_fault(prefix, 1, Fault::Text("<html>维护中</html>".into()));
                }
                self.installation.sync_recent(user, &boards);
                self.forum.clear_faults();
                format!("{user:?} round on {boards:?}, has_fault: {has_fault}")
            }
            13..15 => {
                let options = FullSyncOptions {
                    catalog_only: self.random.bool(),
                    max_pages_per_board: (self.random.u8(..4) > 0).then_some(1),
                    max_threads: Some(self.random.usize(1..20)),
                    max_pages_per_thread: self.random.bool().then_some(1),
                    ..FullSyncOptions::default()
                };
                self.installation.sync_full(&boards, options);
                format!("full on {boards:?}: {options:?}")
            }
            15..17 => {
                self.backups.push(self.installation.export_lines());
                format!("export {}", self.backups.len() - 1)
            }
            _ => self.import_backup(),
        }
    }

    /// Imports a backup that is whole, truncated or only some posts, perhaps into a new directory.
    fn import_backup(&mut self) -> String {
        let Some(index) = self.random.choice(0..self.backups.len()) else { return "none".into() };
        let mut lines: Vec<_> = self.backups[index].lines().collect();
        let kind = *self.random.choice(&["whole", "truncated", "posts"]).unwrap();
        match kind {
            "truncated" => lines.truncate(self.random.usize(..=lines.len())),
            "posts" => lines.retain(|line| !line.contains("\"kind\"") && self.random.bool()),
            _ => {}
        }
        let is_restore = self.random.bool();
        if is_restore {
            self.installation = Installation::new(self.forum);
        }
        self.installation.import_lines(&lines.join("\n"));
        format!("import {index} ({kind}), is_restore: {is_restore}")
    }

    /// A complete thread holds every live post older than its board's check or its own check, and
    /// a cataloged board has every thread older than its check, outside its gaps.
    fn assert_invariant(&mut self) {
        let snapshot = self.installation.open_store().load_snapshot().unwrap();
        for board in BOARDS {
            let view = self.installation.get_board(board);
            for (&id, actual) in &self.forum.lock_state().boards[board].threads {
                let key = ThreadRef { board: view.name.clone(), id };
                let Some(stored) = snapshot.read_thread(&key).unwrap() else {
                    let posted_at = actual.posts[0].time;
                    let is_claimed = view.catalogued_at.is_some()
                        && Some(posted_at) < view.checked_at
                        && !view.gaps.iter().any(|gap| (gap.from..=gap.to).contains(&posted_at));
                    assert!(!is_claimed, "{}\n{key} is absent: {view:?}", self.log.join("\n"));
                    continue;
                };
                if stored.completeness() != Completeness::Complete {
                    continue;
                }
                let verified_at = stored.get_verified_at().map(Timestamp::to_post_time);
                let claimed_at: Option<PostTime> = view.replies_checked_at.max(verified_at);
                for post in actual.posts.iter().filter(|post| Some(post.time) < claimed_at) {
                    assert!(
                        stored.live_posts().any(|stored_post| stored_post.id == post.id),
                        "{}\n{key} lacks post {} of {}\n{view:?}\n{stored:?}",
                        self.log.join("\n"),
                        post.id,
                        post.time
                    );
                }
                self.comparison_count += 1;
            }
        }
    }

    fn run_step(&mut self, step: impl FnOnce(&mut Self) -> String) {
        let max_minutes = *self.random.choice(&[10, 120, 120, 900]).unwrap();
        advance_minutes(self.random.i64(1..max_minutes));
        let description = step(self);
        self.log.push(format!("{} {description}", Timestamp::now().to_post_time()));
        self.assert_invariant();
    }
}

fn run_simulation(seed: u64) {
    let forum = start_forum();
    let mut hot_threads = vec![("Job", 100), ("Job", 200), ("ML_DM", 100), ("Friends", 100)];
    for board in BOARDS {
        for _ in 0..35 {
            advance_minutes(200);
            forum.create_thread(board, "旧帖", "内容");
        }
        let id = forum.create_thread(board, "长帖", "内容");
        (0..9).for_each(|_| _ = forum.add_reply(board, id, "回复"));
        hot_threads.push((board, id));
    }
    let mut simulation = Simulation {
        forum: &forum,
        installation: Installation::new(&forum),
        random: Rng::with_seed(seed),
        hot_threads,
        backups: Vec::new(),
        log: vec![format!("seed {seed}")],
        comparison_count: 0,
    };
    let last_day = Day::today().add_days(select_scale(4, 28));
    while Day::today() < last_day {
        match simulation.random.u8(..5) {
            0..3 => simulation.run_step(Simulation::apply_random_forum_change),
            _ => simulation.run_step(Simulation::run_user_action),
        }
    }
    simulation.run_step(|simulation| {
        simulation.installation.sync_full(&[], FullSyncOptions::default());
        "final full".to_owned()
    });
    let snapshot = simulation.installation.open_store().load_snapshot().unwrap();
    for board in BOARDS {
        for (&id, actual) in &forum.lock_state().boards[board].threads {
            let key = ThreadRef { board: board.parse().unwrap(), id };
            let stored = snapshot.read_thread(&key).unwrap().unwrap();
            let is_stored = |id| stored.live_posts().any(|post| post.id == id);
            assert!(
                stored.completeness() == Completeness::Complete
                    && actual.posts.iter().all(|it| is_stored(it.id)),
                "{}\n{key} is incomplete after a full sync: {stored:?}",
                simulation.log.join("\n")
            );
        }
    }
    println!("seed {seed}: {} steps", simulation.log.len() - 1);
    assert!(simulation.comparison_count > 100);
}

#[test]
fn complete_threads_hold_every_post_that_coverage_claims() {
    match std::env::var("BYR_SEED") {
        Ok(seed) => run_simulation(seed.parse().unwrap()),
        Err(_) => (0..select_scale(1, 50)).for_each(run_simulation),
    }
}
