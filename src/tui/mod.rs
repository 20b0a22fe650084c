//! The TUI of `byr-search`: state, actions and rendering.
//!
//! A key event maps to an action, which updates the state. The state enqueues jobs, workers run
//! them against the service, and the results return as events. The UI thread never blocks on a
//! search or on the network.

mod actions;
mod editor;
mod export;
mod forum_search;
mod history;
mod hits;
mod keys;
mod list;
mod menu;
mod pane;
mod render;
mod saved;
mod similar;
mod state;
mod terminal;
mod text_layout;
mod theme;
mod workers;

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result, anyhow};
use crossbeam_channel::{Receiver, Sender};
use crossterm::clipboard::CopyToClipboard;
use ratatui::Terminal;
use ratatui::backend::Backend;

use crate::config;
use crate::service::{PanicError, SearchRequest, Service};
use crate::util::cancellation::CancellationToken;
use state::AppState;
pub use state::SideEffect;
use terminal::TerminalGuard;
use workers::{AppEvent, JobResult, WorkerPool};

/// The application without its terminal, so that tests and benchmarks can supply a backend.
pub struct App {
    state: AppState,
    workers: WorkerPool,
    sender: Sender<AppEvent>,
    events: Receiver<AppEvent>,
    has_color: bool,
}

impl App {
    pub fn new(service: Arc<Service>, request: SearchRequest) -> Result<App> {
        let (sender, events) = crossbeam_channel::unbounded();
        let workers = WorkerPool::new(&service, &sender);
        let state = AppState::new(service, request)?;
        Ok(App { state, workers, sender, events, has_color: true })
    }

    pub fn disable_color(&mut self) {
        self.has_color = false;
    }

    pub fn handle_input(&mut self, event: crossterm::event::Event) {
        self.state.handle_input(event);
    }

    pub fn draw_frame<B: Backend>(&mut self, terminal: &mut Terminal<B>) -> Result<(), B::Error> {
        terminal.draw(|frame| {
            render::render_app(frame, &mut self.state);
            // Rendering determines the page size; the search then runs while the frame is flushed.
            self.state.schedule_jobs();
            self.state.jobs.drain(..).for_each(|job| self.workers.submit_job(job));
            if !self.has_color {
                theme::strip_colors(frame.buffer_mut());
            }
        })?;
        Ok(())
    }

    /// Blocks until an event arrives, then handles all queued events.
    pub fn process_events(&mut self) -> Result<()> {
        let first_event = self.events.recv()?;
        for event in std::iter::once(first_event).chain(self.events.try_iter()) {
            match event {
                AppEvent::Input(input) => self.state.handle_input(input),
                AppEvent::JobResult(result) => self.state.handle_job_result(result),
                AppEvent::Tick => self.state.handle_tick(),
                AppEvent::Stop(error) => return Err(error),
            }
        }
        self.state.process_pending_input();
        Ok(())
    }

    pub fn take_effects(&mut self) -> Vec<SideEffect> {
        std::mem::take(&mut self.state.effects)
    }

    /// Whether the search for the current input is still pending.
    pub fn is_searching(&self) -> bool {
        self.state.is_searching()
    }

    /// Whether no job is pending.
    pub fn is_idle(&self) -> bool {
        self.state.is_idle()
    }
}

/// Runs until the user quits or `signal_token` is canceled.
pub fn run_tui(
    service: Service,
    request: SearchRequest,
    signal_token: CancellationToken,
) -> Result<()> {
    let mut app = App::new(Arc::new(service), request)?;
    if config::get_env_var("NO_COLOR").is_some() {
        app.disable_color();
    }
    let sender = app.sender.clone();
    let on_panic = move || drop(sender.send(AppEvent::Stop(anyhow!(PanicError))));
    let mut terminal = TerminalGuard::enter_full_screen(on_panic)
        .context("failed to enter full-screen mode; pipe the output through `cat`")?;
    spawn_event_threads(&app.sender, signal_token);
    loop {
        if terminal.is_active() {
            app.draw_frame(&mut terminal.0)?;
        }
        app.process_events()?;
        for effect in app.take_effects() {
            match effect {
                SideEffect::OpenUrl(url) => open_in_browser(url, app.sender.clone()),
                SideEffect::CopyUrl(url) => {
                    let _ =
                        crossterm::execute!(io::stdout(), CopyToClipboard::to_clipboard_from(url));
                }
                // `clear` queries the cursor position, and the input thread would consume the
                // terminal's response.
                SideEffect::Redraw => {
                    let area = terminal.0.size()?.into();
                    terminal.0.resize(area)?;
                }
                SideEffect::Quit => return Ok(()),
            }
        }
    }
}

fn spawn_event_threads(sender: &Sender<AppEvent>, signal_token: CancellationToken) {
    let (input_sender, tick_sender) = (sender.clone(), sender.clone());
    thread::spawn(move || {
        let error = loop {
            match crossterm::event::read() {
                Ok(input) => drop(input_sender.send(AppEvent::Input(input))),
                Err(error) => break error,
            }
        };
        let _ =
            input_sender.send(AppEvent::Stop(anyhow!("failed to read terminal input: {error}")));
    });
    thread::spawn(move || {
        while signal_token.sleep(Duration::from_secs(1)).is_ok() {
            let _ = tick_sender.send(AppEvent::Tick);
        }
        let _ = tick_sender.send(AppEvent::Stop(anyhow!("stopped by a signal")));
    });
}

fn open_in_browser(url: String, sender: Sender<AppEvent>) {
    thread::spawn(move || {
        if open::that_detached(&url).is_err() {
            let message = format!("No browser could be started. Ctrl-Y copies the link: {url}");
            let _ = sender.send(AppEvent::JobResult(JobResult::Message(message)));
        }
    });
}
