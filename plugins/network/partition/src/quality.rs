//! The quality function F = Ψ + Φ + Γ: the costs of server load, round trips and migrations.
//!
//! The paper gives the shapes of the curves, and the numbers are ours. A cost of 1 is that of one
//! avatar that has just lost quality of service (QoS).

use crate::placement::Placement;
use crate::world::Avatar;

/// The share of a server's avatars that lose QoS for each further second of round trip, if their
/// round trips are spread over half the default threshold.
const SENSITIVITY: f64 = 8.0;

/// The paper's h_cpu, the cost of one server's load, without queueing: next to nothing at 70%, 2 at
/// 90%, and 40 at 100%.
fn cost_of_load(load: f64) -> f64 {
    const STEEPNESS: f64 = 30.0;
    // Far past saturation the curve goes on linearly, so that it does not overflow.
    let (within, beyond) = (load.min(1.2), (load - 1.2).max(0.0));
    2.0 * (STEEPNESS * (within - 0.9)).exp() * (1.0 + STEEPNESS * beyond)
}

/// The paper's h_asr, the cost of one avatar's round trip. `ratio` is the round trip divided by the
/// threshold. The curve is an inverse exponential up to 1, and then a parabola.
pub(crate) fn cost_of_delay(ratio: f64) -> f64 {
    if ratio <= 1.0 { 0.1 * (1.0 - (-2.0 * ratio).exp()) } else { 1.0 + (ratio - 1.0).powi(2) }
}

/// The term Γ: linear until a third of the avatars have migrated, and then a parabola.
fn cost_of_migrations(migrations: usize, avatars: usize) -> f64 {
    0.05 * migrations as f64 + (migrations as f64 - avatars as f64 / 3.0).max(0.0).powi(2)
}

impl Placement<'_> {
    /// The value of the quality function F. Less is better.
    pub fn quality(&self) -> f64 {
        let delays =
            (0..self.servers().len()).map(|avatar| cost_of_delay(self.delay_ratio(avatar)));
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

    /// An avatar's round trip divided by its threshold, if `local` neighbours were on its server.
    pub(crate) fn delay_ratio_with(&self, avatar: usize, local: u32) -> f64 {
        let Avatar { round_trip, detour, threshold, .. } = self.world.avatars[avatar];
        (round_trip + detour * self.remote_share_with(avatar, local)) / threshold
    }

    /// The terms Ψ + Γ of F: the costs of load, with queueing, and of migrations.
    pub(crate) fn cost_of_servers(&self) -> f64 {
        let world = self.world;
        let avatars = self.servers().len();
        // A round trip waits twice in a server's queue, which grows with every move to that server.
        let waits = self
            .loads()
            .zip(&world.slowness)
            .map(|(load, slowness)| world.costs.wait(*slowness, load));
        let delay = 2.0 * waits.sum::<f64>() / world.slowness.len() as f64;
        self.loads().map(cost_of_load).sum::<f64>()
            + SENSITIVITY * delay * avatars as f64
            + cost_of_migrations(self.migrations(), avatars)
    }
}
