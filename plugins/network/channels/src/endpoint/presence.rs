//! Who is there.
//!
//! In a small session everybody beats once a second and challenges everybody. In a crowd beats are
//! rarer, and the participants form a ring by their ids: each challenges and watches the next few,
//! and tells the rest when one of those comes or goes.

use super::Endpoint;
use crate::liveness::{Beat, LONGEST_INTERVAL, SUSPICION, Step, USUAL_INTERVAL};
use crate::roster::{Sender, shorten};
use crate::wire::{ChannelSet, Frame, Header, Lane, Vouch, peer_of};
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
    company: usize,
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
            company: 0,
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
        self.company >= self.crowd
    }

    pub(super) fn is_large(&self) -> bool {
        self.has_cells || self.is_crowded()
    }

    pub(super) fn interval(&self) -> Duration {
        let further = (self.company + 1).saturating_sub(self.crowd) as u32;
        (USUAL_INTERVAL + INTERVAL_PER_MEMBER * further).min(LONGEST_INTERVAL)
    }

    fn may_challenge_further(&mut self, now: Time) -> bool {
        if self.allowance.1 <= now {
            self.allowance = (MAX_FURTHER_CHALLENGES, now + USUAL_INTERVAL);
        }
        self.allowance.0.checked_sub(1).map(|left| self.allowance.0 = left).is_some()
    }
}

fn vouch_for(sender: &Sender, now: Time) -> Option<Vouch<'_>> {
    let Beat { channel, interval, .. } = sender.liveness.beat(now)?;
    let Sender { salt, peer, window, begun_early, liveness, .. } = sender;
    let (counter, spoken_on) = (window.newest(), *begun_early);
    let vouch = Vouch { salt: *salt, name: &peer.name, counter, spoken_on, channel, interval };
    (liveness.is_staying() && !liveness.is_in_doubt(now)).then_some(vouch)
}

impl Endpoint {
    pub(crate) fn appear_on(&mut self, now: Time, channels: &[ChannelId]) {
        let presence = &mut self.presence;
        if presence.has_cells {
            if channels.iter().any(|channel| !presence.places.contains(channel)) {
                (presence.next_beat, self.deadline) = ((now, USUAL_INTERVAL / 2), now);
            }
            channels.clone_into(&mut presence.places);
        }
    }

    /// Says goodbye, with the next `poll_datagrams`.
    pub(crate) fn leave(&mut self, now: Time) {
        for channel in std::mem::take(&mut self.presence.places) {
            self.packer.push(Lane::to_all(channel), now, Frame::Goodbye);
        }
        (self.is_leaving, self.deadline) = (true, now);
    }

    pub(super) fn answer(&mut self, now: Time, header: &Header, asked: Time) {
        let to = peer_of(header.salt);
        let to_all = self.outgoing.keys().filter(|lane| lane.to.is_none());
        let spoken_on = to_all.fold(ChannelSet::default(), |set, lane| set.with(lane.channel));
        // In a small session it goes to everyone, so that one probe ends every doubt.
        let lane = if self.presence.is_large() { header.lane.back_to(to) } else { Lane::PRESENCE };
        self.packer.push(lane, now, Frame::Answer { to, asked, name: &self.me.name, spoken_on });
    }

    /// Takes a frame about presence from anyone, with the stamp that goes before it.
    pub(super) fn handle_presence(
        &mut self,
        now: Time,
        header: &Header,
        stamp: Time,
        frame: Frame,
    ) {
        let (from, channel) = (peer_of(header.salt), header.lane.channel);
        let Some(sender) = self.roster.get_mut(from) else { return };
        let (is_believed, round_trip) =
            (sender.liveness.is_believed(), sender.liveness.round_trip());
        match frame {
            Frame::Stamp(_) if sender.window.is_newest(header.counter) => {
                let is_news = sender.liveness.handle_stamp(now, stamp);
                if is_news {
                    self.welcome(now, from, header.counter);
                }
            }
            Frame::Answer { to, asked, name, spoken_on } if to == self.me.id => {
                let is_news = sender.liveness.handle_answer(now, asked, stamp);
                if is_news {
                    (sender.peer.name, sender.begun_early) = (shorten(name).into(), spoken_on);
                    self.welcome(now, from, header.counter);
                    let vouch = self.roster.get(from).and_then(|it| vouch_for(it, now));
                    if let Some(vouch) = vouch.filter(|_| self.presence.is_crowded()) {
                        self.packer.push(Lane::to_all(vouch.channel), now, Frame::Vouch(vouch));
                    }
                }
            }
            Frame::Goodbye => sender.liveness.handle_goodbye(now),
            Frame::Beat { interval, company } => {
                let presence = &mut self.presence;
                let knows_more = company as usize >= presence.crowd.max(presence.company + WATCHED);
                let is_worth_asking =
                    knows_more && !sender.liveness.is_staying() && presence.next_roll <= now;
                if is_worth_asking || presence.unrolled.contains(&channel) {
                    presence.informant.get_or_insert((from, channel, now));
                    self.deadline = now;
                }
                presence.last_beat_heard = now;
                sender.liveness.handle_beat(Beat { heard: now, channel, interval });
                self.introduce(now, from);
            }
            Frame::Vouch(vouch) if is_believed => self.handle_vouch(now, vouch, round_trip),
            Frame::CallRoll(channel) if is_believed => {
                let vouches = self.roster.staying().filter_map(|it| vouch_for(it, now));
                for vouch in vouches.filter(|it| it.channel == channel) {
                    let vouch = Vouch { spoken_on: ChannelSet::ALL, ..vouch };
                    self.packer.push(Lane::aside(from), now, Frame::Vouch(vouch));
                }
            }
            Frame::Absent(peer) if is_believed => {
                match self.roster.get_mut(peer) {
                    Some(absentee) => absentee.liveness.doubt(now),
                    None if peer == self.me.id => self.presence.next_beat.0 = now,
                    None => {}
                }
                self.deadline = now;
            }
            _ => {}
        }
    }

    fn handle_vouch(&mut self, now: Time, vouch: Vouch, round_trip: Duration) {
        let Vouch { salt, name, counter, spoken_on, channel, interval } = vouch;
        let is_of_use = peer_of(salt) != self.me.id && self.takes(channel);
        let Some(sender) = is_of_use.then(|| self.roster.hear_of(now, salt)).flatten() else {
            return;
        };
        if sender.liveness.handle_vouch(now, Beat { heard: now, channel, interval }, round_trip) {
            (sender.peer.name, sender.begun_early) = (shorten(name).into(), spoken_on);
            self.welcome(now, peer_of(salt), counter);
        }
        self.introduce(now, peer_of(salt));
    }

    /// Somebody is believed, from the datagram with this counter on.
    fn welcome(&mut self, now: Time, id: PeerId, counter: u64) {
        let Some(Sender { window, abandoned, .. }) = self.roster.get_mut(id) else { return };
        window.refuse_before(counter);
        abandoned.values_mut().for_each(|stream| stream.report_soon(now));
        self.outgoing.extend(std::mem::take(abandoned));
        self.deadline = now;
        self.introduce(now, id);
    }

    fn introduce(&mut self, now: Time, id: PeerId) {
        let Some(sender) = self.roster.get_mut(id) else { return };
        if sender.liveness.take_arrival(now) {
            self.events.push(Event::PeerJoined(sender.peer.clone()));
            self.deadline = now;
        }
    }

    pub(super) fn poll_presence(&mut self, now: Time) -> Option<Time> {
        let everyone = self.roster.ring_from(self.me.id);
        let is_company = |it: &&Sender| it.liveness.is_staying() || it.liveness.beat(now).is_some();
        self.presence.company = everyone.filter(is_company).count();
        self.call_roll(now);
        [Some(self.beat(now)), self.poll_liveness(now)].into_iter().flatten().min()
    }

    fn beat(&mut self, now: Time) -> Time {
        let (interval, presence) = (self.presence.interval(), &mut self.presence);
        let (due, wait) = &mut presence.next_beat;
        if *due <= now {
            let beat = Frame::Beat { interval, company: presence.company as u32 };
            presence.places.iter().for_each(|it| self.packer.push(Lane::to_all(*it), now, beat));
            (*due, *wait) = (now + interval.min(*wait), (*wait * 2).min(LONGEST_INTERVAL));
        }
        *due
    }

    fn call_roll(&mut self, now: Time) {
        let is_believed = |id| self.roster.get(id).is_some_and(|it| it.liveness.is_believed());
        let informant = &mut self.presence.informant;
        informant.take_if(|(_, _, since)| now >= *since + SUSPICION);
        if let Some((id, channel, _)) = informant.take_if(|(id, ..)| is_believed(*id)) {
            self.packer.push(Lane::aside(id), now, Frame::CallRoll(channel));
            self.presence.next_roll = now + ROLL_INTERVAL;
            self.presence.unrolled.remove(&channel);
        }
    }

    /// Challenges strangers, and probes or drops the silent.
    fn poll_liveness(&mut self, now: Time) -> Option<Time> {
        let (is_crowded, mut deadline) = (self.presence.is_crowded(), None);
        let beating =
            self.roster.ring_from(self.me.id).filter(|it| it.liveness.beat(now).is_some());
        let ours = beating.take(if is_crowded { WATCHED } else { 0 });
        let ours = Vec::from_iter(ours.map(|it| it.peer.id));
        // A crowd is never quiet for so long, so it is we who are cut off.
        let is_cut_off = is_crowded && now >= self.presence.last_beat_heard + SUSPICION * 2;

        for Sender { peer, liveness, streams, abandoned, heard_in, .. } in self.roster.awake_mut() {
            let (id, challenge) = (peer.id, Frame::Challenge { to: peer.id, asked: now });
            liveness.set_watched(now, liveness.is_staying() && ours.contains(&id));
            if is_cut_off && liveness.is_staying() {
                liveness.doubt(now);
            }
            let is_for_others = is_crowded
                && liveness.beat(now).is_some()
                && !ours.contains(&id)
                && self.presence.informant.is_none_or(|(informant, ..)| informant != id);
            match liveness.poll(now) {
                Some(Step::Challenge)
                    if is_for_others
                        && (liveness.is_first_challenge()
                            || !self.presence.may_challenge_further(now)) =>
                {
                    liveness.put_off(now + USUAL_INTERVAL.mul_f64(1.0 + self.random.f64()));
                }
                Some(Step::Challenge) => {
                    // Where both listen, since a transport may know no way to a stranger.
                    let shared = heard_in.map(ChannelId::directory);
                    let lane = match shared.filter(|it| self.inboxes.contains_key(it)) {
                        Some(channel) => Lane::to_all(channel),
                        None if self.presence.has_cells => Lane::aside(id),
                        None => Lane::PRESENCE,
                    };
                    self.packer.push(lane, now, challenge);
                }
                Some(Step::Probe) => self.packer.push(Lane::aside(id), now, challenge),
                Some(Step::Alarm(channel)) => {
                    self.packer.push(Lane::aside(id), now, challenge);
                    self.packer.push(Lane::to_all(channel), now, Frame::Absent(id));
                }
                Some(Step::Loss) => {
                    streams.values_mut().for_each(|stream| stream.rest());
                    abandoned.extend(self.outgoing.extract_if(.., |lane, _| lane.to == Some(id)));
                    abandoned.values_mut().for_each(|stream| stream.abandon());
                }
                None => {}
            }
            self.events
                .extend(liveness.take_parting(now).map(|it| Event::PeerLeft(peer.clone(), it)));
            deadline = deadline.into_iter().chain(liveness.poll_deadline()).min();
        }
        self.roster.set_dormant_aside(now);
        deadline
    }
}
