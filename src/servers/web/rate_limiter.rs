//! Sliding-window rate limiter, in calls per minute.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::error::{ErrorKind, Result};
use crate::util::cancellation::CancellationToken;

const WINDOW_DURATION: Duration = Duration::from_mins(1);
const MAX_DELAY: Duration = Duration::from_secs(10);

pub(crate) struct RateLimiter {
    variable_name: &'static str,
    limit: NonZeroUsize,
    /// Start time of each call in the window, including future times of delayed calls.
    start_times: Mutex<VecDeque<Instant>>,
}

impl RateLimiter {
    pub(crate) fn new(variable_name: &'static str, limit: NonZeroUsize) -> RateLimiter {
        RateLimiter { variable_name, limit, start_times: Mutex::default() }
    }

    /// Reserves one call and sleeps until it may start. Fails if the delay exceeds `MAX_DELAY`.
    pub(crate) fn acquire_permit(&self, cancel: &CancellationToken) -> Result<()> {
        Ok(cancel.sleep(self.reserve_permit(Instant::now())?)?)
    }

    /// Fails as [`RateLimiter::acquire_permit`] would, but reserves nothing.
    pub(crate) fn check_capacity(&self) -> Result<()> {
        self.compute_delay(&mut self.lock_start_times(), Instant::now()).map(drop)
    }

    fn lock_start_times(&self) -> MutexGuard<'_, VecDeque<Instant>> {
        self.start_times.lock()
    }

    fn reserve_permit(&self, now: Instant) -> Result<Duration> {
        let mut start_times = self.lock_start_times();
        let delay = self.compute_delay(&mut start_times, now)?;
        start_times.push_back(now + delay);
        Ok(delay)
    }

    fn compute_delay(&self, start_times: &mut VecDeque<Instant>, now: Instant) -> Result<Duration> {
        start_times.retain(|&start| start + WINDOW_DURATION > now);
        let delay = match start_times.len().checked_sub(self.limit.get()) {
            Some(blocking_index) => start_times[blocking_index] + WINDOW_DURATION - now,
            None => Duration::ZERO,
        };
        if delay > MAX_DELAY {
            let (RateLimiter { variable_name, limit, .. }, seconds) =
                (self, delay.as_secs_f64().ceil() as u64);
            let message = format!(
                "rate limit of {limit} a minute exceeded; try again in {seconds} s, or raise {variable_name}"
            );
            return Err(ErrorKind::RateLimited.into_error(message).with_retry_after(seconds));
        }
        Ok(delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_short_waits_and_rejects_long_waits() {
        let (limiter, start) =
            (RateLimiter::new("X", NonZeroUsize::new(2).unwrap()), Instant::now());
        let reserve_at = |second| {
            let result = limiter.reserve_permit(start + Duration::from_secs(second));
            result.map(|delay| delay.as_secs()).map_err(|error| error.retry_after.unwrap())
        };
        assert_eq!(
            [reserve_at(0), reserve_at(5), reserve_at(20), reserve_at(49)],
            [Ok(0), Ok(0), Err(40), Err(11)]
        );
        assert_eq!([reserve_at(50), reserve_at(56), reserve_at(56)], [Ok(10), Ok(9), Err(64)]);
        assert_eq!(reserve_at(125), Ok(0));
    }
}
