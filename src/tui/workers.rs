//! Background workers, and the events that they send to the UI thread.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender};

use super::hits::HitList;
use super::saved::{SavedSearchJob, SavedSearchOutcome};
use crate::model::ThreadRef;
use crate::service::admin::sync::{ArchiveImportReport, ArchiveProgress, ArchiveSource};
use crate::service::{
    CountRequest, CountResult, ForumSearchResult, FullThreadView, GroupBy, SearchRequest, Service,
};
use crate::text::Segmenter;
use crate::util::cancellation::CancellationToken;

/// Maximum wait on exit for canceled fetches to store their partial results.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

#[expect(clippy::large_enum_variant, reason = "events are infrequent")]
pub(crate) enum AppEvent {
    Input(crossterm::event::Event),
    JobResult(JobResult),
    /// Sent once per second.
    Tick,
    Stop(anyhow::Error),
}

pub(crate) enum Job {
    Search(SearchJob),
    /// Counts the matches of the search with this sequence number.
    Count(u64, SearchRequest),
    SavedSearch(SavedSearchJob),
    /// Reads the stored copy of a thread.
    LoadThread(ThreadRef),
    FetchThread(ThreadRef, CancellationToken),
    ImportArchive(ArchiveSource, CancellationToken),
    /// Has a sequence number, which its result repeats.
    SearchForum(u64, SearchRequest, CancellationToken),
}

pub(crate) enum JobResult {
    Hits(SearchJob, Result<HitList>),
    Count(u64, Option<CountResult>),
    SavedSearch(Result<SavedSearchOutcome>),
    ThreadLoaded(ThreadRef, Result<FullThreadView>),
    ThreadFetched(ThreadRef, Result<FullThreadView>),
    FetchProgress((u32, u32)),
    ArchiveProgress(ArchiveProgress),
    ArchiveImported(Result<ArchiveImportReport>),
    ForumRowsStored,
    ForumSearched(u64, Result<ForumSearchResult>),
    Message(String),
}

pub(crate) struct SearchJob {
    pub sequence_number: u64,
    pub request: SearchRequest,
    /// Whether the results are appended to the current hit list.
    pub is_next_page: bool,
}

/// Stops its threads on drop, which releases the service and removes the demo's directory.
pub(crate) struct WorkerPool {
    service: Arc<Service>,
    events: Sender<AppEvent>,
    search_worker: LatestJobWorker<SearchJob>,
    count_worker: LatestJobWorker<(u64, SearchRequest)>,
    load_worker: LatestJobWorker<ThreadRef>,
    /// Threads that perform network I/O or wait for a file lock.
    fetch_threads: Vec<(CancellationToken, JoinHandle<()>)>,
}

impl WorkerPool {
    pub(crate) fn new(service: &Arc<Service>, events: &Sender<AppEvent>) -> WorkerPool {
        // Loads jieba's dictionary.
        thread::spawn(|| Segmenter::default().segment_text("北邮", |_| {}));
        let search_worker =
            LatestJobWorker::new(service, events, |service, search: SearchJob, cancel| {
                let hits = HitList::run_search(service, &search.request, cancel);
                JobResult::Hits(search, hits)
            });
        let count_worker =
            LatestJobWorker::new(service, events, |service, (sequence_number, search), cancel| {
                let request = CountRequest {
                    search,
                    group_by: Some(GroupBy::Year),
                    ..CountRequest::default()
                };
                JobResult::Count(sequence_number, service.count_posts(&request, cancel).ok())
            });
        let load_worker = LatestJobWorker::new(service, events, |service, thread, _| {
            let posts = load_stored_thread(service, &thread);
            JobResult::ThreadLoaded(thread, posts)
        });
        let (service, events) = (service.clone(), events.clone());
        WorkerPool {
            service,
            events,
            search_worker,
            count_worker,
            load_worker,
            fetch_threads: Vec::new(),
        }
    }

    pub(crate) fn submit_job(&mut self, job: Job) {
        match job {
            Job::Search(search) => self.search_worker.submit_job(search),
            Job::Count(sequence_number, search) => {
                self.count_worker.submit_job((sequence_number, search))
            }
            Job::SavedSearch(job) => self
                .spawn_fetch(CancellationToken::default(), |service, cancel, send_result| {
                    send_result(job.run_job(service, cancel))
                }),
            Job::LoadThread(thread) => self.load_worker.submit_job(thread),
            Job::FetchThread(thread, cancel) => {
                self.spawn_fetch(cancel, move |service, cancel, send_result| {
                    let progress = &mut |fetched_pages, total_pages| {
                        send_result(JobResult::FetchProgress((fetched_pages, total_pages)))
                    };
                    let posts = service.fetch_thread(&thread, cancel, progress);
                    if cancel.check_cancelled().is_ok() {
                        send_result(JobResult::ThreadFetched(thread, posts));
                    }
                })
            }
            Job::SearchForum(sequence_number, request, cancel) => {
                self.spawn_fetch(cancel, move |service, cancel, send_result| {
                    let on_stored = &mut || send_result(JobResult::ForumRowsStored);
                    let result = service.search_forum(&request, cancel, on_stored);
                    send_result(JobResult::ForumSearched(sequence_number, result));
                })
            }
            Job::ImportArchive(source, cancel) => {
                self.spawn_fetch(cancel, move |service, cancel, send_result| {
                    let progress = |progress| send_result(JobResult::ArchiveProgress(progress));
                    let report = service.import_archive(&source, cancel, progress);
                    send_result(JobResult::ArchiveImported(report));
                })
            }
        }
    }

    fn spawn_fetch(
        &mut self,
        cancel: CancellationToken,
        task: impl FnOnce(&Service, &CancellationToken, &dyn Fn(JobResult)) + Send + 'static,
    ) {
        let (service, events, worker_token) =
            (self.service.clone(), self.events.clone(), cancel.clone());
        let send_result = move |result| drop(events.send(AppEvent::JobResult(result)));
        self.fetch_threads.retain(|(_, thread)| !thread.is_finished());
        self.fetch_threads.push((
            cancel,
            spawn_worker_thread(move || task(&service, &worker_token, &send_result)),
        ));
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        self.fetch_threads.iter().for_each(|(cancel, _)| cancel.cancel());
        let started_at = Instant::now();
        while started_at.elapsed() < SHUTDOWN_TIMEOUT
            && self.fetch_threads.iter().any(|(_, handle)| !handle.is_finished())
        {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

fn load_stored_thread(service: &Service, thread: &ThreadRef) -> Result<FullThreadView> {
    service.get_stored_thread(thread)?.context("the thread is no longer in the index; press Ctrl-L")
}

/// A worker thread that runs only the latest job: a new job cancels the previous one.
struct LatestJobWorker<T> {
    sender: Option<Sender<(T, CancellationToken)>>,
    worker: Option<JoinHandle<()>>,
    /// The token of the last job submitted.
    cancel: CancellationToken,
}

impl<T: Send + 'static> LatestJobWorker<T> {
    fn new(
        service: &Arc<Service>,
        events: &Sender<AppEvent>,
        task: fn(&Service, T, &CancellationToken) -> JobResult,
    ) -> Self {
        let (service, events) = (service.clone(), events.clone());
        let (sender, jobs) = crossbeam_channel::unbounded();
        let thread = spawn_worker_thread(move || {
            while let Some((job, cancel)) = receive_latest(&jobs) {
                let result = task(&service, job, &cancel);
                if cancel.check_cancelled().is_ok() {
                    let _ = events.send(AppEvent::JobResult(result));
                }
            }
        });
        LatestJobWorker {
            sender: Some(sender),
            worker: Some(thread),
            cancel: CancellationToken::default(),
        }
    }

    fn submit_job(&mut self, job: T) {
        std::mem::take(&mut self.cancel).cancel();
        if let Some(sender) = &self.sender {
            let _ = sender.send((job, self.cancel.clone()));
        }
    }
}

impl<T> Drop for LatestJobWorker<T> {
    fn drop(&mut self) {
        self.cancel.cancel();
        self.sender = None;
        if let Some(worker) = self.worker.take() {
            let _ = worker.join();
        }
    }
}

fn receive_latest<T>(jobs: &Receiver<T>) -> Option<T> {
    let first = jobs.recv().ok()?;
    Some(jobs.try_iter().last().unwrap_or(first))
}

/// Disables logging in the thread if stderr is a terminal, where it would corrupt the display.
fn spawn_worker_thread(task: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    thread::spawn(|| match io::stderr().is_terminal() {
        true => tracing::dispatcher::with_default(&tracing::Dispatch::none(), task),
        false => task(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_job_cancels_running_job() {
        let service = Arc::new(Service::new(crate::config::Settings {
            database: "unused".into(),
            delay: Duration::ZERO,
            base_url: "http://127.0.0.1:1".parse().unwrap(),
        }));
        let (event_sender, events) = crossbeam_channel::unbounded();
        let (start_sender, starts) = crossbeam_channel::unbounded();
        let mut worker =
            LatestJobWorker::new(&service, &event_sender, |_, job: Option<Sender<()>>, cancel| {
                let Some(start_sender) = job else { return JobResult::Message("second".into()) };
                start_sender.send(()).unwrap();
                let _ = cancel.sleep(Duration::from_secs(60));
                JobResult::Message("first".into())
            });
        worker.submit_job(Some(start_sender));
        starts.recv().unwrap();
        worker.submit_job(None);
        let event = events.recv_timeout(Duration::from_secs(30)).unwrap();
        assert!(matches!(event, AppEvent::JobResult(JobResult::Message(text)) if text == "second"));
    }

    #[test]
    fn skips_superseded_jobs() {
        let (sender, jobs) = crossbeam_channel::unbounded();
        ["学", "学六", "学六宿舍"].into_iter().for_each(|job| sender.send(job).unwrap());
        drop(sender);
        assert_eq!(
            [super::receive_latest(&jobs), super::receive_latest(&jobs)],
            [Some("学六宿舍"), None]
        );
    }
}
