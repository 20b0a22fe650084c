//! Applies the `AddressPolicy` in ureq's resolver, so the checked address is the one connected to.

use std::net::IpAddr;
use std::time::Duration;

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;
use url::{Host, Url};

use super::AddressPolicy;
use crate::servers::web::error::Result;

#[derive(Debug)]
pub(crate) struct FilteringResolver(pub AddressPolicy);

impl Resolver for FilteringResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let resolved = DefaultResolver::default().resolve(uri, config, timeout)?;
        // The proxy is user-configured. A target at its address fails `check_proxied_target`.
        if config.proxy().is_some_and(|proxy| proxy.uri() == uri) {
            return Ok(resolved);
        }
        let url = Url::parse(&uri.to_string()).map_err(|_| ureq::Error::HostNotFound)?;
        let (mut permitted, mut policy_error) = (self.empty(), None);
        for address in &resolved {
            match self.0.check_address(&url, address.ip()) {
                Ok(()) => permitted.push(*address),
                Err(error) => policy_error = Some(error),
            }
        }
        match policy_error {
            Some(error) if permitted.is_empty() => Err(ureq::Error::Other(error.into())),
            _ => Ok(permitted),
        }
    }
}

/// A proxy resolves `url` itself and may use any of its addresses, so all must be allowed.
pub(crate) fn check_proxied_target(
    policy: &AddressPolicy,
    url: &Url,
    uri: &Uri,
    config: &Config,
    timeout: Duration,
) -> Result<()> {
    let addresses: Vec<IpAddr> = match url.host() {
        _ if policy.is_exempt(url) => return Ok(()),
        Some(Host::Ipv4(address)) => vec![address.into()],
        Some(Host::Ipv6(address)) => vec![address.into()],
        _ => {
            let timeout = NextTimeout { after: timeout.into(), ..NextTimeout::default() };
            match DefaultResolver::default().resolve(uri, config, timeout) {
                Ok(resolved) => resolved.iter().map(|address| address.ip()).collect(),
                Err(_) => return policy.check_unresolved_host(url),
            }
        }
    };
    addresses.into_iter().try_for_each(|address| policy.check_address(url, address))
}
