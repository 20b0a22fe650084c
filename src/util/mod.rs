//! Plumbing that is not specific to the forum, shared by all three servers.

pub mod cancellation;
pub mod check;
pub(crate) mod env;
pub(crate) mod file_lock;
pub(crate) mod fs;
pub(crate) mod http;
pub(crate) mod logging;
pub mod schema;

/// Returns a configuration with a fixed seed, so that a property test is repeatable.
#[cfg(test)]
pub(crate) fn build_proptest_config(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
