//! The local user's `dis.*`.

use crate::{origin::Origin, pdu::Address};
use madake_module::{Host, Result};
use madake_world::{PeerId, link::Link};
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::time::Duration;

const USUAL_PORT: u16 = 3000;
const USUAL_HEARTBEAT: Duration = Duration::from_secs(5);
/// Version 7 lets a stationary entity be reported this seldom: its `HBT_STATIONARY`.
const STATIONARY_HEARTBEAT: Duration = Duration::from_secs(60);
/// The standard's time-out, in heartbeats.
const HEARTBEATS: f64 = 2.4;
/// Numbers of our own choosing start here, far above those that people assign.
const FIRST_CHOSEN: u16 = 0x8000;
/// The two greatest numbers mean none and all.
const LAST_NUMBER: u16 = 0xfffd;

/// What PDUs are read and written for.
pub(crate) struct Exercise {
    /// That we send.
    pub(crate) version: u8,
    pub(crate) number: u8,
    pub(crate) origin: Origin,
}

pub(crate) struct Settings {
    pub(crate) exercise: Exercise,
    pub(crate) listen: SocketAddrV4,
    pub(crate) send: Vec<SocketAddrV4>,
    /// For multicast.
    pub(crate) interface: Ipv4Addr,
    /// The site and the application, if they were assigned.
    address: [Option<u16>; 2],
    pub(crate) heartbeat: Duration,
    pub(crate) timeout: Duration,
    /// For an entity that was stationary in its last PDU, if that was of version 7.
    pub(crate) stationary_timeout: Duration,
    /// How far the others' dead reckoning of our objects may stray.
    pub(crate) metres: f64,
    pub(crate) radians: f64,
    pub(crate) modules: Modules,
}

/// What is done about Dynamic Protocol PDUs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Modules {
    Ignored,
    /// The exercise's are heeded, and the session's modules stay private.
    Heeded,
    /// Ours are sent too, and the modules that they name are served to anyone.
    Exchanged,
}

impl Modules {
    fn read<M: 'static>(host: &Host<M>) -> Result<Self> {
        let is_public = || {
            let invitation = host.service::<Link>().and_then(|link| link.invitation());
            invitation.is_ok_and(|it| it.public_name.is_some() && it.key.is_none())
        };
        Ok(match host.setting("dis.modules")? {
            Some(false) => Self::Ignored,
            Some(true) => Self::Exchanged,
            None if is_public() => Self::Exchanged,
            None => Self::Heeded,
        })
    }
}

impl Settings {
    pub(crate) fn read<M: 'static>(host: &Host<M>) -> Result<Self> {
        let interface = match host.setting("udp.interface")? {
            Some(IpAddr::V4(interface)) => interface,
            _ => Ipv4Addr::LOCALHOST,
        };
        // Only a socket that has no address hears both broadcasts and what is sent to it.
        let usual = if interface.is_loopback() { interface } else { Ipv4Addr::UNSPECIFIED };
        let listen = host.setting::<String>("dis.listen")?.unwrap_or(usual.to_string());
        let send = host.setting::<String>("dis.send")?.unwrap_or_default();
        let send = send.split(',').filter(|it| !it.trim().is_empty());
        let time = |key, usual: Duration| {
            let Some(time) = host.setting::<humantime::Duration>(key)?.map(Duration::from) else {
                return Ok(usual);
            };
            let is_sound =
                (Duration::from_millis(100)..=Duration::from_secs(86_400)).contains(&time);
            is_sound.then_some(time).ok_or_else(|| out_of_range(key, "100ms", "1day"))
        };
        let heartbeat = time("dis.heartbeat", USUAL_HEARTBEAT)?;
        let stationary_heartbeat = heartbeat.max(STATIONARY_HEARTBEAT);
        Ok(Self {
            exercise: Exercise {
                version: within(host, "dis.version", 6, 7)?.unwrap_or(7),
                number: within(host, "dis.exercise", 1, u8::MAX)?.unwrap_or(1),
                origin: host.setting("dis.origin")?.unwrap_or(Origin::at(0.0, 0.0, 0.0)),
            },
            listen: endpoint("dis.listen", &listen)?,
            send: send.map(|it| endpoint("dis.send", it)).collect::<Result<_>>()?,
            interface,
            address: [
                within(host, "dis.site", 1, LAST_NUMBER)?,
                within(host, "dis.application", 1, LAST_NUMBER)?,
            ],
            heartbeat,
            timeout: time("dis.timeout", heartbeat.mul_f64(HEARTBEATS))?,
            stationary_timeout: time("dis.timeout", stationary_heartbeat.mul_f64(HEARTBEATS))?,
            metres: within(host, "dis.metres", 0.0, 1e6)?.unwrap_or(0.01),
            radians: within(host, "dis.degrees", 0.0, 180.0)?.unwrap_or(3.0_f64).to_radians(),
            modules: Modules::read(host)?,
        })
    }

    /// It follows from the participant, so that the bridges of one session know each other's.
    pub(crate) fn address_of(&self, peer: PeerId) -> Address {
        let chosen = |bits: u64| FIRST_CHOSEN + bits as u16 % (LAST_NUMBER - FIRST_CHOSEN);
        let [site, application] = self.address;
        [site.unwrap_or(chosen(peer.0 >> 16)), application.unwrap_or(chosen(peer.0))]
    }
}

fn out_of_range(key: &str, least: impl ToString, most: impl ToString) -> madake_module::Error {
    format!("{key} must be from {} to {}", least.to_string(), most.to_string()).into()
}

fn within<M: 'static, T>(host: &Host<M>, key: &str, least: T, most: T) -> Result<Option<T>>
where
    T: std::str::FromStr + PartialOrd + ToString,
{
    let Some(text) = host.setting::<String>(key)? else { return Ok(None) };
    let number = text.parse().ok().filter(|it| least <= *it && *it <= most);
    number.map(Some).ok_or_else(|| out_of_range(key, least, most))
}

fn endpoint(key: &str, text: &str) -> Result<SocketAddrV4> {
    let text = text.trim();
    let with_usual_port = |_| text.parse().map(|ip| SocketAddrV4::new(ip, USUAL_PORT));
    text.parse().or_else(with_usual_port).map_err(|_| {
        format!(
            "{key} cannot be {text:?}; give an IPv4 address and a port, such as 192.168.1.255:3000"
        )
        .into()
    })
}
