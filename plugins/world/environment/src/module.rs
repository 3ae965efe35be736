//! The module's state, and the callbacks that keep the objects in step with the peers, the directory and
//! time.

mod providers;

use crate::{additions::Additions, avatar::LocalAvatar, editing::Editor, groups::JointMoves};
use crate::{
    deadlines, interest::AreaOfInterest, lost_work, lost_work::Losses, removals, solitude,
};
use crate::{object_channels::ObjectInbox, object_table::ObjectTable, scan_requests::ScanRequests};
use crate::{services::Services, splitting::Splits, units::UnitRequests};
use madake_module::abi::{ROption, RVec};
use madake_module::{Host, Module, NodeId, Place, Result, Time};
use madake_object::service::Objects;
use madake_world::channels::{self, Channels, ObjectTraffic, Parting};
use madake_world::controls::{Control, Controls};
use madake_world::directory::{self, Directory};
use madake_world::editing::{Editing, Overruled};
use madake_world::environment::{Environment, EnvironmentProvider, Event};
use madake_world::roles::{Role, Roles};
use madake_world::{Fidelity, Pose, cells::Cell, link::Link, store::Store};
use madake_world::{scans::Scans, sounds::Sounds, units::Units};
use std::{collections::BTreeSet, rc::Rc, time::Duration};
use tracing::debug;

/// In a large session, objects get at most one presence event in this interval.
const PRESENCE_NOTICE_INTERVAL: Duration = Duration::from_secs(1);

/// How far this participant has come in joining the session.
#[derive(Clone, Copy, PartialEq, Eq)]
enum JoinPhase {
    /// The directory has not yet synchronised with the peers.
    WaitingForState,
    /// Standard modules are loading. They load quickly, and their objects have no correct pose
    /// until then.
    WaitingForStandardModules,
    Joined,
}

/// Joins and departures that the objects have not yet been told about.
#[derive(Default)]
struct PresenceNotice {
    has_changed: bool,
    /// Whether a peer has joined.
    has_grown: bool,
    /// The earliest time for the next presence event.
    next_notice: Time,
}

pub(crate) struct EnvironmentModule {
    host: Rc<Host<Self>>,
    services: Services,
    table: ObjectTable,
    additions: Additions,
    editor: Editor,
    joint_moves: JointMoves,
    losses: Losses,
    units: UnitRequests,
    splits: Splits,
    scans: ScanRequests,
    avatar: LocalAvatar,
    /// Where the user is until they give a posture.
    start: [f64; 3],
    /// Interest management, which only a world with cells has.
    interest: Option<AreaOfInterest>,
    presence: PresenceNotice,
    join_phase: JoinPhase,
    /// How the last peer left. If it timed out and no peer remains, this participant is probably
    /// cut off.
    last_parting: Parting,
    /// The callback that runs `Self::update`. Consumers place their callbacks after it.
    update: NodeId,
    /// The events of the last update, for consumers to read.
    events: RVec<Event>,
    /// The edits that were found to have lost in the last update.
    overruled: RVec<Overruled>,
    /// The controls that changed in the last update.
    control_changes: RVec<Control>,
    inbox: ObjectInbox,
}

/// The user's initial position in metres, from the setting `environment.start`.
fn start_position(host: &Host<EnvironmentModule>) -> Result<[f64; 3]> {
    let Some(text) = host.setting::<String>("environment.start")? else { return Ok([0.0; 3]) };
    serde_json::from_str(&format!("[{text}]"))
        .map_err(|_| format!("environment.start cannot be {text:?}; give X,Y,Z in metres").into())
}

impl Module for EnvironmentModule {
    fn start(host: Host<Self>) -> Result<Self> {
        madake_kit::forward_tracing(&host);
        let host = Rc::new(host);
        let channels: Channels = host.service()?;
        let directory: Directory = host.service()?;
        host.add_callback("peers", Place::After(channels.node()?), Self::follow_peers)?;
        let after_directory = Place::After(directory.node()?);
        let objects = host.add_callback("objects", after_directory, Self::follow_directory)?;
        let update = host.add_callback("update", Place::After(objects), Self::update)?;
        host.service::<ObjectTraffic>()?.set_reader(update)?;
        let loads = host.add_callback("loads", Place::Root, Self::follow_loads)?;
        host.add_callback(
            "rights",
            Place::After(host.service::<Roles>()?.node()?),
            Self::follow_rights,
        )?;
        host.watch::<Objects>(loads);
        host.watch::<madake_world::sandbox::Sandbox>(loads);
        host.offer::<Environment>()?;
        host.offer::<Editing>()?;
        host.offer::<Controls>()?;
        host.offer::<Units>()?;
        host.offer::<Scans>()?;
        host.offer::<Sounds>()?;
        let grid = host.service::<Link>()?.invitation()?.grid;
        let start = start_position(&host)?;
        let interest = grid.map(|grid| AreaOfInterest::new(grid, start, host.now())).into_option();
        let mut services = Services::new(&host, channels, directory, loads)?;
        if interest.is_none() {
            services.object_channels.set_cells([(Cell::WHOLE, Fidelity::High)].into())?;
        }
        let fidelity = host.setting("environment.fidelity")?.unwrap_or(Fidelity::High);
        services.object_channels.set_fidelity(fidelity)?;
        let mut editor = Editor::default();
        lost_work::offer_from_earlier_runs(&services, &mut editor)?;
        Ok(Self {
            additions: Additions::default(),
            editor,
            joint_moves: JointMoves::default(),
            losses: Losses::default(),
            overruled: RVec::new(),
            control_changes: RVec::new(),
            units: UnitRequests::default(),
            splits: Splits::default(),
            scans: ScanRequests::default(),
            avatar: LocalAvatar::new(host.setting("environment.avatar")?),
            host,
            services,
            table: ObjectTable::default(),
            start,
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
    /// Handles the peers that have joined or left.
    fn follow_peers(&mut self) -> Result<()> {
        let services = &mut self.services;
        let mut changed = BTreeSet::new();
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
                    services.object_channels.forget(peer.id);
                    services.present.remove(&peer.id);
                    changed.insert(peer.id);
                    services.events.push(Event::PeerLeft(peer));
                }
                // The object's next saved state makes up for the messages lost in a gap.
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

    fn follow_rights(&mut self) -> Result<()> {
        let rights = self.host.service::<Roles>()?.rights()?;
        match (self.services.tags.role, rights.role) {
            (Role::Viewer, Role::Editor) => {
                self.table.distrust_earlier_messages(&mut self.services)?;
                self.host.info("You can now edit the session");
            }
            (Role::Editor, Role::Viewer) if self.services.directory.has_unshared_work()? => {
                self.host.warn("you are now a viewer, and your last changes may not have reached the others; they stay in your copy, and reach them if you become an editor again");
            }
            (Role::Editor, Role::Viewer) => self
                .host
                .warn("you are now a viewer: you can look around and point, but change nothing"),
            _ => {}
        }
        self.services.tags.set_rights(&rights);
        Ok(())
    }

    /// Tells every object that participants have joined or left. If the rate limit defers that, it
    /// returns when to call again.
    fn notify_presence(&mut self) -> Result<Option<Time>> {
        let services = &mut self.services;
        let presence = &mut self.presence;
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
            // The new peer is about to ask the directory for the objects' current states.
            self.table.save_all(services)?;
            self.table.retry_loads(services);
        }
        self.table.announce_presence(services)?;
        Ok(None)
    }

    /// Applies the directory's changes to the local instances.
    fn follow_directory(&mut self) -> Result<()> {
        use directory::Event::{
            Added, Claimed, Joined, LockChanged, Moved, Removed, Saved, Upgraded,
        };
        let Self { services, table, editor, losses, .. } = self;
        let events = services.directory.events()?;
        let mut removed_apart = Vec::new();
        for overwritten in services.directory.take_overwritten()? {
            if overwritten.is_removed {
                removed_apart.push(overwritten);
            } else {
                losses.handle_lost_state(services, table, editor, overwritten.copy)?;
            }
        }
        for event in &events {
            match *event {
                Joined => self.join_phase = JoinPhase::WaitingForStandardModules,
                Removed(id) => {
                    removals::announce(services, table, id)?;
                    table.refresh(services, id)?
                }
                Added(id) | Upgraded(id) | Claimed(id) | Moved(id) => {
                    table.refresh(services, id)?
                }
                Saved(id) => table.restore(services, id)?,
                LockChanged(id) => table.follow_lock(services, id)?,
            }
        }
        losses.handle_removals(services, table, editor, &removed_apart)?;
        // With cells, `Removed` may just mean out of range.
        if self.interest.is_none() {
            for event in events {
                if let Removed(id) = event {
                    table.remove_own_marks_on(services, id)?;
                }
            }
        }
        Ok(())
    }

    /// Advances everything that waits for a bundle or a model file. It runs when an asynchronous
    /// request has been answered, and when an object module has started or stopped.
    fn follow_loads(&mut self) -> Result<()> {
        self.services.host.wake(self.update);
        self.table.follow_loads(&mut self.services)?;
        for id in self.additions.advance(&mut self.services, &mut self.table) {
            self.editor.note_added(&self.services, &self.table, id);
        }
        self.units.advance(&mut self.services, &mut self.table);
        self.splits.advance(&mut self.services, &mut self.table, &mut self.editor);
        Ok(())
    }

    /// Delivers received messages, runs the deadlines that are due, and publishes the events for
    /// consumers.
    fn update(&mut self) -> Result<()> {
        let next_notice = self.notify_presence()?;
        let services = &mut self.services;
        services.object_channels.receive(&mut self.inbox)?;
        for (envelope, header, bytes) in self.inbox.messages() {
            self.table.deliver(services, envelope, header, bytes)?;
        }
        services.object_channels.send_due_frames()?;
        self.avatar.update(services, &mut self.table)?;
        let next_review = self
            .interest
            .as_mut()
            .map(|interest| interest.update(services, &mut self.table))
            .transpose()?;
        let next_timeout = self.scans.advance(services, &mut self.table, &mut self.editor);
        let next_deadline = self.table.handle_deadlines(services)?;
        services.host.wake_at(
            self.update,
            deadlines::earliest([next_notice, next_review, next_timeout, next_deadline]),
        );

        if self.join_phase == JoinPhase::WaitingForStandardModules
            && !self.table.awaits_standard_module()
            && !self.scans.is_hosting()
        {
            self.finish_joining()?;
        }
        self.events = std::mem::take(&mut self.services.events).into();
        self.overruled = std::mem::take(&mut self.losses.overruled).into();
        self.control_changes = std::mem::take(&mut self.services.controls.changes).into();
        Ok(())
    }

    /// Reports the join, adds the avatar, and warns if none of the expected peers has answered.
    fn finish_joining(&mut self) -> Result<()> {
        let services = &mut self.services;
        self.join_phase = JoinPhase::Joined;
        debug!("the session's objects are known, and their standard modules have loaded");
        services.events.push(Event::Joined(services.me.clone()));
        let start_pose = self.interest.as_ref().map(|interest| Pose::at(interest.focus));
        self.avatar.create(services, &mut self.additions, start_pose)?;
        let invitation = self.host.service::<Link>()?.invitation()?;
        let store = self.host.find::<Store>();
        let copy_age = store.as_ref().map(Store::age).transpose()?.and_then(ROption::into_option);
        // With cells it is normal to hear nobody, so only an old copy is worth a warning.
        let expects_peers = !invitation.contacts.is_empty() && self.interest.is_none();
        if !invitation.is_new
            && (expects_peers || copy_age.is_some())
            && services.channels.peers()?.is_empty()
        {
            self.host.warn(solitude::warning(copy_age, self.interest.is_some()));
        }
        Ok(())
    }
}

impl Drop for EnvironmentModule {
    fn drop(&mut self) {
        // If this last save fails, the objects' next owners continue from the previous saved state.
        let _ = self.take_leave().and(self.avatar.remove(&self.services));
    }
}
