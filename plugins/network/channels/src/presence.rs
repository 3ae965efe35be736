//! This participant's own presence: when and where it sends heartbeats, and the state that keeps
//! membership traffic level in a crowd.

use crate::liveness::{HEARTBEAT_INTERVAL, MAX_HEARTBEAT_INTERVAL, SUSPECT_TIMEOUT};
use crate::packer::Packer;
use crate::peer_table::PeerTable;
use crate::wire::{Flow, Frame};
use madake_module::Time;
use madake_world::{PeerId, channels::ChannelId};
use std::{collections::BTreeSet, time::Duration};
use tracing::debug;

/// The default of the setting `channels.crowd`.
pub(crate) const DEFAULT_CROWD_THRESHOLD: usize = 50;
/// In a crowd, each participant watches this many of its successors on the ring of ids.
pub(crate) const WATCHED_PEERS: usize = 3;
/// A newcomer's heartbeats start this close together, in case one is lost, and then back off.
const FIRST_HEARTBEAT_INTERVAL: Duration = Duration::from_millis(60);
/// Each member past the crowd threshold adds this to the heartbeat interval, so that a large crowd
/// sends about ten heartbeats a second in all.
const HEARTBEAT_INTERVAL_PER_MEMBER: Duration = Duration::from_millis(100);
/// The most challenges a second to participants for whom others should have vouched.
const MAX_FALLBACK_CHALLENGES: u8 = 8;
/// After a member list request, a higher member count prompts no other for this long.
const MEMBER_LIST_INTERVAL: Duration = Duration::from_secs(1);

/// The settings that decide whether the rules for large sessions apply.
#[derive(Clone, Copy)]
pub(crate) struct SessionScale {
    pub(crate) has_cells: bool,
    /// A session with more participants than this in range is a crowd.
    pub(crate) crowd_threshold: usize,
}

impl Default for SessionScale {
    fn default() -> Self {
        Self { has_cells: false, crowd_threshold: DEFAULT_CROWD_THRESHOLD }
    }
}

/// A participant whom we will ask for a channel's member list, as soon as it is verified.
#[derive(Clone, Copy)]
struct MemberListSource {
    peer: PeerId,
    channel: ChannelId,
    chosen_at: Time,
}

pub(crate) struct Presence {
    scale: SessionScale,
    /// The channels on which we send heartbeats.
    heartbeat_channels: Vec<ChannelId>,
    next_heartbeat: Time,
    /// A cap on the wait after the next heartbeat. It doubles with each heartbeat.
    heartbeat_backoff: Duration,
    /// How many other participants are peers, or are about to be.
    pub(crate) member_count: usize,
    last_heartbeat_heard: Time,
    member_list_source: Option<MemberListSource>,
    next_member_list_request: Time,
    /// The channels subscribed to in a crowd whose member list has not been requested. Without
    /// the list, it would take a whole heartbeat interval to hear every member.
    channels_without_member_list: BTreeSet<ChannelId>,
    fallback_challenges_left: u8,
    fallback_challenges_reset_at: Time,
}

impl Presence {
    pub(crate) fn new(now: Time, scale: SessionScale) -> Self {
        Self {
            scale,
            heartbeat_channels: if scale.has_cells { vec![] } else { vec![ChannelId::PRESENCE] },
            next_heartbeat: now,
            heartbeat_backoff: FIRST_HEARTBEAT_INTERVAL,
            member_count: 0,
            last_heartbeat_heard: now,
            member_list_source: None,
            next_member_list_request: now,
            channels_without_member_list: BTreeSet::new(),
            fallback_challenges_left: 0,
            fallback_challenges_reset_at: now,
        }
    }

    pub(crate) fn has_cells(&self) -> bool {
        self.scale.has_cells
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.member_count >= self.scale.crowd_threshold
    }

    /// Whether the session has cells or a crowd, so that nobody should ask something of everybody.
    pub(crate) fn is_large(&self) -> bool {
        self.has_cells() || self.is_crowded()
    }

    /// Whether we seem to be cut off from the network: a crowd is never quiet for so long.
    pub(crate) fn is_cut_off(&self, now: Time) -> bool {
        self.is_crowded() && now >= self.last_heartbeat_heard + SUSPECT_TIMEOUT * 2
    }

    pub(crate) fn heartbeat_interval(&self) -> Duration {
        let excess = (self.member_count + 1).saturating_sub(self.scale.crowd_threshold) as u32;
        (HEARTBEAT_INTERVAL + HEARTBEAT_INTERVAL_PER_MEMBER * excess).min(MAX_HEARTBEAT_INTERVAL)
    }

    pub(crate) fn note_subscription(&mut self, channel: ChannelId, wanted: bool) {
        if wanted && self.is_crowded() {
            self.channels_without_member_list.insert(channel);
        } else {
            self.channels_without_member_list.remove(&channel);
        }
    }

    /// In a world with cells, chooses where to send heartbeats. Returns whether any channel is
    /// new, in which case a heartbeat is due at once.
    pub(crate) fn set_heartbeat_channels(&mut self, now: Time, channels: &[ChannelId]) -> bool {
        if !self.has_cells() {
            return false;
        }
        let has_new = channels.iter().any(|channel| !self.heartbeat_channels.contains(channel));
        if has_new {
            self.next_heartbeat = now;
            self.heartbeat_backoff = HEARTBEAT_INTERVAL / 2;
        }
        channels.clone_into(&mut self.heartbeat_channels);
        has_new
    }

    /// Sends a goodbye on every channel that gets our heartbeats, and stops the heartbeats.
    pub(crate) fn send_goodbye(&mut self, now: Time, packer: &mut Packer) {
        for channel in self.heartbeat_channels.drain(..) {
            packer.push(Flow::broadcast(channel), now, Frame::Goodbye);
        }
    }

    /// Makes a heartbeat due at once, to refute a report that we are silent.
    pub(crate) fn refute_suspicion(&mut self, now: Time) {
        self.next_heartbeat = now;
    }

    /// Sends a heartbeat if one is due, and returns when the next is due.
    pub(crate) fn poll_heartbeat(&mut self, now: Time, packer: &mut Packer) -> Time {
        if self.next_heartbeat <= now {
            let interval = self.heartbeat_interval();
            let heartbeat = Frame::Heartbeat { interval, member_count: self.member_count as u32 };
            for channel in &self.heartbeat_channels {
                packer.push(Flow::broadcast(*channel), now, heartbeat);
            }
            self.next_heartbeat = now + interval.min(self.heartbeat_backoff);
            self.heartbeat_backoff = (self.heartbeat_backoff * 2).min(MAX_HEARTBEAT_INTERVAL);
        }
        self.next_heartbeat
    }

    /// Notes a heartbeat from `peer`. Returns whether a member list is wanted: because the sender
    /// is new to us and knows many more members than we do, or because the channel is new to us.
    pub(crate) fn handle_heartbeat(
        &mut self,
        now: Time,
        peer: PeerId,
        is_active_peer: bool,
        channel: ChannelId,
        member_count: u32,
    ) -> bool {
        self.last_heartbeat_heard = now;
        let many_more = self.scale.crowd_threshold.max(self.member_count + WATCHED_PEERS);
        let is_worth_asking = member_count as usize >= many_more
            && !is_active_peer
            && self.next_member_list_request <= now;
        let wants_list = is_worth_asking || self.channels_without_member_list.contains(&channel);
        if wants_list && self.member_list_source.is_none() {
            self.member_list_source = Some(MemberListSource { peer, channel, chosen_at: now });
        }
        wants_list
    }

    pub(crate) fn is_member_list_source(&self, peer: PeerId) -> bool {
        self.member_list_source.is_some_and(|source| source.peer == peer)
    }

    /// Requests the member list once its source is verified, or gives up on a source that is slow.
    pub(crate) fn poll_member_list(&mut self, now: Time, peers: &PeerTable, packer: &mut Packer) {
        let Some(MemberListSource { peer, channel, chosen_at }) = self.member_list_source else {
            return;
        };
        if now >= chosen_at + SUSPECT_TIMEOUT {
            self.member_list_source = None;
        } else if peers.is_verified(peer) {
            debug!(%peer, channel = channel.0, "requesting a crowd's member list");
            packer.push(Flow::presence_to(peer), now, Frame::MemberListRequest(channel));
            self.member_list_source = None;
            self.next_member_list_request = now + MEMBER_LIST_INTERVAL;
            self.channels_without_member_list.remove(&channel);
        }
    }

    /// Spends one of this second's [`MAX_FALLBACK_CHALLENGES`], and returns whether one was left.
    pub(crate) fn take_fallback_challenge(&mut self, now: Time) -> bool {
        if self.fallback_challenges_reset_at <= now {
            self.fallback_challenges_left = MAX_FALLBACK_CHALLENGES;
            self.fallback_challenges_reset_at = now + HEARTBEAT_INTERVAL;
        }
        let is_allowed = self.fallback_challenges_left > 0;
        self.fallback_challenges_left = self.fallback_challenges_left.saturating_sub(1);
        is_allowed
    }
}
