//! HTTP requests to the forum: retries, redirects and robots.txt.

pub(crate) mod client;
pub(crate) mod request;
pub(crate) mod robots;
pub(crate) mod transport;
