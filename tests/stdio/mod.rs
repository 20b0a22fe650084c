//! Tests of the shared MCP runtime, on a server with test tools.

mod arguments;
mod batches;
mod lifecycle;
mod limits;
mod protocol;
mod test_server;
