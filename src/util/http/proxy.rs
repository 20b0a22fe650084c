//! Finding the user's proxy: in the environment, or else in the settings of Windows or macOS.

use proxy_cfg::ProxyConfig;
use ureq::Proxy;

const LOOPBACK_HOSTS: [&str; 3] = ["localhost", "127.*", "[::1]"];

/// Returns the proxy for HTTPS requests, with the hosts that bypass it.
pub(crate) fn find_proxy() -> Option<Proxy> {
    // ureq also reads a single proxy from the Windows registry, but no per-scheme list.
    Proxy::try_from_env().or_else(|| {
        let no_proxy =
            ["NO_PROXY", "no_proxy"].into_iter().find_map(|name| std::env::var(name).ok());
        convert_system_proxy(&proxy_cfg::get_proxy_config().ok()??, &no_proxy.unwrap_or_default())
    })
}

/// Loopback, the system's exceptions and the comma-separated `no_proxy` bypass the result.
fn convert_system_proxy(config: &ProxyConfig, no_proxy: &str) -> Option<Proxy> {
    let proxy = Proxy::new(config.proxies.get("https").or(config.proxies.get("*"))?).ok()?;
    let builder = Proxy::builder(proxy.protocol()).host(proxy.host()).port(proxy.port());
    (config.whitelist.iter().map(String::as_str))
        .chain(no_proxy.split(',').map(str::trim))
        .chain(LOOPBACK_HOSTS)
        .fold(builder, |builder, host| builder.no_proxy(host))
        .build()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_config(scheme: &str) -> ProxyConfig {
        let mut config = ProxyConfig::default();
        config.proxies.insert(scheme.into(), "proxy.example:7890".into());
        config.whitelist.insert("*.campus.example".into());
        config
    }

    #[test]
    fn system_proxy_is_selected_by_scheme() {
        for scheme in ["https", "*"] {
            let proxy = convert_system_proxy(&build_config(scheme), "").unwrap();
            assert_eq!((proxy.host(), proxy.port()), ("proxy.example", 7890));
        }
        assert!(convert_system_proxy(&build_config("ftp"), "").is_none());
    }

    #[test]
    fn exceptions_and_loopback_bypass_the_system_proxy() {
        let proxy = convert_system_proxy(&build_config("https"), "a.example, b.example").unwrap();
        let is_bypassed = |host| proxy.is_no_proxy(&format!("https://{host}/").parse().unwrap());
        for host in ["bbs.campus.example", "b.example", "localhost", "127.0.0.1:8", "[::1]"] {
            assert!(is_bypassed(host), "{host}");
        }
        assert!(!is_bypassed("forum.example"));
    }
}
