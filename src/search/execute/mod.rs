//! Query execution: candidate generation, scoring or sorting, top-k collection and verification.

mod bm25;
mod candidates;
mod collector;
mod coverage;
mod enumerate;
mod executor;
mod fusion;
mod page;
mod postings_cursor;
mod rerank;
mod scorer;
mod sort_by_field;
mod tiers;
mod verifier;

pub use enumerate::{ThreadMatch, find_matching_threads};
pub use page::execute_search;
