//! Host names, parsed once. Rules, look-ups, certificates and the upstream request all use the
//! parsed form, so no two of them can read one name differently.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 253;
const WEB_PORTS: [u16; 2] = [80, 443];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TargetHost {
    /// Lower-case ASCII, with no final dot.
    Name(String),
    Address(IpAddr),
}

impl TargetHost {
    /// Without the brackets of an IPv6 address, as a resolver or a certificate wants it.
    pub fn bare(&self) -> String {
        match self {
            TargetHost::Name(name) => name.clone(),
            TargetHost::Address(address) => address.to_string(),
        }
    }

    pub fn is_loopback(&self) -> bool {
        match self {
            TargetHost::Name(name) => name == "localhost" || name.ends_with(".localhost"),
            TargetHost::Address(address) => address.is_loopback(),
        }
    }
}

impl FromStr for TargetHost {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{}` is not a host name", format!("{text:.80}").escape_debug());
        // The URL parser would drop or decode these, and so accept what a resolver reads otherwise.
        if text.len() > 4 * MAX_NAME_BYTES || text.contains(|c: char| c == '%' || c.is_control()) {
            return Err(invalid());
        }
        match url::Host::parse(text.strip_suffix('.').unwrap_or(text)).map_err(|_| invalid())? {
            url::Host::Ipv4(address) => Ok(TargetHost::Address(address.into())),
            url::Host::Ipv6(address) => Ok(TargetHost::Address(address.to_canonical())),
            url::Host::Domain(name) if name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label) => {
                Ok(TargetHost::Name(name))
            }
            url::Host::Domain(_) => Err(invalid()),
        }
    }
}

fn is_label(label: &str) -> bool {
    (1..=63).contains(&label.len()) && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
}

impl fmt::Display for TargetHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TargetHost::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
            _ => f.write_str(&self.bare()),
        }
    }
}

/// Where a request goes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub host: TargetHost,
    pub port: u16,
}

impl Target {
    /// From `host` or `host:port`.
    pub fn parse(authority: &str, default_port: u16) -> Result<Self, String> {
        let (host, port) = split_port(authority)?;
        Ok(Self { host: host.parse()?, port: port.unwrap_or(default_port) })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn split_port(authority: &str) -> Result<(&str, Option<u16>), String> {
    match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => match port.parse() {
            Ok(number @ 1..) if !port.starts_with('+') => Ok((host, Some(number))),
            _ => Err(format!("`{}` is not a port", format!("{port:.20}").escape_debug())),
        },
        _ => Ok((authority, None)),
    }
}

/// The `host` of a rule. With no port it stands for ports 80 and 443.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    pub hosts: Hosts,
    pub port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hosts {
    Exactly(TargetHost),
    /// `*.example.com`: names at any depth under it, but not `example.com` itself.
    Under(String),
    /// `*`
    Any,
}

impl HostPattern {
    /// The narrowest pattern for a target, as a person would write it.
    pub fn naming(target: &Target) -> Self {
        let port = Some(target.port).filter(|port| !WEB_PORTS.contains(port));
        Self { hosts: Hosts::Exactly(target.host.clone()), port }
    }

    pub fn is_exact(&self) -> bool {
        matches!(self.hosts, Hosts::Exactly(_))
    }

    /// Whether it reaches all that `other` does. No wildcard includes an exact name, which may be private.
    pub fn includes(&self, other: &Self) -> bool {
        (self.port == other.port || self.port.is_none() && other.port.is_some_and(|p| WEB_PORTS.contains(&p)))
            && match (&self.hosts, &other.hosts) {
                (Hosts::Any, Hosts::Under(_)) => true,
                (Hosts::Under(ours), Hosts::Under(theirs)) => {
                    format!(".{theirs}").ends_with(&format!(".{ours}"))
                }
                (ours, theirs) => ours == theirs,
            }
    }

    pub fn matches(&self, target: &Target) -> bool {
        self.port.map_or(WEB_PORTS.contains(&target.port), |port| port == target.port)
            && match (&self.hosts, &target.host) {
                (Hosts::Any, _) => true,
                (Hosts::Exactly(named), host) => named == host,
                (Hosts::Under(parent), TargetHost::Name(name)) => {
                    name.strip_suffix(parent).is_some_and(|front| front.ends_with('.'))
                }
                (Hosts::Under(_), TargetHost::Address(_)) => false,
            }
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let advise = |problem: &str| {
            format!("{problem}; write \"example.com\", \"example.com:8443\" or \"*.example.com\"")
        };
        if text.contains(['/', '@']) {
            // Not quoted, since a pasted URL may hold a password.
            return Err(advise("a rule names a host, with no scheme or user, and its paths go in `paths`"));
        }
        let (host, port) = split_port(text.trim()).map_err(|problem| advise(&problem))?;
        let parse = |host: &str| host.parse::<TargetHost>().map_err(|problem| advise(&problem));
        let hosts = match host.strip_prefix("*.").map(parse).transpose()? {
            Some(TargetHost::Name(parent)) => Hosts::Under(parent),
            Some(TargetHost::Address(_)) => return Err(advise("an address cannot have a wildcard")),
            None if host == "*" => Hosts::Any,
            None => Hosts::Exactly(parse(host)?),
        };
        Ok(Self { hosts, port })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::Exactly(host) => write!(f, "{host}")?,
            Hosts::Under(parent) => write!(f, "*.{parent}")?,
            Hosts::Any => f.write_str("*")?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_has_one_spelling() {
        for (text, parsed) in [
            ("Example.COM.", "example.com:443"),
            ("bücher.example:8443", "xn--bcher-kva.example:8443"),
            ("2130706433", "127.0.0.1:443"),
            ("0x7f.1:80", "127.0.0.1:80"),
            ("[::ffff:127.0.0.1]", "127.0.0.1:443"),
            ("[0::1]:81", "[::1]:81"),
        ] {
            assert_eq!(Target::parse(text, 443).unwrap().to_string(), parsed);
        }
    }

    #[test]
    fn ambiguous_names_are_refused() {
        for text in [
            "",
            "a.test\0.example.com",
            "a.test%00.example.com",
            "ex%61mple.com",
            "exam\tple.com",
            "user@example.com",
            "a.test#.example.com",
            "a.test\\.example.com",
            "a..example.com",
            "example.com..",
            "*.example.com",
            "example.com:",
            "example.com:0",
            "example.com:+80",
            "example.com:65536",
            "::1",
            "[fe80::1%eth0]",
        ] {
            assert!(Target::parse(text, 443).is_err(), "{text:?}");
        }
    }

    #[test]
    fn patterns_match_whole_labels_and_their_own_ports() {
        for (pattern, target, matches) in [
            ("example.com", "example.com:443", true),
            ("example.com", "example.com:80", true),
            ("example.com", "example.com:22", false),
            ("example.com", "www.example.com", false),
            ("example.com:8443", "example.com:443", false),
            ("*.example.com", "a.b.example.com", true),
            ("*.example.com", "example.com", false),
            ("*.example.com", "badexample.com", false),
            ("*.example.com", "a.example.com.test", false),
            ("*", "example.com", true),
            ("*", "example.com:22", false),
        ] {
            let found = pattern.parse::<HostPattern>().unwrap().matches(&Target::parse(target, 443).unwrap());
            assert_eq!(found, matches, "{pattern} against {target}");
        }
    }

    #[test]
    fn whatever_parses_reads_back_the_same() {
        let parts = ["a", "B", "1", "0x7f", ".", ".", ":", "[", "]", "::", "-", "é", "。", "*", "%", "80"];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(1..7)).map(|_| parts[random.usize(..parts.len())]).collect();
            if let Ok(target) = Target::parse(&text, 443) {
                assert_eq!(Target::parse(&target.to_string(), 1).as_ref(), Ok(&target), "{text}");
                assert!(HostPattern::naming(&target).matches(&target), "{text}");
            }
        }
    }
}
