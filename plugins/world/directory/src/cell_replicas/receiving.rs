//! Routes peers' messages to the replicas, and merges the entries that they hold.

use super::{CellReplicas, HeldCell};
use crate::entry::DirectoryEntry;
use crate::message::{DirectoryMessage, HandoffMessage};
use madake_module::{Result, Time};
use madake_world::channels::{Delivery, Envelope};
use madake_world::directory::{Event, ObjectId};
use madake_world::{PeerId, cells::Cell};
use std::borrow::Cow;
use tracing::debug;

impl CellReplicas {
    pub(crate) fn handle_message(&mut self, now: Time, envelope: Envelope, bytes: &[u8]) {
        let Some((cell, message)) = DirectoryMessage::decode(bytes) else { return };
        let from = envelope.from;
        if let DirectoryMessage::SnapshotEnd { .. }
        | DirectoryMessage::Handoff(_, HandoffMessage::End(_)) = message
        {
            self.merge_deferred_removals(now, from);
        }
        if let DirectoryMessage::Handoff(number, message) = message {
            return self.handle_handoff(now, from, number, message);
        }
        let is_handoff = matches!(message, DirectoryMessage::HandoffEntry(..));
        if is_handoff {
            self.retain_if_room(now, cell);
        }
        if self.with_replica(cell, |replica| replica.handle_message(now, from, &message)).is_none()
        {
            if let DirectoryMessage::SnapshotRequest(..) = message {
                let end = DirectoryMessage::SnapshotEnd { has_joined: false };
                self.unicasts.push((Delivery::ReliableTo(from), end.encode(cell)));
            }
            return;
        }
        let is_snapshot = matches!(message, DirectoryMessage::SnapshotEntry(..));
        let (DirectoryMessage::Change(id, change)
        | DirectoryMessage::SnapshotEntry(id, change)
        | DirectoryMessage::HandoffEntry(id, change)) = message
        else {
            return;
        };
        let mut change = change.into_owned();
        change.convert_time(envelope);
        let is_said_to_be_here = is_snapshot && !change.has_left(cell);
        // Whoever broadcasts a removal to us has been hearing our changes too, so nothing is lost by it.
        let merged = if change.removed && (is_snapshot || is_handoff) && self.is_shared_and_live(id)
        {
            self.defer_removal(from, cell, id, change)
        } else {
            self.review_edit(id, &change);
            self.merge(now, cell, id, change)
        };
        match merged {
            Ok(()) if is_handoff => self.receiver.count_entry(from),
            Ok(()) => {}
            // The sender checked the same limits, so a refusal is rare unless the sender is faulty.
            Err(error) => {
                self.refused_changes += 1;
                if self.refused_changes.is_power_of_two() {
                    debug!(peer = %from, object = %id, %error, count = self.refused_changes, "refused a change");
                }
            }
        }
        if is_said_to_be_here {
            self.correct_location(from, cell, id);
        }
    }

    /// Tells a peer whose snapshot has put an object in `cell` that the object has left, if it has.
    fn correct_location(&mut self, peer: PeerId, cell: Cell, id: ObjectId) {
        if let Some(HeldCell { replica, .. }) = self.held.get_mut(&cell)
            && let Some(stub) = replica.table().get(id).filter(|entry| entry.has_left(cell))
        {
            let correction = DirectoryMessage::Change(id, Cow::Owned(stub.clone()));
            replica.send(Delivery::ReliableTo(peer), &correction);
        }
    }

    /// Holds back a tombstone until its snapshot or handoff has ended, so that consumers learn of an
    /// object's removal and of its marks' at once.
    fn defer_removal(
        &mut self,
        from: PeerId,
        cell: Cell,
        id: ObjectId,
        tombstone: DirectoryEntry,
    ) -> Result<()> {
        tombstone.check()?;
        let remover = tombstone.remover();
        self.deferred_removals.insert((from, id), (cell, tombstone.tombstone(remover)));
        Ok(())
    }

    pub(super) fn merge_deferred_removals(&mut self, now: Time, from: PeerId) {
        let of_peer = (from, ObjectId(0))..=(from, ObjectId(u64::MAX));
        let removals = Vec::from_iter(self.deferred_removals.extract_if(of_peer, |_, _| true));
        for ((_, id), (cell, tombstone)) in removals {
            if !self.held.contains_key(&cell) {
                self.retain_if_room(now, cell);
            }
            let overwritten = self.overwritten_by_removal(id, &tombstone);
            if self.merge(now, cell, id, tombstone).is_ok() && !self.is_shared_and_live(id) {
                self.overwritten.extend(overwritten);
            }
        }
    }

    /// Retains a cell that a peer has sent entries of, unless we hold too many.
    fn retain_if_room(&mut self, now: Time, cell: Cell) {
        if self.grid.is_some() && cell.coordinates().is_some() && self.has_room_for(cell) {
            // Retaining a cell fails only if its entries are past a limit.
            let _ = self.retain_cell(now, cell);
        }
    }

    /// Merges a change that was sent about `cell`, and moves the object between replicas if the
    /// change relocates it.
    pub(super) fn merge(
        &mut self,
        now: Time,
        cell: Cell,
        id: ObjectId,
        change: DirectoryEntry,
    ) -> Result<()> {
        let old = self.locations.get(&id).map_or(cell, |location| location.cell);
        if old == cell && !change.has_left(cell) {
            return self
                .with_replica(cell, |replica| replica.merge_remote(now, id, change))
                .unwrap_or(Ok(()));
        }
        let mut merged = self
            .held
            .get(&old)
            .and_then(|held| held.replica.table().get(id).cloned())
            .unwrap_or_default();
        let version = merged.version();
        let was_running = self.with_replica(old, |replica| replica.stop_running(id));
        merged.merge(change);
        if merged.is_lasting() && self.grid.is_some() && merged.check().is_ok() {
            // If we do not hold the object's new cell, the replicas keep only a stub of this.
            self.known.merge(id, &[cell], merged.clone());
        }
        let new = merged.relocation.map_or(old, |relocation| relocation.cell);
        let is_saved_anew = merged.version() != version;
        let is_ours = merged.claim.owner == Some(self.me);
        if new != old && is_ours {
            // We claimed the object as it left. Hold its new cell, so that we can give it up there.
            self.retain_if_room(now, new);
        }
        // Merge into the new cell first, so that the object is always live in some cell.
        for cell in [new, old, cell] {
            self.with_replica(cell, |replica| replica.merge_remote(now, id, merged.clone()))
                .transpose()?;
        }
        if was_running == Some(true) {
            self.with_replica(new, |replica| replica.set_running(now, id, true));
        }
        if self.entry(id).is_some() {
            if is_saved_anew {
                self.events.push(Event::Saved(id));
            }
            self.events.push(Event::Moved(id));
        }
        Ok(())
    }
}
