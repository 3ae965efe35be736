//! Which network interface a participant uses. Nothing leaves the machine unless the user or the link
//! asks for it.

mod contacts;
mod interface_kind;

pub(crate) use contacts::{has_remote_relay, resolve_contacts};

use anyhow::{Context, Result, bail, ensure};
use interface_kind::InterfaceKind;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use url::Host;

/// Addresses that stand for the internet. They are reserved for documentation, and so lie behind the
/// default route everywhere.
pub(crate) const INTERNET_ADDRESSES: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1)),
    IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1)),
];

/// Where a participant can be reached. By default that is loopback for a host, and for a guest the
/// interface that leads to the link's contacts.
#[derive(Clone, Debug, Default)]
pub struct Network {
    /// Whether to be reachable from the local network.
    pub lan: bool,
    /// The address of this machine to use, in place of the one that would be chosen.
    pub interface: Option<IpAddr>,
    /// One fixed port for TCP and UDP, for firewalls.
    pub port: Option<u16>,
    /// The name or address to put in links, where a router forwards `port` to this machine. It implies
    /// `lan`.
    pub advertise: Option<Host>,
}

/// One address of this machine.
pub struct Interface {
    name: String,
    /// The address.
    pub ip: IpAddr,
    kind: InterfaceKind,
    /// Whether the interface has a cable, or is associated with an access point.
    is_connected: bool,
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.ip, self.name)
    }
}

impl Network {
    fn wants_lan(&self) -> bool {
        self.lan || self.advertise.is_some()
    }

    /// Whether a host with these options can be reached only from this machine.
    pub fn stays_on_this_machine(&self) -> bool {
        self.interface.map_or(!self.wants_lan(), |ip| ip.is_loopback())
    }

    /// The address that the options choose, or else one from which `contacts` can be reached.
    pub fn choose_interface(&self, contacts: &[String]) -> Result<IpAddr> {
        if let Some(chosen) = self.interface {
            let ours = interfaces()?;
            let listed: Vec<_> = ours.iter().map(Interface::to_string).collect();
            ensure!(
                chosen.is_loopback() || ours.iter().any(|interface| interface.ip == chosen),
                "{chosen} is no address of this machine that others could use; choose from {}",
                listed.join(", ")
            );
            return Ok(chosen);
        }
        let contacts = contacts.iter().filter_map(|contact| contact.parse::<SocketAddr>().ok());
        // IPv4 is preferred, because Madake has no multicast over IPv6.
        let reaching =
            contacts.filter_map(|contact| source_for(contact.ip())).min_by_key(IpAddr::is_ipv6);
        match reaching {
            Some(ip) if !self.wants_lan() || !ip.is_loopback() => Ok(ip),
            _ if self.wants_lan() => Ok(lan_interface()?.ip),
            _ => Ok(Ipv4Addr::LOCALHOST.into()),
        }
    }

    /// Fails if the advertised address and `interface` are of different IP versions, between which no
    /// router forwards a port.
    pub(crate) fn check_advertised(&self, interface: IpAddr) -> Result<()> {
        if let (Some(host @ Host::Ipv4(_)), IpAddr::V6(_))
        | (Some(host @ Host::Ipv6(_)), IpAddr::V4(_)) = (&self.advertise, interface)
        {
            bail!(
                "{host} cannot lead to {interface}; give --interface an address of the same IP version"
            );
        }
        Ok(())
    }
}

/// Decides which address a running participant should have, as this machine's networks come and go.
pub(crate) struct RoamingPolicy {
    network: Network,
    contacts: Vec<String>,
    /// The name of the interface on which the participant began.
    first_interface: Option<String>,
}

impl RoamingPolicy {
    /// None if the participant, which began at the address `first`, is to stay on this machine.
    pub(crate) fn new(network: &Network, contacts: &[String], first: IpAddr) -> Option<Self> {
        let is_remote = |contact: &String| {
            contact.parse::<SocketAddr>().is_ok_and(|address| !address.ip().is_loopback())
        };
        let may_leave =
            network.wants_lan() || network.interface.is_none() && contacts.iter().any(is_remote);
        let found =
            interfaces().unwrap_or_default().into_iter().find(|interface| interface.ip == first);
        let first_interface =
            found.filter(|_| !first.is_loopback()).map(|interface| interface.name);
        (may_leave || !first.is_loopback()).then(|| Self {
            network: network.clone(),
            contacts: contacts.into(),
            first_interface,
        })
    }

    /// The address to have, which is `present` while that works. None if there is no network. An
    /// interface that the user has chosen is left only for another address of the same interface.
    pub(crate) fn choose(&self, present: IpAddr) -> Option<IpAddr> {
        let Ok(mut usable) = interfaces() else { return Some(present) };
        usable.retain(|interface| {
            !interface.ip.is_loopback() && interface.ip.is_ipv4() == present.is_ipv4()
        });
        let has = |ip: &IpAddr| usable.iter().any(|interface| interface.ip == *ip);
        let is_connected = |ip: &IpAddr| {
            usable.iter().any(|interface| interface.ip == *ip && interface.is_connected)
        };
        // Some tunnels never report that they are connected.
        let is_tunnel = |interface: &Interface| {
            interface.ip == present && interface.kind == InterfaceKind::Tunnel
        };
        if is_connected(&present) || usable.iter().any(is_tunnel) {
            return Some(present);
        }
        let is_pinned = self.network.interface.is_some() && !self.network.wants_lan();
        let unpinned = Network { interface: None, ..self.network.clone() };
        let routed = unpinned.choose_interface(&self.contacts).ok().filter(|_| !is_pinned);
        let on_first = usable
            .iter()
            .filter(|interface| Some(&interface.name) == self.first_interface.as_ref());
        let on_lan = lan_interface().ok().filter(|_| !is_pinned && !present.is_loopback());
        let mut candidates = routed
            .into_iter()
            .chain(on_first.map(|interface| interface.ip))
            .chain(on_lan.map(|interface| interface.ip));
        // An address that is still ours is kept for want of a better: its cable may be plugged in again.
        candidates.find(is_connected).or(Some(present).filter(|ip| ip.is_loopback() || has(ip)))
    }
}

/// A port that is free at this moment for both TCP and UDP. With one number for both, a participant's
/// contact in a link is also where it serves the session's bundle.
pub(crate) fn free_port(interface: IpAddr) -> Option<u16> {
    let attempt = |_| {
        let address = TcpListener::bind((interface, 0)).ok()?.local_addr().ok()?;
        UdpSocket::bind(address).is_ok().then_some(address.port())
    };
    (0..8).find_map(attempt)
}

/// The interface that [`Network::lan`] stands for: one on a local network, and a tunnel only if there is
/// nothing else.
pub fn lan_interface() -> Result<Interface> {
    let usual = INTERNET_ADDRESSES.map(source_for);
    let routed = interfaces_with_a_gateway();
    let rank = |Interface { name, ip, kind, is_connected }: &Interface| {
        let is_usual = usual.contains(&Some(*ip));
        let has_gateway = routed.contains(name);
        // An interface that leads to a router leads off this machine, as a hardware adapter does.
        let reach = if is_usual || has_gateway { InterfaceKind::Hardware } else { *kind };
        let is_tunnel = *kind == InterfaceKind::Tunnel;
        (is_tunnel, !is_connected, reach, ip.is_ipv6(), !is_usual, !has_gateway)
    };
    let outward = interfaces()?.into_iter().filter(|interface| !interface.ip.is_loopback());
    outward.min_by_key(rank).context("this machine is on no network; connect it first")
}

/// The names of the interfaces that have an IPv4 default route, even if a VPN's route overrides it.
/// The list is empty except on Linux.
fn interfaces_with_a_gateway() -> Vec<String> {
    let table = std::fs::read_to_string("/proc/self/net/route").unwrap_or_default();
    let name_if_default = |route: &str| match Vec::from_iter(route.split_whitespace())[..] {
        [name, "00000000", _, _, _, _, _, "00000000", ..] => Some(name.to_owned()),
        _ => None,
    };
    table.lines().filter_map(name_if_default).collect()
}

/// The addresses of this machine that can go in a link. Link-local IPv6 addresses cannot, since they
/// need the name of an interface on the other machine.
fn interfaces() -> Result<Vec<Interface>> {
    let all = if_addrs::get_if_addrs().context("cannot list the network interfaces")?;
    let usable = all.into_iter().filter(|found| found.ip().is_ipv4() || !found.is_link_local());
    let describe = |found: if_addrs::Interface| Interface {
        ip: found.ip(),
        kind: InterfaceKind::of(&found),
        is_connected: found.is_oper_up(),
        name: found.name,
    };
    Ok(usable.map(describe).collect())
}

/// The address from which the system would reach `destination`. Connecting a UDP socket only
/// consults the routing table: nothing is sent.
fn source_for(destination: IpAddr) -> Option<IpAddr> {
    let any: IpAddr = match destination {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    let source = socket.connect((destination, 9)).and_then(|()| socket.local_addr()).ok()?;
    Some(source.ip())
        .filter(|_| !matches!(source, SocketAddr::V6(address) if address.scope_id() != 0))
}
