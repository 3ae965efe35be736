//! A partition with its loads, kept up to date as avatars move.

use crate::world::{MAX_MIGRATION, Server, World};
use std::rc::Rc;

/// Which server each avatar is on.
#[derive(Clone)]
pub struct Placement<'w> {
    pub(crate) world: &'w World,
    /// Where they were before this run.
    start: Rc<[Server]>,
    own_work: Rc<[f64]>,
    servers: Vec<Server>,
    /// For each avatar and server, how many of its neighbours are there.
    neighbours_on: Vec<u32>,
    /// For each server, in seconds a second.
    work: Vec<f64>,
    /// The pairs of neighbours who are apart.
    cut: usize,
    migrations: usize,
}

impl<'w> Placement<'w> {
    /// As they are now. Migrations count from this.
    pub fn new(world: &'w World, servers: &[Server]) -> Self {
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
            world
                .neighbours(avatar)
                .for_each(|other| this.neighbours_on[avatar * count + servers[other]] += 1);
            this.cut += world
                .neighbours(avatar)
                .filter(|it| *it < avatar && servers[*it] != *server)
                .count();
            this.account_avatar(avatar, 1.0);
        }
        this
    }

    /// With the avatars on these servers, whatever the limits.
    pub fn with(&self, servers: &[Server]) -> Self {
        let mut other = self.clone();
        servers.iter().enumerate().for_each(|(avatar, to)| _ = other.move_avatar(avatar, *to));
        other
    }

    /// For each avatar.
    pub fn servers(&self) -> &[Server] {
        &self.servers
    }

    /// For each server, the share of its capacity that is in use.
    pub fn loads(&self) -> impl Iterator<Item = f64> {
        self.work.iter().zip(&self.world.slowness).map(|(work, slowness)| work * slowness)
    }

    /// That of the busiest server.
    pub fn highest_load(&self) -> f64 {
        self.loads().fold(0.0, f64::max)
    }

    /// How many avatars are not where they were.
    pub fn migrations(&self) -> usize {
        self.migrations
    }

    /// The share of an avatar's neighbours who are on other servers, if so many are on its own.
    pub(crate) fn remote_share_with(&self, avatar: usize, local: u32) -> f64 {
        let all = self.world.avatars[avatar].neighbours.len() as f64;
        (all - f64::from(local)) / all.max(1.0)
    }

    pub(crate) fn load(&self, server: Server) -> f64 {
        self.work[server] * self.world.slowness[server]
    }

    pub(crate) fn own_work(&self, avatar: usize) -> f64 {
        self.own_work[avatar]
    }

    pub(crate) fn cut(&self) -> usize {
        self.cut
    }

    pub(crate) fn neighbours_on(&self, avatar: usize, server: Server) -> u32 {
        self.neighbours_on[avatar * self.work.len() + server]
    }

    /// The other servers on which an avatar has neighbours.
    pub(crate) fn adjacent_servers(&self, avatar: usize) -> impl Iterator<Item = Server> {
        (0..self.work.len())
            .filter(move |it| *it != self.servers[avatar] && self.neighbours_on(avatar, *it) > 0)
    }

    pub(crate) fn max_migrations(&self) -> usize {
        // Or else two or three could never come together.
        ((self.servers.len() as f64 * MAX_MIGRATION) as usize).max(1)
    }

    /// With every migration taken back.
    pub(crate) fn without_migrations(&self) -> Self {
        self.with(&self.start)
    }

    /// Whether an avatar may move at all, within the limit on migrations.
    pub(crate) fn may_move(&self, avatar: usize) -> bool {
        let has_moved = self.servers[avatar] != self.start[avatar];
        !self.world.avatars[avatar].is_pinned
            && (has_moved || self.migrations < self.max_migrations())
    }

    /// Returns the server that it was on.
    pub(crate) fn move_avatar(&mut self, avatar: usize, to: Server) -> Server {
        let (from, count, world) = (self.servers[avatar], self.work.len(), self.world);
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
        for other in world.neighbours(avatar) {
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

    /// Adds or takes away all that an avatar's own place and messages cost.
    fn account_avatar(&mut self, avatar: usize, sign: f64) {
        self.work[self.servers[avatar]] += sign * self.own_work[avatar];
        for server in 0..self.work.len() {
            if self.neighbours_on(avatar, server) > 0 {
                self.account_forwarding(avatar, server, sign);
            }
        }
    }

    /// A message passes to another server once, however many want it there.
    fn account_forwarding(&mut self, avatar: usize, to: Server, sign: f64) {
        let (from, rate) = (self.servers[avatar], sign * self.world.avatars[avatar].rate);
        if from != to {
            self.work[from] += rate * self.world.costs.pass;
            self.work[to] += rate * self.world.costs.pass;
        }
    }
}
