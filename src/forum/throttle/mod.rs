//! The rate limiter and the circuit breaker, shared by all processes.

pub(crate) mod circuit_breaker;
pub(crate) mod rate_limiter;
pub(crate) mod state_file;
