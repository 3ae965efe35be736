//! Decides from the system status and the alert parameters whether a tracker's poses are accurate.
//! After a bump, or while it is too cold or too warm, a tracker goes on giving poses that look like
//! any others.

use crate::client::{DeviceError, DeviceResult, NdiClient};
use crate::wire::{NdiReply, parse_hex};
use std::time::{Duration, Instant};

// Bits of the system status, which ends every reply to BX and TX.
const SYNC_ERROR: u16 = 1 << 0;
const HARDWARE_FAILURE: u16 = 1 << 4;
pub(crate) const DIAGNOSTIC_PENDING: u16 = 1 << 8;
pub(crate) const TEMPERATURE_OUT_OF_RANGE: u16 = 1 << 9;

/// The user parameter that holds the active alerts. First-generation devices have no user
/// parameters.
pub(crate) const ALERTS: &str = "Info.Status.Alerts";
/// The user parameter that holds the unacknowledged alerts. Reading it clears
/// [`DIAGNOSTIC_PENDING`].
pub(crate) const NEW_ALERTS: &str = "Info.Status.New Alerts";

// Bits of the parameters `ALERTS` and `NEW_ALERTS`.
pub(crate) const BUMP_DETECTED: u32 = 1 << 21;
pub(crate) const TOO_COLD: u32 = 1 << 30;
const TOO_WARM: u32 = 1 << 29;
/// The alerts that do not affect accuracy: the batteries of the bump sensor and of the laser, a
/// recoverable parameter fault, and a full memory.
const HARMLESS_ALERTS: u32 = 1 << 20 | 1 << 24 | 1 << 25 | 1 << 26;

/// How often the alert parameters are read while an alert is active or pending.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Alerts {
    /// The bits of [`ALERTS`] that were set when it was last read, without the [`HARMLESS_ALERTS`].
    active: u32,
    last_refresh: Option<Instant>,
}

impl Alerts {
    /// Why poses that come with the system status `status` may be inaccurate, or None if they can
    /// be relied on. The text completes "the tracker at ADDRESS …".
    pub(crate) fn accuracy_problem(&self, status: u16) -> Option<&'static str> {
        if self.active & BUMP_DETECTED != 0 {
            Some("has been bumped; check its accuracy and clear the alert with NDI's tools")
        } else if status & TEMPERATURE_OUT_OF_RANGE != 0 || self.active & (TOO_COLD | TOO_WARM) != 0
        {
            Some("is too cold or too warm to be accurate; let it settle")
        } else if status & HARDWARE_FAILURE != 0 || self.active != 0 {
            Some("has a hardware fault; check it with NDI's tools")
        } else if status & DIAGNOSTIC_PENDING != 0 {
            Some("has a diagnostic pending, perhaps after a bump; check it with NDI's tools")
        } else if status & SYNC_ERROR != 0 {
            Some("has lost its synchronisation; check its cables")
        } else {
            None
        }
    }

    /// Whether the alerts may have changed, and were last read at least [`REFRESH_INTERVAL`] ago.
    pub(crate) fn need_refresh(&self, status: u16) -> bool {
        (status & DIAGNOSTIC_PENDING != 0 || self.active != 0)
            && self.last_refresh.is_none_or(|time| time.elapsed() >= REFRESH_INTERVAL)
    }

    /// Reads the active alerts, and acknowledges a pending diagnostic if the device has the alert
    /// parameters. The active alerts are read again after that, because an alert that was raised in
    /// between would never be announced.
    pub(crate) fn refresh(&mut self, device: &mut NdiClient) -> DeviceResult<()> {
        if get_parameter(device, ALERTS)?.is_some() {
            get_parameter(device, NEW_ALERTS)?;
            self.active =
                get_parameter(device, ALERTS)?.ok_or(DeviceError::Corrupt)? & !HARMLESS_ALERTS;
        }
        self.last_refresh = Some(Instant::now());
        Ok(())
    }
}

/// Reads a numeric user parameter with GET, whose reply is `NAME=VALUE`. None if the device has no
/// such parameter.
fn get_parameter(device: &mut NdiClient, parameter: &str) -> DeviceResult<Option<u32>> {
    let text = match device.send_with_retries(&format!("GET:{parameter}")) {
        Ok(NdiReply::Text(text)) => text,
        Ok(_) | Err(DeviceError::Rejected { .. }) => return Ok(None),
        Err(error) => return Err(error),
    };
    let Some((_, value)) = text.trim().split_once('=') else { return Ok(None) };
    Ok(match value.strip_prefix("0x") {
        Some(digits) => parse_hex(digits),
        None => value.parse().ok(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_system_status_alone_flags_inaccuracy_where_the_alerts_cannot_be_read() {
        let flagged = (0..16).filter(|bit| Alerts::default().accuracy_problem(1 << bit).is_some());
        assert_eq!(Vec::from_iter(flagged), [0, 4, 8, 9]);
    }
}
