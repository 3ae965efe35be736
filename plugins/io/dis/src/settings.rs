//! Reads and validates the local user's `dis.*` settings.

use crate::{origin::GeodeticOrigin, pdu::Exercise, records::SimulationAddress};
use madake_module::{Host, Result};
use madake_world::{PeerId, link::Link};
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::time::Duration;

const DEFAULT_PORT: u16 = 3000;
const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(5);
/// The heartbeat that version 7 allows a stationary entity: the standard's `HBT_STATIONARY`.
const STATIONARY_HEARTBEAT: Duration = Duration::from_secs(60);
/// The standard's entity time-out, in heartbeats.
const TIMEOUT_MULTIPLIER: f64 = 2.4;
/// The lowest site or application number that is derived from a participant's id. It is far above
/// the numbers that people assign.
const FIRST_DERIVED_NUMBER: u16 = 0x8000;
/// The highest valid site or application number. The standard reserves the two numbers above it.
const LAST_VALID_NUMBER: u16 = 0xfffd;

pub(crate) struct DisSettings {
    pub(crate) exercise: Exercise,
    pub(crate) listen: SocketAddrV4,
    pub(crate) send: Vec<SocketAddrV4>,
    /// The network interface for multicast and broadcast.
    pub(crate) interface: Ipv4Addr,
    /// The site and application numbers, where the user has set them.
    assigned_address: [Option<u16>; 2],
    /// How often an Entity State PDU is sent for an object that has not changed.
    pub(crate) heartbeat: Duration,
    /// How long a remote entity may be silent before it is removed.
    pub(crate) entity_timeout: Duration,
    /// The time-out of an entity whose last PDU was of version 7 and showed it stationary.
    pub(crate) stationary_timeout: Duration,
    /// The position error, in metres, that other simulators' dead reckoning of our objects may
    /// reach before a new PDU is sent.
    pub(crate) position_threshold: f64,
    /// The orientation error, in radians, that other simulators' dead reckoning of our objects may
    /// reach before a new PDU is sent.
    pub(crate) orientation_threshold: f64,
    pub(crate) dynamic_protocol: DynamicProtocolMode,
}

/// Whether Dynamic Protocol PDUs are used: the setting `dis.modules`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DynamicProtocolMode {
    Off,
    /// Modules that remote entities name are loaded, and the session's own modules stay private.
    ReceiveOnly,
    /// The session's own modules are announced too, and are served to anyone who asks.
    SendAndReceive,
}

impl DynamicProtocolMode {
    fn read<M: 'static>(host: &Host<M>) -> Result<Self> {
        let is_public = || {
            let invitation = host.service::<Link>().and_then(|link| link.invitation());
            invitation.is_ok_and(|invitation| {
                invitation.public_name.is_some() && invitation.key.is_none()
            })
        };
        Ok(match host.setting("dis.modules")? {
            Some(false) => Self::Off,
            Some(true) => Self::SendAndReceive,
            None if is_public() => Self::SendAndReceive,
            None => Self::ReceiveOnly,
        })
    }
}

impl DisSettings {
    pub(crate) fn read<M: 'static>(host: &Host<M>) -> Result<Self> {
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
        let duration = |key, default: Duration| {
            let Some(duration) = host.setting::<humantime::Duration>(key)?.map(Duration::from)
            else {
                return Ok(default);
            };
            let is_in_range =
                (Duration::from_millis(100)..=Duration::from_secs(86_400)).contains(&duration);
            is_in_range.then_some(duration).ok_or_else(|| out_of_range(key, "100ms", "1day"))
        };
        let heartbeat = duration("dis.heartbeat", DEFAULT_HEARTBEAT)?;
        let stationary_heartbeat = heartbeat.max(STATIONARY_HEARTBEAT);
        Ok(Self {
            exercise: Exercise {
                version: setting_in_range(host, "dis.version", 6, 7)?.unwrap_or(7),
                number: setting_in_range(host, "dis.exercise", 1, u8::MAX)?.unwrap_or(1),
                origin: host.setting("dis.origin")?.unwrap_or(GeodeticOrigin::at(0.0, 0.0, 0.0)),
            },
            listen: parse_endpoint("dis.listen", &listen)?,
            send: send.map(|entry| parse_endpoint("dis.send", entry)).collect::<Result<_>>()?,
            interface,
            assigned_address: [
                setting_in_range(host, "dis.site", 1, LAST_VALID_NUMBER)?,
                setting_in_range(host, "dis.application", 1, LAST_VALID_NUMBER)?,
            ],
            heartbeat,
            entity_timeout: duration("dis.timeout", heartbeat.mul_f64(TIMEOUT_MULTIPLIER))?,
            stationary_timeout: duration(
                "dis.timeout",
                stationary_heartbeat.mul_f64(TIMEOUT_MULTIPLIER),
            )?,
            position_threshold: setting_in_range(host, "dis.metres", 0.0, 1e6)?.unwrap_or(0.01),
            orientation_threshold: setting_in_range(host, "dis.degrees", 0.0, 180.0)?
                .unwrap_or(3.0_f64)
                .to_radians(),
            dynamic_protocol: DynamicProtocolMode::read(host)?,
        })
    }

    /// The simulation address of `peer`'s bridge. Unless the user has assigned it, the address is
    /// derived from the participant's id, so that the bridges of one session recognise each other's
    /// PDUs.
    pub(crate) fn address_of(&self, peer: PeerId) -> SimulationAddress {
        let derive_number = |bits: u64| {
            FIRST_DERIVED_NUMBER + bits as u16 % (LAST_VALID_NUMBER - FIRST_DERIVED_NUMBER)
        };
        let [site, application] = self.assigned_address;
        [site.unwrap_or(derive_number(peer.0 >> 16)), application.unwrap_or(derive_number(peer.0))]
    }
}

fn out_of_range(key: &str, min: impl ToString, max: impl ToString) -> madake_module::Error {
    format!("{key} must be from {} to {}", min.to_string(), max.to_string()).into()
}

fn setting_in_range<M: 'static, T>(host: &Host<M>, key: &str, min: T, max: T) -> Result<Option<T>>
where
    T: std::str::FromStr + PartialOrd + ToString,
{
    let Some(text) = host.setting::<String>(key)? else { return Ok(None) };
    let number = text.parse().ok().filter(|number| min <= *number && *number <= max);
    number.map(Some).ok_or_else(|| out_of_range(key, min, max))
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
