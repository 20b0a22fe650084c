//! Implements rmcp's `ServerHandler` for an [`McpServer`].

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, GetPromptRequestParams,
    GetPromptResponse, Implementation, JsonObject, ListPromptsResult, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::limits::CallLimiter;
use super::{McpServer, Tool, ToolContext};
use crate::util::cancellation::CancellationToken;

/// Time allowed for a canceled call to release its resources before the process may exit.
const CLEANUP_TIMEOUT: Duration = Duration::from_millis(250);

pub(super) struct RequestHandler {
    pub server: Arc<McpServer>,
    pub limiter: CallLimiter,
    pub client_disconnected: tokio_util::sync::CancellationToken,
}

impl RequestHandler {
    /// Runs tool `index` as a local call. Returns `None` if the call needs the network.
    async fn attempt_locally(
        &self,
        index: usize,
        arguments: JsonObject,
        cancel: &CancellationToken,
    ) -> Option<CallToolResult> {
        let permit = self.limiter.acquire_permit(false).await.ok()?;
        let (server, tool_context) = (self.server.clone(), ToolContext::new(cancel.clone(), None));
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            server.tools[index].call_handler(arguments, tool_context)
        });
        task.await.ok().filter(|_| cancel.check_cancelled().is_ok())
    }
}

impl ServerHandler for RequestHandler {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        capabilities.prompts = (!self.server.prompts.is_empty()).then(Default::default);
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new(self.server.name, env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.server.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            self.server.tools.iter().map(Tool::to_definition).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (tools, received_at) = (&self.server.tools, Instant::now());
        let index = find_index_by_name("tool", &request.name, tools.iter().map(|tool| tool.name))?;
        let arguments = request.arguments.unwrap_or_default();
        let uses_network = tools[index].uses_network(&arguments);
        let interrupted = async {
            tokio::select! {
                () = context.ct.cancelled() => {}
                () = self.client_disconnected.cancelled(), if uses_network => {}
            }
            // rmcp drops this if it was the client that cancelled.
            anyhow!("stdin closed during this call; keep it open until the answer comes")
        };
        tokio::pin!(interrupted);
        if uses_network && tools[index].has_local_attempt && self.limiter.is_network_saturated() {
            let cancel = CancellationToken::for_call(received_at, true);
            let result = tokio::select! {
                result = self.attempt_locally(index, arguments.clone(), &cancel) => result,
                error = &mut interrupted => Some(tools[index].build_error_result(&error)),
            };
            cancel.cancel();
            if let Some(result) = result {
                return Ok(result.into());
            }
        }
        let permit = tokio::select! {
            biased;
            error = &mut interrupted => Err(error),
            permit = self.limiter.acquire_permit(uses_network) => permit,
        };
        let permit = match permit {
            Ok(permit) => permit,
            Err(error) => return Ok(tools[index].build_error_result(&error).into()),
        };
        let cancel = CancellationToken::for_call(received_at, false);
        let (progress_sender, mut progress_receiver) = tokio::sync::mpsc::unbounded_channel();
        let progress = context.meta.get_progress_token().map(|token| (token, progress_sender));
        let tool_context = ToolContext::new(cancel.clone(), progress);
        let server = self.server.clone();
        let mut task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            server.tools[index].call_handler(arguments, tool_context)
        });
        let error = loop {
            tokio::select! {
                biased;
                Some(notification) = progress_receiver.recv() => drop(context.peer.notify_progress(notification).await),
                result = &mut task => {
                    let result = result.unwrap_or_else(|error| tools[index].build_error_result(&error.into()));
                    return Ok(result.into());
                }
                error = &mut interrupted => break error,
            }
        };
        cancel.cancel();
        // Prevents a call that is still queued from starting.
        task.abort();
        let _ = tokio::time::timeout(CLEANUP_TIMEOUT, task).await;
        Ok(tools[index].build_error_result(&error).into())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        let prompts = self.server.prompts.iter().map(|prompt| prompt.definition.clone());
        Ok(ListPromptsResult::with_all_items(prompts.collect()))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        let prompts = &self.server.prompts;
        let names = prompts.iter().map(|prompt| prompt.definition.name.as_str());
        let index = find_index_by_name("prompt", &request.name, names)?;
        Ok(prompts[index].render_prompt(request.arguments.unwrap_or_default())?.into())
    }
}

fn find_index_by_name<'a>(
    kind: &str,
    requested_name: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Result<usize, ErrorData> {
    names.clone().position(|name| name == requested_name).ok_or_else(|| {
        let names: Vec<_> = names.collect();
        ErrorData::invalid_params(
            format!("no {kind} is named {requested_name:?}; there are {names:?}"),
            None,
        )
    })
}
