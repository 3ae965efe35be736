//! Keeps an instance in step with the object's other instances: turns messages, saved states,
//! ownership changes, user input and deadlines into events for its module.

use super::authenticity::is_streamed;
use super::{Lifecycle, LiveObject, ObjectInstance, OwnershipOffer, Retiming, create_event};
use crate::{deadlines::earliest, headers::ObjectHeader, latency::SendTime};
use crate::{object_archives::ObjectArchives, services::Services};
use madake_module::{
    Reply, Result, Time,
    abi::{RSome, RVec},
};
use madake_object::{Input, Message, records::Event, service::Objects};
use madake_world::directory::{Ownership, Version};
use madake_world::{Lag, channels::Envelope, roles::Role};
use std::rc::Rc;
use tracing::debug;

impl ObjectInstance {
    /// Creates the object in `module`, restores its last saved state, and tells it who owns it.
    pub(crate) fn start(
        &mut self,
        services: &mut Services,
        module: Rc<Objects>,
        archives: ObjectArchives,
    ) -> Result<()> {
        debug!(id = %self.id, name = ?self.description.name, "an object has its bundles, and starts");
        let archives = Box::new(archives);
        self.lifecycle = Lifecycle::Live(LiveObject {
            module,
            archives,
            is_created: false,
            is_starting: true,
            poll_at: None,
        });
        self.presenter.clear(services, &self.description, self.description.pose)?;
        let description = self.description.clone();
        self.send_event(services, create_event(services, self.id, &description))?;
        self.ownership = Ownership::default();
        self.restore(services)?;
        if let Lifecycle::Live(live) = &mut self.lifecycle {
            live.is_starting = false;
        }
        services.directory.set_running(self.id, self.is_live())?;
        self.follow_owner(services)
    }

    /// Reads the object's ownership from the directory, and reports any change to the object and
    /// to the user.
    pub(crate) fn follow_owner(&mut self, services: &mut Services) -> Result<()> {
        let was_owner = self.is_owner(services);
        let was_held = self.is_held(services);
        let ownership = services.directory.ownership(self.id)?;
        if !was_owner && ownership.owner == RSome(services.me.id) {
            self.discard_stream(services)?;
        }
        let previous = std::mem::replace(&mut self.ownership, ownership);
        let is_owner = self.is_owner(services);
        if previous.owner != ownership.owner {
            debug!(
                id = %self.id,
                name = ?self.description.name,
                owner = %ownership.owner.map_or("nobody".into(), |owner| owner.to_string()),
                term = ?ownership.term,
                "an object has a new owner"
            );
        }
        if !is_owner {
            self.consistency.take_edit();
        }
        if was_held && !is_owner {
            let peers = services.channels.peers()?;
            let winner = peers.iter().find(|peer| RSome(peer.id) == ownership.owner);
            let winner = winner.map_or("somebody else", |peer| &peer.name);
            let name = &self.description.name;
            services.host.warn(format!("you no longer hold {name}: {winner} has it"));
        }
        if is_owner && previous != ownership {
            // After concurrent claims, the instances converge on the state that is saved under the
            // winning claim. So every new claim of ours is followed by a save.
            self.consistency.mark_dirty(services.host.now());
            self.claimed_at = services.host.now();
        }
        let ended_offer = self.handoff.take_if(|offer| ownership.offered_to != RSome(offer.to));
        if is_owner != was_owner {
            self.send_event(services, Event::Ownership(is_owner))?;
        }
        let Some(OwnershipOffer { to, reply }) = ended_offer else { return Ok(()) };
        match reply {
            Some(reply) if ownership.owner == RSome(to) => reply.send(Ok(())),
            Some(reply) if is_owner => reply.send(Err(
                "they have not accepted it; it may not run there, or they may be out of reach"
                    .into(),
            )),
            Some(reply) => reply.send(Err("somebody else has taken it first".into())),
            None if is_owner => self.send_event(services, Event::PassFailed)?,
            None => {}
        }
        Ok(())
    }

    /// Gives the object an input of the local user. `is_edit` says whether that changes the object.
    pub(crate) fn input(
        &mut self,
        services: &mut Services,
        input: Input,
        is_edit: bool,
    ) -> Result<()> {
        self.act(services, Event::Input(input), is_edit)
    }

    /// Gives the object a script's request. `reply` gets its answer.
    pub(crate) fn request(
        &mut self,
        services: &mut Services,
        request: &[u8],
        reply: Reply<RVec<u8>>,
    ) -> Result<()> {
        self.requests.push_back(reply);
        self.act(services, Event::Request(request), false)
    }

    /// Gives the object an event that the local user has caused.
    pub(crate) fn act(
        &mut self,
        services: &mut Services,
        event: Event,
        is_edit: bool,
    ) -> Result<()> {
        if is_edit {
            self.consistency.mark_edited(services.host.now());
        }
        if self.is_owner(services) {
            self.choose_lag(services, services.host.now())?;
        }
        self.send_event(services, event)?;
        self.has_ignored_action = self.was_idle;
        Ok(())
    }

    /// Tells the object that participants have joined or left.
    pub(crate) fn presence(&mut self, services: &mut Services) -> Result<()> {
        self.send_event(services, Event::Presence)
    }

    /// Gives the object a message from another instance, unless the message is stale or is for
    /// another edition.
    pub(crate) fn receive(
        &mut self,
        services: &mut Services,
        envelope: Envelope,
        header: ObjectHeader,
        bytes: &[u8],
    ) -> Result<()> {
        let Envelope { from, stamp, arrived, is_reliable } = envelope;
        let Some((bytes, is_unsigned)) = self.incoming(services, envelope, header, bytes) else {
            return Ok(());
        };
        let now = services.host.now();
        if header.term.is_some() {
            self.action_rate.record(now);
        }
        let version = header.term.map(|term| Version { term, author: from, stamp });
        if !self.is_live()
            || header.edition != self.edition
            || version.is_some_and(|version| !self.consistency.admit_message(version, is_reliable))
        {
            return Ok(());
        }
        if is_unsigned {
            self.consistency.note_unsigned_change(now, version);
            if services.tags.role == Role::Viewer && !is_streamed(header, is_reliable) {
                self.consistency.note_unverified_tag();
            }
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
        if is_reliable {
            self.call(services, Some(cause), Some(&Event::Reliable))?;
        }
        let message = Message::new(from, cause.sent, bytes);
        self.call(services, Some(cause), Some(&Event::Receive(message)))
    }

    /// Restores the directory's saved state, unless this instance has already seen a newer version.
    pub(crate) fn restore(&mut self, services: &mut Services) -> Result<()> {
        // A former owner must learn of its loss before it gets the new owner's state. A new owner
        // gets the state first, so that it continues from there when it learns that it is the
        // owner.
        if services.directory.ownership(self.id)?.owner != RSome(services.me.id) {
            self.follow_owner(services)?;
        }
        self.restore_checkpoint(services)
    }

    pub(super) fn restore_checkpoint(&mut self, services: &mut Services) -> Result<()> {
        let RSome(checkpoint) = services.directory.checkpoint(self.id)? else { return Ok(()) };
        if !self.is_live() || !self.consistency.admit_state(checkpoint.version) {
            return Ok(());
        }
        let Version { author, stamp, .. } = checkpoint.version;
        let saved =
            services.latency.send_time(services.host.now(), author, stamp, checkpoint.arrived)?;
        self.set_lag(services, checkpoint.lag, saved.sent);
        let state = Message::new(author, saved.sent, &checkpoint.state);
        self.restore_state(services, Some(saved), state)?;
        self.schedule_retiming(services, saved);
        Ok(())
    }

    /// Replaces the state of an object that this participant has just claimed, and saves it.
    pub(crate) fn overwrite_state(&mut self, services: &mut Services, state: &[u8]) -> Result<()> {
        self.follow_owner(services)?;
        let state = Message::new(services.me.id, services.host.now(), state);
        self.send_event(services, Event::Restore(state))?;
        self.consistency.mark_edited(services.host.now());
        self.save_now(services)
    }

    /// When [`handle_deadline`](Self::handle_deadline) next has work to do.
    pub(crate) fn next_deadline(&self) -> Option<Time> {
        earliest([
            self.consistency.next_deadline(),
            self.retiming.map(|retiming| retiming.check_at),
            self.presenter.next_deadline(),
            self.poll_at().or_else(|| self.timers.next_time()),
        ])
    }

    /// Does all that is due: polls pending effects, shows delayed changes, fires timers,
    /// resynchronises with the saved state, and saves.
    pub(crate) fn handle_deadline(&mut self, services: &mut Services) -> Result<()> {
        let now = services.host.now();
        if self.poll_at().is_some_and(|time| time <= now) {
            self.call(services, None, None)?;
        }
        if let Err(error) = self.presenter.show_due(services) {
            self.warn_once(services, &error);
        }
        self.fire_timers(services, now)?;
        if self.consistency.has_stream_stopped(now) {
            self.discard_stream(services)?;
        }
        let Ownership { term, owner, .. } = self.ownership;
        if self.consistency.take_resync(now, term, owner.into()) && !self.is_owner(services) {
            self.restore(services)?;
        }
        if let Some(Retiming { saved, .. }) =
            self.retiming.take_if(|retiming| retiming.check_at <= now)
        {
            if !self.is_owner(services) && services.latency.has_shifted(saved)? {
                self.restore(services)?;
            } else {
                self.schedule_retiming(services, saved);
            }
        }
        if self.consistency.save_due().is_some_and(|time| time <= now) {
            self.save(services)?;
        }
        Ok(())
    }

    /// Fires the timers that are due.
    ///
    /// It fires no more timers than were set at the start, so that a timer which keeps setting
    /// itself cannot hold up the session. It fires none while effects are pending, since those
    /// effects may cancel the next timer.
    fn fire_timers(&mut self, services: &mut Services, now: Time) -> Result<()> {
        for nth in 0..self.timers.count() {
            if self.is_behind() {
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

    /// Schedules a check of the estimated time of a restored state, if that state keeps the
    /// instance moving. A steady motion sends no messages, so an error in the estimate would
    /// otherwise persist, and clock skew would add to it.
    fn schedule_retiming(&mut self, services: &Services, saved: SendTime) {
        let now = services.host.now();
        let is_animated =
            self.presenter.is_moving(now) || self.timers.count() > 0 || self.is_behind();
        self.retiming = if is_animated && !self.is_owner(services) {
            services.latency.next_estimate_check(now).map(|check_at| Retiming { saved, check_at })
        } else {
            None
        };
    }

    /// Applies this participant's local lag to an object that it owns.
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
}
