//! Keeps what a viewer can forge out of all that lasts, in a session that has roles.
//!
//! An owner's stream is unsigned, so it only changes what is shown. The owner itself ignores it, and an
//! instance goes back to the signed state before it becomes the owner, and when the stream stops. A viewer
//! cannot verify tags, so it treats every message like that.

use super::ObjectInstance;
use crate::{headers::ObjectHeader, latency::SendTime, services::Services};
use madake_module::Result;
use madake_object::{Message, records::Event};
use madake_world::{channels::Envelope, roles::Role};
use std::borrow::Cow;

/// Whether a message belongs to the owner's unreliable stream, which has no tags.
pub(super) fn is_streamed(header: ObjectHeader, is_reliable: bool) -> bool {
    header.term.is_some() && !is_reliable
}

impl ObjectInstance {
    /// Whether only editors may change the object. A personal object does not last.
    fn is_protected(&self, services: &Services) -> bool {
        services.tags.are_required && self.description.belongs_to.is_none()
    }

    /// What to send for an object's bytes. `None` if this participant may not send them.
    #[inline]
    pub(super) fn outgoing<'a>(
        &self,
        services: &mut Services,
        header: ObjectHeader,
        is_reliable: bool,
        bytes: &'a [u8],
    ) -> Option<Cow<'a, [u8]>> {
        if !self.is_protected(services) {
            Some(bytes.into())
        } else if is_streamed(header, is_reliable) {
            (services.tags.role > Role::Viewer).then_some(bytes.into())
        } else {
            services.tags.attach(header, self.ownership.term, bytes).map(Cow::Owned)
        }
    }

    /// The object's bytes in a received message, and whether they may be forged. `None` if the message
    /// must be ignored.
    #[inline]
    pub(super) fn incoming<'a>(
        &self,
        services: &mut Services,
        envelope: Envelope,
        header: ObjectHeader,
        bytes: &'a [u8],
    ) -> Option<(&'a [u8], bool)> {
        if !self.is_protected(services) {
            return Some((bytes, false));
        }
        let (bytes, is_unsigned) = if is_streamed(header, envelope.is_reliable) {
            (bytes, true)
        } else {
            let (term, bytes) = services.tags.detach(envelope.from, header, bytes)?;
            (bytes, services.tags.role == Role::Viewer || Some(term) <= self.first_term)
        };
        (!is_unsigned || !self.is_owner(services)).then_some((bytes, is_unsigned))
    }

    /// Discards what this instance has received as a viewer's, and treats the tagged messages of the
    /// present term, and of earlier ones, as possible replays.
    pub(crate) fn distrust_earlier_messages(&mut self, services: &mut Services) -> Result<()> {
        self.first_term = Some(self.ownership.term);
        self.discard_stream(services)
    }

    /// Gives the object a saved state. If it has had an unverified tag, it is first told that the state
    /// replaces its own.
    pub(super) fn restore_state(
        &mut self,
        services: &mut Services,
        cause: Option<SendTime>,
        state: Message,
    ) -> Result<()> {
        if self.consistency.take_revert() {
            self.send_event(services, Event::Revert)?;
        }
        self.call(services, cause, Some(&Event::Restore(state)))
    }

    /// Goes back to the signed state, if an unsigned message has changed this instance.
    pub(crate) fn discard_stream(&mut self, services: &mut Services) -> Result<()> {
        if !self.consistency.discard_unsigned_changes() {
            return Ok(());
        }
        if services.directory.checkpoint(self.id)?.is_some() {
            return self.restore_checkpoint(services);
        }
        // This fails for a module that saves no state, in which nothing lasts.
        let Ok(state) = self.initial_state(services, &self.description) else { return Ok(()) };
        let state = Message::new(services.me.id, services.host.now(), &state);
        self.restore_state(services, None, state)
    }
}
