//! The clock behind [`Timestamp::now`]: the system time plus an offset that only tests change.
//!
//! Each thread has its own offset, so parallel tests are independent. A spawned thread that reads
//! the time shares the offset of its parent through [`inherit_clock`].

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use jiff::SignedDuration;

use super::Timestamp;

thread_local! {
    static OFFSET_MILLIS: RefCell<Arc<AtomicI64>> = RefCell::default();
}

pub(super) fn get_unix_millis() -> i64 {
    let offset_millis = OFFSET_MILLIS.with_borrow(|offset| offset.load(Relaxed));
    jiff::Timestamp::now().as_millisecond() + offset_millis
}

/// Adds `duration`, which may be negative, to the current thread's clock.
pub fn advance_clock(duration: SignedDuration) {
    OFFSET_MILLIS.with_borrow(|offset| offset.fetch_add(duration.as_millis() as i64, Relaxed));
}

/// Sets the current thread's clock to `time`. The clock keeps running.
pub fn set_clock(time: Timestamp) {
    advance_clock(-time.age());
}

/// Wraps the body of a new thread, so that `task` shares the clock of the calling thread.
pub fn inherit_clock<T>(task: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let offset = OFFSET_MILLIS.with_borrow(Arc::clone);
    move || {
        OFFSET_MILLIS.set(offset);
        task()
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn offset_applies_only_to_threads_that_inherit_the_clock() {
        let start: Timestamp = "2020-03-01 09:00".parse().unwrap();
        let get_day = || Timestamp::now().day();
        let inheriting_task = inherit_clock(get_day);
        set_clock(start);
        advance_clock(SignedDuration::from_hours(48));
        assert_eq!(get_day(), start.day().add_days(2));
        assert_eq!(thread::spawn(inheriting_task).join().unwrap(), start.day().add_days(2));
        assert!(thread::spawn(get_day).join().unwrap() > start.day().add_days(365));
    }
}
