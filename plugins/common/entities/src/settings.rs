//! Reads and validates the settings that every bridge has, under its own prefix.

use crate::{origin::GeodeticOrigin, records::SimulationAddress};
use madake_module::{Host, Result};
use madake_world::{PeerId, link::Link};
use std::time::Duration;

const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(5);
/// The lowest site or application number that is derived from a participant's id. It is far above
/// the numbers that people assign.
const FIRST_DERIVED_NUMBER: u16 = 0x8000;
/// The highest valid site or application number. The standard reserves the two numbers above it.
const LAST_VALID_NUMBER: u16 = 0xfffd;

/// The local user's choices for a bridge.
pub struct BridgeSettings {
    /// Where on Earth the session is.
    pub origin: GeodeticOrigin,
    /// How often each local entity is described in full.
    pub heartbeat: Duration,
    /// The site and application numbers, where the user has set them.
    assigned_address: [Option<u16>; 2],
    /// The position error, in metres, that other simulators' dead reckoning of our objects may
    /// reach before an update is sent.
    pub(crate) position_threshold: f64,
    /// The orientation error, in radians, that other simulators' dead reckoning of our objects may
    /// reach before an update is sent.
    pub(crate) orientation_threshold: f64,
    pub(crate) module_naming: ModuleNaming,
}

/// Whether entities name their modules: the setting `modules`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ModuleNaming {
    Off,
    /// Modules that remote entities name are loaded, and the session's own modules stay private.
    ReceiveOnly,
    /// The session's own modules are announced too, and are served to anyone who asks.
    SendAndReceive,
}

impl ModuleNaming {
    fn read<M: 'static>(host: &Host<M>, key: &str) -> Result<Self> {
        let is_public = || {
            let invitation = host.service::<Link>().and_then(|link| link.invitation());
            invitation.is_ok_and(|invitation| {
                invitation.public_name.is_some() && invitation.key.is_none()
            })
        };
        Ok(match host.setting(key)? {
            Some(false) => Self::Off,
            Some(true) => Self::SendAndReceive,
            None if is_public() => Self::SendAndReceive,
            None => Self::ReceiveOnly,
        })
    }
}

impl BridgeSettings {
    /// Reads `PREFIX.origin`, `PREFIX.heartbeat` and the rest.
    pub fn read<M: 'static>(host: &Host<M>, prefix: &str) -> Result<Self> {
        let key = |name: &str| format!("{prefix}.{name}");
        Ok(Self {
            origin: host.setting(&key("origin"))?.unwrap_or(GeodeticOrigin::at(0.0, 0.0, 0.0)),
            heartbeat: duration_setting(host, &key("heartbeat"))?.unwrap_or(DEFAULT_HEARTBEAT),
            assigned_address: [
                setting_in_range(host, &key("site"), 1, LAST_VALID_NUMBER)?,
                setting_in_range(host, &key("application"), 1, LAST_VALID_NUMBER)?,
            ],
            position_threshold: setting_in_range(host, &key("metres"), 0.0, 1e6)?.unwrap_or(0.01),
            orientation_threshold: setting_in_range(host, &key("degrees"), 0.0, 180.0)?
                .unwrap_or(3.0_f64)
                .to_radians(),
            module_naming: ModuleNaming::read(host, &key("modules"))?,
        })
    }

    /// The simulation address of `peer`'s bridge. Unless the user has assigned it, the address is
    /// derived from the participant's id, so that the bridges of one session recognise each other's
    /// entities.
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

/// Reads a number, which must be from `min` to `max`.
pub fn setting_in_range<M: 'static, T>(
    host: &Host<M>,
    key: &str,
    min: T,
    max: T,
) -> Result<Option<T>>
where
    T: std::str::FromStr + PartialOrd + ToString,
{
    let Some(text) = host.setting::<String>(key)? else { return Ok(None) };
    let number = text.parse().ok().filter(|number| min <= *number && *number <= max);
    number.map(Some).ok_or_else(|| out_of_range(key, min, max))
}

/// Reads a duration, which must be from a tenth of a second to a day.
pub fn duration_setting<M: 'static>(host: &Host<M>, key: &str) -> Result<Option<Duration>> {
    let duration = host.setting::<humantime::Duration>(key)?.map(Duration::from);
    let range = Duration::from_millis(100)..=Duration::from_secs(86_400);
    if duration.is_some_and(|duration| !range.contains(&duration)) {
        return Err(out_of_range(key, "100ms", "1day"));
    }
    Ok(duration)
}
