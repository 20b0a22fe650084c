//! Tools that may send requests to the forum.

use std::sync::Arc;

use super::compact::Compactable;
use super::runtime::{Tool, ToolContext};
use super::{build_tool, impl_has_notes};
use crate::service::{
    BoardResult, GatherArguments, GatherResult, Service, ThreadResult, Top10Arguments, Top10Result,
};

impl_has_notes!(GatherResult, ThreadResult, BoardResult, Top10Result);

pub(crate) fn build_tools(service: &Arc<Service>) -> impl Iterator<Item = Tool> + use<> {
    let tools = [
        build_tool(
            service,
            ("gather_posts", "Gather posts that answer a question"),
            "Answers a question from the BYR forum (北邮人论坛) in one call: finds the best threads, \
             also by searching the likely boards on the forum, \
             reads those that are missing or stale, and returns their most useful posts, each \
             with its link and date, within `max_chars`. Start here for questions such as \
             学六宿舍怎么样, and always add `alternative_queries`: short Chinese keywords for the \
             same subject, also for an English question. Set `compact` to save tokens. It may \
             take 25 seconds; `notes` say what is left, and get_thread reads on. A thread whose \
             `confidence` is low may be about something else, and usually comes without posts.",
            |service, arguments: GatherArguments, context| {
                let request = arguments.to_request(service)?;
                let on_progress = &mut create_progress_callback(context, "Reading threads");
                let result = service.gather_posts(&request, context.cancel(), on_progress)?;
                let live_coverage = result.live_coverage.clone();
                let result = Compactable::new(service, arguments.compact.then(|| result.filter.clone()), result)?;
                Ok(result.with_coverage_suffix(&live_coverage))
            },
        ).run_locally_if(|arguments: &GatherArguments| !arguments.fetch).with_local_attempt(),
        build_tool(
            service,
            ("get_thread", "Read a thread"),
            "Reads a thread of the BYR forum as it is now, by its url or by board and thread_id, \
             ten posts a page. In a long thread, use `query` or `only_op` to get just the posts \
             that matter. If the result has `next`, call again with exactly those arguments to \
             read on. When the forum cannot be read, the stored copy comes with `source: local`.",
            |service, arguments, context| {
                service.get_thread(&arguments, context.cancel(), &mut create_progress_callback(context, "Reading pages"))
            },
        ),
        build_tool(
            service,
            ("get_board", "List a board's threads"),
            "Lists a board's threads as the forum does now, the most recently active first. \
             Without a login it gives only the newest threads of a public board. To find threads \
             about something, use search_posts.",
            |service, arguments, context| service.get_board(&arguments, context.cancel()),
        ),
        build_tool(
            service,
            ("get_top10", "Top ten threads"),
            "Gives today's ten hottest threads (十大热门话题), with previews. With dates, gives the \
             leading threads of those past days from the local index, and names the days it lacks.",
            |service, arguments, context| service.get_top10(&arguments, context.cancel()),
        ).run_locally_if(Top10Arguments::is_local),
    ];
    tools.into_iter().map(Tool::with_open_world_hint)
}

fn create_progress_callback(context: &ToolContext, message: &str) -> impl FnMut(u32, u32) {
    move |completed, total| context.report_progress(completed.into(), Some(total.into()), message)
}
