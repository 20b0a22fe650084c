//! The tools that never use the network.

use std::sync::Arc;

use super::compact::Compactable;
use super::runtime::{NoArguments, Tool};
use super::{build_tool, impl_has_notes};
use crate::service::{
    CountArguments, CountResult, IndexStatus, ListBoardsResult, SavedSearchesResult,
    SearchArguments, SearchResult, Service,
};

impl_has_notes!(SearchResult, CountResult, SavedSearchesResult, ListBoardsResult, IndexStatus);

pub(crate) fn build_tools(service: &Arc<Service>) -> [Tool; 5] {
    [
        build_tool(
            service,
            ("search_posts", "Search the BYR forum"),
            "Searches the local index of the BYR forum (北邮人论坛) and gives one hit for each \
             thread, with a snippet and a link. Give keywords or a whole question, and add \
             `alternative_queries`: short Chinese keywords for the same subject, also for an \
             English question. Campus abbreviations (保研/推免, 学六/学6) and groups (国企) are \
             understood. A hit whose `confidence` is low may be about something else. `match` \
             says whether it holds every term (exact, equivalent) or only some (partial). \
             Read `coverage` before concluding that nothing was posted. To answer \
             a question from the posts themselves, use gather_posts.",
            |service, arguments: SearchArguments, call| {
                let result = service.search(&arguments.to_request(service)?, call.cancel())?;
                Compactable::new(service, arguments.compact.then(|| result.filter.clone()), result)
            },
        ),
        build_tool(
            service,
            ("count_posts", "Count threads"),
            "Counts exactly how many stored threads match, in total or by year, month, board or \
             term. Use it for trends and rankings instead of paging through hits. For which \
             companies posted most, pass terms [\"用人单位\"]: a vocabulary group stands for its \
             members. Compare `threads` with `indexed_threads` before calling a change a trend.",
            |service, arguments: CountArguments, call| {
                let result = service.count_posts(&arguments.to_request(service)?, call.cancel())?;
                Compactable::new(service, arguments.compact.then(|| result.filter.clone()), result)
            },
        ),
        build_tool(
            service,
            ("get_saved_searches", "Saved searches"),
            "Gives the user's saved searches, each with its unread threads from the index. It \
             fetches nothing and marks nothing as read; `byr-mcp saved check` does both.",
            |service, arguments, call| service.get_saved_searches(&arguments, call.cancel()),
        ),
        build_tool(
            service,
            ("list_boards", "List boards"),
            "Lists the forum's boards with their Chinese titles, and how much of each is indexed. \
             There are nearly 300, so give a query, such as 招聘, Job, or a subject: 保研, 租房.",
            |service, arguments, _| service.list_boards(&arguments),
        ),
        build_tool(
            service,
            ("get_index_status", "Index status"),
            "Tells how much of the forum the local index holds, how fresh it is, and which \
             command would add more.",
            |service, _: NoArguments, _| service.get_status(),
        ),
    ]
}
