//! F, kept up to date as avatars move, and as moves are taken back.

use crate::world::{MAX_LOAD, Server};
use crate::{placement::Placement, quality::cost_of_delay};

/// A placement that is being improved, with its F.
#[derive(Clone)]
pub(crate) struct Search<'w> {
    pub(crate) placement: Placement<'w>,
    /// Φ.
    delays: f64,
    /// Ψ + Γ.
    servers: f64,
    /// A server that is past the limit already may stay there.
    ceilings: Vec<f64>,
}

/// How to take a move back.
pub(crate) struct Undo {
    avatar: usize,
    from: Server,
    delays: f64,
    servers: f64,
}

impl<'w> Search<'w> {
    pub(crate) fn from(placement: &Placement<'w>) -> Self {
        let (servers, ceilings) =
            (placement.cost_of_servers(), placement.loads().map(|it| it.max(MAX_LOAD) + 1e-9));
        Self {
            delays: placement.quality() - servers,
            servers,
            ceilings: ceilings.collect(),
            placement: placement.clone(),
        }
    }

    /// Infinite past the limit on load.
    pub(crate) fn quality(&self) -> f64 {
        let is_within =
            self.placement.loads().zip(&self.ceilings).all(|(load, most)| load <= *most);
        if is_within { self.delays + self.servers } else { f64::INFINITY }
    }

    pub(crate) fn shift(&mut self, avatar: usize, to: Server) -> Undo {
        let (it, from) = (&self.placement, self.placement.servers()[avatar]);
        let undo = Undo { avatar, from, delays: self.delays, servers: self.servers };
        if from == to {
            return undo;
        }
        let change = |who, old, new| {
            cost_of_delay(it.lateness_with(who, new)) - cost_of_delay(it.lateness_with(who, old))
        };
        self.delays += change(avatar, it.near(avatar, from), it.near(avatar, to));
        for other in it.world.neighbours(avatar) {
            let (server, local) = (it.servers()[other], it.near(other, it.servers()[other]));
            if server == from || server == to {
                self.delays +=
                    change(other, local, if server == to { local + 1 } else { local - 1 });
            }
        }
        self.placement.shift(avatar, to);
        self.servers = self.placement.cost_of_servers();
        undo
    }

    pub(crate) fn undo(&mut self, Undo { avatar, from, delays, servers }: Undo) {
        self.placement.shift(avatar, from);
        (self.delays, self.servers) = (delays, servers);
    }

    /// What F would be after a move.
    pub(crate) fn try_out(&mut self, avatar: usize, to: Server) -> f64 {
        let undo = self.shift(avatar, to);
        let quality = self.quality();
        self.undo(undo);
        quality
    }
}
