//! Restricts downloads whose URLs come from other participants or their bundles. It guards against
//! server-side request forgery (SSRF) to local addresses, and against filling the disk.

use madake_bundle::is_participant_url;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use url::{Host, Origin, Url};

/// From how far away an IP address can be reached.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AddressScope {
    Loopback,
    LinkLocal,
    Routable,
}

impl AddressScope {
    fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            // A connection to 0.0.0.0 or :: reaches this machine, so both count as loopback.
            IpAddr::V4(ip) if ip.is_loopback() || ip.octets()[0] == 0 => Self::Loopback,
            IpAddr::V6(ip) if ip.is_loopback() || ip.is_unspecified() => Self::Loopback,
            IpAddr::V4(ip) if ip.is_link_local() => Self::LinkLocal,
            IpAddr::V6(ip) if ip.is_unicast_link_local() => Self::LinkLocal,
            _ => Self::Routable,
        }
    }

    /// The scope of a link's host, where any domain name but `localhost` counts as routable. It is
    /// `None` for a `file:` URL, which only the local user can have chosen.
    fn of_link(link: &Url) -> Option<Self> {
        (link.scheme() != "file").then(|| match link.host() {
            Some(Host::Ipv4(ip)) => Self::of(ip.into()),
            Some(Host::Ipv6(ip)) => Self::of(ip.into()),
            Some(Host::Domain("localhost")) => Self::Loopback,
            _ => Self::Routable,
        })
    }
}

/// Whether `link` may name `contact` as a participant or relay. A loopback or link-local contact is
/// allowed only if the link's own host has the same scope, or the link is a file.
pub fn is_allowed_contact(link: &crate::Link, contact: IpAddr) -> bool {
    AddressScope::of_link(&link.url)
        .is_none_or(|own| [own, AddressScope::Routable].contains(&AddressScope::of(contact)))
}

/// Forbids downloads from loopback and link-local addresses, unless the session itself runs in that
/// scope, and limits the total bytes downloaded. Clones share the byte allowance.
#[derive(Clone)]
pub struct FetchPolicy {
    session_scope: AddressScope,
    /// Whether the session has since moved to an address that other machines reach. Clones share this.
    has_left_loopback: Arc<AtomicBool>,
    /// Whether the session goes through a relay. Clones share this.
    is_relayed: Arc<AtomicBool>,
    /// Whether bundles can be fetched from peers, through the session's own channels. Clones share this.
    has_peers: Arc<AtomicBool>,
    /// The servers that the local user named, which are allowed at any address.
    allowed_origins: Vec<Origin>,
    remaining_bytes: Arc<AtomicU64>,
}

impl FetchPolicy {
    /// Makes the policy for a session on the address `interface`, which may download
    /// `remaining_bytes` bytes in all.
    pub fn new(interface: IpAddr, remaining_bytes: u64) -> Self {
        Self {
            session_scope: AddressScope::of(interface),
            has_left_loopback: Arc::default(),
            is_relayed: Arc::default(),
            has_peers: Arc::default(),
            allowed_origins: Vec::new(),
            remaining_bytes: Arc::new(remaining_bytes.into()),
        }
    }

    /// Adapts the policy to a session that was opened from `link`, and allows that link's server.
    /// If the link's scope differs from the interface's, local addresses become forbidden: a remote
    /// link must not gain them by naming no contact, or a false local one.
    pub fn opened_from(mut self, link: &Url) -> Self {
        if AddressScope::of_link(link).is_some_and(|origin| origin != self.session_scope) {
            self.session_scope = AddressScope::Routable;
        }
        self.allowing(link)
    }

    /// Forbids loopback from now on, because participants on other machines can now name URLs.
    pub fn leave_loopback(&self) {
        self.has_left_loopback.store(true, Ordering::Relaxed);
    }

    /// Forbids participants' own servers from now on. Behind a relay few can be reached, and to try one
    /// would only delay the download from peers.
    pub fn avoid_participants(&self) {
        self.is_relayed.store(true, Ordering::Relaxed);
    }

    /// From now on, a slow download from a participant's own server is left to the peers.
    pub fn prefer_peers_when_slow(&self) {
        self.has_peers.store(true, Ordering::Relaxed);
    }

    /// Whether the bundle at `url` can as well be fetched from peers.
    pub(crate) fn peers_serve(&self, url: &Url) -> bool {
        self.has_peers.load(Ordering::Relaxed) && is_participant_url(url)
    }

    /// Whether the session's other participants can be expected to reach `url`, and be allowed to.
    pub fn is_shared_address(&self, url: &Url) -> bool {
        match AddressScope::of_link(url) {
            None => false,
            Some(AddressScope::Loopback) => {
                self.session_scope == AddressScope::Loopback
                    && !self.has_left_loopback.load(Ordering::Relaxed)
            }
            Some(AddressScope::LinkLocal | AddressScope::Routable) => true,
        }
    }

    /// Also allows the server of `url`, which the local user has given.
    pub fn allowing(mut self, url: &Url) -> Self {
        self.allowed_origins.push(url.origin());
        self
    }

    /// Resolves `url`'s host, and fails if any address is forbidden. The caller must connect only
    /// to the returned addresses, since DNS rebinding could change a second lookup. The list is
    /// empty for a name that only a proxy can resolve.
    pub(crate) fn addresses(&self, url: &Url) -> Result<Vec<SocketAddr>, String> {
        if self.is_relayed.load(Ordering::Relaxed) && is_participant_url(url) {
            return Err("it is at a participant, and this session goes through a relay".into());
        }
        let addresses = url.socket_addrs(|| None).unwrap_or_default();
        let is_forbidden = |address: &&SocketAddr| match AddressScope::of(address.ip()) {
            AddressScope::Routable => false,
            AddressScope::Loopback if self.has_left_loopback.load(Ordering::Relaxed) => true,
            scope => scope != self.session_scope,
        };
        match addresses
            .iter()
            .find(is_forbidden)
            .filter(|_| !self.allowed_origins.contains(&url.origin()))
        {
            Some(forbidden) => Err(format!(
                "it leads to {}, a local address that this session is not on",
                forbidden.ip()
            )),
            None => Ok(addresses),
        }
    }

    /// Subtracts `bytes` from the download allowance, or fails if too few bytes remain.
    pub(crate) fn spend(&self, bytes: usize) -> Result<(), String> {
        let left =
            self.remaining_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
                left.checked_sub(bytes as u64)
            });
        if left.is_err() {
            return Err(
                "this session has downloaded all that the setting bundles.allowance permits".into(),
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOOPBACK_HOSTS: [&str; 8] = [
        "127.0.0.1",
        "127.9.9.9:81",
        "localhost",
        "[::1]",
        "0.0.0.0",
        "[::]",
        "[::ffff:127.0.0.1]",
        "0x7f000001",
    ];
    const LINK_LOCAL_HOSTS: [&str; 3] = ["169.254.1.2", "[fe80::1]", "[::ffff:169.254.1.2]"];
    const ROUTABLE_HOSTS: [&str; 3] = ["192.0.2.1", "10.0.0.1", "[2001:db8::1]"];

    fn url(host: &str) -> Url {
        format!("http://{host}/a.bar").parse().unwrap()
    }

    fn policy(interface: &str) -> FetchPolicy {
        FetchPolicy::new(interface.parse().unwrap(), 10)
    }

    #[test]
    fn a_local_address_is_allowed_only_where_the_session_is() {
        for (interface, expected) in [
            ("10.0.0.2", [false, false, true]),
            ("127.0.0.1", [true, false, true]),
            ("169.254.7.7", [false, true, true]),
        ] {
            for (hosts, is_allowed) in
                [&LOOPBACK_HOSTS[..], &LINK_LOCAL_HOSTS, &ROUTABLE_HOSTS].iter().zip(expected)
            {
                for host in *hosts {
                    assert_eq!(
                        policy(interface).addresses(&url(host)).is_ok(),
                        is_allowed,
                        "{host} from {interface}"
                    );
                }
            }
        }
    }

    #[test]
    fn an_allowed_url_permits_its_own_port_and_no_other() {
        let policy = policy("10.0.0.2").allowing(&url("127.0.0.1:81"));
        assert!(
            policy.addresses(&url("127.0.0.1:81")).is_ok()
                && policy.addresses(&url("127.0.0.1:82")).is_err()
        );
    }

    #[test]
    fn a_remote_link_does_not_permit_loopback_downloads() {
        let is_allowed = |link| {
            policy("127.0.0.1").opened_from(&url(link)).addresses(&url("127.0.0.1:82")).is_ok()
        };
        assert_eq!(
            ["192.0.2.1", "example.org", "127.0.0.1:81", "localhost"].map(is_allowed),
            [false, false, true, true]
        );
    }

    #[test]
    fn a_remote_link_may_not_name_a_local_contact() {
        let leads = |host| {
            let link = crate::Link::to(url(host));
            ["127.0.0.1", "169.254.1.2", "10.0.0.1"]
                .map(|contact| is_allowed_contact(&link, contact.parse().unwrap()))
        };
        assert_eq!(
            [leads("example.org"), leads("localhost")],
            [[false, false, true], [true, false, true]]
        );
    }

    #[test]
    fn clones_share_one_allowance() {
        let policy = policy("10.0.0.2");
        assert!(
            policy.clone().spend(6).is_ok() && policy.spend(6).is_err() && policy.spend(4).is_ok()
        );
    }

    #[test]
    fn a_session_that_has_left_loopback_fetches_nothing_from_there() {
        let policy = FetchPolicy::new([127, 0, 0, 1].into(), 0);
        let clone = policy.clone();
        let url = "http://127.0.0.1:81/a.bar".parse().unwrap();
        assert!(clone.addresses(&url).is_ok());
        policy.leave_loopback();
        assert!(clone.addresses(&url).is_err());
    }
}
