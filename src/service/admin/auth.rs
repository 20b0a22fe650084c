//! The forum session: login, status and logout.

use anyhow::Result;

use crate::forum::RequestContext;
pub use crate::forum::{
    AccountStatus, LogoutResult, SESSION_COOKIE_ENV_VAR, SessionSource, get_default_state_directory,
};
use crate::service::Service;
use crate::util::cancellation::CancellationToken;

impl Service {
    /// Calls `read_credentials` for the user id and password only if a login can be attempted.
    pub fn log_in(
        &self,
        cancel: &CancellationToken,
        read_credentials: impl FnOnce() -> Result<(String, String)>,
    ) -> Result<AccountStatus> {
        self.forum.prepare_login(cancel)?;
        let (user, password) = read_credentials()?;
        Ok(self.forum.login(cancel, &user, &password)?)
    }

    pub fn fetch_account_status(&self, cancel: &CancellationToken) -> Result<AccountStatus> {
        Ok(self.forum.fetch_account_status(RequestContext::for_agent(cancel))?)
    }

    pub fn log_out(&self, cancel: &CancellationToken) -> Result<LogoutResult> {
        Ok(self.forum.logout(cancel)?)
    }
}
