//! Which addresses a rule may reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// How far a request may go, which depends on how its host was allowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AddressScope {
    /// A wildcard matched, so anyone may control the name: public addresses only.
    Public,
    /// A package manager is being watched. Its mirror may be private or local, but is never a
    /// cloud's metadata service.
    Learning,
    /// The host was named exactly, and may be a company's mirror or a local one.
    Named,
}

impl AddressScope {
    pub fn admits(self, address: IpAddr) -> bool {
        match (self, address.to_canonical()) {
            (AddressScope::Public, _) => is_public(address),
            (AddressScope::Learning, IpAddr::V4(address)) => !address.is_link_local(),
            (AddressScope::Learning, IpAddr::V6(address)) => {
                !address.is_unicast_link_local() && !matches!(address.segments(), [0xfd00, 0xec2, ..])
            }
            (AddressScope::Named, _) => true,
        }
    }
}

/// Outside every range that is private, loopback, link-local or otherwise special.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let special = matches!(
        address.octets(),
        [0, ..]                  // this network
        | [100, 64..=127, ..]    // carrier-grade NAT, and some clouds' metadata
        | [168, 63, 129, 16]     // Azure's host agent
        | [192, 0, 0, _]         // protocol assignments
        | [192, 88, 99, _]       // 6to4 relays
        | [198, 18..=19, ..]     // benchmarking
        | [224..=255, ..] // multicast, reserved and broadcast
    );
    !(special
        || address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| is_public_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address inside them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn learning_reaches_a_private_mirror_but_nothing_link_local() {
        let admitted =
            ["10.0.0.1", "::1", "169.254.169.254", "::ffff:169.254.0.1", "fe80::1", "fd00:ec2::254"]
                .map(|address| AddressScope::Learning.admits(address.parse().unwrap()));
        assert_eq!(admitted, [true, true, false, false, false, false]);
    }

    #[test]
    fn a_wildcard_reaches_public_addresses_only() {
        let inner = "0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.1 127.9.9.9 168.63.129.16 169.254.169.254 \
            172.16.0.1 172.31.255.255 192.0.0.192 192.168.1.1 198.18.0.1 224.0.0.1 255.255.255.255 \
            :: ::1 ::ffff:10.0.0.1 ::127.0.0.1 fe80::1 fec0::1 fd00:ec2::254 ff02::1 \
            64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1";
        for address in inner.split_whitespace() {
            assert!(!AddressScope::Public.admits(address.parse().unwrap()), "{address}");
            assert!(AddressScope::Named.admits(address.parse().unwrap()), "{address}");
        }
        for address in "1.2.3.4 100.128.0.1 172.32.0.1 ::ffff:1.2.3.4 64:ff9b::102:304 2a00::1".split(' ') {
            assert!(AddressScope::Public.admits(address.parse().unwrap()), "{address}");
        }
    }
}
