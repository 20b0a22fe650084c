//! MCP runtime over STDIO, shared by all three servers. Only this module uses rmcp and tokio.
//!
//! Tools are blocking functions. Schemas are generated from their argument and result types, and
//! descriptions from the doc comments on the fields.
//!
//! ```no_run
//! use byr_mcp::mcp::runtime::{McpServer, Tool, ToolContext};
//!
//! #[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
//! struct Count {
//!     /// The number of items.
//!     #[schemars(range(max = 100))]
//!     count: u32,
//! }
//!
//! let double = |input: Count, _: &ToolContext| Ok(Count { count: input.count * 2 });
//! McpServer::new("arithmetic", "Does arithmetic.")
//!     .with_tool(Tool::new("double", "Double", "Doubles a count.", double))
//!     .serve_stdio()?;
//! # anyhow::Ok(())
//! ```

mod arguments;
mod batch;
mod call;
mod handler;
mod input;
mod limits;
mod prompt;
mod schema;
mod session;
mod tool;
mod transport;

use std::sync::Arc;
use std::time::Duration;

pub use arguments::{InvalidArgumentsError, NoArguments};
pub use call::ToolContext;
pub use input::InvalidInputPolicy;
pub use prompt::Prompt;
pub use schema::{generate_input_schema, generate_output_schema};
pub use tool::Tool;

pub struct McpServer {
    name: &'static str,
    instructions: String,
    tools: Vec<Tool>,
    prompts: Vec<Prompt>,
    invalid_input_policy: InvalidInputPolicy,
    max_running_network_calls: usize,
    network_idle_time: Arc<dyn Fn() -> Duration + Send + Sync>,
}

impl McpServer {
    pub fn new(name: &'static str, instructions: impl Into<String>) -> McpServer {
        McpServer {
            name,
            instructions: instructions.into(),
            tools: Vec::new(),
            prompts: Vec::new(),
            invalid_input_policy: InvalidInputPolicy::default(),
            max_running_network_calls: limits::DEFAULT_MAX_RUNNING_NETWORK_CALLS,
            network_idle_time: Arc::new(|| Duration::MAX),
        }
    }

    /// Tools are listed in the order in which they are added.
    pub fn with_tool(mut self, tool: Tool) -> McpServer {
        self.tools.push(tool);
        self
    }

    pub fn with_prompt(mut self, prompt: Prompt) -> McpServer {
        self.prompts.push(prompt);
        self
    }

    pub fn with_invalid_input_policy(mut self, policy: InvalidInputPolicy) -> McpServer {
        self.invalid_input_policy = policy;
        self
    }

    /// Further network calls are queued. Local calls have a queue of their own.
    pub fn limit_network_calls(mut self, max_running_calls: usize) -> McpServer {
        self.max_running_network_calls = max_running_calls;
        self
    }

    /// `get_idle_time` returns the time since the last network activity, so that after piped
    /// input a slow call that is progressing is not canceled as stalled.
    pub fn with_network_idle_time(
        mut self,
        get_idle_time: impl Fn() -> Duration + Send + Sync + 'static,
    ) -> McpServer {
        self.network_idle_time = Arc::new(get_idle_time);
        self
    }

    /// Returns the `tools` array of the `tools/list` response.
    pub fn list_tools(&self) -> serde_json::Value {
        serde_json::json!(self.tools.iter().map(Tool::to_definition).collect::<Vec<_>>())
    }

    /// Serves until EOF on stdin. The caller should then exit, because a stalled call is left
    /// running.
    pub fn serve_stdio(self) -> anyhow::Result<()> {
        self.serve_streams(std::io::stdin().lock(), std::io::stdout())
    }

    /// Like [`McpServer::serve_stdio`], on the streams `input` and `output`.
    pub fn serve_streams(
        self,
        input: impl std::io::BufRead,
        output: impl std::io::Write + Send + 'static,
    ) -> anyhow::Result<()> {
        session::run_session(self, input, Box::new(output))
    }
}
