//! Which interface to use. Nothing leaves the machine unless the user or the link asks for it.

use crate::arguments::LocalOptions;
use anyhow::{Context, Result, ensure};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

/// Reserved for documentation, and so behind the default route everywhere.
const FAR_AWAY: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
/// Bridges to containers and virtual machines, and tunnels: no colleague is on them.
const VIRTUAL: [&str; 7] = ["docker", "br-", "virbr", "vboxnet", "tun", "wg", "tailscale"];

pub(crate) fn choose_interface(options: &LocalOptions, contacts: &[String]) -> Result<Ipv4Addr> {
    if let Some(chosen) = options.interface {
        let ours = addresses()?;
        let listed: Vec<_> = ours.iter().map(|(name, ip)| format!("{ip} ({name})")).collect();
        ensure!(
            chosen.is_loopback() || ours.iter().any(|(_, ip)| *ip == chosen),
            "{chosen} is no address of this machine; choose from {}",
            listed.join(", ")
        );
        return Ok(chosen);
    }
    if options.lan {
        let mut candidates = addresses()?;
        candidates.retain(|(_, ip)| !ip.is_loopback());
        let usual = source_for(FAR_AWAY);
        let rank = |(name, ip): &(String, Ipv4Addr)| {
            (VIRTUAL.iter().any(|prefix| name.starts_with(prefix)), Some(*ip) != usual)
        };
        let (_, ip) = candidates
            .into_iter()
            .min_by_key(rank)
            .context("this machine is on no network; connect it, or leave out --lan")?;
        return Ok(ip);
    }
    let contacts =
        contacts.iter().filter_map(|contact| contact.parse::<std::net::SocketAddrV4>().ok());
    Ok(contacts
        .filter_map(|contact| source_for(*contact.ip()))
        .next()
        .unwrap_or(Ipv4Addr::LOCALHOST))
}

fn addresses() -> Result<Vec<(String, Ipv4Addr)>> {
    let interfaces = if_addrs::get_if_addrs().context("cannot list the network interfaces")?;
    let named = interfaces.into_iter().filter_map(|interface| match interface.ip() {
        IpAddr::V4(ip) => Some((interface.name, ip)),
        IpAddr::V6(_) => None,
    });
    Ok(named.collect())
}

/// The address from which the system would reach `destination`. Connecting a UDP socket only
/// consults the routing table: nothing is sent.
fn source_for(destination: Ipv4Addr) -> Option<Ipv4Addr> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    match socket.connect((destination, 9)).and_then(|()| socket.local_addr()).ok()? {
        SocketAddr::V4(source) => Some(*source.ip()),
        SocketAddr::V6(_) => None,
    }
}
