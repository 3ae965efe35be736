//! One case: peers arrive, settle, idle and speak. They run a transport and nothing above it, whose
//! heartbeats would be the same for every layout, and most of the work.

use super::{Case, Layout, Options};
use crate::Notebook;
use crate::numbers::{mean, median, most};
use crate::simulator::{Berth, Carrier, Computer, MachineId, Simulator, SkewedClock};
use madake_module::{Place, Result, Time};
use madake_world::transport::{Carriage, ChannelId, Destination, Status, Transport};
use madake_world::{Batch, Fidelity, PeerId};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

const ARRIVAL_INTERVAL: Duration = Duration::from_millis(10);
/// The longest wait for all to be connected, and the wait after that for stray edges to go.
const PATIENCE: u32 = 60;
const SETTLING: Duration = Duration::from_secs(5);
const IDLING: Duration = Duration::from_secs(4);
const MAX_SPEAKERS: usize = 100;
const CHANNEL: ChannelId = ChannelId::objects(madake_world::cells::Cell::WHOLE, Fidelity::High);
/// Nothing else is as long, which is how the network tells updates from upkeep.
const UPDATE: [u8; 1000] = [0; 1000];

#[derive(Clone, Copy)]
pub(super) struct Costs {
    /// The mean packets for one update: from its sender, from the peer that sends most, and in all.
    pub(super) sender: f64,
    pub(super) busiest: f64,
    pub(super) packets: f64,
    /// The mean packets a second of a peer when nobody speaks.
    pub(super) upkeep: f64,
    /// In seconds.
    pub(super) worst_delay: f64,
    /// The share of updates and receivers.
    pub(super) reached: f64,
}

pub(super) struct Shape {
    /// Where each peer is, in seconds, and which is its parent.
    pub(super) nodes: Vec<([f64; 2], Option<usize>)>,
    pub(super) depth: usize,
    /// The median of the delay to the core along the tree, over the direct one.
    pub(super) stretch: f64,
    pub(super) unplaced: usize,
}

struct Peer {
    id: PeerId,
    transport: Transport,
    computer: Computer,
}

impl AsMut<Computer> for Peer {
    fn as_mut(&mut self) -> &mut Computer {
        &mut self.computer
    }
}

struct Crowd {
    simulator: Simulator<Peer>,
    /// When the present update reached each of its receivers.
    arrivals: Rc<RefCell<Vec<Time>>>,
}

pub(super) fn measure(
    layout: Layout,
    peers: u16,
    options: &Options,
    notebook: &Notebook,
) -> Result<Case> {
    let mut crowd = Crowd { simulator: Simulator::new(options.seed), arrivals: Rc::default() };
    let diagonal = Duration::from_millis(options.diagonal);
    for _ in 0..peers {
        notebook.go_on()?;
        let side = diagonal.as_secs_f64() / 2_f64.sqrt();
        let place = [(); 2].map(|()| crowd.simulator.random.f64() * side);
        crowd.simulator.network().places.push(place);
        let arrivals = crowd.arrivals.clone();
        crowd
            .simulator
            .start_with(Default::default(), |it| Peer::boot(it, layout, options, arrivals))?;
        crowd.simulator.run_for(ARRIVAL_INTERVAL)?;
    }
    for _ in 0..PATIENCE {
        notebook.go_on()?;
        if crowd.speak(MachineId::HOST, diagonal)?.len() + 1 == usize::from(peers) {
            break;
        }
        crowd.simulator.run_for(Duration::from_secs(1))?;
    }
    crowd.simulator.run_for(SETTLING)?;
    let shape = (layout == Layout::Tree).then(|| crowd.shape()).transpose()?;
    Ok(Case { layout, peers, costs: crowd.costs(diagonal, notebook)?, shape })
}

impl Peer {
    fn boot(
        mut berth: Berth,
        layout: Layout,
        options: &Options,
        arrivals: Rc<RefCell<Vec<Time>>>,
    ) -> Result<Self> {
        let is_host = berth.id == MachineId::HOST;
        let carrier = match layout {
            Layout::Multicast => Carrier::Multicast,
            Layout::Mesh | Layout::Star => Carrier::Mesh,
            Layout::Tree => Carrier::Cbt,
        };
        let settings = [
            ("mesh.introduce", (layout != Layout::Star || !is_host).to_string()),
            ("cbt.children", options.children.to_string()),
            ("cbt.max_delay", format!("{}ms", 2 * options.diagonal)),
        ];
        let mut computer = Computer::boot(&berth, SkewedClock::default(), carrier, settings)?;
        let (id, mut opened) = (PeerId(berth.random.u64(..)), None);
        computer.kernel.adopt("listener", |host| {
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
            let (place, host) = (Place::After(transport.node()?), Rc::new(host));
            host.clone().add_callback("listen", place, move |()| {
                let mut arrived = Batch::default();
                transport.receive(&mut arrived)?;
                let updates = arrived.iter().filter(|(_, datagram)| *datagram == UPDATE);
                arrivals.borrow_mut().extend(updates.map(|_| host.now()));
                Ok(())
            })?;
            Ok(())
        })?;
        Ok(Self { id, transport: opened.ok_or("the listener did not start")?, computer })
    }
}

impl Crowd {
    /// Has a peer send an update, and returns the seconds that it took to each receiver.
    fn speak(&mut self, speaker: MachineId, diagonal: Duration) -> Result<Vec<f64>> {
        let (sent, audience) = (self.simulator.now(), self.simulator.running().len() - 1);
        self.simulator.on(speaker, |it| {
            it.transport.send(&Batch::of(Destination::Channel(CHANNEL), &UPDATE[..]))
        })?;
        // No way through the tree is longer than twice MaxValue and a hop.
        while self.arrivals.borrow().len() < audience && self.simulator.now() < sent + diagonal * 6
        {
            self.simulator.run_for(diagonal / 10)?;
        }
        Ok(self.arrivals.take().iter().map(|time| time.seconds_since(sent)).collect())
    }

    fn statuses(&mut self) -> Result<Vec<(PeerId, Status)>> {
        let look = |peer: &Peer| Ok((peer.id, peer.transport.status()?));
        self.simulator.running().into_iter().map(|id| self.simulator.on(id, look)).collect()
    }

    fn packets_sent(&mut self) -> Result<u64> {
        Ok(self.statuses()?.iter().map(|(_, status)| status.packets_sent).sum())
    }

    fn costs(&mut self, diagonal: Duration, notebook: &Notebook) -> Result<Costs> {
        let (all, before) = (self.simulator.running(), self.packets_sent()?);
        self.simulator.run_for(IDLING)?;
        let upkeep =
            (self.packets_sent()? - before) as f64 / IDLING.as_secs_f64() / all.len() as f64;

        self.simulator.network().large = Some(UPDATE.len());
        let (mut delays, mut counts) = (Vec::new(), Vec::new());
        for speaker in all.iter().step_by(all.len().div_ceil(MAX_SPEAKERS)) {
            delays.extend(notebook.go_on().and_then(|()| self.speak(*speaker, diagonal))?);
            let sent = std::mem::take(&mut self.simulator.network().large_packets);
            let each = || sent.values().map(|count| *count as f64);
            counts.push([
                sent.get(speaker).map_or(0.0, |it| *it as f64),
                most(each()),
                each().sum(),
            ]);
        }
        let [sender, busiest, packets] = [0, 1, 2].map(|nth| mean(counts.iter().map(|it| it[nth])));
        let reached = delays.len() as f64 / (counts.len() * (all.len() - 1)) as f64;
        Ok(Costs { sender, busiest, packets, upkeep, worst_delay: most(delays), reached })
    }

    /// From the parents that the peers name, and the true distances.
    fn shape(&mut self) -> Result<Shape> {
        let statuses = self.statuses()?;
        let numbers: BTreeMap<_, _> = statuses.iter().map(|(id, _)| *id).zip(0..).collect();
        let parent =
            |status: &Status| numbers.get(&status.place.into_option()?.parent.into_option()?);
        let parents: Vec<Option<usize>> =
            statuses.iter().map(|(_, it)| parent(it).copied()).collect();
        let way =
            |peer| std::iter::successors(Some(peer), |it: &usize| parents[*it]).take(parents.len());
        let ways = (1..parents.len()).map(|peer| way(peer).map(MachineId).collect::<Vec<_>>());
        let ways: Vec<_> = ways.filter(|way| way.last() == Some(&MachineId::HOST)).collect();

        let network = self.simulator.network();
        let stretch = |way: &Vec<MachineId>| {
            let along: Duration = way.windows(2).map(|hop| network.distance(hop[0], hop[1])).sum();
            along.div_duration_f64(network.distance(way[0], MachineId::HOST))
        };
        Ok(Shape {
            depth: ways.iter().map(|way| way.len() - 1).max().unwrap_or(0),
            stretch: median(ways.iter().map(stretch)),
            unplaced: parents.len() - 1 - ways.len(),
            nodes: network.places.iter().copied().zip(parents).collect(),
        })
    }
}
