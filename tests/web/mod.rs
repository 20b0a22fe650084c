//! The web server, through its real binary, against sites on loopback.

mod addresses;
mod bad_input;
mod browser;
mod http;
mod mock;
mod pages;
mod samples;
mod search;
mod server;

use serde_json::Value;

use crate::support::Sandbox;
use crate::support::client::Client;
use mock::MockSite;

const NOTICE_HTML: &str = include_str!("../../fixtures/web/notice.html");

/// Creates a sandbox in which `site` is the only allowed host and replaces every search engine.
fn create_sandbox(site: &MockSite) -> Sandbox {
    let engines = ["MCP_DUCKDUCKGO_DOMAIN", "MCP_BING_DOMAIN", "MCP_BAIDU_DOMAIN"];
    let limits = ["MCP_RATE_LIMIT_SEARCH", "MCP_RATE_LIMIT_HTTP", "MCP_RATE_LIMIT_EXTRACT"];
    let sandbox = Sandbox::new().with_env("MCP_ALLOW_HOSTS", &site.host);
    let sandbox =
        engines.iter().fold(sandbox, |sandbox, name| sandbox.with_env(name, site.build_url("")));
    limits.iter().fold(sandbox, |sandbox, name| sandbox.with_env(name, 1000))
}

/// A running server and its sandbox.
struct WebServer {
    client: Client,
    home: Sandbox,
}

impl WebServer {
    fn from_site(site: &MockSite) -> WebServer {
        WebServer::start(create_sandbox(site))
    }

    fn start(home: Sandbox) -> WebServer {
        WebServer { client: home.start_server(&["web"]), home }
    }

    #[track_caller]
    fn call_tool(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.client.call_tool(tool, arguments);
        assert_eq!(result["success"], true);
        result
    }

    #[track_caller]
    fn call_tool_for_data(&mut self, tool: &str, arguments: Value) -> Value {
        self.call_tool(tool, arguments)["data"].take()
    }

    /// Asserts that the call fails with `kind`, and returns the message.
    #[track_caller]
    fn expect_error(&mut self, kind: &str, tool: &str, arguments: Value) -> String {
        let failure: Value =
            serde_json::from_str(&self.client.call_tool_expecting_error(tool, arguments)).unwrap();
        assert!(failure["success"] == false && failure["error"] == kind, "{failure}");
        expect_str(&failure["message"]).to_owned()
    }
}

#[track_caller]
fn expect_str(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

#[track_caller]
fn collect_field<'a>(list: &'a Value, name: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[name]).collect()
}

#[track_caller]
fn assert_contains(actual: impl ToString, expected: &str) {
    let actual = actual.to_string();
    assert!(actual.contains(expected), "{expected:?} is not in {actual}");
}
