//! `doctor`: runs all checks and builds one report that is safe to share.

use anyhow::Result;
use serde::Serialize;

use crate::forum::Error;
use crate::service::Service;
use crate::store::recovery::verify::HealthReport;
use crate::util::cancellation::CancellationToken;
use crate::util::check::{CheckResult, CheckStatus};

#[derive(Debug, Serialize)]
pub struct DoctorReport {
    pub version: &'static str,
    pub platform: String,
    /// Whether no check failed.
    pub ok: bool,
    #[serde(flatten)]
    pub health: HealthReport,
}

impl Service {
    /// Runs the local checks. Sends no request.
    pub fn run_diagnostics(&self, cancel: &CancellationToken) -> DoctorReport {
        let backoff = self
            .forum
            .get_active_backoff()
            .map(|backoff| Error::BackoffActive(backoff).to_string());
        self.build_doctor_report(
            cancel,
            backoff.map(|backoff| CheckResult::new("forum", CheckStatus::Warning, backoff)),
        )
    }

    /// Runs the local checks, and requests each forum endpoint once.
    pub fn run_live_diagnostics(&self, cancel: &CancellationToken) -> Result<DoctorReport> {
        let probes = self
            .forum
            .probe_endpoints(cancel)
            .unwrap_or_else(|error| vec![CheckResult::new("forum", CheckStatus::Failed, error)]);
        cancel.check_cancelled()?;
        Ok(self.build_doctor_report(cancel, probes))
    }

    fn build_doctor_report(
        &self,
        cancel: &CancellationToken,
        forum_checks: impl IntoIterator<Item = CheckResult>,
    ) -> DoctorReport {
        let mut health = self.store.check_health();
        let checks = &mut health.checks;
        let synonym_errors = self.get_synonyms().1.into_iter();
        checks.extend(
            synonym_errors.map(|note| CheckResult::new("vocabulary", CheckStatus::Warning, note)),
        );
        checks.push(self.forum.check_keyring(cancel));
        checks.extend(forum_checks);
        let home = dirs::home_dir().filter(|home| home.parent().is_some());
        let homes = home.iter().filter_map(|home| home.canonicalize().ok()).chain(home.clone());
        for home in homes {
            let home = home.components().as_path().to_string_lossy();
            checks.iter_mut().for_each(|check| check.detail = check.detail.replace(&*home, "~"));
        }
        DoctorReport {
            version: env!("CARGO_PKG_VERSION"),
            platform: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
            ok: checks.iter().all(|check| check.status != CheckStatus::Failed),
            health,
        }
    }
}
