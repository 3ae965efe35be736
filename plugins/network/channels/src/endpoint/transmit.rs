//! From queues and timers to datagrams.

use super::Endpoint;
use crate::outgoing::{Outgoing, cost};
use crate::wire::{Frame, Lane};
use madake_module::Time;
use madake_world::{Batch, channels::Event, transport::Destination};
use std::time::Duration;

/// A newcomer calls often, in case it was not heard, and then settles to one beat a second.
const FIRST_BEAT: Duration = Duration::from_millis(60);
const STEADY_BEAT: Duration = Duration::from_secs(1);
/// Reliable traffic is held to 4 MB a second, in bursts of 64 KB that fit a default socket buffer.
const TIME_PER_BYTE: Duration = Duration::from_nanos(250);
const BURST: Duration = Duration::from_millis(16);

pub(super) struct Heartbeat {
    due: Time,
    interval: Duration,
}

impl Heartbeat {
    pub(super) fn starting_at(now: Time) -> Self {
        Self { due: now, interval: FIRST_BEAT }
    }
}

#[derive(Default)]
pub(super) struct Pacer {
    /// When all that was sent would have left at the steady rate.
    drained: Time,
    is_lifted: bool,
}

impl Pacer {
    /// For the last words of a process that will have no later turn.
    pub(super) fn lift(&mut self) {
        self.is_lifted = true;
    }

    fn allows(&self, now: Time) -> bool {
        self.is_lifted || self.drained <= now + BURST
    }

    fn spend(&mut self, now: Time, bytes: usize) {
        self.drained = self.drained.max(now) + TIME_PER_BYTE * bytes as u32;
    }
}

impl Endpoint {
    /// Does what is due, and appends the datagrams to send.
    pub(crate) fn poll_datagrams(&mut self, now: Time, into: &mut Batch<Destination>) {
        if self.deadline <= now {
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

    /// Drops those who have left, and asks the others for repairs.
    fn poll_peers(&mut self, now: Time) -> Option<Time> {
        let mut deadlines = Vec::new();
        for sender in self.roster.all_mut() {
            let (source, Some(departure)) = (sender.peer.id, sender.departure()) else { continue };
            if departure <= now {
                sender.depart();
                let to_it = self.outgoing.iter_mut().filter(|(lane, _)| lane.to == Some(source));
                to_it.for_each(|(_, stream)| stream.abandon());
                self.events.push(Event::Left(sender.peer.clone()));
                continue;
            }
            deadlines.push(departure);
            for (lane, stream) in &mut sender.streams {
                for hole in stream.poll_holes(now, &mut self.random) {
                    let (first, count) = (hole.start, hole.end - hole.start);
                    let request = Frame::Missing { source, first, count };
                    self.packer.push(lane.back_to(source), now, Some(request));
                }
                deadlines.extend(stream.poll_deadline(now, &mut self.random));
            }
        }
        deadlines.into_iter().min()
    }

    /// Sends segments, one from each stream in turn, and then each stream's status.
    fn poll_streams(&mut self, now: Time) -> Option<Time> {
        while self.pacer.allows(now) && self.outgoing.values().any(Outgoing::has_segments) {
            for (lane, stream) in &mut self.outgoing {
                if let Some((stamp, segment, is_repair)) = stream.poll_segment(now) {
                    self.pacer.spend(now, cost(&segment));
                    self.traffic.repairs_sent += u64::from(is_repair);
                    self.packer.push(*lane, stamp, Some(Frame::Segment(segment)));
                }
            }
        }
        for (lane, stream) in &mut self.outgoing {
            if let Some(status) = stream.poll_status(now) {
                self.packer.push(*lane, now, Some(status));
            }
        }
        self.outgoing.retain(|lane, _| lane.to.is_none_or(|peer| self.roster.get(peer).is_some()));
        let is_held_up = self.outgoing.values().any(Outgoing::has_segments);
        let resume = is_held_up.then(|| self.pacer.drained - BURST / 2);
        self.outgoing.values().filter_map(Outgoing::status_due).chain(resume).min()
    }
}
