//! Which network interface a participant uses. Nothing leaves the machine unless the user or the link
//! asks for it.

mod contacts;
mod interface_kind;

pub(crate) use contacts::{has_remote_relay, resolve_contacts};

use anyhow::{Context, Result, bail, ensure};
use interface_kind::InterfaceKind;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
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
    outward
        .min_by_key(rank)
        .context("this machine is on no network; connect it, or leave out --lan")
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
