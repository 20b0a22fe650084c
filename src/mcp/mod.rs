//! The forum's MCP server: exposes the service's methods as tools.

mod compact;
mod guidance;
mod local;
mod reading;
pub mod runtime;

use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::service::Service;
use runtime::{McpServer, Tool, ToolContext};

/// The forum takes one request at a time, and each running call polls for the rate limiter's lock.
const MAX_RUNNING_NETWORK_CALLS: usize = 8;

pub fn build_server(service: Service) -> McpServer {
    let service = Arc::new(service);
    let [search, count, saved, boards, status] = local::build_tools(&service);
    let tools = [search]
        .into_iter()
        .chain(reading::build_tools(&service))
        .chain([boards, status, count, saved]);
    tools
        .fold(McpServer::new("byr-mcp", guidance::INSTRUCTIONS), McpServer::with_tool)
        .with_prompt(guidance::build_prompt())
        .limit_network_calls(MAX_RUNNING_NETWORK_CALLS)
        .with_network_idle_time(move || service.get_forum_idle_duration())
}

/// A tool result with a `notes` list, in which ignored arguments are reported.
trait HasNotes {
    fn notes_mut(&mut self) -> &mut Vec<String>;
}

/// Implements [`HasNotes`] for results that have a `notes` field.
macro_rules! impl_has_notes {
    ($($result:ty),+) => {$(
        impl crate::mcp::HasNotes for $result {
            fn notes_mut(&mut self) -> &mut Vec<String> {
                &mut self.notes
            }
        }
    )+};
}
use impl_has_notes;

/// Models invent arguments, so an unknown argument adds a note instead of failing the call.
fn build_tool<Arguments, Output>(
    service: &Arc<Service>,
    (name, title): (&'static str, &'static str),
    description: &str,
    handler: fn(&Service, Arguments, &ToolContext) -> Result<Output>,
) -> Tool
where
    Arguments: DeserializeOwned + JsonSchema + 'static,
    Output: Serialize + JsonSchema + HasNotes + 'static,
{
    let service = service.clone();
    let handler = move |arguments, context: &ToolContext| {
        let mut result = handler(&service, arguments, context)?;
        let format_ignored_note =
            |name| format!("The argument {name:?} is unknown, and was ignored.");
        result.notes_mut().extend(context.unknown_arguments().iter().map(format_ignored_note));
        Ok(result)
    };
    Tool::new(name, title, description, handler).with_unknown_arguments_ignored()
}
