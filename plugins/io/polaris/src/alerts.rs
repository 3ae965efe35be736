//! Whether the device stands by its accuracy. After a bump, or while it is too cold or too warm, it
//! goes on giving poses that look like any others.

use crate::dialogue::{Dialogue, Outcome, Trouble};
use crate::wire::{Reply, number};
use std::time::{Duration, Instant};

/// Bits of the system's status, which comes with every poll.
const SYNC_ERROR: u16 = 1 << 0;
const HARDWARE_FAILURE: u16 = 1 << 4;
pub(crate) const DIAGNOSTIC_PENDING: u16 = 1 << 8;
pub(crate) const TEMPERATURE_OUT_OF_RANGE: u16 = 1 << 9;

/// The parameter that holds the present alerts. The first generation of devices has no parameters.
pub(crate) const ALERTS: &str = "Info.Status.Alerts";
/// The parameter whose reading ends [`DIAGNOSTIC_PENDING`].
pub(crate) const NEW_ALERTS: &str = "Info.Status.New Alerts";
/// Bits of those parameters.
pub(crate) const BUMP_DETECTED: u32 = 1 << 21;
pub(crate) const TOO_COLD: u32 = 1 << 30;
const TOO_WARM: u32 = 1 << 29;
/// The batteries of the bump sensor and the laser, a recoverable parameter fault, and a full memory.
const HARMLESS: u32 = 1 << 20 | 1 << 24 | 1 << 25 | 1 << 26;

/// Between two readings of the parameters, while something is wrong.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Alerts {
    /// The bits of [`ALERTS`] that bear on accuracy.
    present: u32,
    refreshed: Option<Instant>,
}

impl Alerts {
    /// Why poses that come with this system status may be wrong, if they may. The text continues
    /// "the tracker at such a place".
    pub(crate) fn doubt(&self, status: u16) -> Option<&'static str> {
        if self.present & BUMP_DETECTED != 0 {
            Some("has been bumped; check its accuracy and clear the alert with NDI's tools")
        } else if status & TEMPERATURE_OUT_OF_RANGE != 0
            || self.present & (TOO_COLD | TOO_WARM) != 0
        {
            Some("is too cold or too warm to be accurate; let it settle")
        } else if status & HARDWARE_FAILURE != 0 || self.present != 0 {
            Some("has a hardware fault; check it with NDI's tools")
        } else if status & DIAGNOSTIC_PENDING != 0 {
            Some("has a diagnostic pending, perhaps after a bump; check it with NDI's tools")
        } else if status & SYNC_ERROR != 0 {
            Some("has lost its synchronisation; check its cables")
        } else {
            None
        }
    }

    /// Whether the alerts may have changed, and were not read a moment ago.
    pub(crate) fn are_outdated(&self, status: u16) -> bool {
        (status & DIAGNOSTIC_PENDING != 0 || self.present != 0)
            && self.refreshed.is_none_or(|time| time.elapsed() >= REFRESH_INTERVAL)
    }

    /// A pending diagnostic is acknowledged only if the device says what its alerts are. They are
    /// read again after that, since one that came in between would not be announced.
    pub(crate) fn refresh(&mut self, device: &mut Dialogue) -> Outcome<()> {
        if read(device, ALERTS)?.is_some() {
            read(device, NEW_ALERTS)?;
            self.present = read(device, ALERTS)?.ok_or(Trouble::Garbled)? & !HARMLESS;
        }
        self.refreshed = Some(Instant::now());
        Ok(())
    }
}

/// None if the device has no such parameter. Its answer is `NAME=VALUE`.
fn read(device: &mut Dialogue, parameter: &str) -> Outcome<Option<u32>> {
    let text = match device.ask(&format!("GET:{parameter}")) {
        Ok(Reply::Text(text)) => text,
        Ok(_) | Err(Trouble::Refused { .. }) => return Ok(None),
        Err(trouble) => return Err(trouble),
    };
    let Some((_, value)) = text.trim().split_once('=') else { return Ok(None) };
    Ok(match value.strip_prefix("0x") {
        Some(digits) => number(digits),
        None => value.parse().ok(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_system_status_alone_casts_doubt_where_the_alerts_cannot_be_read() {
        let doubted = (0..16).filter(|bit| Alerts::default().doubt(1 << bit).is_some());
        assert_eq!(Vec::from_iter(doubted), [0, 4, 8, 9]);
    }
}
