//! What the prober keeps for each peer: its clock estimate, delay history and loss counts.

use crate::clock::{ClockChange, PeerClock, ProbeDirection};
use crate::history::DelayHistory;
use madake_module::Time;
use madake_world::{PeerId, channels::Envelope};
use std::time::Duration;
use tracing::debug;

/// A peer that has sent no beacon for this long takes the session to be large, and must be pinged.
pub(crate) const BEACON_TIMEOUT: Duration = Duration::from_secs(3);

/// Measures packet loss, by which of a peer's last 128 beacons have arrived.
#[derive(Default)]
pub(crate) struct BeaconLoss {
    /// The lowest and the highest beacon number that have arrived.
    first_and_last: Option<(u32, u32)>,
    /// Bit `n` is set if the beacon `n` before the highest has arrived.
    heard: u128,
}

impl BeaconLoss {
    pub(crate) fn note(&mut self, number: u32) {
        let (first, last) = self.first_and_last.get_or_insert((number, number));
        self.heard = self.heard.unbounded_shl(number.saturating_sub(*last));
        (*first, *last) = (number.min(*first), number.max(*last));
        self.heard |= 1_u128.unbounded_shl(*last - number);
    }

    pub(crate) fn loss(&self) -> f64 {
        let sent = |(first, last): (u32, u32)| (last - first).min(u128::BITS - 1) + 1;
        self.first_and_last
            .map_or(0.0, |span| 1.0 - f64::from(self.heard.count_ones()) / f64::from(sent(span)))
    }
}

#[derive(Default)]
pub(crate) struct PeerProbes {
    pub(crate) clock: PeerClock,
    /// The delay history, if our method is `asa`.
    pub(crate) history: Option<DelayHistory>,
    pub(crate) beacon_loss: BeaconLoss,
    /// The least delayed of the peer's beacons since we last echoed one.
    pub(crate) fastest_beacon: Option<Envelope>,
    pub(crate) echoed_at: Option<Time>,
    /// When the peer's latest beacon arrived, or else when the peer joined.
    pub(crate) last_arrival: Time,
    pub(crate) followed_until: Option<Time>,
    pub(crate) clock_pings: ClockPings,
}

/// The pings that measure a peer's clock when there are no beacons.
#[derive(Default)]
pub(crate) struct ClockPings {
    pub(crate) sent: u32,
    pub(crate) answered: u32,
    /// When the latest ping was sent.
    pub(crate) last: Option<Time>,
    /// Whether the latest ping is still unanswered.
    pub(crate) is_awaited: bool,
}

impl ClockPings {
    /// The share of packets lost in one direction, if both directions lose alike.
    pub(crate) fn loss(&self) -> f64 {
        1.0 - (f64::from(self.answered + u32::from(self.is_awaited)) / f64::from(self.sent))
            .min(1.0)
            .sqrt()
    }
}

impl PeerProbes {
    /// Gives a probe's readings to the clock estimator of the peer `id`, and logs what changes.
    pub(crate) fn observe(
        &mut self,
        id: PeerId,
        direction: ProbeDirection,
        ours: Time,
        theirs: Time,
    ) {
        let Some(change) = self.clock.observe(direction, ours, theirs) else { return };
        let what = match change {
            ClockChange::Synchronised => "a peer's clock is synchronised",
            ClockChange::Reset => {
                "resynchronising a peer's clock: the path is shorter, or a machine was paused"
            }
            ClockChange::PathLengthened => "resynchronising a peer's clock: the path is longer",
        };
        let delay_seconds = self.clock.delay_and_jitter().map(|(delay, _)| delay);
        debug!(peer = %id, delay_seconds, "{what}");
    }

    pub(crate) fn is_followed(&self, now: Time) -> bool {
        self.followed_until.is_some_and(|until| now < until)
    }

    pub(crate) fn needs_clock_ping(&self, now: Time, are_beacons_rare: bool) -> bool {
        self.is_followed(now) && (are_beacons_rare || now >= self.last_arrival + BEACON_TIMEOUT)
    }
}
