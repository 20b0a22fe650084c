//! TUI benchmarks: time to first frame, and latency from keystroke to rendered hits.
//!
//! The TUI runs with its worker threads and renders to a sink. `support` documents the
//! configuration.

mod support;

use std::io::{Sink, sink};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use byr_mcp::service::{SearchArguments, Service};
use byr_mcp::tui::App;
use criterion::Criterion;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use ratatui::{Terminal, TerminalOptions, Viewport};
use support::{Workload, open_service_at, print_percentiles};

const VIEWPORTS: [Rect; 2] = [Rect::new(0, 0, 80, 24), Rect::new(0, 0, 200, 50)];
const STARTUP_SAMPLES: usize = 30;

struct TuiHarness {
    screen: App,
    terminal: Terminal<CrosstermBackend<Sink>>,
}

impl TuiHarness {
    /// Draws the first frame.
    fn open(service: Arc<Service>, filters: &SearchArguments, area: Rect) -> TuiHarness {
        let options = TerminalOptions { viewport: Viewport::Fixed(area) };
        let mut terminal = Terminal::with_options(CrosstermBackend::new(sink()), options).unwrap();
        let request = filters.to_request(&service).unwrap();
        let mut screen = App::new(service, request).unwrap();
        screen.draw_frame(&mut terminal).unwrap();
        TuiHarness { screen, terminal }
    }

    fn run_until(&mut self, is_done: fn(&App) -> bool) {
        while !is_done(&self.screen) {
            self.screen.process_events().unwrap();
            self.screen.draw_frame(&mut self.terminal).unwrap();
        }
    }

    /// Returns the time from `started_at` until the hits are rendered, and until the preview is.
    fn measure_render_latency(&mut self, started_at: Instant) -> [Duration; 2] {
        self.run_until(|screen| !screen.is_searching());
        let hits = started_at.elapsed();
        self.run_until(App::is_idle);
        [hits, started_at.elapsed()]
    }

    fn press_key(&mut self, key: char) -> [Duration; 2] {
        let started_at = Instant::now();
        self.screen.handle_input(Event::Key(KeyEvent::new(KeyCode::Char(key), KeyModifiers::NONE)));
        self.screen.draw_frame(&mut self.terminal).unwrap();
        self.measure_render_latency(started_at)
    }
}

/// Returns the time from a closed index to the first frame, and to the first hits.
fn measure_startup(database: &Path, area: Rect) -> [Duration; 2] {
    let started_at = Instant::now();
    let mut harness =
        TuiHarness::open(Arc::new(open_service_at(database)), &Default::default(), area);
    [started_at.elapsed(), harness.measure_render_latency(started_at)[0]]
}

/// Types a query one character at a time. Spaces start no search, and so are not counted.
fn type_query(service: &Arc<Service>, query: &SearchArguments, area: Rect) -> Vec<[Duration; 2]> {
    let filters = SearchArguments {
        query: String::new(),
        limit: SearchArguments::default().limit,
        ..query.clone()
    };
    let mut harness = TuiHarness::open(service.clone(), &filters, area);
    harness.run_until(App::is_idle);
    let times = query.query.chars().map(|key| (key, harness.press_key(key)));
    times.filter(|(key, _)| !key.is_whitespace()).map(|(_, times)| times).collect()
}

/// Reports the first duration of each sample to criterion, then prints percentiles of both over
/// `count` more samples.
fn bench_samples(
    criterion: &mut Criterion,
    names: [String; 2],
    count: usize,
    mut samples: impl Iterator<Item = [Duration; 2]>,
) {
    let mut has_run = false;
    criterion.bench_function(&names[0], |bencher| {
        has_run = true;
        bencher.iter_custom(|n| samples.by_ref().take(n as usize).map(|times| times[0]).sum());
    });
    if has_run {
        let samples: Vec<_> = samples.take(count).collect();
        for (index, name) in names.iter().enumerate() {
            print_percentiles(name, samples.iter().map(|times| times[index]).collect());
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let workload = Workload::from_environment();
    let (database, service) =
        (workload.prepare_data_directory(), Arc::new(workload.open_service()));
    // jieba's dictionary is loaded here only if `BYR_BENCH_DATABASE` skipped the import.
    let [frame, hits] = measure_startup(&database, VIEWPORTS[0]);
    println!("this process's first start: frame {frame:.1?}, hits {hits:.1?}");

    let queries = || workload.queries.iter().map(|(_, query)| query);
    let keys = queries()
        .flat_map(|arguments| arguments.query.chars())
        .filter(|key| !key.is_whitespace())
        .count();
    for area in VIEWPORTS {
        let name = |label| format!("{label}/{}x{}", area.width, area.height);
        let starts = std::iter::repeat_with(|| measure_startup(&database, area));
        bench_samples(
            &mut criterion,
            ["first frame", "first hits"].map(name),
            STARTUP_SAMPLES,
            starts,
        );
        let keystroke_samples =
            queries().cycle().flat_map(|query| type_query(&service, query, area));
        bench_samples(
            &mut criterion,
            ["key to hits", "key to preview"].map(name),
            keys,
            keystroke_samples,
        );
    }
    criterion.final_summary();
}
