//! Measures one layout with one number of peers: they join, settle, idle, and then send updates.
//! The peers run only a transport. The heartbeats of `channels` would be the same for every layout,
//! and would be most of the simulation's work.

use super::options::{Layout, TreeOptions};
use crate::ExperimentRunner;
use crate::plane::Point;
use crate::simulator::{
    BootContext, MachineId, SimulatedProcess, Simulator, SkewedClock, StandardTransport,
};
use crate::statistics::{maximum, mean, median};
use madake_module::{Place, Result, Time};
use madake_world::transport::{Carriage, ChannelId, Destination, Status, Transport};
use madake_world::{Batch, Fidelity, PeerId};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

const ARRIVAL_INTERVAL: Duration = Duration::from_millis(10);
/// How many times to test, a second apart, whether an update from the host reaches every peer.
const MAX_CONNECT_ATTEMPTS: u32 = 60;
/// The wait after all peers are connected, for redundant edges to be pruned.
const SETTLING_TIME: Duration = Duration::from_secs(5);
const IDLE_MEASURING_TIME: Duration = Duration::from_secs(4);
/// The most peers that each send one measured update.
const MAX_SENDERS: usize = 100;
const CHANNEL: ChannelId = ChannelId::objects(madake_world::cells::Cell::WHOLE, Fidelity::High);
/// The payload of an update. No control packet is as long, which is how the network tells them
/// apart.
const UPDATE: [u8; 1000] = [0; 1000];

/// The measurements of one layout with one number of peers.
pub(super) struct LayoutResult {
    pub(super) layout: Layout,
    pub(super) peers: u16,
    pub(super) costs: LayoutCosts,
    /// The tree's shape, if the layout is a tree.
    pub(super) shape: Option<TreeShape>,
}

#[derive(Clone, Copy)]
pub(super) struct LayoutCosts {
    /// The mean number of packets that an update's sender sends.
    pub(super) sender: f64,
    /// The mean number of packets, for one update, from whichever peer sends the most.
    pub(super) busiest: f64,
    /// The mean number of packets that all peers together send for one update.
    pub(super) packets: f64,
    /// The mean packets a second that a peer sends while there are no updates.
    pub(super) idle_packet_rate: f64,
    /// The longest time that any update took to any receiver, in seconds.
    pub(super) worst_delay: f64,
    /// The delivery ratio: the share of (update, receiver) pairs in which the update arrived.
    pub(super) reached: f64,
}

/// The tree that the `cbt` transport has built.
pub(super) struct TreeShape {
    /// The peers, indexed by machine number. The first is the core.
    pub(super) nodes: Vec<TreeNode>,
    /// The most hops from any peer to the core.
    pub(super) depth: usize,
    /// The median stretch: a peer's delay to the core along the tree, divided by its direct delay.
    pub(super) stretch: f64,
    /// How many peers have no path to the core.
    pub(super) unplaced: usize,
}

pub(super) struct TreeNode {
    /// The peer's position on the plane, whose unit is seconds.
    pub(super) position: Point,
    /// The index of the peer's parent, if it has one.
    pub(super) parent: Option<usize>,
}

/// A simulated machine that runs only a transport.
struct TransportPeer {
    id: PeerId,
    transport: Transport,
    process: SimulatedProcess,
}

impl AsMut<SimulatedProcess> for TransportPeer {
    fn as_mut(&mut self) -> &mut SimulatedProcess {
        &mut self.process
    }
}

struct TransportSession {
    simulator: Simulator<TransportPeer>,
    /// The times at which the current update has reached its receivers.
    arrivals: Rc<RefCell<Vec<Time>>>,
}

pub(super) fn measure(
    layout: Layout,
    peers: u16,
    options: &TreeOptions,
    runner: &ExperimentRunner,
) -> Result<LayoutResult> {
    let mut session =
        TransportSession { simulator: Simulator::new(options.seed), arrivals: Rc::default() };
    let diagonal = Duration::from_millis(options.diagonal);
    for _ in 0..peers {
        runner.check_cancelled()?;
        let side = diagonal.as_secs_f64() / 2_f64.sqrt();
        let place = [(); 2].map(|()| session.simulator.random.f64() * side);
        session.simulator.network().positions.push(place);
        let arrivals = session.arrivals.clone();
        session.simulator.start_with(Default::default(), |boot_context| {
            TransportPeer::boot(boot_context, layout, options, arrivals)
        })?;
        session.simulator.run_for(ARRIVAL_INTERVAL)?;
    }
    for _ in 0..MAX_CONNECT_ATTEMPTS {
        runner.check_cancelled()?;
        if session.send_update(MachineId::HOST, diagonal)?.len() + 1 == usize::from(peers) {
            break;
        }
        session.simulator.run_for(Duration::from_secs(1))?;
    }
    session.simulator.run_for(SETTLING_TIME)?;
    let shape = (layout == Layout::Tree).then(|| session.shape()).transpose()?;
    Ok(LayoutResult { layout, peers, costs: session.costs(diagonal, runner)?, shape })
}

impl TransportPeer {
    fn boot(
        mut boot_context: BootContext,
        layout: Layout,
        options: &TreeOptions,
        arrivals: Rc<RefCell<Vec<Time>>>,
    ) -> Result<Self> {
        let is_host = boot_context.id == MachineId::HOST;
        let transport = match layout {
            Layout::Multicast => StandardTransport::Multicast,
            Layout::Mesh | Layout::Star => StandardTransport::Mesh,
            Layout::Tree => StandardTransport::Cbt,
        };
        let settings = [
            ("mesh.introduce", (layout != Layout::Star || !is_host).to_string()),
            ("cbt.children", options.children.to_string()),
            ("cbt.max_delay", format!("{}ms", 2 * options.diagonal)),
        ];
        let mut process =
            SimulatedProcess::boot(&boot_context, SkewedClock::default(), transport, settings)?;
        let id = PeerId(boot_context.random.u64(..));
        let mut opened = None;
        process.kernel.adopt("listener", |host| {
            let transport: Transport = opened.insert(host.service::<Transport>()?).clone();
            let contacts =
                (!is_host).then(|| MachineId::HOST.contact().into()).into_iter().collect();
            transport.open(Carriage {
                environment: [0; 16],
                key: [1; 32],
                me: id,
                contacts,
                has_cells: false,
            })?;
            transport.subscribe(CHANNEL, true)?;
            let place = Place::After(transport.node()?);
            let host = Rc::new(host);
            host.clone().add_callback("listen", place, move |()| {
                let mut arrived = Batch::default();
                transport.receive(&mut arrived)?;
                let updates = arrived.iter().filter(|(_, datagram)| *datagram == UPDATE);
                arrivals.borrow_mut().extend(updates.map(|_| host.now()));
                Ok(())
            })?;
            Ok(())
        })?;
        Ok(Self { id, transport: opened.ok_or("the listener did not start")?, process })
    }
}

impl TransportSession {
    /// Sends an update from `sender`, and returns its delay in seconds to each peer that received
    /// it.
    fn send_update(&mut self, sender: MachineId, diagonal: Duration) -> Result<Vec<f64>> {
        let sent = self.simulator.now();
        let receivers = self.simulator.running().len() - 1;
        self.simulator.on(sender, |peer| {
            peer.transport.send(&Batch::of(Destination::Channel(CHANNEL), &UPDATE[..]))
        })?;
        // Six diagonals cover the longest path: twice `cbt.max_delay` (the dissertation's
        // MaxValue), and a hop.
        while self.arrivals.borrow().len() < receivers && self.simulator.now() < sent + diagonal * 6
        {
            self.simulator.run_for(diagonal / 10)?;
        }
        Ok(self.arrivals.take().iter().map(|time| time.seconds_since(sent)).collect())
    }

    fn statuses(&mut self) -> Result<Vec<(PeerId, Status)>> {
        let look = |peer: &TransportPeer| Ok((peer.id, peer.transport.status()?));
        self.simulator.running().into_iter().map(|id| self.simulator.on(id, look)).collect()
    }

    fn packets_sent(&mut self) -> Result<u64> {
        Ok(self.statuses()?.iter().map(|(_, status)| status.packets_sent).sum())
    }

    fn costs(&mut self, diagonal: Duration, runner: &ExperimentRunner) -> Result<LayoutCosts> {
        let all = self.simulator.running();
        let before = self.packets_sent()?;
        self.simulator.run_for(IDLE_MEASURING_TIME)?;
        let idle_packet_rate = (self.packets_sent()? - before) as f64
            / IDLE_MEASURING_TIME.as_secs_f64()
            / all.len() as f64;

        self.simulator.network().min_large_packet_bytes = Some(UPDATE.len());
        let mut delays = Vec::new();
        let mut counts = Vec::new();
        for sender in all.iter().step_by(all.len().div_ceil(MAX_SENDERS)) {
            runner.check_cancelled()?;
            delays.extend(self.send_update(*sender, diagonal)?);
            let sent = std::mem::take(&mut self.simulator.network().large_packets);
            let each = || sent.values().map(|count| *count as f64);
            counts.push([
                sent.get(sender).map_or(0.0, |count| *count as f64),
                maximum(each()),
                each().sum(),
            ]);
        }
        let [sender, busiest, packets] =
            [0, 1, 2].map(|nth| mean(counts.iter().map(|counts| counts[nth])));
        let reached = delays.len() as f64 / (counts.len() * (all.len() - 1)) as f64;
        Ok(LayoutCosts {
            sender,
            busiest,
            packets,
            idle_packet_rate,
            worst_delay: maximum(delays),
            reached,
        })
    }

    /// Reconstructs the tree from each peer's reported parent, and measures it with the true
    /// distances.
    fn shape(&mut self) -> Result<TreeShape> {
        let statuses = self.statuses()?;
        let numbers: BTreeMap<_, _> = statuses.iter().map(|(id, _)| *id).zip(0..).collect();
        let parent =
            |status: &Status| numbers.get(&status.place.into_option()?.parent.into_option()?);
        let parents: Vec<Option<usize>> =
            statuses.iter().map(|(_, status)| parent(status).copied()).collect();
        let path = |peer| {
            std::iter::successors(Some(peer), |node: &usize| parents[*node]).take(parents.len())
        };
        let paths = (1..parents.len()).map(|peer| path(peer).map(MachineId).collect::<Vec<_>>());
        let paths: Vec<_> = paths.filter(|path| path.last() == Some(&MachineId::HOST)).collect();

        let network = self.simulator.network();
        let stretch = |path: &Vec<MachineId>| {
            let along: Duration = path.windows(2).map(|hop| network.distance(hop[0], hop[1])).sum();
            along.div_duration_f64(network.distance(path[0], MachineId::HOST))
        };
        Ok(TreeShape {
            depth: paths.iter().map(|path| path.len() - 1).max().unwrap_or(0),
            stretch: median(paths.iter().map(stretch)),
            unplaced: parents.len() - 1 - paths.len(),
            nodes: network
                .positions
                .iter()
                .copied()
                .zip(parents)
                .map(|(position, parent)| TreeNode { position, parent })
                .collect(),
        })
    }
}
