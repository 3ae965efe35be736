//! Which interface to use. Nothing leaves the machine unless the user or the link asks for it.

mod interface_kind;

use crate::{arguments::LocalOptions, terminal::Terminal};
use anyhow::{Context, Result, bail, ensure};
use interface_kind::InterfaceKind;
use madake_kit::{MAX_RELAYS, RELAY_PREFIX};
use madake_registry::Link;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant};
use std::{fmt, sync::mpsc};
use url::Host;

/// Reserved for documentation, and so behind the default route everywhere.
pub(crate) const FAR_AWAY: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1)),
    IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1)),
];
/// A link's further contacts are left out.
const MAX_CONTACTS: usize = 16;
/// For all their names together.
const LOOK_UP: Duration = Duration::from_secs(6);

/// One address of this machine.
pub(crate) struct Interface {
    name: String,
    pub(crate) ip: IpAddr,
    kind: InterfaceKind,
    /// Whether it has a cable, or is associated with an access point.
    is_connected: bool,
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.ip, self.name)
    }
}

/// A link's `via`, with each host's name replaced by its addresses, but those that a link from
/// elsewhere may not lead to. What is no `HOST:PORT`, or is not looked up in time, stays as it is.
/// A relay stays only if it is looked up, and all its addresses will do.
pub(crate) fn contacts_of(link: &Link, terminal: &Terminal) -> Vec<String> {
    let look_up = |contact: &String| {
        let ((answer, answered), name) = (mpsc::channel(), address_of(contact).to_owned());
        // A thread that cannot start is a look-up that failed.
        let _ = std::thread::Builder::new().spawn(move || answer.send(name.to_socket_addrs()));
        (contact.clone(), answered)
    };
    let most = if link.via.iter().all(|it| it.starts_with(RELAY_PREFIX)) {
        MAX_RELAYS
    } else {
        MAX_CONTACTS
    };
    let (pending, deadline): (Vec<_>, _) =
        (link.via.iter().take(most).map(look_up).collect(), Instant::now() + LOOK_UP);
    let mut contacts = Vec::new();
    for (contact, answered) in pending {
        match answered.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Ok(mut addresses)) if contact.starts_with(RELAY_PREFIX) => {
                contacts.extend(addresses.all(|it| link.may_lead_to(it.ip())).then_some(contact))
            }
            Ok(Ok(addresses)) => contacts
                .extend(addresses.filter(|it| link.may_lead_to(it.ip())).map(|it| it.to_string())),
            _ if contact.parse::<SocketAddr>().is_ok() => {}
            _ if contact.starts_with(RELAY_PREFIX) => terminal.warn(format!(
                "the relay {contact} cannot be looked up, and is left out; check the link and the network"
            )),
            _ => contacts.push(contact),
        }
    }
    contacts.truncate(most);
    contacts
}

fn address_of(contact: &str) -> &str {
    contact.strip_prefix(RELAY_PREFIX).unwrap_or(contact)
}

/// Whether a session reaches other machines through a relay: one of a link's, or of those that the
/// user has listed.
pub(crate) fn is_relayed_afar(via: &[String], listed: Option<&String>) -> bool {
    let named = via.iter().map(String::as_str).filter(|contact| contact.starts_with(RELAY_PREFIX));
    let mut relays = named.chain(listed.into_iter().flat_map(|it| it.split(',')));
    relays.any(|relay| {
        !address_of(relay.trim()).parse::<SocketAddr>().is_ok_and(|it| it.ip().is_loopback())
    })
}

/// A router forwards a port within one version of IP.
pub(crate) fn check_advertised(advertised: Option<&Host>, interface: IpAddr) -> Result<()> {
    if let (Some(host @ Host::Ipv4(_)), IpAddr::V6(_))
    | (Some(host @ Host::Ipv6(_)), IpAddr::V4(_)) = (advertised, interface)
    {
        bail!(
            "{host} cannot lead to {interface}; give --interface an address of the same IP version"
        );
    }
    Ok(())
}

/// The one that the user chose, or else one that reaches `contacts`.
pub(crate) fn choose_interface(options: &LocalOptions, contacts: &[String]) -> Result<IpAddr> {
    if let Some(chosen) = options.interface {
        let ours = interfaces()?;
        let listed: Vec<_> = ours.iter().map(Interface::to_string).collect();
        ensure!(
            chosen.is_loopback() || ours.iter().any(|it| it.ip == chosen),
            "{chosen} is no address of this machine that others could use; choose from {}",
            listed.join(", ")
        );
        return Ok(chosen);
    }
    let contacts = contacts.iter().filter_map(|contact| contact.parse::<SocketAddr>().ok());
    // Only IPv4 has multicast.
    let reaching = contacts.filter_map(|it| source_for(it.ip())).min_by_key(IpAddr::is_ipv6);
    match reaching {
        Some(ip) if !options.lan || !ip.is_loopback() => Ok(ip),
        _ if options.lan => Ok(lan_interface()?.ip),
        _ => Ok(Ipv4Addr::LOCALHOST.into()),
    }
}

/// The one that `--lan` stands for: on a local network, and a tunnel only if there is nothing else.
pub(crate) fn lan_interface() -> Result<Interface> {
    let usual = FAR_AWAY.map(source_for);
    let routed = interfaces_with_a_gateway();
    let rank = |Interface { name, ip, kind, is_connected }: &Interface| {
        let is_usual = usual.contains(&Some(*ip));
        let has_gateway = routed.contains(name);
        // Whatever leads to a router leads off this machine, as an adapter does.
        let reach = if is_usual || has_gateway { InterfaceKind::Hardware } else { *kind };
        let is_tunnel = *kind == InterfaceKind::Tunnel;
        (is_tunnel, !is_connected, reach, ip.is_ipv6(), !is_usual, !has_gateway)
    };
    let outward = interfaces()?.into_iter().filter(|interface| !interface.ip.is_loopback());
    outward
        .min_by_key(rank)
        .context("this machine is on no network; connect it, or leave out --lan")
}

/// The names of those with an IPv4 default route, also one that a VPN's overrides. Only Linux tells.
fn interfaces_with_a_gateway() -> Vec<String> {
    let table = std::fs::read_to_string("/proc/self/net/route").unwrap_or_default();
    let name_if_default = |route: &str| match Vec::from_iter(route.split_whitespace())[..] {
        [name, "00000000", _, _, _, _, _, "00000000", ..] => Some(name.to_owned()),
        _ => None,
    };
    table.lines().filter_map(name_if_default).collect()
}

/// A link-local IPv6 address means nothing without the name of the other's interface.
fn interfaces() -> Result<Vec<Interface>> {
    let all = if_addrs::get_if_addrs().context("cannot list the network interfaces")?;
    let usable = all.into_iter().filter(|it| it.ip().is_ipv4() || !it.is_link_local());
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
    Some(source.ip()).filter(|_| !matches!(source, SocketAddr::V6(it) if it.scope_id() != 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// None of the tests' contacts is a name, so nothing is asked of a name server.
    fn contacts(via: impl IntoIterator<Item = String>) -> Vec<String> {
        let link: Link = "https://example.org/a.bar".parse().unwrap();
        contacts_of(
            &Link { via: via.into_iter().collect(), ..link },
            &Terminal::new(false).unwrap(),
        )
    }

    #[test]
    fn a_link_gives_16_contacts_or_64_relays() {
        let kept = |prefix: &str, count: u16| {
            contacts((1..=count).map(|port| format!("{prefix}192.0.2.1:{port}"))).len()
        };
        assert_eq!(
            [kept("", 16), kept("", 17), kept(RELAY_PREFIX, 64), kept(RELAY_PREFIX, 65)],
            [16, 16, 64, 64]
        );
    }

    #[test]
    fn a_relay_that_is_local_or_cannot_be_looked_up_is_left_out() {
        let via = ["tcp/127.0.0.1:7447", "tcp/no-port", "tcp/192.0.2.1:7447"];
        assert_eq!(contacts(via.map(String::from)), ["tcp/192.0.2.1:7447"]);
    }
}
