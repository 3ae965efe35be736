//! Reads and validates the settings that only the DIS bridge has.

use crate::pdu::Exercise;
use madake_entities::{BridgeSettings, duration_setting, setting_in_range};
use madake_module::{Host, Result};
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::time::Duration;

const DEFAULT_PORT: u16 = 3000;
/// The heartbeat that version 7 allows a stationary entity: the standard's `HBT_STATIONARY`.
const STATIONARY_HEARTBEAT: Duration = Duration::from_secs(60);
/// The standard's entity time-out, in heartbeats.
const TIMEOUT_MULTIPLIER: f64 = 2.4;

pub(crate) struct DisSettings {
    pub(crate) exercise: Exercise,
    pub(crate) listen: SocketAddrV4,
    pub(crate) send: Vec<SocketAddrV4>,
    /// The network interface for multicast and broadcast.
    pub(crate) interface: Ipv4Addr,
    /// How long a remote entity may be silent before it is removed.
    pub(crate) entity_timeout: Duration,
    /// The time-out of an entity whose last PDU was of version 7 and showed it stationary.
    pub(crate) stationary_timeout: Duration,
}

impl DisSettings {
    pub(crate) fn read<M: 'static>(host: &Host<M>, common: &BridgeSettings) -> Result<Self> {
        let interface = match host.setting("udp.interface")? {
            Some(IpAddr::V4(interface)) => interface,
            _ => Ipv4Addr::LOCALHOST,
        };
        // Only a socket that is bound to the wildcard address receives both broadcast and unicast.
        let default_listen =
            if interface.is_loopback() { interface } else { Ipv4Addr::UNSPECIFIED };
        let listen = host.setting::<String>("dis.listen")?.unwrap_or(default_listen.to_string());
        let send = host.setting::<String>("dis.send")?.unwrap_or_default();
        let send = send.split(',').filter(|entry| !entry.trim().is_empty());
        let timeout = duration_setting(host, "dis.timeout")?;
        let timeout_for =
            |heartbeat: Duration| timeout.unwrap_or(heartbeat.mul_f64(TIMEOUT_MULTIPLIER));
        Ok(Self {
            exercise: Exercise {
                version: setting_in_range(host, "dis.version", 6, 7)?.unwrap_or(7),
                number: setting_in_range(host, "dis.exercise", 1, u8::MAX)?.unwrap_or(1),
                origin: common.origin,
            },
            listen: parse_endpoint("dis.listen", &listen)?,
            send: send.map(|entry| parse_endpoint("dis.send", entry)).collect::<Result<_>>()?,
            interface,
            entity_timeout: timeout_for(common.heartbeat),
            stationary_timeout: timeout_for(common.heartbeat.max(STATIONARY_HEARTBEAT)),
        })
    }
}

/// Parses an IPv4 address with an optional port. `key` names the setting in the error message.
fn parse_endpoint(key: &str, text: &str) -> Result<SocketAddrV4> {
    let text = text.trim();
    let with_default_port = |_| text.parse().map(|ip| SocketAddrV4::new(ip, DEFAULT_PORT));
    text.parse().or_else(with_default_port).map_err(|_| {
        format!(
            "{key} cannot be {text:?}; give an IPv4 address and a port, such as 192.168.1.255:3000"
        )
        .into()
    })
}
