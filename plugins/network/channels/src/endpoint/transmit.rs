//! From queues and timers to datagrams.

use super::Endpoint;
use crate::wire::{Frame, Lane};
use crate::{liveness::Step, outgoing::Outgoing};
use madake_module::Time;
use madake_world::channels::{ChannelId, Event};
use madake_world::{Batch, transport::Destination};
use std::time::Duration;

/// A newcomer calls often, in case it was not heard, and then settles to one beat a second.
const FIRST_BEAT: Duration = Duration::from_millis(60);
const STEADY_BEAT: Duration = Duration::from_secs(1);
/// What all streams together may keep for repairs, and for putting messages in order. Past these
/// the greediest stream pays, so one member cannot take the others' share.
const MAX_HISTORY_BYTES: usize = 64 << 20;
const MAX_BUFFERED_BYTES: usize = 64 << 20;

pub(super) struct Heartbeat {
    due: Time,
    interval: Duration,
}

impl Heartbeat {
    pub(super) fn starting_at(now: Time) -> Self {
        Self { due: now, interval: FIRST_BEAT }
    }
}

impl Endpoint {
    /// Does what is due, and appends the datagrams to send.
    pub(crate) fn poll_datagrams(&mut self, now: Time, into: &mut Batch<Destination>) {
        if self.deadline <= now {
            self.trim_buffers();
            let next = [self.poll_heartbeat(now), self.poll_peers(now), self.poll_streams(now)];
            self.deadline = next.into_iter().flatten().min().unwrap_or(now + STEADY_BEAT);
        }
        let (count, size) = (into.iter().count(), into.size());
        self.packer.finish(into);
        self.traffic.datagrams_sent += (into.iter().count() - count) as u64;
        self.traffic.bytes_sent += (into.size() - size) as u64;
    }

    fn poll_heartbeat(&mut self, now: Time) -> Option<Time> {
        let Heartbeat { due, interval } = &mut self.heartbeat;
        if *due <= now {
            self.packer.push(Lane::PRESENCE, now, None);
            *due = now + *interval;
            *interval = (*interval * 2).min(STEADY_BEAT);
        }
        Some(*due)
    }

    /// Challenges strangers, probes or drops the silent, and asks the others for repairs.
    fn poll_peers(&mut self, now: Time) -> Option<Time> {
        let mut deadlines = Vec::new();
        for sender in self.roster.all_mut() {
            let source = sender.peer.id;
            let challenge = Some(Frame::Challenge { to: source, asked: now });
            match sender.liveness.poll(now) {
                Some(Step::Challenge) => self.packer.push(Lane::PRESENCE, now, challenge),
                Some(Step::Probe) => self.packer.push(
                    Lane { channel: ChannelId::PRESENCE, to: Some(source) },
                    now,
                    challenge,
                ),
                Some(Step::Departure(parting)) => {
                    sender.streams.values_mut().for_each(|stream| stream.rest());
                    let to_it =
                        self.outgoing.iter_mut().filter(|(lane, _)| lane.to == Some(source));
                    to_it.for_each(|(_, stream)| stream.abandon());
                    self.events.push(Event::Left(sender.peer.clone(), parting));
                }
                None => {}
            }
            deadlines.extend(sender.liveness.poll_deadline());
            let round_trip = sender.liveness.round_trip();
            for (lane, stream) in
                sender.streams.iter_mut().filter(|_| sender.liveness.is_believed())
            {
                for hole in stream.poll_holes(now, round_trip, &mut self.random) {
                    let request =
                        Frame::Missing { source, first: hole.start, count: hole.end - hole.start };
                    self.packer.push(lane.back_to(source), now, Some(request));
                    self.traffic.requests_sent += 1;
                }
                deadlines.extend(stream.poll_deadline(now, round_trip, &mut self.random));
            }
        }
        deadlines.into_iter().min()
    }

    /// Sends what each stream's pace allows, and its status.
    fn poll_streams(&mut self, now: Time) -> Option<Time> {
        self.outgoing.retain(|lane, _| lane.to.is_none_or(|peer| self.roster.get(peer).is_some()));
        let everyone = self.roster.staying().count() as u32;
        for (lane, stream) in &mut self.outgoing {
            while let Some((stamp, segment, is_repair)) = stream.poll_segment(now, self.is_leaving)
            {
                self.traffic.repairs_sent += u64::from(is_repair);
                self.packer.push(*lane, stamp, Some(Frame::Segment(segment)));
            }
            // A single receiver confirms what it has, so its segments are kept until it does.
            if lane.to.is_none() {
                stream.forget_stale(now);
            }
            if let Some(status) = stream.poll_status(now, lane.to.map_or(everyone, |_| 1)) {
                self.packer.push(*lane, now, Some(status));
            }
        }
        while self.outgoing.values().map(Outgoing::history_bytes).sum::<usize>() > MAX_HISTORY_BYTES
        {
            self.outgoing.values_mut().max_by_key(|stream| stream.history_bytes())?.shed(now);
        }
        self.outgoing.values().filter_map(Outgoing::poll_deadline).min()
    }

    fn trim_buffers(&mut self) {
        let streams = self.roster.all_mut().flat_map(|sender| {
            let from = sender.peer.id;
            sender.streams.iter_mut().map(move |(lane, stream)| (from, lane.channel, stream))
        });
        let mut buffering: Vec<_> =
            streams.filter(|(.., stream)| stream.buffered_bytes() > 0).collect();
        buffering.sort_by_key(|(.., stream)| stream.buffered_bytes());
        let mut total = 0;
        for (from, channel, stream) in buffering {
            total += stream.buffered_bytes();
            if total > MAX_BUFFERED_BYTES && stream.shed() {
                self.events.push(Event::Gap(from, channel));
            }
        }
    }
}
