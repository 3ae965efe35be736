//! Limits on the downloads that somebody else's word causes.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use url::{Host, Origin, Url};

/// From where an address can be reached.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Machine,
    Link,
    Beyond,
}

impl Scope {
    fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            // Connecting to 0.0.0.0 or :: reaches this machine.
            IpAddr::V4(ip) if ip.is_loopback() || ip.octets()[0] == 0 => Self::Machine,
            IpAddr::V6(ip) if ip.is_loopback() || ip.is_unspecified() => Self::Machine,
            IpAddr::V4(ip) if ip.is_link_local() => Self::Link,
            IpAddr::V6(ip) if ip.is_unicast_link_local() => Self::Link,
            _ => Self::Beyond,
        }
    }

    /// None for a file, which the local user has chosen.
    fn of_link(link: &Url) -> Option<Self> {
        (link.scheme() != "file").then(|| match link.host() {
            Some(Host::Ipv4(ip)) => Self::of(ip.into()),
            Some(Host::Ipv6(ip)) => Self::of(ip.into()),
            Some(Host::Domain("localhost")) => Self::Machine,
            _ => Self::Beyond,
        })
    }
}

impl crate::Link {
    /// Whether a contact may have this address: a loopback or link-local one only if the link's
    /// own is.
    pub fn may_lead_to(&self, contact: IpAddr) -> bool {
        Scope::of_link(&self.url)
            .is_none_or(|own| [own, Scope::Beyond].contains(&Scope::of(contact)))
    }
}

/// Keeps downloads from loopback and link-local addresses, unless the session itself is there, and
/// bounds their total size. Clones share that allowance.
#[derive(Clone)]
pub struct Leash {
    session: Scope,
    typed: Vec<Origin>,
    allowance: Arc<AtomicU64>,
}

impl Leash {
    /// For a session on this interface, which may download so many bytes.
    pub fn new(interface: IpAddr, allowance: u64) -> Self {
        Self {
            session: Scope::of(interface),
            typed: Vec::new(),
            allowance: Arc::new(allowance.into()),
        }
    }

    /// For a session that was opened from `link`. One from elsewhere is not on this machine or link
    /// just because it names no contact there, or a false one.
    pub fn opened_from(mut self, link: &Url) -> Self {
        if Scope::of_link(link).is_some_and(|origin| origin != self.session) {
            self.session = Scope::Beyond;
        }
        self.allowing(link)
    }

    /// Also allows the server of a URL that the local user has given.
    pub fn allowing(mut self, typed: &Url) -> Self {
        self.typed.push(typed.origin());
        self
    }

    /// The addresses at which `url` may be contacted. Use no others: a name can be made to resolve
    /// differently the next time. There are none for a name that only a proxy can resolve.
    pub(crate) fn addresses(&self, url: &Url) -> Result<Vec<SocketAddr>, String> {
        let addresses = url.socket_addrs(|| None).unwrap_or_default();
        let is_barred = |address: &&SocketAddr| {
            ![Scope::Beyond, self.session].contains(&Scope::of(address.ip()))
        };
        match addresses.iter().find(is_barred).filter(|_| !self.typed.contains(&url.origin())) {
            Some(barred) => Err(format!(
                "it leads to {}, a local address that this session is not on",
                barred.ip()
            )),
            None => Ok(addresses),
        }
    }

    pub(crate) fn spend(&self, bytes: usize) -> Result<(), String> {
        let left = self.allowance.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
            left.checked_sub(bytes as u64)
        });
        left.map(drop).map_err(|_| {
            "this session has downloaded all that the setting bundles.allowance permits".into()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ON_THE_MACHINE: [&str; 8] = [
        "127.0.0.1",
        "127.9.9.9:81",
        "localhost",
        "[::1]",
        "0.0.0.0",
        "[::]",
        "[::ffff:127.0.0.1]",
        "0x7f000001",
    ];
    const ON_THE_LINK: [&str; 3] = ["169.254.1.2", "[fe80::1]", "[::ffff:169.254.1.2]"];
    const ELSEWHERE: [&str; 3] = ["192.0.2.1", "10.0.0.1", "[2001:db8::1]"];

    fn url(host: &str) -> Url {
        format!("http://{host}/a.bar").parse().unwrap()
    }

    fn leash(interface: &str) -> Leash {
        Leash::new(interface.parse().unwrap(), 10)
    }

    #[test]
    fn a_local_address_is_allowed_only_where_the_session_is() {
        for (interface, expected) in [
            ("10.0.0.2", [false, false, true]),
            ("127.0.0.1", [true, false, true]),
            ("169.254.7.7", [false, true, true]),
        ] {
            for (hosts, is_allowed) in
                [&ON_THE_MACHINE[..], &ON_THE_LINK, &ELSEWHERE].iter().zip(expected)
            {
                for host in *hosts {
                    assert_eq!(
                        leash(interface).addresses(&url(host)).is_ok(),
                        is_allowed,
                        "{host} from {interface}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_typed_link_opens_its_own_port_and_no_other() {
        let leash = leash("10.0.0.2").allowing(&url("127.0.0.1:81"));
        assert!(
            leash.addresses(&url("127.0.0.1:81")).is_ok()
                && leash.addresses(&url("127.0.0.1:82")).is_err()
        );
    }

    #[test]
    fn a_link_from_elsewhere_does_not_put_the_session_on_loopback() {
        let is_allowed = |link| {
            leash("127.0.0.1").opened_from(&url(link)).addresses(&url("127.0.0.1:82")).is_ok()
        };
        assert_eq!(
            ["192.0.2.1", "example.org", "127.0.0.1:81", "localhost"].map(is_allowed),
            [false, false, true, true]
        );
    }

    #[test]
    fn a_link_from_elsewhere_names_no_local_contact() {
        let leads = |host| {
            let link = crate::Link::to(url(host));
            ["127.0.0.1", "169.254.1.2", "10.0.0.1"].map(|it| link.may_lead_to(it.parse().unwrap()))
        };
        assert_eq!(
            [leads("example.org"), leads("localhost")],
            [[false, false, true], [true, false, true]]
        );
    }

    #[test]
    fn clones_share_one_allowance() {
        let leash = leash("10.0.0.2");
        assert!(
            leash.clone().spend(6).is_ok() && leash.spend(6).is_err() && leash.spend(4).is_ok()
        );
    }
}
