//! SSRF protection: the policy for which hosts a tool may connect to. Performs no I/O.
//!
//! Prompt injection can make an agent fetch any URL, so by default only public addresses are
//! allowed, which excludes routers, LAN servers and cloud metadata services.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use anyhow::{Context, ensure};
use ipnet::IpNet;
use url::{Host, Url};

use crate::servers::web::error::{ErrorKind, Result, WebError};

const LOOPBACK: &str = "a loopback";
const PRIVATE: &str = "a private";
const RESERVED: &str = "a reserved";

/// The first network that contains an address classifies it. `None` means public.
const NETWORK_CLASSES: [(&str, Option<&str>); 27] = [
    ("0.0.0.0/8", Some("an unspecified")),
    ("10.0.0.0/8", Some(PRIVATE)),
    ("100.64.0.0/10", Some("a carrier-grade NAT")),
    ("127.0.0.0/8", Some(LOOPBACK)),
    ("168.63.129.16/32", Some("a cloud metadata")),
    ("169.254.0.0/16", Some("a link-local")),
    ("172.16.0.0/12", Some(PRIVATE)),
    ("192.0.0.0/24", Some(RESERVED)),
    ("192.0.2.0/24", Some(RESERVED)),
    ("192.88.99.0/24", Some(RESERVED)),
    ("192.168.0.0/16", Some(PRIVATE)),
    ("198.18.0.0/15", Some(RESERVED)),
    ("198.51.100.0/24", Some(RESERVED)),
    ("203.0.113.0/24", Some(RESERVED)),
    ("224.0.0.0/4", Some("a multicast")),
    ("240.0.0.0/4", Some(RESERVED)),
    ("0.0.0.0/0", None),
    ("::1/128", Some(LOOPBACK)),
    ("::ffff:0:0/96", Some("an IPv4-mapped")),
    ("fc00::/7", Some(PRIVATE)),
    ("fe80::/10", Some("a link-local")),
    ("2001::/23", Some(RESERVED)),
    ("2001:db8::/32", Some(RESERVED)),
    ("2002::/16", Some(RESERVED)),
    ("3fff::/20", Some(RESERVED)),
    ("2000::/3", None),
    ("::/0", Some(RESERVED)),
];

/// Domain suffixes that resolve only on a local network.
const LOCAL_DOMAINS: [&str; 6] =
    ["localhost", "local", "internal", "lan", "localdomain", "home.arpa"];

#[derive(Clone, Debug, Default)]
pub(crate) struct AddressPolicy {
    is_disabled: bool,
    allowed_networks: Vec<IpNet>,
    allowed_hosts: Vec<AllowedHost>,
}

#[derive(Clone, Debug)]
struct AllowedHost {
    name: String,
    includes_subdomains: bool,
    port: Option<u16>,
}

impl AddressPolicy {
    pub(crate) fn new_disabled() -> AddressPolicy {
        AddressPolicy { is_disabled: true, ..AddressPolicy::default() }
    }

    /// Returns the default policy plus `allowlist`, in the syntax of `MCP_ALLOW_HOSTS`.
    pub(crate) fn from_allowlist(allowlist: &str) -> anyhow::Result<AddressPolicy> {
        let mut policy = AddressPolicy::default();
        let entries = allowlist.split(|c: char| c.is_whitespace() || ",，;".contains(c));
        for entry in entries.filter(|entry| !entry.is_empty()) {
            match entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from)) {
                Ok(network) => policy.allowed_networks.push(network),
                Err(_) => policy.allowed_hosts.push(AllowedHost::parse(entry).ok().with_context(|| {
                    format!(
                        "MCP_ALLOW_HOSTS contains {entry:?}, which is not a host or network; write it \
                         like localhost:3000, *.bupt.edu.cn or 10.3.0.0/16"
                    )
                })?),
            }
        }
        Ok(policy)
    }

    /// Adds the host and port of `url` to the allowlist.
    pub(crate) fn allow_host(&mut self, url: &Url) {
        let (name, port) = (get_host_name(url).to_owned(), url.port_or_known_default());
        self.allowed_hosts.push(AllowedHost { name, includes_subdomains: false, port });
    }

    /// Whether `url` is allowed regardless of the address that its host resolves to.
    pub(crate) fn is_exempt(&self, url: &Url) -> bool {
        self.is_disabled || self.allowed_hosts.iter().any(|host| host.matches_url(url))
    }

    /// Fails unless `url` may be fetched from `address`, its literal or resolved IP address.
    pub(crate) fn check_address(&self, url: &Url, address: IpAddr) -> Result<()> {
        let is_allowlisted =
            self.allowed_networks.iter().any(|network| network.contains(&address.to_canonical()));
        let is_domain = matches!(url.host(), Some(Host::Domain(_)));
        match classify_non_public_address(address) {
            Some(_) if is_allowlisted || self.is_exempt(url) => Ok(()),
            Some(_) if is_domain && is_fake_ip(address) => self.check_unresolved_host(url),
            Some(class) if is_domain => {
                Err(build_refused_error(url, &format!("leads to {class} address")))
            }
            Some(class) => Err(build_refused_error(url, &format!("is {class} address"))),
            None => Ok(()),
        }
    }

    /// Checks a host name that a proxy will resolve, whose real address is unknown locally.
    pub(crate) fn check_unresolved_host(&self, url: &Url) -> Result<()> {
        let name = get_host_name(url);
        let is_local = !name.contains('.')
            || LOCAL_DOMAINS.iter().any(|domain| is_within_domain(name, domain));
        if is_local && !self.is_exempt(url) {
            Err(build_refused_error(url, "is a local name"))
        } else {
            Ok(())
        }
    }
}

impl AllowedHost {
    fn parse(entry: &str) -> anyhow::Result<AllowedHost> {
        let authority = entry.split_once("://").map_or(entry, |(_, rest)| rest);
        let domain = authority.strip_prefix("*.").or(authority.strip_prefix('.'));
        let authority = domain.unwrap_or(authority).trim_end_matches('/');
        ensure!(!authority.contains(['/', '*', '@', '"', '\'']));
        let url = Url::parse(&format!("http://{authority}"))?;
        let port = url.port().or(authority.ends_with(":80").then_some(80));
        Ok(AllowedHost {
            name: get_host_name(&url).to_owned(),
            includes_subdomains: domain.is_some(),
            port,
        })
    }

    fn matches_url(&self, url: &Url) -> bool {
        let name = get_host_name(url);
        (name == self.name || self.includes_subdomains && is_within_domain(name, &self.name))
            && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}

fn get_host_name(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

fn is_within_domain(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
}

fn classify_non_public_address(address: IpAddr) -> Option<&'static str> {
    static PARSED_NETWORKS: LazyLock<[(IpNet, Option<&str>); NETWORK_CLASSES.len()]> =
        LazyLock::new(|| {
            NETWORK_CLASSES
                .map(|(network, class)| (network.parse().expect("valid CIDR notation"), class))
        });
    let address = match address {
        // IPv6-only networks reach every IPv4 site through this NAT64 prefix.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        _ => address,
    };
    PARSED_NETWORKS.iter().find(|(network, _)| network.contains(&address))?.1
}

/// Fake-IP proxies such as Clash resolve every name into 198.18.0.0/15, and route by name.
fn is_fake_ip(address: IpAddr) -> bool {
    matches!(address, IpAddr::V4(v4) if matches!(v4.octets(), [198, 18 | 19, ..]))
}

fn build_refused_error(url: &Url, reason: &str) -> WebError {
    let (host, port) = (get_host_name(url), url.port().map_or_default(|port| format!(":{port}")));
    ErrorKind::AddressRefused.into_error(format!(
        "{host} {reason}; to reach it, the user can add {host}{port} to MCP_ALLOW_HOSTS"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(allowlist: &str, url: &str, address: &str) -> bool {
        let policy = AddressPolicy::from_allowlist(allowlist).unwrap();
        policy.check_address(&url.parse().unwrap(), address.parse().unwrap()).is_ok()
    }

    fn is_literal_allowed(host: &str) -> bool {
        let url = Url::parse(&format!("http://{host}/")).unwrap();
        is_allowed("", url.as_str(), get_host_name(&url).trim_matches(['[', ']']))
    }

    #[test]
    fn allows_only_public_addresses_in_any_notation() {
        let refused = "0.0.0.0 0 10.3.9.5 100.64.0.0 100.100.100.200 100.127.255.255 127.0.0.1 \
            127.1 2130706433 0x7f000001 0177.0.0.1 １２７。０。０。１ 168.63.129.16 169.254.169.254 \
            172.16.0.0 172.31.255.255 192.0.0.192 192.168.1.1 198.18.0.1 198.19.255.255 224.0.0.1 \
            240.0.0.1 255.255.255.255 [::] [::1] [::127.0.0.1] [::ffff:127.0.0.1] [::ffff:8.8.8.8] \
            [64:ff9b::10.0.0.1] [64:ff9b:1::1] [2001::1] [2001:db8::1] [2002:7f00:1::] [fc00::1] \
            [fd00:ec2::254] [fe80::1] [fec0::1] [ff02::1] example.com@10.0.0.1";
        for host in refused.split_whitespace() {
            assert!(!is_literal_allowed(host), "{host}");
        }
        let public = "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 \
            172.32.0.0 198.17.255.255 198.20.0.0 223.5.5.5 [2001:da8:215::1] [64:ff9b::8.8.8.8]";
        for host in public.split_whitespace() {
            assert!(is_literal_allowed(host), "{host}");
        }
    }

    #[test]
    fn checks_domain_by_resolved_address() {
        assert!(is_allowed("", "http://example.com", "1.1.1.1"));
        assert!(is_allowed("", "http://example.com", "198.18.0.7"));
        assert!(!is_allowed("", "http://nas.lan", "198.18.0.7"));
        assert!(!is_allowed("", "http://example.com", "169.254.169.254"));
        assert!(!is_allowed("", "http://example.com", "::1"));
    }

    #[test]
    fn allowlist_matches_only_listed_hosts() {
        let allowlist = "LocalHost:3000, *.bupt.edu.cn，10.3.0.0/16 http://nas/;::1 box:80";
        for (url, address, expected) in [
            ("http://localhost:3000", "127.0.0.1", true),
            ("http://localhost:3001", "127.0.0.1", false),
            ("https://my.bupt.edu.cn.", "10.9.9.9", true),
            ("https://bupt.edu.cn", "10.9.9.9", true),
            ("https://notbupt.edu.cn", "10.9.9.9", false),
            ("http://example.com", "10.3.1.1", true),
            ("http://10.4.0.1", "10.4.0.1", false),
            ("http://nas:5000", "192.168.1.2", true),
            ("http://a.nas", "192.168.1.2", false),
            ("http://[::1]:9", "::1", true),
            ("http://box", "10.9.9.9", true),
            ("http://box:81", "10.9.9.9", false),
        ] {
            assert_eq!(is_allowed(allowlist, url, address), expected, "{url}");
        }
        for invalid_entry in ["*", "10.0.0.0/33", "a:b", "host/path", "\"localhost\""] {
            assert!(AddressPolicy::from_allowlist(invalid_entry).is_err(), "{invalid_entry}");
        }
    }

    #[test]
    fn rejects_unresolved_local_names() {
        let is_accepted = |host: &str| {
            AddressPolicy::default()
                .check_unresolved_host(&format!("http://{host}").parse().unwrap())
                .is_ok()
        };
        assert!(is_accepted("example.com") && is_accepted("a.milan"));
        for host in ["router", "router.", "a.localhost", "metadata.google.internal", "nas.local"] {
            assert!(!is_accepted(host), "{host}");
        }
    }
}
