//! Brings the directory's objects to life: fetches their modules, and carries their events and
//! effects between the network, the user and the scene.

mod additions;
mod avatar;
mod bundle_loads;
mod consistency;
mod deadlines;
mod dry_run;
mod headers;
mod instance;
mod interest;
mod latency;
mod listed;
mod marks;
mod object_channels;
mod object_table;
mod presenter;
mod queries;
mod services;
mod units;

use additions::Additions;
use avatar::LocalAvatar;
use interest::AreaOfInterest;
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
use object_channels::ObjectInbox;
use object_table::ObjectTable;
use services::Services;
use std::{collections::BTreeSet, time::Duration};
use units::UnitRequests;

/// In a large session, objects hear of comings and goings no more often.
const PRESENCE_NOTICE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum JoinPhase {
    WaitingForState,
    /// Standard modules load at once, and objects have no true pose before then.
    WaitingForStandardModules,
    Joined,
}

/// What the objects have yet to hear about who is here.
#[derive(Default)]
struct PresenceNotice {
    has_changed: bool,
    has_grown: bool,
    next_notice: Time,
}

struct EnvironmentModule {
    services: Services,
    table: ObjectTable,
    additions: Additions,
    units: UnitRequests,
    avatar: LocalAvatar,
    /// In a world with cells.
    interest: Option<AreaOfInterest>,
    presence: PresenceNotice,
    join_phase: JoinPhase,
    last_parting: Parting,
    update: NodeId,
    events: RVec<Event>,
    inbox: ObjectInbox,
}

/// Where the user's attention is at first.
fn start(host: &Host<EnvironmentModule>) -> Result<[f64; 3]> {
    let Some(text) = host.setting::<String>("environment.start")? else { return Ok([0.0; 3]) };
    serde_json::from_str(&format!("[{text}]"))
        .map_err(|_| format!("environment.start cannot be {text:?}; give X,Y,Z in metres").into())
}

impl Module for EnvironmentModule {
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
        let interest = grid.map(|grid| AreaOfInterest::new(grid, start, host.now())).into_option();
        let mut services = Services::new(host, channels, directory, loads)?;
        if interest.is_none() {
            services.object_channels.set_cells([(Cell::WHOLE, Fidelity::High)].into())?;
        }
        services.object_channels.set_fidelity(
            services.host.setting("environment.fidelity")?.unwrap_or(Fidelity::High),
        )?;
        Ok(Self {
            additions: Additions::default(),
            units: UnitRequests::default(),
            avatar: LocalAvatar::new(services.host.setting("environment.avatar")?),
            services,
            table: ObjectTable::default(),
            interest,
            presence: PresenceNotice::default(),
            join_phase: JoinPhase::WaitingForState,
            last_parting: Parting::Goodbye,
            update,
            events: RVec::new(),
            inbox: ObjectInbox::default(),
        })
    }
}

impl EnvironmentModule {
    fn follow_peers(&mut self) -> Result<()> {
        let (services, mut changed) = (&mut self.services, BTreeSet::new());
        for event in services.channels.events()? {
            match event {
                channels::Event::PeerJoined(peer) => {
                    if !services.channels.is_large()? {
                        services.host.info(format!("{} is here", peer.name));
                    }
                    services.present.insert(peer.id);
                    changed.insert(peer.id);
                    services.events.push(Event::PeerJoined(peer));
                    self.presence.has_grown = true;
                }
                channels::Event::PeerLeft(peer, parting) => {
                    self.last_parting = parting;
                    match parting {
                        _ if services.channels.is_large()? => {}
                        Parting::Goodbye => services.host.info(format!("{} has left", peer.name)),
                        _ => services.host.info(format!("{} has left or is cut off", peer.name)),
                    }
                    self.inbox.decompressor.forget(peer.id);
                    services.present.remove(&peer.id);
                    changed.insert(peer.id);
                    services.events.push(Event::PeerLeft(peer));
                }
                // The next saved state makes up for what was lost.
                channels::Event::Gap(..) => {}
            }
        }
        if !changed.is_empty() {
            self.presence.has_changed = true;
            services.host.wake(self.update);
            self.table.follow_peers(services, &changed)?;
            self.notify_presence()?;
        }
        Ok(())
    }

    /// Tells every object who is here. Returns when to call again, if that has to wait.
    fn notify_presence(&mut self) -> Result<Option<Time>> {
        let (services, presence) = (&mut self.services, &mut self.presence);
        if !presence.has_changed || services.host.now() < presence.next_notice {
            return Ok(presence.has_changed.then_some(presence.next_notice));
        }
        let pause =
            if services.channels.is_large()? { PRESENCE_NOTICE_INTERVAL } else { Duration::ZERO };
        let next = PresenceNotice {
            next_notice: services.host.now() + pause,
            ..PresenceNotice::default()
        };
        if std::mem::replace(presence, next).has_grown {
            // The newcomer is about to ask the directory for the present state.
            self.table.save_all(services)?;
            self.table.retry_loads(services);
        }
        self.table.announce_presence(services).map(|()| None)
    }

    fn follow_directory(&mut self) -> Result<()> {
        use directory::Event::{Added, Claimed, Joined, Moved, Removed, Saved, Upgraded};
        for event in self.services.directory.events()? {
            match event {
                Joined => self.join_phase = JoinPhase::WaitingForStandardModules,
                // In a world with cells, it may only have gone out of range.
                Removed(id) if self.interest.is_none() => {
                    self.table.refresh(&mut self.services, id)?;
                    self.table.remove_own_marks_on(&mut self.services, id)?;
                }
                Added(id) | Removed(id) | Upgraded(id) | Claimed(id) | Moved(id) => {
                    self.table.refresh(&mut self.services, id)?
                }
                Saved(id) => self.table.restore(&mut self.services, id)?,
            }
        }
        Ok(())
    }

    /// Runs when a slow request has been answered, and when an object module has come or gone.
    fn follow_loads(&mut self) -> Result<()> {
        self.services.host.wake(self.update);
        self.table.follow_loads(&mut self.services)?;
        self.additions.advance(&mut self.services, &mut self.table);
        self.units.advance(&mut self.services, &mut self.table);
        Ok(())
    }

    fn update(&mut self) -> Result<()> {
        let (next_notice, services) = (self.notify_presence()?, &mut self.services);
        services.object_channels.receive(&mut self.inbox)?;
        for (envelope, header, bytes) in self.inbox.messages() {
            self.table.deliver(services, envelope, header, bytes)?;
        }
        self.avatar.update(services, &mut self.table)?;
        let next_review =
            self.interest.as_mut().map(|it| it.update(services, &mut self.table)).transpose()?;
        let next_deadline = self.table.handle_deadlines(services)?;
        services
            .host
            .wake_at(self.update, deadlines::earliest([next_notice, next_review, next_deadline]));

        if self.join_phase == JoinPhase::WaitingForStandardModules
            && !self.table.awaits_standard_module()
        {
            self.join_phase = JoinPhase::Joined;
            services.events.push(Event::Joined(services.me.clone()));
            let place = self.interest.as_ref().map(|it| Pose::at(it.focus));
            self.avatar.create(services, &mut self.additions, place)?;
            let invitation = services.host.service::<Link>()?.invitation()?;
            let expected_peers = !invitation.contacts.is_empty() && !invitation.is_new;
            if expected_peers && place.is_none() && services.channels.peers()?.is_empty() {
                services.host.warn(
                    "nobody else answers: they may have left, or this network may not carry \
                     multicast between you; whoever turns up will be joined",
                );
            }
        }
        self.events = std::mem::take(&mut services.events).into();
        Ok(())
    }
}

impl EnvironmentProvider for EnvironmentModule {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.update)
    }

    fn events(&mut self) -> Result<RVec<Event>> {
        Ok(self.events.clone())
    }

    fn has_joined(&mut self) -> Result<bool> {
        Ok(self.join_phase == JoinPhase::Joined)
    }

    fn is_cut_off(&mut self) -> Result<bool> {
        Ok(self.last_parting == Parting::Silence && self.services.channels.peers()?.is_empty())
    }

    fn set_posture(&mut self, posture: Posture) -> Result<()> {
        self.services.host.wake(self.update);
        self.avatar.set_posture(posture)?;
        self.interest.iter_mut().for_each(|interest| interest.focus = posture.focus());
        Ok(())
    }

    fn objects(&mut self) -> Result<RVec<ObjectInfo>> {
        self.table.list(&self.services)
    }

    fn onward(&mut self, id: ObjectId, part: Part) -> Result<Motion> {
        self.table.onward(&self.services, id, part)
    }

    fn handle(&mut self, id: ObjectId) -> Result<ROption<Handle>> {
        Ok(self.table.handle(id).into())
    }

    fn add(&mut self, addition: Addition, reply: Reply<ObjectId>) -> Result<()> {
        self.additions.begin(&self.services, addition, reply)
    }

    fn upgrade(&mut self, id: ObjectId, module: RString, reply: Reply<ObjectId>) -> Result<()> {
        self.additions.begin_upgrade(&self.services, id, &module, reply)
    }

    fn remove(&mut self, id: ObjectId) -> Result<()> {
        self.table.remove(&mut self.services, id)
    }

    fn act(&mut self, id: ObjectId, action: Action) -> Result<()> {
        self.services.host.wake(self.update);
        self.table.act(&mut self.services, id, action)
    }

    fn pass(&mut self, id: ObjectId, peer: PeerId, done: Reply<()>) -> Result<()> {
        self.services.host.wake(self.update);
        self.table.pass(&mut self.services, id, peer, done)
    }

    fn set_fidelity(&mut self, fidelity: Fidelity) -> Result<()> {
        self.services.object_channels.set_fidelity(fidelity)
    }

    fn economise(&mut self, is_needed: bool) -> Result<()> {
        self.services.object_channels.economise(is_needed)
    }

    fn take_leave(&mut self) -> Result<()> {
        self.table.save_all(&mut self.services)
    }

    fn save(&mut self, path: RString, done: Reply<()>) -> Result<()> {
        if self.interest.is_some() {
            return Err("a world with cells cannot be saved, since nobody has all of it".into());
        }
        let objects = self.table.listings(&mut self.services)?;
        self.services.host.service::<Link>()?.save(path, objects, done)
    }
}

impl UnitsProvider for EnvironmentModule {
    fn preview(&mut self, path: RString, reply: Reply<ModelSize>) -> Result<()> {
        self.units.begin_preview(&self.services, &path, reply)
    }

    fn set_unit(&mut self, object: ROption<ObjectId>, metres: f64, done: Reply<()>) -> Result<()> {
        self.units.begin_correction(&self.services, &self.table, object.into(), metres, done)
    }
}

impl Drop for EnvironmentModule {
    fn drop(&mut self) {
        // If it fails, the heirs have the state before.
        let _ = self.take_leave().and(self.avatar.remove(&self.services));
    }
}

madake_module::export_module!(EnvironmentModule);
