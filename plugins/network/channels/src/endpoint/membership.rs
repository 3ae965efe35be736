//! Who is there.
//!
//! In a small session everybody beats once a second and challenges everybody. In a crowd beats are
//! rarer, and the participants form a ring by their ids: each challenges and watches the next few,
//! and tells the rest when one of those comes or goes.

use super::Endpoint;
use crate::liveness::{
    HEARTBEAT_INTERVAL, LastHeartbeat, LivenessAction, MAX_HEARTBEAT_INTERVAL, SUSPECT_TIMEOUT,
};
use crate::peer_table::{RemotePeer, truncate_name};
use crate::wire::{ChannelFilter, Flow, Frame, Header, Vouch, peer_id_of};
use madake_module::Time;
use madake_world::PeerId;
use madake_world::channels::{ChannelId, Event};
use std::{collections::BTreeSet, time::Duration};

/// A newcomer calls often, in case it was not heard.
const FIRST_INTERVAL: Duration = Duration::from_millis(60);
/// Each further member of a crowd puts this much more between beats. So all together send about ten
/// a second.
const INTERVAL_PER_MEMBER: Duration = Duration::from_millis(100);
const WATCHED: usize = 3;
/// Of those whom it falls to others to vouch for, so many are challenged in a second.
const MAX_FURTHER_CHALLENGES: u8 = 8;
const ROLL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Presence {
    has_cells: bool,
    /// Above so many, the participants are a crowd.
    crowd: usize,
    /// Where we beat.
    places: Vec<ChannelId>,
    next_beat: (Time, Duration),
    /// How many others beat.
    member_count: usize,
    last_beat_heard: Time,
    /// Somebody who knows many more than we do, on that channel, and since when we have known.
    informant: Option<(PeerId, ChannelId, Time)>,
    next_roll: Time,
    /// What we have come to take in a crowd, where it is long until everybody has beaten.
    unrolled: BTreeSet<ChannelId>,
    /// How many further challenges are left, until this time.
    allowance: (u8, Time),
}

impl Presence {
    pub(super) fn new(now: Time, has_cells: bool, crowd: usize) -> Self {
        Self {
            has_cells,
            crowd,
            places: if has_cells { Vec::new() } else { vec![ChannelId::PRESENCE] },
            next_beat: (now, FIRST_INTERVAL),
            member_count: 0,
            last_beat_heard: now,
            informant: None,
            next_roll: now,
            unrolled: BTreeSet::new(),
            allowance: (0, now),
        }
    }

    pub(super) fn note_subscription(&mut self, channel: ChannelId, wanted: bool) {
        if wanted && self.is_crowded() {
            self.unrolled.insert(channel);
        } else {
            self.unrolled.remove(&channel);
        }
    }

    fn is_crowded(&self) -> bool {
        self.member_count >= self.crowd
    }

    pub(super) fn is_large(&self) -> bool {
        self.has_cells || self.is_crowded()
    }

    pub(super) fn interval(&self) -> Duration {
        let further = (self.member_count + 1).saturating_sub(self.crowd) as u32;
        (HEARTBEAT_INTERVAL + INTERVAL_PER_MEMBER * further).min(MAX_HEARTBEAT_INTERVAL)
    }

    fn may_challenge_further(&mut self, now: Time) -> bool {
        if self.allowance.1 <= now {
            self.allowance = (MAX_FURTHER_CHALLENGES, now + HEARTBEAT_INTERVAL);
        }
        self.allowance.0.checked_sub(1).map(|left| self.allowance.0 = left).is_some()
    }
}

fn vouch_for(sender: &RemotePeer, now: Time) -> Option<Vouch<'_>> {
    let LastHeartbeat { channel, interval, .. } = sender.liveness.last_heartbeat(now)?;
    let RemotePeer { salt, peer, window, streams_started_early, liveness, .. } = sender;
    let (counter, streams_started) = (window.newest(), *streams_started_early);
    let vouch =
        Vouch { salt: *salt, name: &peer.name, counter, streams_started, channel, interval };
    (liveness.is_active_peer() && !liveness.is_suspected(now)).then_some(vouch)
}

impl Endpoint {
    pub(crate) fn appear_on(&mut self, now: Time, channels: &[ChannelId]) {
        let presence = &mut self.presence;
        if presence.has_cells {
            if channels.iter().any(|channel| !presence.places.contains(channel)) {
                (presence.next_beat, self.deadline) = ((now, HEARTBEAT_INTERVAL / 2), now);
            }
            channels.clone_into(&mut presence.places);
        }
    }

    /// Says goodbye, with the next `poll_datagrams`.
    pub(crate) fn leave(&mut self, now: Time) {
        for channel in std::mem::take(&mut self.presence.places) {
            self.packer.push(Flow::broadcast(channel), now, Frame::Goodbye);
        }
        (self.is_leaving, self.deadline) = (true, now);
    }

    pub(super) fn answer(&mut self, now: Time, header: &Header, asked: Time) {
        let to = peer_id_of(header.salt);
        let to_all = self.send_streams.keys().filter(|flow| flow.to.is_none());
        let streams_started =
            to_all.fold(ChannelFilter::default(), |set, flow| set.with(flow.channel));
        // In a small session it goes to everyone, so that one probe ends every doubt.
        let flow = if self.presence.is_large() { header.flow.reply_to(to) } else { Flow::PRESENCE };
        self.packer.push(
            flow,
            now,
            Frame::ChallengeResponse { to, asked, name: &self.me.name, streams_started },
        );
    }

    /// Takes a frame about presence from anyone, with the stamp that goes before it.
    pub(super) fn handle_presence(
        &mut self,
        now: Time,
        header: &Header,
        stamp: Time,
        frame: Frame,
    ) {
        let (from, channel) = (peer_id_of(header.salt), header.flow.channel);
        let Some(sender) = self.peer_table.get_mut(from) else { return };
        let (is_verified, round_trip) =
            (sender.liveness.is_verified(), sender.liveness.round_trip());
        match frame {
            Frame::Timestamp(_) if sender.window.is_newest(header.counter) => {
                let is_news = sender.liveness.handle_timestamp(now, stamp);
                if is_news {
                    self.handle_verified(now, from, header.counter);
                }
            }
            Frame::ChallengeResponse { to, asked, name, streams_started } if to == self.me.id => {
                let is_news = sender.liveness.handle_challenge_response(now, asked, stamp);
                if is_news {
                    (sender.peer.name, sender.streams_started_early) =
                        (truncate_name(name).into(), streams_started);
                    self.handle_verified(now, from, header.counter);
                    let vouch = self.peer_table.get(from).and_then(|it| vouch_for(it, now));
                    if let Some(vouch) = vouch.filter(|_| self.presence.is_crowded()) {
                        self.packer.push(Flow::broadcast(vouch.channel), now, Frame::Vouch(vouch));
                    }
                }
            }
            Frame::Goodbye => sender.liveness.handle_goodbye(now),
            Frame::Heartbeat { interval, member_count } => {
                let presence = &mut self.presence;
                let knows_more =
                    member_count as usize >= presence.crowd.max(presence.member_count + WATCHED);
                let is_worth_asking =
                    knows_more && !sender.liveness.is_active_peer() && presence.next_roll <= now;
                if is_worth_asking || presence.unrolled.contains(&channel) {
                    presence.informant.get_or_insert((from, channel, now));
                    self.deadline = now;
                }
                presence.last_beat_heard = now;
                sender.liveness.handle_heartbeat(LastHeartbeat { heard: now, channel, interval });
                self.report_if_joined(now, from);
            }
            Frame::Vouch(vouch) if is_verified => self.handle_vouch(now, vouch, round_trip),
            Frame::MemberListRequest(channel) if is_verified => {
                let vouches = self.peer_table.active_peers().filter_map(|it| vouch_for(it, now));
                for vouch in vouches.filter(|it| it.channel == channel) {
                    let vouch = Vouch { streams_started: ChannelFilter::ALL, ..vouch };
                    self.packer.push(Flow::presence_to(from), now, Frame::Vouch(vouch));
                }
            }
            Frame::Suspect(peer) if is_verified => {
                match self.peer_table.get_mut(peer) {
                    Some(absentee) => absentee.liveness.suspect(now),
                    None if peer == self.me.id => self.presence.next_beat.0 = now,
                    None => {}
                }
                self.deadline = now;
            }
            _ => {}
        }
    }

    fn handle_vouch(&mut self, now: Time, vouch: Vouch, round_trip: Duration) {
        let Vouch { salt, name, counter, streams_started, channel, interval } = vouch;
        let is_of_use = peer_id_of(salt) != self.me.id && self.is_subscribed(channel);
        let Some(sender) = is_of_use.then(|| self.peer_table.get_or_insert(now, salt)).flatten()
        else {
            return;
        };
        if sender.liveness.handle_vouch(
            now,
            LastHeartbeat { heard: now, channel, interval },
            round_trip,
        ) {
            (sender.peer.name, sender.streams_started_early) =
                (truncate_name(name).into(), streams_started);
            self.handle_verified(now, peer_id_of(salt), counter);
        }
        self.report_if_joined(now, peer_id_of(salt));
    }

    /// Somebody is believed, from the datagram with this counter on.
    fn handle_verified(&mut self, now: Time, id: PeerId, counter: u64) {
        let Some(RemotePeer { window, abandoned, .. }) = self.peer_table.get_mut(id) else {
            return;
        };
        window.refuse_before(counter);
        abandoned.values_mut().for_each(|stream| stream.schedule_status(now));
        self.send_streams.extend(std::mem::take(abandoned));
        self.deadline = now;
        self.report_if_joined(now, id);
    }

    fn report_if_joined(&mut self, now: Time, id: PeerId) {
        let Some(sender) = self.peer_table.get_mut(id) else { return };
        if sender.liveness.take_joined(now) {
            self.events.push(Event::PeerJoined(sender.peer.clone()));
            self.deadline = now;
        }
    }

    pub(super) fn poll_presence(&mut self, now: Time) -> Option<Time> {
        let everyone = self.peer_table.ring_from(self.me.id);
        let is_company = |it: &&RemotePeer| {
            it.liveness.is_active_peer() || it.liveness.last_heartbeat(now).is_some()
        };
        self.presence.member_count = everyone.filter(is_company).count();
        self.request_member_list(now);
        [Some(self.beat(now)), self.poll_liveness(now)].into_iter().flatten().min()
    }

    fn beat(&mut self, now: Time) -> Time {
        let (interval, presence) = (self.presence.interval(), &mut self.presence);
        let (due, wait) = &mut presence.next_beat;
        if *due <= now {
            let beat = Frame::Heartbeat { interval, member_count: presence.member_count as u32 };
            presence.places.iter().for_each(|it| self.packer.push(Flow::broadcast(*it), now, beat));
            (*due, *wait) = (now + interval.min(*wait), (*wait * 2).min(MAX_HEARTBEAT_INTERVAL));
        }
        *due
    }

    fn request_member_list(&mut self, now: Time) {
        let is_verified = |id| self.peer_table.get(id).is_some_and(|it| it.liveness.is_verified());
        let informant = &mut self.presence.informant;
        informant.take_if(|(_, _, since)| now >= *since + SUSPECT_TIMEOUT);
        if let Some((id, channel, _)) = informant.take_if(|(id, ..)| is_verified(*id)) {
            self.packer.push(Flow::presence_to(id), now, Frame::MemberListRequest(channel));
            self.presence.next_roll = now + ROLL_INTERVAL;
            self.presence.unrolled.remove(&channel);
        }
    }

    /// Challenges strangers, and probes or drops the silent.
    fn poll_liveness(&mut self, now: Time) -> Option<Time> {
        let (is_crowded, mut deadline) = (self.presence.is_crowded(), None);
        let beating = self
            .peer_table
            .ring_from(self.me.id)
            .filter(|it| it.liveness.last_heartbeat(now).is_some());
        let ours = beating.take(if is_crowded { WATCHED } else { 0 });
        let ours = Vec::from_iter(ours.map(|it| it.peer.id));
        // A crowd is never quiet for so long, so it is we who are cut off.
        let is_cut_off = is_crowded && now >= self.presence.last_beat_heard + SUSPECT_TIMEOUT * 2;

        for RemotePeer { peer, liveness, streams, abandoned, last_heard_in, .. } in
            self.peer_table.polled_mut()
        {
            let (id, challenge) = (peer.id, Frame::Challenge { to: peer.id, asked: now });
            liveness.set_watched(now, liveness.is_active_peer() && ours.contains(&id));
            if is_cut_off && liveness.is_active_peer() {
                liveness.suspect(now);
            }
            let is_for_others = is_crowded
                && liveness.last_heartbeat(now).is_some()
                && !ours.contains(&id)
                && self.presence.informant.is_none_or(|(informant, ..)| informant != id);
            match liveness.poll(now) {
                Some(LivenessAction::Challenge)
                    if is_for_others
                        && (liveness.is_first_challenge()
                            || !self.presence.may_challenge_further(now)) =>
                {
                    liveness.postpone_challenge(
                        now + HEARTBEAT_INTERVAL.mul_f64(1.0 + self.random.f64()),
                    );
                }
                Some(LivenessAction::Challenge) => {
                    // Where both listen, since a transport may know no way to a stranger.
                    let shared = last_heard_in.map(ChannelId::directory);
                    let flow = match shared.filter(|it| self.inboxes.contains_key(it)) {
                        Some(channel) => Flow::broadcast(channel),
                        None if self.presence.has_cells => Flow::presence_to(id),
                        None => Flow::PRESENCE,
                    };
                    self.packer.push(flow, now, challenge);
                }
                Some(LivenessAction::Probe) => {
                    self.packer.push(Flow::presence_to(id), now, challenge)
                }
                Some(LivenessAction::ProbeAndReport(channel)) => {
                    self.packer.push(Flow::presence_to(id), now, challenge);
                    self.packer.push(Flow::broadcast(channel), now, Frame::Suspect(id));
                }
                Some(LivenessAction::Loss) => {
                    streams.values_mut().for_each(|stream| stream.release_buffers());
                    abandoned
                        .extend(self.send_streams.extract_if(.., |flow, _| flow.to == Some(id)));
                    abandoned.values_mut().for_each(|stream| stream.abandon());
                }
                None => {}
            }
            self.events.extend(liveness.take_left(now).map(|it| Event::PeerLeft(peer.clone(), it)));
            deadline = deadline.into_iter().chain(liveness.poll_deadline()).min();
        }
        self.peer_table.park_dormant(now);
        deadline
    }
}
