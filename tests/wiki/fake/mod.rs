//! A fake of Discord's documented REST API, with a scripted oracle bot.

mod http;
mod routes;
mod state;

use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use byr_mcp::servers::wiki::Clock;
use byr_mcp::util::cancellation::CancellationToken;
use byr_mcp::util::cancellation::CancelledError;

pub(crate) use http::{Request, Response};
pub(crate) use state::*;

/// A virtual clock that advances only on sleep, or the system clock if `running_since` is set.
#[derive(Clone, Default)]
pub(crate) struct FakeClock(Arc<Mutex<ClockState>>);

#[derive(Default)]
struct ClockState {
    slept: Duration,
    running_since: Option<Instant>,
    frozen: bool,
}

impl FakeClock {
    pub(crate) fn get_elapsed_seconds(&self) -> f64 {
        self.now().as_secs_f64()
    }

    /// The number of clones, which falls when a server and its calls have ended.
    pub(crate) fn count_clones(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    /// While frozen, a sleep ends only by cancellation.
    pub(crate) fn set_frozen(&self, frozen: bool) {
        self.0.lock().unwrap().frozen = frozen;
    }
}

impl Clock for FakeClock {
    fn now(&self) -> Duration {
        let time = self.0.lock().unwrap();
        time.running_since.map_or(time.slept, |start| start.elapsed())
    }

    fn sleep_until(
        &self,
        until: Duration,
        cancel: &CancellationToken,
    ) -> Result<(), CancelledError> {
        while self.0.lock().unwrap().frozen {
            cancel.sleep(Duration::from_millis(5))?;
        }
        cancel.check_cancelled()?;
        let mut time = self.0.lock().unwrap();
        time.slept = time.slept.max(until);
        Ok(())
    }
}

pub(crate) struct FakeDiscord {
    pub clock: FakeClock,
    pub url: String,
    state: Arc<Mutex<DiscordState>>,
}

impl FakeDiscord {
    pub(crate) fn new() -> FakeDiscord {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/api/v10", listener.local_addr().unwrap());
        let fake = FakeDiscord {
            clock: FakeClock::default(),
            url,
            state: Arc::new(DiscordState::new().into()),
        };
        let (clock, state) = (fake.clock.clone(), fake.state.clone());
        std::thread::spawn(move || {
            http::serve_requests(listener, &clock, |request| {
                state.lock().unwrap().handle_request(request)
            })
        });
        fake
    }

    /// Uses the system clock, for tests of the real binary.
    pub(crate) fn with_system_clock() -> FakeDiscord {
        let fake = FakeDiscord::new();
        fake.clock.0.lock().unwrap().running_since = Some(Instant::now());
        fake
    }

    /// Creates a fake whose oracle runs `script`; times are seconds after each question.
    pub(crate) fn with_oracle(script: impl IntoIterator<Item = (f64, ScriptStep)>) -> FakeDiscord {
        let fake = FakeDiscord::new();
        fake.lock_state().script = script.into_iter().collect();
        fake
    }

    pub(crate) fn lock_state(&self) -> MutexGuard<'_, DiscordState> {
        self.state.lock().unwrap()
    }

    pub(crate) fn build_env_variables(&self) -> [(&'static str, String); 5] {
        [
            ("PYTHIA_COURIER_TOKEN", TOKEN.to_owned()),
            ("PYTHIA_GUILD_ID", GUILD.to_string()),
            ("PYTHIA_ORACLE_CHANNEL_ID", CHANNEL.to_string()),
            ("PYTHIA_ORACLE_BOT_ID", ORACLE.to_string()),
            ("PYTHIA_API_BASE", self.url.clone()),
        ]
    }

    /// Returns the times of the requests whose request line contains `pattern`.
    pub(crate) fn get_request_times(&self, pattern: &str) -> Vec<f64> {
        let state = self.lock_state();
        state
            .requests
            .iter()
            .filter(|request| request.line.contains(pattern))
            .map(|request| request.received_at)
            .collect()
    }

    /// Installs `fault`, which may replace or modify any response.
    pub(crate) fn set_fault_injector(
        &self,
        fault: impl FnMut(&Request) -> Option<Fault> + Send + 'static,
    ) {
        self.lock_state().fault = Box::new(fault);
    }

    /// Returns `response` for the first `times` requests that contain `pattern`, from
    /// `start_seconds` on.
    pub(crate) fn inject_response(
        &self,
        pattern: &'static str,
        start_seconds: f64,
        mut times: usize,
        response: Response,
    ) {
        self.set_fault_injector(move |request| {
            let hit =
                request.line.contains(pattern) && request.received_at >= start_seconds && times > 0;
            times -= usize::from(hit);
            hit.then(|| Fault::ReplaceResponse(response.clone()))
        });
    }
}
