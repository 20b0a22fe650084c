//! `sync` and `forget` tests, running the binary against forums on loopback.

mod alerts;
mod completeness;
mod coverage;
mod fixture;
mod forget;
mod full;
mod guest;
mod history;
mod installation;
mod large;
mod marks;
mod recent;
mod saved;
mod simulation;
mod thread;
mod watch;
