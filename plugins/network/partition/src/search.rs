//! F, kept up to date as avatars move, and as moves are taken back.

use crate::world::{MAX_LOAD, Server};
use crate::{placement::Placement, quality::cost_of_delay};

/// A placement that is being improved, with its F.
#[derive(Clone)]
pub(crate) struct LocalSearch<'w> {
    pub(crate) placement: Placement<'w>,
    /// Φ.
    delay_cost: f64,
    /// Ψ + Γ.
    server_cost: f64,
    /// A server that is past the limit already may stay there.
    ceilings: Vec<f64>,
}

/// How to take a move back.
pub(crate) struct UndoRecord {
    avatar: usize,
    from: Server,
    delay_cost: f64,
    server_cost: f64,
}

impl<'w> LocalSearch<'w> {
    pub(crate) fn new(placement: &Placement<'w>) -> Self {
        let (server_cost, ceilings) =
            (placement.cost_of_servers(), placement.loads().map(|it| it.max(MAX_LOAD) + 1e-9));
        Self {
            delay_cost: placement.quality() - server_cost,
            server_cost,
            ceilings: ceilings.collect(),
            placement: placement.clone(),
        }
    }

    /// Infinite past the limit on load.
    pub(crate) fn quality(&self) -> f64 {
        let is_within =
            self.placement.loads().zip(&self.ceilings).all(|(load, most)| load <= *most);
        if is_within { self.delay_cost + self.server_cost } else { f64::INFINITY }
    }

    pub(crate) fn move_avatar(&mut self, avatar: usize, to: Server) -> UndoRecord {
        let (it, from) = (&self.placement, self.placement.servers()[avatar]);
        let undo =
            UndoRecord { avatar, from, delay_cost: self.delay_cost, server_cost: self.server_cost };
        if from == to {
            return undo;
        }
        let change = |who, old, new| {
            cost_of_delay(it.delay_ratio_with(who, new))
                - cost_of_delay(it.delay_ratio_with(who, old))
        };
        self.delay_cost +=
            change(avatar, it.neighbours_on(avatar, from), it.neighbours_on(avatar, to));
        for other in it.world.neighbours(avatar) {
            let (server, local) =
                (it.servers()[other], it.neighbours_on(other, it.servers()[other]));
            if server == from || server == to {
                self.delay_cost +=
                    change(other, local, if server == to { local + 1 } else { local - 1 });
            }
        }
        self.placement.move_avatar(avatar, to);
        self.server_cost = self.placement.cost_of_servers();
        undo
    }

    pub(crate) fn undo(
        &mut self,
        UndoRecord { avatar, from, delay_cost, server_cost }: UndoRecord,
    ) {
        self.placement.move_avatar(avatar, from);
        (self.delay_cost, self.server_cost) = (delay_cost, server_cost);
    }

    /// What F would be after a move.
    pub(crate) fn quality_after(&mut self, avatar: usize, to: Server) -> f64 {
        let undo = self.move_avatar(avatar, to);
        let quality = self.quality();
        self.undo(undo);
        quality
    }
}
