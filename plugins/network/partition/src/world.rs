//! The model of the partitioning problem: avatars, servers, and what messages cost.

/// A server, as an index into the model's `slowness`.
pub type ServerIndex = usize;

/// No run moves more than this share of the avatars.
pub const MAX_MIGRATION: f64 = 0.3;
/// No run loads a server beyond this share of its capacity.
pub const MAX_LOAD: f64 = 0.95;

/// What one message costs a relay, in seconds of one core.
#[derive(Clone, Copy)]
pub struct Costs {
    /// The cost of receiving a message from a participant.
    pub take: f64,
    /// The cost of sending a message to one participant.
    pub give: f64,
    /// The cost of forwarding a message between two relays, which each of the two pays.
    pub pass: f64,
}

impl Costs {
    /// The costs of `madake relay`, as `benches/relaying.rs` measures them.
    pub const MEASURED: Self = Self { take: 79e-6, give: 9e-6, pass: 20e-6 };

    /// The seconds that a message spends in a server, as in an M/M/1 queue. Near saturation this is
    /// capped at a hundred service times.
    pub fn wait(self, slowness: f64, load: f64) -> f64 {
        slowness * (self.take + self.give) / (1.0 - load).max(0.01)
    }
}

/// A participant, as the partitioning method sees it.
#[derive(Clone)]
pub struct Avatar {
    /// The indexes of the avatars that exchange messages with this one. The paper calls their
    /// number the presence factor.
    pub neighbours: Vec<u32>,
    /// The messages that the avatar sends in a second.
    pub rate: f64,
    /// The mean round trip to the neighbours, in seconds, if all are on the avatar's own server.
    pub round_trip: f64,
    /// The seconds added to the mean round trip if every neighbour is on another server. If only a
    /// share of them is, that share is added.
    pub detour: f64,
    /// The longest mean round trip, in seconds, at which the avatar has quality of service (QoS).
    pub threshold: f64,
    /// Whether the avatar must stay on its server.
    pub is_pinned: bool,
}

/// The avatars, and the servers that they are to be shared among.
#[derive(Clone)]
pub struct World {
    /// All avatars. The neighbour relation must be symmetric.
    pub avatars: Vec<Avatar>,
    /// For each server, the factor from work, in seconds a second, to load. It is 1 for a server as
    /// fast as the one on which `costs` were measured.
    pub slowness: Vec<f64>,
    /// The work that each message makes.
    pub costs: Costs,
}

impl World {
    /// The work that an avatar makes for its own server, in seconds a second, without forwarding.
    pub fn work_of(&self, avatar: usize) -> f64 {
        let Avatar { neighbours, rate, .. } = &self.avatars[avatar];
        let incoming: f64 = neighbours.iter().map(|other| self.avatars[*other as usize].rate).sum();
        rate * self.costs.take + incoming * self.costs.give
    }

    pub(crate) fn neighbours(&self, avatar: usize) -> impl Iterator<Item = usize> + use<'_> {
        self.avatars[avatar].neighbours.iter().map(|other| *other as usize)
    }
}
