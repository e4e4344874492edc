//! Which hosts and addresses a model's URL may lead to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::Url;

const PRIVATE_V4: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    // Azure's platform endpoint, which sits in public space.
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

/// The host of `host:port`, without an IPv6 address's brackets.
pub fn host_of(authority: &str) -> &str {
    let host = authority
        .rsplit_once(':')
        .filter(|(_, port)| !port.contains(']'))
        .map_or(authority, |(host, _)| host);
    host.trim_start_matches('[').trim_end_matches([']', '.'])
}

pub fn is_loopback(authority: &str) -> bool {
    let host = host_of(authority);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let within = |(network, bits): &([u8; 4], u32)| {
        (address.to_bits() ^ u32::from_be_bytes(*network)) >> (32 - bits) == 0
    };
    !PRIVATE_V4.iter().any(within)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let carried =
        |high: u16, low: u16| is_public_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // NAT64 and 6to4 each lead to the IPv4 address inside them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => carried(high, low),
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// Whether a URL's host is `example.com`, under `*.example.com`, or anything for `*`. A port may follow.
pub fn matches(pattern: &str, url: &Url) -> bool {
    let split = pattern.rsplit_once(':').and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
    let (wanted, port) = split.unwrap_or((pattern, None));
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let canonical = |name: &str| url::Host::parse(name).map(|host| host.to_string()).ok();
    let host_matches = match wanted.strip_prefix("*.") {
        Some(domain) => canonical(domain)
            .and_then(|domain| host.strip_suffix(&domain))
            .is_some_and(|sub| sub.ends_with('.')),
        None => wanted == "*" || canonical(wanted).is_some_and(|wanted| wanted == host),
    };
    host_matches && port.is_none_or(|port: u16| url.port_or_known_default() == Some(port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_ranges_are_told_from_their_public_neighbours() {
        let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.0.1 169.254.169.254 100.64.0.1 255.255.255.255 \
            ::1 :: fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::7f00:1 2002:a00:1:: 2001:db8::1";
        let public =
            "1.1.1.1 172.32.0.1 100.128.0.1 192.169.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split(' ') {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn hosts_match_by_whole_labels() {
        let allowed = |pattern, url| matches(pattern, &Url::parse(url).unwrap());
        assert!(allowed("Example.com", "https://EXAMPLE.com./a"));
        assert!(allowed("*.example.com", "https://a.b.example.com"));
        assert!(allowed("example.com:8443", "https://example.com:8443"));
        assert!(!allowed("example.com:8443", "https://example.com"));
        assert!(!allowed("*.example.com", "https://badexample.com"));
        assert!(!allowed("example.com", "https://example.com.evil.test"));
        assert!(!allowed("example.com", "https://example.com@evil.test"));
    }
}
