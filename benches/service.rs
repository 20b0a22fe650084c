//! In-process benchmarks of import, export, each query class and each tool. `support` documents the
//! configuration.

mod support;

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use byr_mcp::index::RepostGroups;
use byr_mcp::model::{Day, Post, Provenance, Source, Thread, ThreadRef, Top10Entry};
use byr_mcp::search::Sort;
use byr_mcp::service::{
    CountRequest, GatherArguments, GroupBy, ListBoardsArguments, SavedSearchesArguments,
    SearchArguments, SearchDefinition, Service, ThreadArguments, Top10Arguments,
};
use byr_mcp::store::{Store, WriteBatch, jsonl};
use byr_mcp::util::cancellation::CancellationToken;
use criterion::{BatchSize, Criterion, SamplingMode};
use support::Workload;

/// Benchmarks `operation` over `inputs`, and prints latency percentiles across the inputs.
fn bench_inputs<T, R: serde::Serialize>(
    criterion: &mut Criterion,
    name: &str,
    inputs: &[T],
    operation: impl Fn(&T) -> R,
) {
    let run_and_serialize = |input| black_box(serde_json::to_string(&operation(input)).unwrap());
    let mut has_run = false;
    criterion.bench_function(name, |bencher| {
        has_run = true;
        let mut inputs = inputs.iter().cycle();
        bencher.iter(|| inputs.next().map(run_and_serialize));
    });
    if has_run {
        let time = |input| {
            let started_at = Instant::now();
            run_and_serialize(input);
            started_at.elapsed()
        };
        support::print_percentiles(
            name,
            inputs.iter().cycle().take(3 * inputs.len()).map(time).collect(),
        );
    }
}

/// Groups the plain queries by class, and adds one set for each option and operator.
fn build_query_sets(workload: &Workload) -> BTreeMap<String, Vec<SearchArguments>> {
    let mut sets: BTreeMap<String, Vec<_>> = BTreeMap::new();
    let groups = ["国企", "银行", "大厂", "运营商"].into_iter().cycle();
    let others = workload.queries.iter().cycle().skip(7).map(|(_, other)| &other.query);
    for (((class, plain), other), group) in workload.queries.iter().zip(others).zip(groups) {
        let query = &plain.query;
        let with_query = |query| SearchArguments { query, ..plain.clone() };
        let keywords = workload.queries.iter().filter(|(_, other)| other.query.contains(' '));
        let keywords = keywords.cycle().skip(sets.get("all").map_or(0, Vec::len));
        let alternative_queries = keywords.take(5).map(|(_, other)| other.query.clone()).collect();
        let variants = [
            (&*format!("class/{class}"), plain.clone()),
            ("all", plain.clone()),
            ("newest", SearchArguments { sort: Sort::Newest, ..plain.clone() }),
            ("oldest", SearchArguments { sort: Sort::Oldest, ..plain.clone() }),
            ("replies", SearchArguments { sort: Sort::Replies, ..plain.clone() }),
            ("offset-200", SearchArguments { offset: 200, ..plain.clone() }),
            ("alternatives", SearchArguments { alternative_queries, ..plain.clone() }),
            ("browse", with_query(String::new())),
            ("or", with_query(format!("{query} OR {other}"))),
            ("not", with_query(format!("{query} -{other}"))),
            ("title-op", with_query(format!("title:{query} is:op"))),
            ("group", with_query(format!("{group} {query}"))),
        ]
        .map(|(name, arguments)| (name.to_owned(), arguments));
        variants
            .into_iter()
            .for_each(|(name, arguments)| sets.entry(name).or_default().push(arguments));
    }
    let three_questions = |window: &[SearchArguments]| SearchArguments {
        query: window.iter().map(|arguments| &*arguments.query).collect(),
        ..window[0].clone()
    };
    let long: Vec<_> = sets
        .get("class/question")
        .into_iter()
        .flat_map(|queries| queries.windows(3))
        .map(three_questions)
        .collect();
    sets.extend((!long.is_empty()).then(|| ("long-question".to_owned(), long)));
    let misspelled = ["保妍 加分", "图书管几点开门", "baoyan", "xueliu sushe", "shixijianli"];
    let build_arguments =
        |query: &str| SearchArguments { query: query.into(), ..Default::default() };
    sets.insert("correction".to_owned(), misspelled.map(build_arguments).into());
    sets
}

fn bench_tools(criterion: &mut Criterion, workload: &Workload, service: &Service) {
    let cancel = CancellationToken::default();
    bench_inputs(criterion, "tool/get_index_status", &[()], |()| service.get_status().unwrap());
    bench_inputs(criterion, "tool/list_boards", &[()], |()| {
        service.list_boards(&ListBoardsArguments::default()).unwrap()
    });

    let plain = workload.queries.iter().map(|(_, plain)| plain);
    let gathers = Vec::from_iter(plain.clone().cloned().map(|arguments| GatherArguments {
        board: arguments.board,
        start_date: arguments.start_date,
        end_date: arguments.end_date,
        fetch: false,
        ..GatherArguments::new(arguments.query)
    }));
    bench_inputs(criterion, "tool/gather_posts", &gathers, |arguments| {
        service
            .gather_posts(&arguments.to_request(service).unwrap(), &cancel, &mut |_, _| {})
            .unwrap()
    });

    let best_hits = plain
        .filter_map(|arguments| service.search_posts(arguments).unwrap().hits.into_iter().next());
    let keys: Vec<_> = best_hits.map(|hit| hit.thread_key()).collect();
    let reads =
        keys.iter().map(|key| ThreadArguments { url: Some(key.url()), ..Default::default() });
    bench_inputs(criterion, "tool/get_thread", &reads.collect::<Vec<_>>(), |arguments| {
        service.get_thread(arguments, &cancel, &mut |_, _| {}).unwrap()
    });

    let similar = keys
        .iter()
        .map(|key| SearchArguments { similar_to: Some(key.url()), ..Default::default() });
    bench_inputs(criterion, "tool/similar_to", &similar.collect::<Vec<_>>(), |arguments| {
        service.search_posts(arguments).ok()
    });
    let snapshot = Store::new(service.data_directory()).load_snapshot().unwrap();
    criterion.bench_function("repost-groups", |bencher| {
        bencher.iter(|| RepostGroups::new(&snapshot.segments));
    });

    insert_top_ten_entries(service, keys);
    let month = Some("2023-06".to_owned());
    let month = Top10Arguments { start_date: month.clone(), end_date: month, ..Default::default() };
    bench_inputs(criterion, "tool/get_top10", &[month], |arguments| {
        service.get_top10(arguments, &cancel).unwrap()
    });
}

/// Compare `count/*` with `search/all`, and `saved/check-50` with 50 times `search/all`.
fn bench_counts_and_saved_searches(
    criterion: &mut Criterion,
    workload: &Workload,
    service: &Service,
) {
    let cancel = CancellationToken::default();
    let searches = workload.queries.iter().map(|(_, plain)| plain.to_request(service).unwrap());
    let searches: Vec<_> = searches.collect();
    let count_threads = |request: &CountRequest| service.count_posts(request, &cancel).unwrap();
    for (name, group_by) in
        [("year", GroupBy::Year), ("month", GroupBy::Month), ("board", GroupBy::Board)]
    {
        let requests = Vec::from_iter(searches.iter().cloned().map(|search| CountRequest {
            search,
            group_by: Some(group_by),
            ..CountRequest::default()
        }));
        bench_inputs(criterion, &format!("count/{name}"), &requests, count_threads);
    }
    let employers = CountRequest { terms: vec!["用人单位".into()], ..CountRequest::default() };
    bench_inputs(criterion, "count/employers", &[employers], count_threads);

    let names = Vec::from_iter((0..50).map(|number| format!("bench-{number}")));
    for (name, search) in names.iter().zip(searches.iter().cycle().step_by(7)) {
        service.add_saved_search(name, SearchDefinition::from_request(search)).unwrap();
    }
    bench_inputs(criterion, "saved/check-50", &[SavedSearchesArguments::default()], |arguments| {
        service.get_saved_searches(arguments, &cancel).unwrap()
    });
    names.iter().for_each(|name| _ = service.remove_saved_search(name).unwrap());
}

/// Inserts ten entries per day, starting on 2023-06-01.
fn insert_top_ten_entries(service: &Service, threads: Vec<ThreadRef>) {
    let first = Day::from_date(jiff::civil::date(2023, 6, 1));
    let update = |(index, key): (u32, ThreadRef)| {
        let mut thread = Thread::new(key);
        let (day, rank) = (first.add_days(index as i32 / 10), index % 10 + 1);
        thread.metadata.top10.push(Top10Entry { day, rank, count: Some(100 - rank) });
        thread.into()
    };
    let updates = (0..).zip(threads).map(update).collect();
    Store::new(service.data_directory())
        .save_batch(WriteBatch { updates, ..WriteBatch::default() })
        .unwrap();
}

/// Benchmarks saving a page of ten posts through the tools' write path.
fn bench_page_write(criterion: &mut Criterion, service: &Service) {
    let mut id = 1 << 40;
    let page = || {
        id += 10;
        let mut thread = Thread::new(ThreadRef { board: "Talking".parse().unwrap(), id });
        let (body, observed) = (
            "学六的暖气今天终于热起来了，晚上不用盖两床被子。".repeat(3),
            Provenance::now(Source::Page),
        );
        let post = |floor| Post {
            id: id + u64::from(floor),
            floor,
            body: body.clone(),
            provenance: observed,
            ..Post::default()
        };
        thread.posts = (0..10).map(post).collect();
        WriteBatch { updates: vec![thread.into()], ..WriteBatch::default() }
    };
    let mut pages = std::iter::repeat_with(page);
    criterion.bench_function("write/one-page", |bencher| {
        let store = Store::new(service.data_directory());
        let save = |page: Option<_>| store.save_batch(page.unwrap()).unwrap();
        bencher.iter_batched(|| pages.next(), save, BatchSize::PerIteration);
    });
}

fn bench_import_export(criterion: &mut Criterion, workload: &Workload, service: &Service) {
    let mut group = criterion.benchmark_group("transfer");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group.bench_function("import", |bencher| {
        let create_directory = || tempfile::tempdir().unwrap();
        bencher.iter_batched_ref(
            create_directory,
            |directory| workload.import_into(directory.path()),
            BatchSize::PerIteration,
        );
    });
    group.bench_function("export", |bencher| {
        let export = |sink| {
            jsonl::export_jsonl(
                &Store::new(service.data_directory()),
                sink,
                &CancellationToken::default(),
                &mut |_, _| {},
            )
        };
        bencher.iter(|| export(std::io::BufWriter::new(std::io::sink())).unwrap());
    });
}

fn main() {
    let criterion = Criterion::default().sample_size(20).warm_up_time(Duration::from_millis(500));
    let mut criterion = criterion.measurement_time(Duration::from_secs(1)).configure_from_args();
    let workload = Workload::from_environment();
    let service = workload.open_service();
    for (name, queries) in build_query_sets(&workload) {
        bench_inputs(&mut criterion, &format!("search/{name}"), &queries, |arguments| {
            service.search_posts(arguments).unwrap()
        });
    }
    bench_tools(&mut criterion, &workload, &service);
    bench_counts_and_saved_searches(&mut criterion, &workload, &service);
    bench_import_export(&mut criterion, &workload, &service);
    bench_page_write(&mut criterion, &service);
    criterion.final_summary();
}
