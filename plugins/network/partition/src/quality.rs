//! The quality function F = Ψ + Φ + Γ. The paper gives its curves' shapes, and the numbers are ours.
//! The unit is one avatar that has just lost quality of service.

use crate::placement::Placement;
use crate::world::Avatar;

/// The share of a server's avatars that lose quality of service for each second more of round trip,
/// if their round trips are spread over half the usual threshold.
const SENSITIVITY: f64 = 8.0;

/// h_cpu, apart from the queue: next to nothing at 70%, two avatars at 90%, and forty at 100%.
fn cost_of_load(load: f64) -> f64 {
    const STEEPNESS: f64 = 30.0;
    // Far past saturation it goes on straight, so that it stays a number.
    let (within, beyond) = (load.min(1.2), (load - 1.2).max(0.0));
    2.0 * (STEEPNESS * (within - 0.9)).exp() * (1.0 + STEEPNESS * beyond)
}

/// h_asr, of a round trip over its threshold: an inverse exponential up to it, and then a parabola.
pub(crate) fn cost_of_delay(ratio: f64) -> f64 {
    if ratio <= 1.0 { 0.1 * (1.0 - (-2.0 * ratio).exp()) } else { 1.0 + (ratio - 1.0).powi(2) }
}

/// Γ: linear up to a third of the avatars, and then a parabola.
fn cost_of_migrations(migrations: usize, avatars: usize) -> f64 {
    0.05 * migrations as f64 + (migrations as f64 - avatars as f64 / 3.0).max(0.0).powi(2)
}

impl Placement<'_> {
    /// F. Less is better.
    pub fn quality(&self) -> f64 {
        let delays = (0..self.servers().len()).map(|it| cost_of_delay(self.delay_ratio(it)));
        delays.sum::<f64>() + self.cost_of_servers()
    }

    /// How many avatars have quality of service.
    pub(crate) fn count_with_qos(&self) -> usize {
        (0..self.servers().len()).filter(|avatar| !self.lacks_qos(*avatar)).count()
    }

    pub(crate) fn lacks_qos(&self, avatar: usize) -> bool {
        self.delay_ratio(avatar) > 1.0
    }

    fn delay_ratio(&self, avatar: usize) -> f64 {
        self.delay_ratio_with(avatar, self.neighbours_on(avatar, self.servers()[avatar]))
    }

    /// An avatar's round trip over its threshold, if so many of its neighbours were on its server.
    pub(crate) fn delay_ratio_with(&self, avatar: usize, local: u32) -> f64 {
        let Avatar { round_trip, detour, threshold, .. } = self.world.avatars[avatar];
        (round_trip + detour * self.remote_share_with(avatar, local)) / threshold
    }

    /// Ψ + Γ.
    pub(crate) fn cost_of_servers(&self) -> f64 {
        let (world, avatars) = (self.world, self.servers().len());
        // A round trip waits twice in the queue of a server, which grows with every move to it.
        let waits = self.loads().zip(&world.slowness).map(|(load, it)| world.costs.wait(*it, load));
        let delay = 2.0 * waits.sum::<f64>() / world.slowness.len() as f64;
        self.loads().map(cost_of_load).sum::<f64>()
            + SENSITIVITY * delay * avatars as f64
            + cost_of_migrations(self.migrations(), avatars)
    }
}
