//! Brings the directory's objects to life: fetches their modules, and carries their events and
//! effects between the network, the user and the scene.

mod actor;
mod additions;
mod alarms;
mod cast;
mod embodiment;
mod freshness;
mod heads;
mod interest;
mod listed;
mod marks;
mod presenter;
mod queries;
mod shelf;
mod stage;
mod timing;
mod traffic;
mod trial;
mod units;

use additions::Additions;
use cast::Cast;
use embodiment::Embodiment;
use interest::Interest;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Time};
use madake_object::service::Objects;
use madake_world::channels::{self, Channels, Parting};
use madake_world::directory::{self, Directory, ObjectId};
use madake_world::environment::{
    Action, Addition, Environment, EnvironmentProvider, Event, Handle, ObjectInfo, Posture,
};
use madake_world::units::{ModelSize, Units, UnitsProvider};
use madake_world::{Fidelity, Motion, Part, PeerId, Pose, cells::Cell, link::Link};
use stage::Stage;
use std::{collections::BTreeSet, time::Duration};
use traffic::Inbox;
use units::UnitRequests;

/// In a large session, objects hear of comings and goings no more often.
const NOTICE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrival {
    WaitingForState,
    /// Standard modules load at once, and objects have no true pose before then.
    WaitingForStandardModules,
    Joined,
}

/// What the objects have yet to hear about who is here.
#[derive(Default)]
struct Company {
    has_changed: bool,
    has_grown: bool,
    next_notice: Time,
}

struct Session {
    stage: Stage,
    cast: Cast,
    additions: Additions,
    units: UnitRequests,
    embodiment: Embodiment,
    /// In a world with cells.
    interest: Option<Interest>,
    company: Company,
    arrival: Arrival,
    last_parting: Parting,
    update: NodeId,
    events: RVec<Event>,
    inbox: Inbox,
}

/// Where the user's attention is at first.
fn start(host: &Host<Session>) -> Result<[f64; 3]> {
    let Some(text) = host.setting::<String>("environment.start")? else { return Ok([0.0; 3]) };
    serde_json::from_str(&format!("[{text}]"))
        .map_err(|_| format!("environment.start cannot be {text:?}; give X,Y,Z in metres").into())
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
        host.watch::<madake_world::sandbox::Sandbox>(loads);
        host.offer::<Environment>()?;
        host.offer::<Units>()?;
        let (grid, start) = (host.service::<Link>()?.invitation()?.grid, start(&host)?);
        let interest = grid.map(|grid| Interest::new(grid, start, host.now())).into_option();
        let mut stage = Stage::new(host, channels, directory, loads)?;
        if interest.is_none() {
            stage.traffic.set_cells([(Cell::WHOLE, Fidelity::High)].into())?;
        }
        stage
            .traffic
            .set_fidelity(stage.host.setting("environment.fidelity")?.unwrap_or(Fidelity::High))?;
        Ok(Self {
            additions: Additions::default(),
            units: UnitRequests::default(),
            embodiment: Embodiment::by(stage.host.setting("environment.avatar")?),
            stage,
            cast: Cast::default(),
            interest,
            company: Company::default(),
            arrival: Arrival::WaitingForState,
            last_parting: Parting::Goodbye,
            update,
            events: RVec::new(),
            inbox: Inbox::default(),
        })
    }
}

impl Session {
    fn follow_peers(&mut self) -> Result<()> {
        let (stage, mut changed) = (&mut self.stage, BTreeSet::new());
        for event in stage.channels.events()? {
            match event {
                channels::Event::PeerJoined(peer) => {
                    if !stage.channels.is_large()? {
                        stage.host.info(format!("{} is here", peer.name));
                    }
                    stage.present.insert(peer.id);
                    changed.insert(peer.id);
                    stage.events.push(Event::PeerJoined(peer));
                    self.company.has_grown = true;
                }
                channels::Event::PeerLeft(peer, parting) => {
                    self.last_parting = parting;
                    match parting {
                        _ if stage.channels.is_large()? => {}
                        Parting::Goodbye => stage.host.info(format!("{} has left", peer.name)),
                        _ => stage.host.info(format!("{} has left or is cut off", peer.name)),
                    }
                    self.inbox.heads.forget(peer.id);
                    stage.present.remove(&peer.id);
                    changed.insert(peer.id);
                    stage.events.push(Event::PeerLeft(peer));
                }
                // The next saved state makes up for what was lost.
                channels::Event::Gap(..) => {}
            }
        }
        if !changed.is_empty() {
            self.company.has_changed = true;
            stage.host.wake(self.update);
            self.cast.follow_peers(stage, &changed)?;
            self.follow_company()?;
        }
        Ok(())
    }

    /// Tells every object who is here. Returns when to call again, if that has to wait.
    fn follow_company(&mut self) -> Result<Option<Time>> {
        let (stage, company) = (&mut self.stage, &mut self.company);
        if !company.has_changed || stage.host.now() < company.next_notice {
            return Ok(company.has_changed.then_some(company.next_notice));
        }
        let pause = if stage.channels.is_large()? { NOTICE_INTERVAL } else { Duration::ZERO };
        let next = Company { next_notice: stage.host.now() + pause, ..Company::default() };
        if std::mem::replace(company, next).has_grown {
            // The newcomer is about to ask the directory for the present state.
            self.cast.save_all(stage)?;
            self.cast.retry_loads(stage);
        }
        self.cast.announce_presence(stage).map(|()| None)
    }

    fn follow_directory(&mut self) -> Result<()> {
        use directory::Event::{Added, Claimed, Joined, Moved, Removed, Saved, Upgraded};
        for event in self.stage.directory.events()? {
            match event {
                Joined => self.arrival = Arrival::WaitingForStandardModules,
                // In a world with cells, it may only have gone out of range.
                Removed(id) if self.interest.is_none() => {
                    self.cast.refresh(&mut self.stage, id)?;
                    self.cast.remove_own_marks_on(&mut self.stage, id)?;
                }
                Added(id) | Removed(id) | Upgraded(id) | Claimed(id) | Moved(id) => {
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
        self.units.advance(&mut self.stage, &mut self.cast);
        Ok(())
    }

    fn update(&mut self) -> Result<()> {
        let (next_notice, stage) = (self.follow_company()?, &mut self.stage);
        stage.traffic.receive(&mut self.inbox)?;
        for (envelope, head, bytes) in self.inbox.messages() {
            self.cast.deliver(stage, envelope, head, bytes)?;
        }
        self.embodiment.update(stage, &mut self.cast)?;
        let next_review =
            self.interest.as_mut().map(|it| it.update(stage, &mut self.cast)).transpose()?;
        let next_alarm = self.cast.ring_alarms(stage)?;
        stage.host.wake_at(self.update, alarms::earliest([next_notice, next_review, next_alarm]));

        if self.arrival == Arrival::WaitingForStandardModules && !self.cast.awaits_standard_module()
        {
            self.arrival = Arrival::Joined;
            stage.events.push(Event::Joined(stage.me.clone()));
            let place = self.interest.as_ref().map(|it| Pose::at(it.focus));
            self.embodiment.begin(stage, &mut self.additions, place)?;
            let invitation = stage.host.service::<Link>()?.invitation()?;
            let expected_company = !invitation.contacts.is_empty() && !invitation.is_new;
            if expected_company && place.is_none() && stage.channels.peers()?.is_empty() {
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
        self.embodiment.set_posture(posture)?;
        self.interest.iter_mut().for_each(|interest| interest.focus = posture.focus());
        Ok(())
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
        self.cast.remove(&mut self.stage, id)
    }

    fn act(&mut self, id: ObjectId, action: Action) -> Result<()> {
        self.stage.host.wake(self.update);
        self.cast.act(&mut self.stage, id, action)
    }

    fn pass(&mut self, id: ObjectId, peer: PeerId, done: Reply<()>) -> Result<()> {
        self.stage.host.wake(self.update);
        self.cast.pass(&mut self.stage, id, peer, done)
    }

    fn set_fidelity(&mut self, fidelity: Fidelity) -> Result<()> {
        self.stage.traffic.set_fidelity(fidelity)
    }

    fn economise(&mut self, is_needed: bool) -> Result<()> {
        self.stage.traffic.economise(is_needed)
    }

    fn take_leave(&mut self) -> Result<()> {
        self.cast.save_all(&mut self.stage)
    }

    fn save(&mut self, path: RString, done: Reply<()>) -> Result<()> {
        if self.interest.is_some() {
            return Err("a world with cells cannot be saved, since nobody has all of it".into());
        }
        let objects = self.cast.listings(&mut self.stage)?;
        self.stage.host.service::<Link>()?.save(path, objects, done)
    }
}

impl UnitsProvider for Session {
    fn preview(&mut self, path: RString, reply: Reply<ModelSize>) -> Result<()> {
        self.units.begin_preview(&self.stage, &path, reply)
    }

    fn set_unit(&mut self, object: ROption<ObjectId>, metres: f64, done: Reply<()>) -> Result<()> {
        self.units.begin_correction(&self.stage, &self.cast, object.into(), metres, done)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // If it fails, the heirs have the state before.
        let _ = self.take_leave().and(self.embodiment.end(&self.stage));
    }
}

madake_module::export_module!(Session);
