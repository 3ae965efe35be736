//! An assignment of avatars to servers, whose loads are updated incrementally as avatars move.

use crate::world::{MAX_MIGRATION, ServerIndex, World};
use std::rc::Rc;

/// Which server each avatar is on.
#[derive(Clone)]
pub struct Placement<'w> {
    pub(crate) world: &'w World,
    /// Each avatar's server before this run, from which migrations are counted.
    start: Rc<[ServerIndex]>,
    /// Each avatar's work for its own server, without forwarding.
    own_work: Rc<[f64]>,
    servers: Vec<ServerIndex>,
    /// For each avatar and server, how many of the avatar's neighbours are on that server.
    neighbours_on: Vec<u32>,
    /// Each server's work, in seconds a second.
    work: Vec<f64>,
    /// The edge cut: how many pairs of neighbours are on different servers.
    cut: usize,
    migrations: usize,
}

impl<'w> Placement<'w> {
    /// The placement in which avatar `n` is on `servers[n]`. Migrations are counted from this one.
    pub fn new(world: &'w World, servers: &[ServerIndex]) -> Self {
        let count = world.slowness.len();
        let mut this = Self {
            world,
            start: servers.into(),
            own_work: (0..servers.len()).map(|avatar| world.work_of(avatar)).collect(),
            servers: servers.into(),
            neighbours_on: vec![0; servers.len() * count],
            work: vec![0.0; count],
            cut: 0,
            migrations: 0,
        };
        for (avatar, server) in servers.iter().enumerate() {
            for other in world.neighbours(avatar) {
                this.neighbours_on[avatar * count + servers[other]] += 1;
                this.cut += usize::from(other < avatar && servers[other] != *server);
            }
            this.account_avatar(avatar, 1.0);
        }
        this
    }

    /// A copy with the avatars moved to `servers`, regardless of the limits on load and migrations.
    pub fn with(&self, servers: &[ServerIndex]) -> Self {
        let mut other = self.clone();
        for (avatar, to) in servers.iter().enumerate() {
            other.move_avatar(avatar, *to);
        }
        other
    }

    /// The server of each avatar.
    pub fn servers(&self) -> &[ServerIndex] {
        &self.servers
    }

    /// For each server, the share of its capacity that is in use.
    pub fn loads(&self) -> impl Iterator<Item = f64> {
        self.work.iter().zip(&self.world.slowness).map(|(work, slowness)| work * slowness)
    }

    /// The load of the busiest server.
    pub fn highest_load(&self) -> f64 {
        self.loads().fold(0.0, f64::max)
    }

    /// How many avatars are on another server than at the start of the run.
    pub fn migrations(&self) -> usize {
        self.migrations
    }

    /// The share of an avatar's neighbours that are on other servers, if `local` are on its own.
    pub(crate) fn remote_share_with(&self, avatar: usize, local: u32) -> f64 {
        let all = self.world.avatars[avatar].neighbours.len() as f64;
        (all - f64::from(local)) / all.max(1.0)
    }

    pub(crate) fn load(&self, server: ServerIndex) -> f64 {
        self.work[server] * self.world.slowness[server]
    }

    pub(crate) fn own_work(&self, avatar: usize) -> f64 {
        self.own_work[avatar]
    }

    pub(crate) fn cut(&self) -> usize {
        self.cut
    }

    pub(crate) fn neighbours_on(&self, avatar: usize, server: ServerIndex) -> u32 {
        self.neighbours_on[avatar * self.work.len() + server]
    }

    /// The servers, other than its own, on which an avatar has neighbours.
    pub(crate) fn adjacent_servers(&self, avatar: usize) -> impl Iterator<Item = ServerIndex> {
        (0..self.work.len()).filter(move |server| {
            *server != self.servers[avatar] && self.neighbours_on(avatar, *server) > 0
        })
    }

    pub(crate) fn max_migrations(&self) -> usize {
        // One migration is always allowed, or a session of two or three could never gather.
        ((self.servers.len() as f64 * MAX_MIGRATION) as usize).max(1)
    }

    /// The placement as it was at the start of the run.
    pub(crate) fn without_migrations(&self) -> Self {
        self.with(&self.start)
    }

    /// Whether an avatar is unpinned, and moving it keeps within the limit on migrations.
    pub(crate) fn may_move(&self, avatar: usize) -> bool {
        let has_moved = self.servers[avatar] != self.start[avatar];
        !self.world.avatars[avatar].is_pinned
            && (has_moved || self.migrations < self.max_migrations())
    }

    /// Moves an avatar, and returns the server that it was on.
    pub(crate) fn move_avatar(&mut self, avatar: usize, to: ServerIndex) -> ServerIndex {
        let from = self.servers[avatar];
        let count = self.work.len();
        if from == to {
            return from;
        }
        self.account_avatar(avatar, -1.0);
        self.servers[avatar] = to;
        self.account_avatar(avatar, 1.0);
        self.cut = self.cut + self.neighbours_on(avatar, from) as usize
            - self.neighbours_on(avatar, to) as usize;
        self.migrations += usize::from(from == self.start[avatar]);
        self.migrations -= usize::from(to == self.start[avatar]);
        for other in self.world.neighbours(avatar) {
            self.neighbours_on[other * count + from] -= 1;
            self.neighbours_on[other * count + to] += 1;
            if self.neighbours_on(other, from) == 0 {
                self.account_forwarding(other, from, -1.0);
            }
            if self.neighbours_on(other, to) == 1 {
                self.account_forwarding(other, to, 1.0);
            }
        }
        from
    }

    /// Adds (`sign` 1) or removes (`sign` -1) the work of an avatar's own messages, with
    /// forwarding.
    fn account_avatar(&mut self, avatar: usize, sign: f64) {
        self.work[self.servers[avatar]] += sign * self.own_work[avatar];
        for server in 0..self.work.len() {
            if self.neighbours_on(avatar, server) > 0 {
                self.account_forwarding(avatar, server, sign);
            }
        }
    }

    /// Adds or removes the work of forwarding an avatar's messages to the server `to`. A message is
    /// forwarded there once, however many neighbours want it.
    fn account_forwarding(&mut self, avatar: usize, to: ServerIndex, sign: f64) {
        let from = self.servers[avatar];
        let rate = sign * self.world.avatars[avatar].rate;
        if from != to {
            self.work[from] += rate * self.world.costs.pass;
            self.work[to] += rate * self.world.costs.pass;
        }
    }
}
