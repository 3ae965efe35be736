//! Membership: verifying new peers, and dropping those that leave or time out.
//!
//! In a small session everybody sends a heartbeat each second and challenges everybody. In a crowd
//! heartbeats are rarer, and the participants form a ring by their ids: each challenges and watches
//! its next few successors, and tells the rest when one of those joins or falls silent.

use super::Endpoint;
use crate::liveness::{HEARTBEAT_INTERVAL, LastHeartbeat, LivenessAction};
use crate::peer_table::{RemotePeer, truncate_name};
use crate::presence::WATCHED_PEERS;
use crate::send_stream::SendStream;
use crate::wire::{ChannelFilter, Flow, Frame, Header, Vouch, peer_id_of};
use madake_module::Time;
use madake_world::PeerId;
use madake_world::channels::{ChannelId, Event, Peer};
use std::time::Duration;
use tracing::debug;

/// Unanswered challenges are logged from this many on, at each power of two.
const LOGGED_UNANSWERED_CHALLENGES: u32 = 8;

impl Endpoint {
    /// In a world with cells, makes us a peer of whoever subscribes to any of these channels.
    pub(crate) fn appear_on(&mut self, now: Time, channels: &[ChannelId]) {
        if self.presence.set_heartbeat_channels(now, channels) {
            self.deadline = now;
        }
    }

    /// Queues a goodbye. The next `poll_datagrams` sends it, with all queued segments, unpaced.
    pub(crate) fn leave(&mut self, now: Time) {
        self.presence.send_goodbye(now, &mut self.packer);
        self.is_leaving = true;
        self.deadline = now;
    }

    pub(super) fn answer_challenge(&mut self, now: Time, header: &Header, asked: Time) {
        let to = peer_id_of(header.salt);
        let broadcasts = self.send_streams.keys().filter(|flow| flow.to.is_none());
        let streams_started =
            broadcasts.fold(ChannelFilter::default(), |filter, flow| filter.with(flow.channel));
        // In a small session the response is broadcast, so one probe ends everybody's suspicion.
        let flow = if self.presence.is_large() { header.flow.reply_to(to) } else { Flow::PRESENCE };
        let response = Frame::ChallengeResponse { to, asked, name: &self.me.name, streams_started };
        self.packer.push(flow, now, response);
    }

    /// Handles a membership frame, whether or not its sender is verified. `stamp` is the timestamp
    /// that precedes the frame.
    pub(super) fn handle_membership_frame(
        &mut self,
        now: Time,
        header: &Header,
        stamp: Time,
        frame: Frame,
    ) {
        let from = peer_id_of(header.salt);
        let Some(sender) = self.peer_table.get_mut(from) else { return };
        let is_verified = sender.liveness.is_verified();
        match frame {
            Frame::Timestamp(_) if sender.window.is_newest(header.counter) => {
                let is_newly_verified = sender.liveness.handle_timestamp(now, stamp);
                if is_newly_verified {
                    self.handle_verified(now, from, header.counter);
                }
            }
            Frame::ChallengeResponse { to, asked, name, streams_started } if to == self.me.id => {
                let is_newly_verified =
                    sender.liveness.handle_challenge_response(now, asked, stamp);
                if is_newly_verified {
                    sender.peer.name = truncate_name(name).into();
                    sender.streams_started_early = streams_started;
                    self.handle_verified(now, from, header.counter);
                    if self.presence.is_crowded()
                        && let Some(vouch) =
                            self.peer_table.get(from).and_then(|peer| peer.vouch(now))
                    {
                        self.packer.push(Flow::broadcast(vouch.channel), now, Frame::Vouch(vouch));
                    }
                }
            }
            Frame::Goodbye => {
                let is_first = sender.liveness.handle_goodbye(now);
                if is_first {
                    self.peer_table.note_goodbye(now, from);
                }
            }
            Frame::Heartbeat { interval, member_count } => {
                let channel = header.flow.channel;
                let is_active = sender.liveness.is_active_peer();
                if self.presence.handle_heartbeat(now, from, is_active, channel, member_count) {
                    self.deadline = now;
                }
                sender.liveness.handle_heartbeat(LastHeartbeat { heard: now, channel, interval });
                self.report_if_joined(now, from);
            }
            Frame::Vouch(vouch) if is_verified => {
                let round_trip = sender.liveness.round_trip();
                self.handle_vouch(now, vouch, round_trip);
            }
            Frame::MemberListRequest(channel) if is_verified => {
                let vouches = self.peer_table.active_peers().filter_map(|peer| peer.vouch(now));
                for vouch in vouches.filter(|vouch| vouch.channel == channel) {
                    let vouch = Vouch { streams_started: ChannelFilter::ALL, ..vouch };
                    self.packer.push(Flow::presence_to(from), now, Frame::Vouch(vouch));
                }
            }
            Frame::Suspect(peer) if is_verified => {
                match self.peer_table.get_mut(peer) {
                    Some(suspect) => suspect.liveness.suspect(now),
                    None if peer == self.me.id => self.presence.refute_suspicion(now),
                    None => {}
                }
                self.deadline = now;
            }
            _ => {}
        }
    }

    /// `round_trip` is ours to the vouching peer, and stands in for that to the vouched peer.
    fn handle_vouch(&mut self, now: Time, vouch: Vouch, round_trip: Duration) {
        let Vouch { salt, name, counter, streams_started, channel, interval } = vouch;
        let id = peer_id_of(salt);
        if id == self.me.id || !self.is_subscribed(channel) {
            return;
        }
        let Some(vouched) = self.peer_table.get_or_insert(now, salt) else { return };
        let heartbeat = LastHeartbeat { heard: now, channel, interval };
        if vouched.liveness.handle_vouch(now, heartbeat, round_trip) {
            vouched.peer.name = truncate_name(name).into();
            vouched.streams_started_early = streams_started;
            self.handle_verified(now, id, counter);
        }
        self.report_if_joined(now, id);
    }

    /// Accepts a newly verified peer's datagrams from `counter` on, and resumes our streams to it.
    fn handle_verified(&mut self, now: Time, id: PeerId, counter: u64) {
        let Some(remote) = self.peer_table.get_mut(id) else { return };
        remote.window.refuse_before(counter);
        remote.unanswered_challenges = 0;
        for (flow, next) in std::mem::take(&mut remote.suspended_streams) {
            let mut stream = SendStream::starting_at(next);
            stream.schedule_status(now);
            self.send_streams.insert(flow, stream);
        }
        self.deadline = now;
        self.report_if_joined(now, id);
    }

    fn report_if_joined(&mut self, now: Time, id: PeerId) {
        let Some(remote) = self.peer_table.get_mut(id) else { return };
        if remote.liveness.take_joined(now) {
            let round_trip = remote.liveness.round_trip();
            debug!(peer = %id, name = ?remote.peer.name, ?round_trip, "a peer joined");
            self.events.push(Event::PeerJoined(remote.peer.clone()));
            self.deadline = now;
        }
    }

    /// Runs the membership timers, and returns when the next is due.
    pub(super) fn poll_membership(&mut self, now: Time) -> Time {
        let is_member = |remote: &&RemotePeer| {
            remote.liveness.is_active_peer() || remote.liveness.last_heartbeat(now).is_some()
        };
        self.presence.member_count =
            self.peer_table.ring_from(self.me.id).filter(is_member).count();
        self.presence.poll_member_list(now, &self.peer_table, &mut self.packer);
        let next_heartbeat = self.presence.poll_heartbeat(now, &mut self.packer);
        self.poll_liveness(now).map_or(next_heartbeat, |deadline| deadline.min(next_heartbeat))
    }

    /// The participants that it falls to us to challenge and watch. Outside a crowd there are none.
    fn watched_peers(&self, now: Time) -> Vec<PeerId> {
        let count = if self.presence.is_crowded() { WATCHED_PEERS } else { 0 };
        let successors = self.peer_table.ring_from(self.me.id);
        let members = successors.filter(|remote| remote.liveness.last_heartbeat(now).is_some());
        members.take(count).map(|remote| remote.peer.id).collect()
    }

    /// Challenges unverified senders, probes silent peers, and drops those past the peer timeout.
    fn poll_liveness(&mut self, now: Time) -> Option<Time> {
        let watched = self.watched_peers(now);
        let is_cut_off = self.presence.is_cut_off(now);
        let mut deadline = None;

        for remote in self.peer_table.polled_mut() {
            let id = remote.peer.id;
            let liveness = &mut remote.liveness;
            let challenge = Frame::Challenge { to: id, asked: now };
            liveness.set_watched(now, liveness.is_active_peer() && watched.contains(&id));
            if is_cut_off && liveness.is_active_peer() {
                liveness.suspect(now);
            }
            let expects_vouch = self.presence.is_crowded()
                && liveness.last_heartbeat(now).is_some()
                && !watched.contains(&id)
                && !self.presence.is_member_list_source(id);
            match liveness.poll(now) {
                Some(LivenessAction::Challenge)
                    if expects_vouch
                        && (liveness.is_first_challenge()
                            || !self.presence.take_fallback_challenge(now)) =>
                {
                    let wait = HEARTBEAT_INTERVAL.mul_f64(1.0 + self.random.f64());
                    liveness.postpone_challenge(now + wait);
                }
                Some(LivenessAction::Challenge) => {
                    // Prefer a channel that both ends subscribe to, since a transport may know no
                    // route to an unverified sender.
                    let shared = remote.last_heard_in.map(ChannelId::directory);
                    let flow = match shared.filter(|channel| self.inboxes.contains_key(channel)) {
                        Some(channel) => Flow::broadcast(channel),
                        None if self.presence.has_cells() => Flow::presence_to(id),
                        None => Flow::PRESENCE,
                    };
                    self.packer.push(flow, now, challenge);
                    let count = remote.unanswered_challenges;
                    if count >= LOGGED_UNANSWERED_CHALLENGES && count.is_power_of_two() {
                        debug!(peer = %id, count, "a participant is heard but answers no challenge, so our datagrams may not reach it");
                    }
                    remote.unanswered_challenges = count.saturating_add(1);
                }
                Some(LivenessAction::Probe) => {
                    self.packer.push(Flow::presence_to(id), now, challenge)
                }
                Some(LivenessAction::ProbeAndReport(channel)) => {
                    self.packer.push(Flow::presence_to(id), now, challenge);
                    self.packer.push(Flow::broadcast(channel), now, Frame::Suspect(id));
                }
                Some(action @ (LivenessAction::TimedOut | LivenessAction::Left)) => {
                    if action == LivenessAction::TimedOut {
                        let silence = now.since(liveness.last_heard());
                        debug!(peer = %id, ?silence, "a peer timed out");
                    }
                    let to_peer = self.send_streams.extract_if(.., |flow, _| flow.to == Some(id));
                    remote.suspend_streams(to_peer);
                }
                None => {}
            }
            if let Some(parting) = remote.liveness.take_left(now) {
                let Peer { id, name } = &remote.peer;
                debug!(peer = %id, ?name, reason = ?parting, "a peer left");
                self.events.push(Event::PeerLeft(remote.peer.clone(), parting));
            }
            deadline = deadline.into_iter().chain(remote.liveness.poll_deadline()).min();
        }
        self.peer_table.park_dormant(now);
        self.peer_table.forget_gone(now);
        deadline
    }
}
