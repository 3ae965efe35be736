//! Incremental evaluation of the quality function F, as a local search makes moves and undoes them.

use crate::world::{MAX_LOAD, ServerIndex};
use crate::{placement::Placement, quality::cost_of_delay};

/// A placement that is being improved, with its F.
#[derive(Clone)]
pub(crate) struct LocalSearch<'w> {
    pub(crate) placement: Placement<'w>,
    /// The term Φ of F: the cost of the avatars' round trips.
    delay_cost: f64,
    /// The terms Ψ + Γ of F: the costs of load and of migrations.
    server_cost: f64,
    /// The highest load that each server may have. A server that starts overloaded may stay so.
    ceilings: Vec<f64>,
}

/// What is needed to undo one move.
pub(crate) struct UndoRecord {
    avatar: usize,
    from: ServerIndex,
    delay_cost: f64,
    server_cost: f64,
}

impl<'w> LocalSearch<'w> {
    pub(crate) fn new(placement: &Placement<'w>) -> Self {
        let server_cost = placement.cost_of_servers();
        let ceilings = placement.loads().map(|load| load.max(MAX_LOAD) + 1e-9);
        Self {
            delay_cost: placement.quality() - server_cost,
            server_cost,
            ceilings: ceilings.collect(),
            placement: placement.clone(),
        }
    }

    /// The value of F, or infinity if any server is above its ceiling.
    pub(crate) fn quality(&self) -> f64 {
        let is_within =
            self.placement.loads().zip(&self.ceilings).all(|(load, most)| load <= *most);
        if is_within { self.delay_cost + self.server_cost } else { f64::INFINITY }
    }

    pub(crate) fn move_avatar(&mut self, avatar: usize, to: ServerIndex) -> UndoRecord {
        let placement = &self.placement;
        let from = placement.servers()[avatar];
        let undo =
            UndoRecord { avatar, from, delay_cost: self.delay_cost, server_cost: self.server_cost };
        if from == to {
            return undo;
        }
        let change = |who, old, new| {
            cost_of_delay(placement.delay_ratio_with(who, new))
                - cost_of_delay(placement.delay_ratio_with(who, old))
        };
        self.delay_cost += change(
            avatar,
            placement.neighbours_on(avatar, from),
            placement.neighbours_on(avatar, to),
        );
        for other in placement.world.neighbours(avatar) {
            let server = placement.servers()[other];
            let local = placement.neighbours_on(other, server);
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

    /// The value that F would have after a move. The placement is left unchanged.
    pub(crate) fn quality_after(&mut self, avatar: usize, to: ServerIndex) -> f64 {
        let undo = self.move_avatar(avatar, to);
        let quality = self.quality();
        self.undo(undo);
        quality
    }
}
