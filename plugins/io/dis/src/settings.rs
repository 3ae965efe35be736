//! The local user's `dis.*`.

use crate::{origin::GeodeticOrigin, pdu::SimulationAddress};
use madake_module::{Host, Result};
use madake_world::{PeerId, link::Link};
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::time::Duration;

const DEFAULT_PORT: u16 = 3000;
const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(5);
/// Version 7 lets a stationary entity be reported this seldom: its `HBT_STATIONARY`.
const STATIONARY_HEARTBEAT: Duration = Duration::from_secs(60);
/// The standard's time-out, in heartbeats.
const TIMEOUT_MULTIPLIER: f64 = 2.4;
/// Numbers of our own choosing start here, far above those that people assign.
const FIRST_DERIVED_NUMBER: u16 = 0x8000;
/// The two greatest numbers mean none and all.
const LAST_VALID_NUMBER: u16 = 0xfffd;

/// What PDUs are read and written for.
pub(crate) struct Exercise {
    /// That we send.
    pub(crate) version: u8,
    pub(crate) number: u8,
    pub(crate) origin: GeodeticOrigin,
}

pub(crate) struct DisSettings {
    pub(crate) exercise: Exercise,
    pub(crate) listen: SocketAddrV4,
    pub(crate) send: Vec<SocketAddrV4>,
    /// For multicast.
    pub(crate) interface: Ipv4Addr,
    /// The site and the application, if they were assigned.
    assigned_address: [Option<u16>; 2],
    pub(crate) heartbeat: Duration,
    pub(crate) entity_timeout: Duration,
    /// For an entity that was stationary in its last PDU, if that was of version 7.
    pub(crate) stationary_timeout: Duration,
    /// How far the others' dead reckoning of our objects may stray.
    pub(crate) position_threshold: f64,
    pub(crate) orientation_threshold: f64,
    pub(crate) dynamic_protocol: DynamicProtocolMode,
}

/// What is done about Dynamic Protocol PDUs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DynamicProtocolMode {
    Off,
    /// The exercise's are heeded, and the session's modules stay private.
    ReceiveOnly,
    /// Ours are sent too, and the modules that they name are served to anyone.
    SendAndReceive,
}

impl DynamicProtocolMode {
    fn read<M: 'static>(host: &Host<M>) -> Result<Self> {
        let is_public = || {
            let invitation = host.service::<Link>().and_then(|link| link.invitation());
            invitation.is_ok_and(|it| it.public_name.is_some() && it.key.is_none())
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
        // Only a socket that has no address hears both broadcasts and what is sent to it.
        let default = if interface.is_loopback() { interface } else { Ipv4Addr::UNSPECIFIED };
        let listen = host.setting::<String>("dis.listen")?.unwrap_or(default.to_string());
        let send = host.setting::<String>("dis.send")?.unwrap_or_default();
        let send = send.split(',').filter(|it| !it.trim().is_empty());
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
            send: send.map(|it| parse_endpoint("dis.send", it)).collect::<Result<_>>()?,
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

    /// It follows from the participant, so that the bridges of one session know each other's.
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
    let number = text.parse().ok().filter(|it| min <= *it && *it <= max);
    number.map(Some).ok_or_else(|| out_of_range(key, min, max))
}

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
