//! Login, and the session's storage in the keyring.

pub(crate) mod account;
pub(crate) mod keyring;
pub(crate) mod session;
