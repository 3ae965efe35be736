//! Directory sync by snapshots, for late joiners and after gaps.
//!
//! Whenever changes may have been missed, we send a peer our bucket hashes, and it replies with the
//! entries of the buckets that differ, a page at a time. A request is never repeated for being slow:
//! `channels` delivers the reply, or else reports a gap, which causes a new request.

use super::state::ReplicaState;
use crate::{message::DirectoryMessage, table::BUCKETS};
use madake_module::Time;
use madake_world::{PeerId, channels::Delivery, directory::ObjectId};
use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;
use tracing::debug;

const FIRST_ID: ObjectId = ObjectId(0);
/// If a peer sends no part of its snapshot for this long, the next peer is asked.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(5);
/// After this many snapshots have timed out, we join with the entries that we have.
const MAX_TIMEOUTS: usize = 2;
/// If more peers than this join at once, they count as a crowd, and not each is asked.
const MAX_NEW_PEERS_AT_ONCE: usize = 16;
/// A page of a snapshot ends once it has this many bytes.
const PAGE_BYTES: usize = 256 << 10;
/// A request waits while its sender has this much unacknowledged. So a peer that asks faster than
/// it receives costs us no more memory than this and one page.
const MAX_BACKLOG_BYTES: usize = 1 << 20;

/// A request of ours that is yet to be sent.
struct QueuedRequest {
    peer: PeerId,
    first: ObjectId,
}

/// The request of ours whose reply is awaited.
struct OutstandingRequest {
    peer: PeerId,
    deadline: Time,
}

/// A peer's request that we have yet to answer.
struct IncomingRequest {
    bucket_hashes: Vec<u64>,
    first: ObjectId,
}

#[derive(Default)]
pub(super) struct SnapshotSync {
    /// Requests are sent one at a time, so that later peers need not repeat what the first sent.
    queued: VecDeque<QueuedRequest>,
    /// The peers that have joined since the last `queue_new_peers`.
    new_peers: Vec<PeerId>,
    outstanding: Option<OutstandingRequest>,
    timeouts: usize,
    incoming: BTreeMap<PeerId, IncomingRequest>,
}

impl SnapshotSync {
    /// Queues a request to `peer` for every entry that differs, from the first id on.
    pub(super) fn request_all(&mut self, peer: PeerId) {
        match self.queued.iter_mut().find(|request| request.peer == peer) {
            Some(request) => request.first = FIRST_ID,
            None => self.queued.push_back(QueuedRequest { peer, first: FIRST_ID }),
        }
    }

    pub(super) fn handle_peer_joined(&mut self, peer: PeerId) {
        self.new_peers.push(peer);
    }

    pub(super) fn is_waiting_for(&self, peer: PeerId) -> bool {
        self.outstanding.as_ref().is_some_and(|request| request.peer == peer)
    }

    pub(super) fn stop_waiting_for(&mut self, peer: PeerId) {
        self.outstanding.take_if(|request| request.peer == peer);
    }

    pub(super) fn has_pending_requests(&self) -> bool {
        !self.incoming.is_empty()
    }

    /// When the outstanding request times out.
    pub(super) fn deadline(&self) -> Option<Time> {
        self.outstanding.as_ref().map(|request| request.deadline)
    }

    /// Restarts the timeout, because `peer` has sent an entry of its snapshot.
    pub(super) fn note_progress(&mut self, now: Time, peer: PeerId) {
        if let Some(request) = self.outstanding.as_mut().filter(|request| request.peer == peer) {
            request.deadline = now + SNAPSHOT_TIMEOUT;
        }
    }

    /// Puts the request for the page that starts at `next` at the front of the queue.
    pub(super) fn handle_page_end(&mut self, peer: PeerId, next: ObjectId) {
        self.stop_waiting_for(peer);
        let index = self.queued.iter().position(|request| request.peer == peer);
        let queued = index.and_then(|index| self.queued.remove(index));
        let first = queued.map_or(next, |request| request.first.min(next));
        self.queued.push_front(QueuedRequest { peer, first });
    }

    /// Ends a snapshot. If its sender had joined, we have the present state, and have joined too.
    pub(super) fn handle_end(&mut self, state: &mut ReplicaState, peer: PeerId, has_joined: bool) {
        if self.is_waiting_for(peer) {
            let cell = state.table.cell.coordinates().map(tracing::field::debug);
            debug!(%peer, cell, peer_has_joined = has_joined, "directory sync is done");
        }
        self.stop_waiting_for(peer);
        if has_joined {
            state.join("a peer has sent its snapshot");
        }
    }

    /// Stores a peer's request until `answer_requests`, merged with any earlier one of that peer.
    pub(super) fn handle_request(&mut self, peer: PeerId, bucket_hashes: &[u64], first: ObjectId) {
        let bucket_hashes = bucket_hashes.iter().copied().take(BUCKETS).collect();
        let first = self.incoming.get(&peer).map_or(first, |earlier| first.min(earlier.first));
        self.incoming.insert(peer, IncomingRequest { bucket_hashes, first });
    }

    /// Queues a request to each new peer. In a crowd a newcomer asks only a few, and those who have
    /// joined ask nobody. Returns whether any peer was skipped, which anti-entropy must make good.
    pub(super) fn queue_new_peers(&mut self, state: &ReplicaState) -> bool {
        let new_peers = std::mem::take(&mut self.new_peers);
        let limit = if !state.is_large && new_peers.len() <= MAX_NEW_PEERS_AT_ONCE {
            new_peers.len()
        } else if state.has_joined() {
            0
        } else {
            MAX_TIMEOUTS.saturating_sub(self.queued.len())
        };
        for peer in new_peers.iter().take(limit) {
            self.request_all(*peer);
        }
        new_peers.len() > limit
    }

    /// Sends the next request unless one is outstanding, and joins if there is nobody to wait for.
    /// Returns a peer whose snapshot has timed out.
    pub(super) fn send_request(&mut self, state: &mut ReplicaState, now: Time) -> Option<PeerId> {
        let cell = state.table.cell.coordinates().map(tracing::field::debug);
        let timed_out = self.outstanding.take_if(|request| request.deadline <= now);
        if let Some(OutstandingRequest { peer, .. }) = timed_out {
            debug!(%peer, cell, "directory sync timed out: the peer is heard but sends no snapshot");
            self.timeouts += 1;
        }
        while self.outstanding.is_none()
            && let Some(QueuedRequest { peer, first }) = self.queued.pop_front()
        {
            // With cells, a participant that we hear may be too far away to count as present.
            if state.present.contains(&peer) || !state.is_whole() {
                if first == FIRST_ID {
                    debug!(%peer, cell, "directory sync begins");
                }
                self.outstanding =
                    Some(OutstandingRequest { peer, deadline: now + SNAPSHOT_TIMEOUT });
                let bucket_hashes = state.table.bucket_hashes().into();
                let request = DirectoryMessage::SnapshotRequest(bucket_hashes, first);
                state.send(Delivery::ReliableTo(peer), &request);
            }
        }
        if self.outstanding.is_none() && state.join_deadline.is_some_and(|deadline| deadline <= now)
        {
            state.join("nobody has been heard who has joined it");
        } else if self.timeouts >= MAX_TIMEOUTS {
            state.join("the peers' snapshots have timed out");
        }
        timed_out.map(|request| request.peer)
    }

    /// Sends a page of the snapshot to each requester whose `backlog`, in bytes, is low enough.
    pub(super) fn answer_requests(
        &mut self,
        state: &mut ReplicaState,
        backlog: impl Fn(PeerId) -> usize,
    ) {
        let ready = self.incoming.extract_if(.., |peer, _| backlog(*peer) < MAX_BACKLOG_BYTES);
        for (peer, IncomingRequest { bucket_hashes, first }) in ready {
            let mut end = DirectoryMessage::SnapshotEnd { has_joined: state.has_joined() };
            let mut page_bytes = 0;
            for (id, entry) in state.table.changes_for(&bucket_hashes, first) {
                if page_bytes >= PAGE_BYTES {
                    end = DirectoryMessage::SnapshotPageEnd(id);
                    break;
                }
                let message = DirectoryMessage::SnapshotEntry(id, Cow::Borrowed(entry));
                let message = message.encode(state.table.cell);
                page_bytes += message.len();
                state.messages.push((Delivery::ReliableTo(peer), message));
            }
            state.send(Delivery::ReliableTo(peer), &end);
        }
    }
}
