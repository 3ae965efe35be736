//! The local instance of one object: its lifecycle, the calls into its module, and the effects that
//! those calls return. [`replication`] builds on this to follow the network, the directory and
//! time.

mod authenticity;
mod effects;
mod replication;

use crate::bundle_loads::stopped_error;
use crate::consistency::ConsistencyTracker;
use crate::headers::HeaderAlias;
use crate::latency::{ActionRate, SendTime};
use crate::services::{PENDING_POLL_INTERVAL, RESET_ID, Services};
use crate::{marks, object_archives::ObjectArchives, presenter::Presenter};
use madake_module::abi::{RSome, RVec};
use madake_module::{Error, Reply, Result, Time};
use madake_object::Setup;
use madake_object::records::{self, Effect, Event};
use madake_object::service::{Objects, Progress, Timers};
use madake_world::directory::{Description, Grip, MAX_STATE, ObjectId, Ownership, Term, Version};
use madake_world::environment::{Condition, Handle};
use madake_world::scene::{self, Change};
use madake_world::{Part, PeerId, cells::Cell, link::Listing};
use std::{collections::VecDeque, rc::Rc};
use tracing::debug;

/// This participant's instance of a replicated object. Every participant runs one of its own.
pub(crate) struct ObjectInstance {
    id: ObjectId,
    pub(crate) description: Box<Description>,
    /// A cached copy of `description.edition`, which spares each message a pointer chase.
    edition: u32,
    pub(crate) cell: Cell,
    lifecycle: Lifecycle,
    /// The ownership that this instance last read from the directory.
    ownership: Ownership,
    /// The term in which another participant had the object when this instance began. A tagged message
    /// from no later a term may be a replay from before then.
    first_term: Option<Term>,
    /// When this participant last took or renewed its claim to the object.
    pub(crate) claimed_at: Time,
    handoff: Option<OwnershipOffer>,
    /// Guards `pass_to` against re-entry from the save that it starts.
    is_saving_to_pass: bool,
    consistency: ConsistencyTracker,
    /// The alias that compresses the headers of this instance's unreliable messages.
    alias: Option<HeaderAlias>,
    retiming: Option<Retiming>,
    /// The part that users grab without taking ownership, if the object has declared one.
    pub(crate) handle: Option<Handle>,
    pub(crate) presenter: Presenter,
    pub(crate) action_rate: ActionRate,
    timers: Timers,
    /// The replies to the scripts' requests that the module has yet to answer, in order.
    requests: VecDeque<Reply<RVec<u8>>>,
    /// Whether the module had no effects for the latest event.
    was_idle: bool,
    /// Whether the module had no effects for the local user's latest action.
    pub(crate) has_ignored_action: bool,
    /// Whether the user has been warned about this object. A faulty effect tends to repeat, so only
    /// the first is reported.
    has_warned: bool,
}

enum Lifecycle {
    /// The object's bundles are still loading.
    Waiting,
    Live(LiveObject),
    /// The object's bundles could not be loaded, or its module has stopped. A retry may succeed.
    Unavailable(Error),
    /// The object has reported a failure, such as a bad config. It is not retried.
    Failed(Error),
}

/// The state that exists only while a module runs the object.
struct LiveObject {
    module: Rc<Objects>,
    archives: Box<ObjectArchives>,
    /// Whether the module has handled the `Create` event. A sandboxed module may take several
    /// turns.
    is_created: bool,
    /// Whether the module is being given its first events: its creation and its saved state.
    is_starting: bool,
    /// When to poll the module again, while it has effects pending.
    poll_at: Option<Time>,
}

/// An open offer of this object's ownership to another peer.
struct OwnershipOffer {
    to: PeerId,
    /// The reply to the user's `pass` command. It is `None` if the object itself made the offer.
    reply: Option<Reply<()>>,
}

/// A scheduled check of whether the estimated time of the restored state has changed. It exists
/// only while that state keeps the instance moving.
#[derive(Clone, Copy)]
struct Retiming {
    saved: SendTime,
    check_at: Time,
}

/// The seed of an object's random numbers, which is the same for every participant. Unless the
/// description gives one, it is derived from the object's id and the session's digest.
pub(crate) fn seed(services: &Services, id: ObjectId, description: &Description) -> u64 {
    let mix = |seed: u64, byte: &u8| seed.rotate_left(8) ^ u64::from(*byte);
    description.seed.unwrap_or_else(|| services.session.digest.iter().fold(id.0, mix))
}

/// The `Create` event for an object with this id and description.
pub(crate) fn create_event<'a>(
    services: &Services,
    id: ObjectId,
    description: &'a Description,
) -> Event<'a> {
    let seed = seed(services, id, description);
    let setup = Setup::new(&description.name, description.pose, seed, &description.config);
    Event::Create(services.me.id, setup)
}

impl ObjectInstance {
    /// Creates an instance that is only a placeholder until [`start`](Self::start) is called.
    pub(crate) fn new(services: &Services, id: ObjectId, description: Description) -> Result<Self> {
        let Ownership { owner, term, .. } = services.directory.ownership(id)?;
        let mut instance = Self {
            first_term: (owner != RSome(services.me.id)).then_some(term),
            id,
            edition: description.edition,
            description: description.into(),
            cell: services.directory.cell(id)?,
            lifecycle: Lifecycle::Waiting,
            ownership: Ownership::default(),
            claimed_at: Time::default(),
            handoff: None,
            is_saving_to_pass: false,
            consistency: ConsistencyTracker::default(),
            alias: None,
            retiming: None,
            handle: None,
            presenter: Presenter::new(id),
            action_rate: ActionRate::default(),
            timers: Timers::default(),
            requests: VecDeque::new(),
            was_idle: false,
            has_ignored_action: false,
            has_warned: false,
        };
        instance.show_placeholder(services, "loading")?;
        Ok(instance)
    }

    pub(crate) fn condition(&self) -> Condition {
        match &self.lifecycle {
            Lifecycle::Live(live) if live.is_created => Condition::Live,
            Lifecycle::Waiting | Lifecycle::Live(_) => Condition::Waiting,
            Lifecycle::Unavailable(error) | Lifecycle::Failed(error) => {
                Condition::Failed(error.to_string().into())
            }
        }
    }

    /// Whether the instance would start if its bundles were loaded.
    pub(crate) fn needs_bundles(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Waiting | Lifecycle::Unavailable(_))
    }

    pub(crate) fn is_live(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Live(_))
    }

    /// Whether the module has effects pending, in which case the scene may show an outdated pose.
    pub(crate) fn is_behind(&self) -> bool {
        self.poll_at().is_some()
    }

    /// Whether the local user is holding the object.
    pub(crate) fn is_held(&self, services: &Services) -> bool {
        self.ownership.grip_of(services.me.id) != Grip::None
    }

    pub(crate) fn is_owner(&self, services: &Services) -> bool {
        self.ownership.owner == RSome(services.me.id)
    }

    /// Turns the instance into a placeholder, because a bundle is missing or its module has
    /// stopped.
    pub(crate) fn set_unavailable(&mut self, services: &mut Services, error: Error) -> Result<()> {
        self.stop(services, Lifecycle::Unavailable(error))
    }

    /// Destroys the instance, fails any open `pass` command, and returns the description.
    pub(crate) fn destroy(mut self, services: &mut Services) -> Result<Description> {
        self.send_event(services, Event::Destroy)?;
        services.controls.remove_all(self.id);
        if let Some(reply) = self.handoff.and_then(|offer| offer.reply) {
            reply.send(Err("it has been removed or upgraded meanwhile".into()));
        }
        Ok(*self.description)
    }

    /// Starts a handoff: saves the object, which this participant owns, and offers it to `peer`.
    pub(crate) fn pass_to(
        &mut self,
        services: &mut Services,
        peer: PeerId,
        reply: Option<Reply<()>>,
    ) -> Result<()> {
        // An object that answered the `Save` event with another `Pass` would recurse for ever.
        if std::mem::replace(&mut self.is_saving_to_pass, true) {
            return Err("it cannot be passed on while it is being saved".into());
        }
        let saved = self.save_now(services);
        self.is_saving_to_pass = false;
        saved?;
        let deadline = services.latency.offer_deadline(services.host.now(), peer)?;
        services.directory.offer(self.id, peer, deadline)?;
        let earlier = self.handoff.replace(OwnershipOffer { to: peer, reply });
        if let Some(reply) = earlier.and_then(|offer| offer.reply) {
            reply.send(Err("it has been offered anew".into()));
        }
        Ok(())
    }

    /// Saves the object's state to the directory, if this instance is the owner and has changed.
    pub(crate) fn save(&mut self, services: &mut Services) -> Result<()> {
        if self.consistency.take_unsaved() && self.is_owner(services) {
            self.consistency.record_own_version(self.own_version(services, services.host.now()));
            self.send_event(services, Event::Save)?;
        }
        Ok(())
    }

    /// Saves the object's state if this instance is the owner, even if nothing has changed.
    pub(crate) fn save_now(&mut self, services: &mut Services) -> Result<()> {
        self.consistency.mark_dirty(services.host.now());
        self.save(services)
    }

    /// The description and current state with which a saved session recreates the object.
    pub(crate) fn listing(&self, services: &mut Services) -> Result<Listing> {
        let mut effects = RVec::new();
        if let Lifecycle::Live(LiveObject { module, poll_at: None, .. }) = &self.lifecycle
            && !self.consistency.has_unsigned_changes()
            && services.call(module, self.id, Some(&Event::Save), &mut effects).is_err()
        {
            services.host.wake(services.loads_node);
        }
        // A module that has effects pending, or has just stopped, gives no state. The owner's last
        // checkpoint is used then, and also in place of what an unsigned stream has changed.
        let state = match records::read(&effects).last() {
            Some(Effect::Saved(state)) if state.len() <= MAX_STATE => state.into(),
            _ => {
                let checkpoint = services.directory.checkpoint(self.id)?;
                checkpoint.map(|checkpoint| checkpoint.state).unwrap_or_default()
            }
        };
        let seed = RSome(seed(services, self.id, &self.description));
        let is_locked = services.directory.is_locked(self.id)?;
        Ok(Listing {
            description: Description { seed, ..*self.description.clone() },
            state,
            is_locked,
        })
    }

    /// The state that a private instance saves as soon as this object's module has created it from
    /// `description`.
    pub(crate) fn initial_state(
        &self,
        services: &mut Services,
        description: &Description,
    ) -> Result<RVec<u8>> {
        let module = self.create_private_instance(services, description)?;
        let mut effects = RVec::new();
        let progress = services.call(module, RESET_ID, Some(&Event::Save), &mut effects)?;
        services.call(module, RESET_ID, Some(&Event::Destroy), &mut RVec::new())?;
        match records::read(&effects).last() {
            Some(Effect::Saved(state)) if !state.is_empty() => Ok(state.into()),
            _ if progress == Progress::Pending => Err("its module is busy; try again".into()),
            _ => Err("its module saves no state, so there is none to go back to".into()),
        }
    }

    /// Fails if this object's module refuses `description` at once.
    pub(crate) fn check_description(
        &self,
        services: &mut Services,
        description: &Description,
    ) -> Result<()> {
        let module = self.create_private_instance(services, description)?;
        services.call(module, RESET_ID, Some(&Event::Destroy), &mut RVec::new()).map(drop)
    }

    /// Has this object's module create an instance under [`RESET_ID`], and returns the module.
    fn create_private_instance(
        &self,
        services: &mut Services,
        description: &Description,
    ) -> Result<&Objects> {
        let Lifecycle::Live(LiveObject { module, .. }) = &self.lifecycle else {
            return Err("it is not running".into());
        };
        let mut effects = RVec::new();
        let create = create_event(services, self.id, description);
        services.call(module, RESET_ID, Some(&create), &mut effects)?;
        match records::read(&effects).last() {
            Some(Effect::Failed(why)) => Err(why.into()),
            _ => Ok(module),
        }
    }

    /// When to poll the module again, if it has effects pending.
    fn poll_at(&self) -> Option<Time> {
        match &self.lifecycle {
            Lifecycle::Live(live) => live.poll_at,
            _ => None,
        }
    }

    /// The version of a message or state that this instance, as the owner, produces at `now`.
    fn own_version(&self, services: &Services, now: Time) -> Version {
        Version { term: self.ownership.term, author: services.me.id, stamp: now }
    }

    /// Destroys the object in its module, enters the state `next`, and shows a placeholder.
    fn stop(&mut self, services: &mut Services, next: Lifecycle) -> Result<()> {
        if let Lifecycle::Unavailable(error) | Lifecycle::Failed(error) = &next {
            let id = self.id;
            let name = &self.description.name;
            let reason = error.to_string();
            match self.lifecycle {
                Lifecycle::Live(_) => debug!(%id, ?name, ?reason, "an object has stopped"),
                Lifecycle::Waiting => debug!(%id, ?name, ?reason, "an object stays a placeholder"),
                Lifecycle::Unavailable(_) | Lifecycle::Failed(_) => {}
            }
        }
        if let Lifecycle::Live(live) = std::mem::replace(&mut self.lifecycle, next) {
            // This call fails if the module itself has stopped, and then there is nothing to
            // destroy.
            let _ = services.call(&live.module, self.id, Some(&Event::Destroy), &mut RVec::new());
        }
        services.directory.set_running(self.id, false)?;
        self.timers = Timers::default();
        self.consistency = ConsistencyTracker::default();
        self.retiming = None;
        self.handle = None;
        self.requests.clear();
        services.controls.remove_all(self.id);
        self.show_placeholder(services, "unavailable")
    }

    /// Gives the object an event that has a local cause.
    #[inline]
    fn send_event(&mut self, services: &mut Services, event: Event) -> Result<()> {
        self.call(services, None, Some(&event))
    }

    /// Gives the object `event`, or with `None` polls for pending effects, and applies the effects.
    /// `cause` is the send time of the remote message or state that the event carries.
    ///
    /// An object's own errors affect only that object, so this fails only if the scene or the
    /// directory does.
    fn call(
        &mut self,
        services: &mut Services,
        cause: Option<SendTime>,
        event: Option<&Event>,
    ) -> Result<()> {
        let Lifecycle::Live(live) = &mut self.lifecycle else { return Ok(()) };
        let mut effects = std::mem::take(&mut services.spare_effects);
        let progress = match services.call(&live.module, self.id, event, &mut effects) {
            Ok(progress) => progress,
            Err(why) => {
                // `BundleLoads::update` then tells the user, and stops the module's other objects.
                services.host.wake(services.loads_node);
                let module = &self.description.module.name;
                let error = if why.is_stopped() { stopped_error(module) } else { why };
                return self.set_unavailable(services, error);
            }
        };
        let was_pending = live.poll_at.is_some();
        let is_pending = progress == Progress::Pending;
        live.poll_at = is_pending.then(|| services.host.now() + PENDING_POLL_INTERVAL);
        if !live.is_created && (!is_pending || !effects.is_empty()) {
            live.is_created = true;
            // An `add` or `upgrade` command may be waiting for the object to be created.
            if was_pending {
                services.host.wake(services.loads_node);
            }
        }
        let skipped = records::visit(&effects, |effect| {
            if let Err(error) = self.apply_effect(services, cause, effect) {
                self.warn_once(services, &error);
            }
        });
        self.was_idle = effects.is_empty() && !is_pending;
        // A module from before there were requests skips them.
        while let Some(reply) = self.requests.pop_front_if(|_| !is_pending) {
            reply.send(Err("it takes no messages from scripts".into()));
        }
        if skipped > 0 {
            self.warn_once(
                services,
                &"it has an effect that is unknown here; upgrade Madake".into(),
            );
        }
        services.spare_effects = effects;
        Ok(())
    }

    fn warn_once(&mut self, services: &Services, error: &Error) {
        if !std::mem::replace(&mut self.has_warned, true) {
            let Description { name, module, .. } = &*self.description;
            services.host.warn(format!("the object {name:?} of {}: {error}", module.name));
        }
    }

    /// Replaces the object's parts with a placeholder at its last pose, labelled with `status`.
    fn show_placeholder(&mut self, services: &Services, status: &str) -> Result<()> {
        let motion = services.scene.motion(self.id, Part::BODY)?.into_option();
        let last_pose = motion.map(|motion| motion.at(services.host.now()));
        let pose = last_pose.filter(|pose| pose.is_valid()).unwrap_or(self.description.pose);
        self.presenter.clear(services, &self.description, pose)?;
        // A standard module loads so quickly that its placeholder would only flicker. A scan's
        // preview stands in for its voxels.
        let Description { module, assets, .. } = &*self.description;
        let is_brief = matches!(self.lifecycle, Lifecycle::Waiting)
            && module.pins.is_empty()
            && assets.is_none();
        if is_brief || marks::is_voxels(&self.description) {
            return Ok(());
        }
        let label = format!("{} ({status})", self.description.name);
        services.scene.change(self.id, Part::BODY, Change::Shape(scene::Shape::Placeholder))?;
        services.scene.change(self.id, Part::BODY, Change::Label(label.into()))
    }
}
