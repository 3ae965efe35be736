//! The partitioning problem.

/// An index into [`World::slowness`].
pub type Server = usize;

/// No run moves more than this share of the avatars.
pub const MAX_MIGRATION: f64 = 0.3;
/// No run loads a server beyond this share of its capacity.
pub const MAX_LOAD: f64 = 0.95;

/// What a message costs a relay, in seconds of one core.
#[derive(Clone, Copy)]
pub struct Costs {
    /// To take it from a participant.
    pub take: f64,
    /// To give it to one.
    pub give: f64,
    /// To pass it between two relays, for each of them.
    pub pass: f64,
}

impl Costs {
    /// Those of `madake relay`, from `benches/relaying.rs`.
    pub const MEASURED: Self = Self { take: 79e-6, give: 9e-6, pass: 20e-6 };

    /// A message's time in a server, as in an M/M/1 queue. At saturation it stays at a hundred services.
    pub fn wait(self, slowness: f64, load: f64) -> f64 {
        slowness * (self.take + self.give) / (1.0 - load).max(0.01)
    }
}

/// A participant. Times are in seconds.
#[derive(Clone)]
pub struct Avatar {
    /// Those who get its messages, and whose messages it gets. Their number is its presence factor.
    pub neighbours: Vec<u32>,
    /// The messages that it sends in a second.
    pub rate: f64,
    /// Its mean round trip to them, if all are on its server.
    pub round_trip: f64,
    /// What is added to that if none is. In between it is linear.
    pub detour: f64,
    /// It has quality of service if its round trip is no longer.
    pub threshold: f64,
    /// Whether it must stay where it is.
    pub is_pinned: bool,
}

/// Avatars, and the servers that they are to be shared among.
#[derive(Clone)]
pub struct World {
    /// Each is a neighbour of its neighbours.
    pub avatars: Vec<Avatar>,
    /// For each server, the load that a second of work in each second is to it.
    pub slowness: Vec<f64>,
    /// Of that work.
    pub costs: Costs,
}

impl World {
    /// What an avatar costs its server wherever its neighbours are.
    pub fn work_of(&self, avatar: usize) -> f64 {
        let Avatar { neighbours, rate, .. } = &self.avatars[avatar];
        let incoming: f64 = neighbours.iter().map(|other| self.avatars[*other as usize].rate).sum();
        rate * self.costs.take + incoming * self.costs.give
    }

    pub(crate) fn neighbours(&self, avatar: usize) -> impl Iterator<Item = usize> + use<'_> {
        self.avatars[avatar].neighbours.iter().map(|other| *other as usize)
    }
}
