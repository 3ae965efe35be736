//! The state of one node of a core-based tree, and the forwarding of datagrams along its edges.

use crate::message::{CbtMessage, Incarnation, VERSION};
use crate::neighbours::{Child, DrainingEdge, Parent, SUSPECT_TIMEOUT};
use crate::position::{BorderRank, CoreClaim, TreeLabel, TreePosition};
use crate::search::ParentSearch;
use crate::settings::CbtSettings;
use madake_module::Time;
use madake_transport::{
    ActivityTimer, AddressBook, ChannelFilter, OriginTable, Outbox, PeerAddress, RoutedPacket,
    TransportParams, UnicastLinks,
};
use madake_world::transport::{ChannelId, Destination};
use madake_world::{PeerId, udp::Address};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

const ADDRESS_BOOK_CAPACITY: usize = 64;
/// One tick of the core's clock, which is part of every label.
const CORE_CLOCK_TICK: Duration = Duration::from_millis(100);
/// How long an edge, besides four round trips, goes on carrying datagrams after it leaves the tree.
const DRAIN_DURATION: Duration = Duration::from_millis(1500);
/// The interval at which `Quit` is repeated to a former parent, since nothing acknowledges it.
const QUIT_INTERVAL: Duration = Duration::from_millis(250);
const MAX_SEARCH_SEEDS: usize = 16;

pub(crate) enum NodeState {
    /// The node is the root of its tree.
    Core,
    /// The node has a parent.
    Attached(Parent),
    /// The node needs a parent. If it still has a position, it is an orphan and keeps its subtree.
    Searching {
        /// When the search begins, which for a new node may be in the future.
        since: Time,
        /// The round trip to expect of candidates: that to the lost parent, or zero.
        round_trip: Duration,
    },
}

/// One participant's node in a core-based tree.
pub struct CbtNode {
    pub(crate) me: PeerId,
    pub(crate) settings: CbtSettings,
    /// When the node was created. Its clock as a core counts from this time.
    pub(crate) started: Time,
    pub(crate) links: UnicastLinks,
    pub(crate) origins: OriginTable,
    pub(crate) book: AddressBook,
    pub(crate) activity: ActivityTimer,
    /// The channels that the local participant subscribes to.
    pub(crate) channels: BTreeSet<ChannelId>,
    /// The subscriptions of the LAN peers for whom this node is a border node, under `auto`.
    lan_filter: ChannelFilter,
    /// The trees that this node reaches through another border node on its LAN, and so does not join.
    trees_via_lan: Vec<CoreClaim>,

    pub(crate) state: NodeState,
    /// The position as of the last change. Other nodes are told `advertised_position` instead.
    pub(crate) position: Option<TreePosition>,
    pub(crate) incarnation: Incarnation,
    /// The children. Together with the parent, they are what CBT calls the forwarding cache.
    pub(crate) children: BTreeMap<Address, Child>,
    /// The join requests that came before this node had a position, to be answered once it has one.
    pub(crate) pending_children: BTreeMap<Address, Child>,
    pub(crate) draining: BTreeMap<Address, DrainingEdge>,

    pub(crate) search: Option<ParentSearch>,
    /// The addresses that a search for a parent probes first, the most recently learnt first.
    pub(crate) search_seeds: VecDeque<Address>,
    /// When to search for a better parent, after the tree has changed its core.
    pub(crate) next_optimisation: Option<Time>,
    /// The labels that this node last gave up. Former descendants may still advertise those trees,
    /// so only a later core clock shows that such a core is still alive.
    pub(crate) abandoned_labels: VecDeque<TreeLabel>,
    /// When the next timer is due.
    pub(crate) deadline: Option<Time>,
}

impl CbtNode {
    /// A node in no tree, which starts to search for a parent after `wait`.
    pub(crate) fn detached(
        params: &TransportParams,
        settings: CbtSettings,
        wait: Duration,
    ) -> Self {
        let TransportParams { now, me, ref contacts, .. } = *params;
        let first_dial = now + wait + SUSPECT_TIMEOUT;
        Self {
            me,
            settings,
            started: now,
            links: UnicastLinks::new(params, VERSION, SUSPECT_TIMEOUT),
            origins: OriginTable::new(me, params.first_sequence),
            book: AddressBook::new(me, ADDRESS_BOOK_CAPACITY, contacts, first_dial),
            activity: ActivityTimer::default(),
            channels: BTreeSet::new(),
            lan_filter: ChannelFilter::NONE,
            trees_via_lan: Vec::new(),
            state: NodeState::Searching { since: now + wait, round_trip: Duration::ZERO },
            position: None,
            incarnation: Incarnation::default(),
            children: BTreeMap::new(),
            pending_children: BTreeMap::new(),
            draining: BTreeMap::new(),
            search: None,
            search_seeds: contacts.iter().copied().collect(),
            next_optimisation: None,
            abandoned_labels: VecDeque::new(),
            deadline: Some(now),
        }
    }

    /// Sends `packet` on along the tree. `from` is the neighbour that sent the packet, which is
    /// skipped, or `None` for a packet of our own.
    ///
    /// A packet for a channel goes to the parent and to each subtree that subscribes. A packet for a
    /// peer follows the reverse path, or goes to the parent if no such path is known.
    pub fn forward(
        &mut self,
        now: Time,
        from: Option<Address>,
        packet: RoutedPacket,
        out: &mut Outbox,
    ) {
        let next_hop = match packet.to {
            Destination::Peer(peer) if peer == self.me => return,
            Destination::Peer(peer) => {
                let reverse_path = self.origins.next_hop(peer);
                reverse_path.filter(|hop| self.is_neighbour(*hop)).or(self.parent_address())
            }
            Destination::Channel(_) => self.parent_address(),
        };
        let mut send = |address: Address| {
            if Some(address) != from {
                self.links.send(now, address, &CbtMessage::Data(packet), out);
                out.forwarded += u64::from(from.is_some());
            }
        };
        if let Some(address) = next_hop {
            send(address);
        }
        if let Destination::Channel(channel) = packet.to {
            let children = self.children.iter().map(|(address, child)| (address, &child.filter));
            let draining = self.draining.iter().map(|(address, edge)| (address, &edge.filter));
            for (address, filter) in children.chain(draining) {
                if filter.includes(channel) {
                    send(*address);
                }
            }
        }
    }

    /// The duplicate filter and reverse paths, which `auto` also uses for packets from its LAN.
    pub fn origins(&mut self) -> &mut OriginTable {
        &mut self.origins
    }

    /// Whether `address` is our parent, one of our children, or the end of a draining edge.
    pub fn is_neighbour(&self, address: Address) -> bool {
        self.parent_address() == Some(address)
            || self.children.contains_key(&address)
            || self.draining.contains_key(&address)
    }

    /// Whether this node has a parent, a child or a draining edge.
    pub fn has_neighbours(&self) -> bool {
        self.parent().is_some() || !self.children.is_empty() || !self.draining.is_empty()
    }

    /// The channels that the local participant subscribes to.
    pub fn channels(&self) -> &BTreeSet<ChannelId> {
        &self.channels
    }

    /// This node's rank as a border node, or `None` if it has no working path to a core.
    pub fn rank(&self, now: Time) -> Option<BorderRank> {
        let position = self.advertised_position(now).filter(|position| position.is_rooted)?;
        let TreeLabel { core, depth, .. } = position.label;
        Some(BorderRank { core, depth, peer: self.me })
    }

    /// Tells the node about its LAN: what the peers there subscribe to, and which trees other
    /// border nodes there are in already.
    pub fn set_lan_state(&mut self, now: Time, filter: ChannelFilter, trees: Vec<CoreClaim>) {
        self.trees_via_lan = trees;
        if self.lan_filter != filter {
            self.lan_filter = filter;
            self.report_filter_if_changed(now);
        }
    }

    pub(crate) fn parent(&self) -> Option<&Parent> {
        if let NodeState::Attached(parent) = &self.state { Some(parent) } else { None }
    }

    pub(crate) fn parent_address(&self) -> Option<Address> {
        self.parent().map(|parent| parent.id.address)
    }

    pub(crate) fn is_parent(&self, other: PeerAddress) -> bool {
        self.parent().is_some_and(|parent| parent.id == other)
    }

    /// Whether this node has never been in a tree.
    pub(crate) fn is_new(&self) -> bool {
        self.position.is_none() && self.incarnation == Incarnation::default()
    }

    /// The position to tell other nodes: with the core's clock and `is_rooted` brought up to date.
    pub(crate) fn advertised_position(&self, now: Time) -> Option<TreePosition> {
        let mut position = self.position?;
        match &self.state {
            NodeState::Core => {
                let ticks = now.since(self.started).div_duration_f64(CORE_CLOCK_TICK);
                position.label.core_clock = ticks as u32;
            }
            NodeState::Attached(parent) => position.is_rooted &= !parent.is_suspect(now),
            NodeState::Searching { .. } => position.is_rooted = false,
        }
        Some(position)
    }

    /// The loop-freedom condition: whether a node at `theirs` has a working path to a core, and
    /// cannot be one of our descendants.
    pub(crate) fn is_feasible_parent(&self, now: Time, theirs: TreePosition) -> bool {
        let is_stale = self.abandoned_labels.iter().any(|abandoned| {
            abandoned.core == theirs.core() && abandoned.core_clock >= theirs.label.core_clock
        });
        let our_label = self.advertised_position(now).map(|ours| ours.label);
        theirs.is_rooted && Some(theirs.label) > our_label && !is_stale
    }

    /// Whether a node at `theirs` is a feasible parent, in a tree that our LAN does not reach yet.
    pub(crate) fn may_join(&self, now: Time, theirs: TreePosition) -> bool {
        self.is_feasible_parent(now, theirs) && !self.trees_via_lan.contains(&theirs.core())
    }

    /// The subscriptions of this node, its subtree and the LAN peers that it forwards for.
    pub(crate) fn subtree_filter(&self) -> ChannelFilter {
        let children = self.children.values().map(|child| &child.filter);
        let others = children.chain([&self.lan_filter]);
        others.fold(ChannelFilter::of(&self.channels), ChannelFilter::union)
    }

    /// Makes a keep-alive due at once, if the subtree's subscriptions differ from those last reported.
    pub(crate) fn report_filter_if_changed(&mut self, now: Time) {
        if self.parent().is_some_and(|parent| parent.reported_filter != self.subtree_filter())
            && let NodeState::Attached(parent) = &mut self.state
        {
            parent.hasten_keep_alive(now);
            self.deadline = Some(now);
        }
    }

    pub(crate) fn add_search_seed(&mut self, address: Address) {
        self.search_seeds.retain(|seed| *seed != address);
        self.search_seeds.push_front(address);
        self.search_seeds.truncate(MAX_SEARCH_SEEDS);
    }

    /// Keeps forwarding to a former neighbour for a while. With `next_quit`, also sends it `Quit`.
    pub(crate) fn drain_edge(
        &mut self,
        now: Time,
        address: Address,
        filter: ChannelFilter,
        next_quit: Option<Time>,
    ) {
        let expiry = now + DRAIN_DURATION + self.links.round_trip(address) * 4;
        self.draining.insert(address, DrainingEdge { filter, expiry, next_quit });
    }

    /// Removes drained edges and sends the `Quit`s that are due. Returns the next deadline.
    pub(crate) fn poll_draining(&mut self, now: Time, out: &mut Outbox) -> Option<Time> {
        self.draining.retain(|_, edge| now < edge.expiry);
        let quit = CbtMessage::Quit(self.advertised_position(now));
        for (address, edge) in &mut self.draining {
            if edge.next_quit.is_some_and(|time| time <= now) {
                edge.next_quit = Some(now + QUIT_INTERVAL);
                self.links.send(now, *address, &quit, out);
            }
        }
        self.draining.values().flat_map(|edge| [edge.next_quit, Some(edge.expiry)]).flatten().min()
    }

    pub(crate) fn send_probe(&mut self, now: Time, address: Address, out: &mut Outbox) {
        let probe = CbtMessage::Probe { sent: now, position: self.advertised_position(now) };
        self.links.send(now, address, &probe, out);
    }
}
