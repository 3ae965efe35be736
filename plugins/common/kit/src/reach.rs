//! Who can open a session's link, and the service that widens that to the local network.

use crate::relay_locator::RELAY_PREFIX;
use madake_module::{Reply, interface};
use madake_world::roles::Role;
use serde::Serialize;
use std::net::IpAddr;

/// From where a link can be opened, going by its addresses. A firewall may still be in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    /// The link leads to loopback.
    Computer,
    /// The link leads to a private address.
    Network,
    /// The link leads to a name or a public address.
    Address,
    /// The link leads to a Zenoh router.
    Relay,
    /// The link leads to a relay's web port.
    #[serde(rename = "relay")]
    WebRelay,
}

impl Reach {
    /// Judges a link that a participant has given out.
    pub fn of(link: &str) -> Self {
        let (url, parameters) = link.split_once('#').unwrap_or((link, ""));
        let authority = url.split('/').nth(2).unwrap_or_default();
        let host = authority
            .rsplit_once(':')
            .filter(|(_, port)| !port.ends_with(']'))
            .map_or(authority, |(host, _)| host);
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            _ if parameters.contains(RELAY_PREFIX) => Self::Relay,
            Ok(ip) if ip.is_loopback() => Self::Computer,
            Err(_) if host == "localhost" => Self::Computer,
            _ if parameters.split('&').any(|field| field == "relay=1") => Self::WebRelay,
            Ok(IpAddr::V4(ip)) if ip.is_private() || ip.is_link_local() => Self::Network,
            Ok(IpAddr::V6(ip)) if ip.is_unique_local() => Self::Network,
            _ => Self::Address,
        }
    }

    /// A sentence for the user.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Computer => "This link works only on this computer.",
            Self::Network => "This link works on this local network, and not from the Internet.",
            Self::Address => "This link works for anyone who can reach the address in it.",
            Self::Relay => "This link works in Madake itself, for anyone who can reach its relay.",
            Self::WebRelay => {
                "This link works for anyone who can reach its relay, in a browser too."
            }
        }
    }
}

/// The role that a link gives its holder.
pub fn role_of_link(link: &str) -> Role {
    if link.split(['#', '&']).any(|field| field.starts_with("viewer=")) {
        Role::Viewer
    } else {
        Role::Editor
    }
}

interface! {
    /// Opens a running session to the local network. Only a native participant has this service.
    pub struct LanAccess = "lan-access/1";
    pub trait LanAccessProvider {
        /// Moves a participant that is on loopback to its address on the local network. Links that
        /// are made after the reply lead there.
        fn open(&mut self, done: Reply<()>) -> Result<()>;
    }
}

#[cfg(test)]
mod tests {
    use super::Reach;

    #[test]
    fn a_link_is_judged_by_its_host_and_its_relays() {
        for (link, reach) in [
            ("http://127.0.0.1:4000/a.bar#via=127.0.0.1:4000", Reach::Computer),
            ("http://[::1]/a.bar", Reach::Computer),
            ("http://localhost:1/a.bar", Reach::Computer),
            ("http://192.168.1.4:4000/a.bar", Reach::Network),
            ("http://[fd00::4]:4000/a.bar", Reach::Network),
            ("https://example.org/a.bar", Reach::Address),
            ("https://example.org/b/a.bar#relay=1&via=10.0.0.1:1", Reach::WebRelay),
            ("http://127.0.0.1:4000/a.bar#via=tcp/example.org:7447", Reach::Relay),
        ] {
            assert_eq!(Reach::of(link), reach, "{link}");
        }
    }
}
