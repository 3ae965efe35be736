//! Brings the directory's objects to life: fetches their modules, and carries their events and
//! effects between the network, the user and the scene.

mod actor;
mod additions;
mod cast;
mod embodiment;
mod freshness;
mod presenter;
mod queries;
mod shelf;
mod stage;
mod timing;
mod traffic;

use additions::Additions;
use cast::Cast;
use embodiment::Embodiment;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result};
use madake_object::service::Objects;
use madake_world::channels::{self, Channels, Envelope, Parting};
use madake_world::directory::{self, Directory, ObjectId};
use madake_world::environment::{
    Action, Addition, Environment, EnvironmentProvider, Event, Handle, ObjectInfo, Posture,
};
use madake_world::{Batch, Fidelity, Motion, Part, PeerId, link::Link};
use stage::Stage;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrival {
    WaitingForState,
    /// Standard modules load at once, and objects have no true pose before then.
    WaitingForStandardModules,
    Joined,
}

struct Session {
    stage: Stage,
    cast: Cast,
    additions: Additions,
    embodiment: Embodiment,
    arrival: Arrival,
    last_parting: Parting,
    update: NodeId,
    events: RVec<Event>,
    arrived: Batch<Envelope>,
}

impl Module for Session {
    fn start(host: Host<Self>) -> Result<Self> {
        let (channels, directory): (Channels, Directory) = (host.service()?, host.service()?);
        host.add_callback("peers", Place::After(channels.node()?), Self::follow_peers)?;
        let after_directory = Place::After(directory.node()?);
        let objects = host.add_callback("objects", after_directory, Self::follow_directory)?;
        let update = host.add_callback("update", Place::After(objects), Self::update)?;
        let loads = host.add_callback("loads", Place::Root, Self::follow_loads)?;
        host.watch::<Objects>(loads);
        host.offer::<Environment>()?;
        let stage = Stage::new(host, channels, directory, loads)?;
        stage
            .traffic
            .set_fidelity(stage.host.setting("environment.fidelity")?.unwrap_or(Fidelity::High))?;
        Ok(Self {
            additions: Additions::default(),
            stage,
            cast: Cast::default(),
            embodiment: Embodiment::default(),
            arrival: Arrival::WaitingForState,
            last_parting: Parting::Goodbye,
            update,
            events: RVec::new(),
            arrived: Batch::default(),
        })
    }
}

impl Session {
    fn follow_peers(&mut self) -> Result<()> {
        for event in self.stage.channels.events()? {
            match event {
                channels::Event::Joined(peer) => {
                    self.stage.host.info(format!("{} is here", peer.name));
                    self.stage.events.push(Event::PeerJoined(peer));
                    // The newcomer is about to ask the directory for the present state.
                    self.cast.save_all(&mut self.stage)?;
                    self.cast.retry_loads(&self.stage);
                }
                channels::Event::Left(peer, parting) => {
                    self.last_parting = parting;
                    self.stage.host.info(match parting {
                        Parting::Goodbye => format!("{} has left", peer.name),
                        Parting::Silence => format!("{} has left or is cut off", peer.name),
                    });
                    self.stage.events.push(Event::PeerLeft(peer));
                }
                // The next saved state makes up for what was lost.
                channels::Event::Gap(..) => continue,
            }
            self.cast.announce_presence(&mut self.stage)?;
            self.stage.host.wake(self.update);
        }
        Ok(())
    }

    fn follow_directory(&mut self) -> Result<()> {
        use directory::Event::{Added, Claimed, Joined, Removed, Saved, Upgraded};
        for event in self.stage.directory.events()? {
            match event {
                Joined => self.arrival = Arrival::WaitingForStandardModules,
                Added(id) | Removed(id) | Upgraded(id) | Claimed(id) => {
                    self.cast.refresh(&mut self.stage, id)?
                }
                Saved(id) => self.cast.restore(&mut self.stage, id)?,
            }
        }
        Ok(())
    }

    /// Runs when a slow request has been answered, and when an object module has come or gone.
    fn follow_loads(&mut self) -> Result<()> {
        self.stage.host.wake(self.update);
        self.cast.follow_loads(&mut self.stage)?;
        self.additions.advance(&mut self.stage, &mut self.cast);
        Ok(())
    }

    fn update(&mut self) -> Result<()> {
        let stage = &mut self.stage;
        for (envelope, head, bytes) in stage.traffic.receive(&mut self.arrived)? {
            self.cast.deliver(stage, envelope, head, bytes)?;
        }
        self.embodiment.update(stage, &mut self.cast)?;
        let next_alarm = self.cast.ring_alarms(stage)?;
        stage.host.wake_at(self.update, next_alarm);

        if self.arrival == Arrival::WaitingForStandardModules && !self.cast.awaits_standard_module()
        {
            self.arrival = Arrival::Joined;
            stage.events.push(Event::Joined(stage.me.clone()));
            self.embodiment.begin(stage, &mut self.additions)?;
            let expected_company = !stage.host.service::<Link>()?.invitation()?.contacts.is_empty();
            if expected_company && stage.channels.peers()?.is_empty() {
                stage.host.warn(
                    "nobody else answers: they may have left, or this network may not carry \
                     multicast between you; whoever turns up will be joined",
                );
            }
        }
        self.events = std::mem::take(&mut stage.events).into();
        Ok(())
    }
}

impl EnvironmentProvider for Session {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.update)
    }

    fn events(&mut self) -> Result<RVec<Event>> {
        Ok(self.events.clone())
    }

    fn has_joined(&mut self) -> Result<bool> {
        Ok(self.arrival == Arrival::Joined)
    }

    fn is_cut_off(&mut self) -> Result<bool> {
        Ok(self.last_parting == Parting::Silence && self.stage.channels.peers()?.is_empty())
    }

    fn set_posture(&mut self, posture: Posture) -> Result<()> {
        self.stage.host.wake(self.update);
        self.embodiment.set_posture(posture)
    }

    fn objects(&mut self) -> Result<RVec<ObjectInfo>> {
        self.cast.list(&self.stage)
    }

    fn onward(&mut self, id: ObjectId, part: Part) -> Result<Motion> {
        self.cast.onward(&self.stage, id, part)
    }

    fn handle(&mut self, id: ObjectId) -> Result<ROption<Handle>> {
        Ok(self.cast.handle(id).into())
    }

    fn add(&mut self, addition: Addition, reply: Reply<ObjectId>) -> Result<()> {
        self.additions.begin(&self.stage, addition, reply)
    }

    fn upgrade(&mut self, id: ObjectId, module: RString, reply: Reply<ObjectId>) -> Result<()> {
        self.additions.begin_upgrade(&self.stage, id, &module, reply)
    }

    fn remove(&mut self, id: ObjectId) -> Result<()> {
        self.stage.directory.remove(id)?;
        self.cast.refresh(&mut self.stage, id)
    }

    fn act(&mut self, id: ObjectId, action: Action) -> Result<()> {
        self.stage.host.wake(self.update);
        self.cast.act(&mut self.stage, id, action)
    }

    fn hand_over(&mut self, id: ObjectId, peer: PeerId, done: Reply<()>) -> Result<()> {
        self.stage.host.wake(self.update);
        self.cast.hand_over(&mut self.stage, id, peer, done)
    }

    fn set_fidelity(&mut self, fidelity: Fidelity) -> Result<()> {
        self.stage.traffic.set_fidelity(fidelity)
    }

    fn save(&mut self, path: RString, done: Reply<()>) -> Result<()> {
        let objects = self.cast.listings(&mut self.stage)?;
        self.stage.host.service::<Link>()?.save(path, objects, done)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // So that the heirs carry on from here. If it fails, they have the state before.
        let _ = self.cast.save_all(&mut self.stage).and(self.embodiment.end(&self.stage));
    }
}

madake_module::export_module!(Session);
