//! This participant's copy of one object.

mod effects;

use crate::deadlines::earliest;
use crate::headers::{HeaderAlias, ObjectHeader};
use crate::latency::{ActionRate, SendTime};
use crate::services::{PENDING_POLL_INTERVAL, Services};
use crate::{bundle_loads::stopped_error, consistency::ConsistencyTracker, presenter::Presenter};
use madake_module::abi::{RSome, RVec};
use madake_module::{Error, Reply, Result, Time};
use madake_object::records::{self, Effect, Event};
use madake_object::service::{Objects, Progress, Timers};
use madake_object::{Input, Message, Setup};
use madake_world::directory::{Description, Grip, MAX_STATE, ObjectId, Ownership, Version};
use madake_world::environment::{Condition, Handle};
use madake_world::scene::{self, Change};
use madake_world::{Lag, Part, PeerId, cells::Cell};
use madake_world::{bundles::Archive, channels::Envelope, link::Listing};
use std::rc::Rc;

pub(crate) struct ObjectInstance {
    id: ObjectId,
    pub(crate) description: Box<Description>,
    /// As there, where it is further to fetch for every message.
    edition: u32,
    pub(crate) cell: Cell,
    lifecycle: Lifecycle,
    /// As the copy has been told.
    ownership: Ownership,
    /// When that last changed.
    pub(crate) claimed_at: Time,
    /// Whom we are passing it to, and the user who waits for that, unless it was its own idea.
    passing: Option<(PeerId, Option<Reply<()>>)>,
    is_saving_to_pass: bool,
    consistency: ConsistencyTracker,
    alias: Option<HeaderAlias>,
    /// While a saved state keeps the copy moving: when that was saved, and when to ask again.
    retiming: Option<(SendTime, Time)>,
    pub(crate) handle: Option<Handle>,
    pub(crate) presenter: Presenter,
    pub(crate) action_rate: ActionRate,
    timers: Timers,
    /// When to call again for the effects that are pending.
    pending: Option<Time>,
    /// Whether it has been through its first event.
    is_created: bool,
    /// A faulty effect tends to repeat, so only the first is reported.
    has_warned: bool,
}

enum Lifecycle {
    Waiting,
    /// With the bundles in which to look for its files, in order.
    Live(Rc<Objects>, Box<[Archive; 2]>),
    /// Its bundles cannot be had, or its module has stopped. That may change.
    Unavailable(Error),
    /// Its module refused to create it.
    Failed(Error),
}

fn seed(services: &Services, id: ObjectId, description: &Description) -> u64 {
    let mix = |seed: u64, byte: &u8| seed.rotate_left(8) ^ u64::from(*byte);
    description.seed.unwrap_or_else(|| services.session.digest.iter().fold(id.0, mix))
}

pub(crate) fn create_event<'a>(
    services: &Services,
    id: ObjectId,
    description: &'a Description,
) -> Event<'a> {
    let setup = Setup::new(
        &description.name,
        description.pose,
        seed(services, id, description),
        &description.config,
    );
    Event::Create(services.me.id, setup)
}

impl ObjectInstance {
    /// A placeholder, until `enliven`.
    pub(crate) fn new(services: &Services, id: ObjectId, description: Description) -> Result<Self> {
        let (ownership, claimed_at, passing, consistency, timers, has_warned) = Default::default();
        let mut instance = Self {
            id,
            cell: services.directory.cell(id)?,
            alias: None,
            retiming: None,
            handle: None,
            pending: None,
            is_created: false,
            is_saving_to_pass: false,
            presenter: Presenter::new(id),
            action_rate: ActionRate::default(),
            edition: description.edition,
            description: description.into(),
            lifecycle: Lifecycle::Waiting,
            ownership,
            claimed_at,
            passing,
            consistency,
            timers,
            has_warned,
        };
        instance.show_placeholder(services, "loading")?;
        Ok(instance)
    }

    pub(crate) fn condition(&self) -> Condition {
        match &self.lifecycle {
            Lifecycle::Waiting => Condition::Waiting,
            Lifecycle::Live(..) if !self.is_created => Condition::Waiting,
            Lifecycle::Live(..) => Condition::Live,
            Lifecycle::Unavailable(error) | Lifecycle::Failed(error) => {
                Condition::Failed(error.to_string().into())
            }
        }
    }

    pub(crate) fn start(
        &mut self,
        services: &mut Services,
        module: Rc<Objects>,
        archives: [Archive; 2],
    ) -> Result<()> {
        (self.lifecycle, self.is_created) = (Lifecycle::Live(module, archives.into()), false);
        self.presenter.clear(services, &self.description, self.description.pose)?;
        let description = self.description.clone();
        self.send_event(services, create_event(services, self.id, &description))?;
        self.ownership = Ownership::default();
        self.restore(services)?;
        services.directory.set_running(self.id, self.is_live())?;
        self.follow_owner(services)
    }

    pub(crate) fn needs_bundles(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Waiting | Lifecycle::Unavailable(_))
    }

    pub(crate) fn set_unavailable(&mut self, services: &mut Services, error: Error) -> Result<()> {
        self.end(services, Lifecycle::Unavailable(error))
    }

    fn end(&mut self, services: &mut Services, lifecycle: Lifecycle) -> Result<()> {
        if let Lifecycle::Live(module, _) = std::mem::replace(&mut self.lifecycle, lifecycle) {
            // It fails if that is why we are here.
            let _ = services.call(&module, self.id, Some(&Event::Destroy), &mut RVec::new());
        }
        services.directory.set_running(self.id, false)?;
        self.timers = Timers::default();
        (self.consistency, self.retiming, self.handle, self.pending) = Default::default();
        self.show_placeholder(services, "unavailable")
    }

    pub(crate) fn destroy(mut self, services: &mut Services) -> Result<Description> {
        self.send_event(services, Event::Destroy)?;
        if let Some((_, Some(user))) = self.passing {
            user.send(Err("it has been removed or upgraded meanwhile".into()));
        }
        Ok(*self.description)
    }

    pub(crate) fn follow_owner(&mut self, services: &mut Services) -> Result<()> {
        let (was_owner, ownership) =
            (self.is_owner(services), services.directory.ownership(self.id)?);
        let was_held = self.is_held(services);
        let has_changed = std::mem::replace(&mut self.ownership, ownership) != ownership;
        let is_owner = self.is_owner(services);
        if was_held && !is_owner {
            let peers = services.channels.peers()?;
            let winner = peers.iter().find(|peer| RSome(peer.id) == ownership.owner);
            let winner = winner.map_or("somebody else", |peer| &peer.name);
            services
                .host
                .warn(format!("you no longer hold {}: {winner} has it", self.description.name));
        }
        if is_owner && has_changed {
            // A state saved under our claim is what settles a contest.
            self.consistency.mark_dirty(services.host.now());
            self.claimed_at = services.host.now();
        }
        let passed = self.passing.take_if(|(to, _)| ownership.offered_to != RSome(*to));
        if is_owner != was_owner {
            self.send_event(services, Event::Ownership(is_owner))?;
        }
        match passed {
            Some((to, Some(user))) if ownership.owner == RSome(to) => user.send(Ok(())),
            Some((_, Some(user))) if is_owner => user.send(Err(
                "they have not accepted it; it may not run there, or they may be out of reach"
                    .into(),
            )),
            Some((_, Some(user))) => user.send(Err("somebody else has taken it first".into())),
            Some((_, None)) if is_owner => self.send_event(services, Event::PassFailed)?,
            _ => {}
        }
        Ok(())
    }

    /// Offers the object, which we own, with its present state.
    pub(crate) fn pass_to(
        &mut self,
        services: &mut Services,
        peer: PeerId,
        user: Option<Reply<()>>,
    ) -> Result<()> {
        // A guest that answers the saving with another pass would go round for ever.
        if std::mem::replace(&mut self.is_saving_to_pass, true) {
            return Err("it cannot be passed on while it is being saved".into());
        }
        let saved = self.save_now(services);
        self.is_saving_to_pass = false;
        saved?;
        services.directory.offer(
            self.id,
            peer,
            services.latency.offer_deadline(services.host.now(), peer)?,
        )?;
        if let Some((_, Some(earlier))) = self.passing.replace((peer, user)) {
            earlier.send(Err("it has been offered anew".into()));
        }
        Ok(())
    }

    pub(crate) fn input(&mut self, services: &mut Services, input: Input) -> Result<()> {
        if self.is_owner(services) {
            self.choose_lag(services, services.host.now())?;
        }
        self.send_event(services, Event::Input(input))
    }

    pub(crate) fn presence(&mut self, services: &mut Services) -> Result<()> {
        self.send_event(services, Event::Presence)
    }

    pub(crate) fn receive(
        &mut self,
        services: &mut Services,
        envelope: Envelope,
        header: ObjectHeader,
        bytes: &[u8],
    ) -> Result<()> {
        let Envelope { from, stamp, arrived, is_reliable } = envelope;
        let now = services.host.now();
        if header.term.is_some() {
            self.action_rate.record(now);
        }
        let version = header.term.map(|term| Version { term, author: from, stamp });
        if !self.is_live()
            || header.edition != self.edition
            || version.is_some_and(|it| !self.consistency.admit_message(it, is_reliable))
        {
            return Ok(());
        }
        match header.term {
            None => self.consistency.schedule_resync(now),
            Some(term) if (term, RSome(from)) != (self.ownership.term, self.ownership.owner) => {
                self.consistency.schedule_claim_resync(now)
            }
            Some(_) => {}
        }
        if self.is_owner(services) {
            self.consistency.mark_dirty(now);
        }
        let cause = services.latency.send_time(now, from, stamp, arrived)?;
        if header.term.is_some() && !self.is_owner(services) {
            self.set_lag(services, header.lag, cause.sent);
        }
        self.retiming = None;
        self.call(
            services,
            Some(cause),
            Some(&Event::Receive(Message::new(from, cause.sent, bytes))),
        )
    }

    pub(crate) fn restore(&mut self, services: &mut Services) -> Result<()> {
        // An owner that has lost must know so first. An heir learns afterwards, and carries on.
        if services.directory.ownership(self.id)?.owner != RSome(services.me.id) {
            self.follow_owner(services)?;
        }
        let (now, checkpoint) =
            (services.host.now(), services.directory.checkpoint(self.id)?.into_option());
        let Some(it) =
            checkpoint.filter(|it| self.is_live() && self.consistency.admit_state(it.version))
        else {
            return Ok(());
        };
        let Version { author, stamp, .. } = it.version;
        let cause = services.latency.send_time(now, author, stamp, it.arrived)?;
        self.set_lag(services, it.lag, cause.sent);
        self.call(
            services,
            Some(cause),
            Some(&Event::Restore(Message::new(author, cause.sent, &it.state))),
        )?;
        self.review_later(services, cause);
        Ok(())
    }

    /// A steady motion sends nothing, so a wrong time would stay wrong, and skew would add to it.
    fn review_later(&mut self, services: &Services, saved: SendTime) {
        let now = services.host.now();
        let is_animated =
            self.presenter.is_moving(now) || self.timers.count() > 0 || self.pending.is_some();
        let is_needed = is_animated && !self.is_owner(services);
        self.retiming = services
            .latency
            .next_estimate_check(now)
            .filter(|_| is_needed)
            .map(|time| (saved, time));
    }

    fn choose_lag(&mut self, services: &mut Services, now: Time) -> Result<()> {
        let lag = services.latency.lag(now)?;
        if lag != self.presenter.lag() {
            self.consistency.mark_dirty(now);
        }
        self.set_lag(services, lag, now);
        Ok(())
    }

    fn set_lag(&mut self, services: &Services, lag: Lag, from: Time) {
        if let Err(error) = self.presenter.set_lag(services, lag, from) {
            self.warn_once(services, &error);
        }
    }

    pub(crate) fn save(&mut self, services: &mut Services) -> Result<()> {
        if self.consistency.take_unsaved() && self.is_owner(services) {
            self.consistency.record_own_version(self.version(services));
            self.send_event(services, Event::Save)?;
        }
        Ok(())
    }

    /// What a bundle needs in order to bring the object back as it is here now.
    pub(crate) fn listing(&self, services: &mut Services) -> Result<Listing> {
        let mut effects = RVec::new();
        if let (Lifecycle::Live(module, _), None) = (&self.lifecycle, self.pending)
            && services.call(module, self.id, Some(&Event::Save), &mut effects).is_err()
        {
            services.host.wake(services.loads_node);
        }
        // A guest that is behind, or has just stopped, is saved as its owner last saved it.
        let state = match records::read(&effects).last() {
            Some(Effect::Saved(state)) if state.len() <= MAX_STATE => state.into(),
            _ => services.directory.checkpoint(self.id)?.map(|it| it.state).unwrap_or_default(),
        };
        let seed = RSome(seed(services, self.id, &self.description));
        Ok(Listing { description: Description { seed, ..*self.description.clone() }, state })
    }

    /// Saves, if this copy is the owner, even if nothing has changed since the last time.
    pub(crate) fn save_now(&mut self, services: &mut Services) -> Result<()> {
        self.consistency.mark_dirty(services.host.now());
        self.save(services)
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        earliest([
            self.consistency.next_deadline(),
            self.retiming.map(|(_, time)| time),
            self.presenter.next_deadline(),
            self.pending.or_else(|| self.timers.next_time()),
        ])
    }

    /// Fires the timers that are due, and saves or goes back to the saved state if that is.
    pub(crate) fn handle_deadline(&mut self, services: &mut Services) -> Result<()> {
        let now = services.host.now();
        if self.pending.is_some_and(|time| time <= now) {
            self.call(services, None, None)?;
        }
        if let Err(error) = self.presenter.show_due(services) {
            self.warn_once(services, &error);
        }
        self.fire_timers(services, now)?;
        let Ownership { term, owner, .. } = self.ownership;
        if self.consistency.take_resync(now, term, owner.into()) && !self.is_owner(services) {
            self.restore(services)?;
        }
        if let Some((saved, _)) = self.retiming.take_if(|(_, time)| *time <= now) {
            if !self.is_owner(services) && services.latency.has_shifted(saved)? {
                self.restore(services)?;
            } else {
                self.review_later(services, saved);
            }
        }
        if self.consistency.save_due().is_some_and(|time| time <= now) {
            self.save(services)
        } else {
            Ok(())
        }
    }

    /// It stops after as many as were set, so that a timer which keeps setting itself cannot hold up
    /// the session, and while effects are pending, since those may cancel the next one.
    fn fire_timers(&mut self, services: &mut Services, now: Time) -> Result<()> {
        for nth in 0..self.timers.count() {
            if self.pending.is_some() {
                break;
            }
            let Some(timer) = self.timers.pop_due(now) else { break };
            if nth == 0 && self.is_owner(services) {
                self.choose_lag(services, now)?;
            }
            self.send_event(services, Event::Timer(timer))?;
        }
        Ok(())
    }

    pub(crate) fn is_live(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Live(..))
    }

    /// Whether it has effects to come, so that the scene may not show where it is.
    pub(crate) fn is_behind(&self) -> bool {
        self.pending.is_some()
    }

    pub(crate) fn is_held(&self, services: &Services) -> bool {
        self.ownership.grip_of(services.me.id) != Grip::None
    }

    pub(crate) fn is_owner(&self, services: &Services) -> bool {
        self.ownership.owner == RSome(services.me.id)
    }

    /// Of what this copy, the owner, says now.
    fn version(&self, services: &Services) -> Version {
        Version { term: self.ownership.term, author: services.me.id, stamp: services.host.now() }
    }

    #[inline]
    fn send_event(&mut self, services: &mut Services, event: Event) -> Result<()> {
        self.call(services, None, Some(&event))
    }

    /// Fails only if the scene does: what goes wrong in an object stays with that object.
    fn call(
        &mut self,
        services: &mut Services,
        cause: Option<SendTime>,
        event: Option<&Event>,
    ) -> Result<()> {
        let Lifecycle::Live(module, _) = &self.lifecycle else { return Ok(()) };
        let mut effects = std::mem::take(&mut services.spare_effects);
        let progress = match services.call(module, self.id, event, &mut effects) {
            Ok(progress) => progress,
            Err(why) => {
                // The shelf tells the user, and the module's other objects.
                services.host.wake(services.loads_node);
                let module = &self.description.module.name;
                return self.set_unavailable(
                    services,
                    if why.is_stopped() { stopped_error(module) } else { why },
                );
            }
        };
        let was_pending = self.pending.is_some();
        self.pending =
            (progress == Progress::Pending).then(|| services.host.now() + PENDING_POLL_INTERVAL);
        if !self.is_created && (self.pending.is_none() || !effects.is_empty()) {
            self.is_created = true;
            // Whoever added it may be waiting.
            if was_pending {
                services.host.wake(services.loads_node);
            }
        }
        let skipped = records::visit(&effects, |effect| {
            if self.is_live()
                && let Err(error) = self.apply(services, cause, effect)
            {
                self.warn_once(services, &error);
            }
        });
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

    fn show_placeholder(&mut self, services: &Services, why: &str) -> Result<()> {
        let last_pose = services
            .scene
            .motion(self.id, Part::BODY)?
            .map(|motion| motion.at(services.host.now()));
        let last_pose = last_pose.into_option().filter(|pose| pose.is_valid());
        self.presenter.clear(
            services,
            &self.description,
            last_pose.unwrap_or(self.description.pose),
        )?;
        // A standard module comes so soon that its placeholder would only flicker.
        let Description { module, assets, .. } = &*self.description;
        if matches!(self.lifecycle, Lifecycle::Waiting)
            && module.pins.is_empty()
            && assets.is_none()
        {
            return Ok(());
        }
        let label = format!("{} ({why})", self.description.name);
        services.scene.change(self.id, Part::BODY, Change::Shape(scene::Shape::Placeholder))?;
        services.scene.change(self.id, Part::BODY, Change::Label(label.into()))
    }
}
