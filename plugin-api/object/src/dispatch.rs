//! Dispatches event records to the methods of an [`Object`].

use crate::records::{Effect, Event};
use crate::{Context, Object, PeerId, Time};
use serde_bytes::Bytes;
use std::io::Write;

/// Holds one copy of an object from its `Create` event to its `Destroy` event, and calls its
/// methods.
pub(crate) struct EventDispatcher<T> {
    pub(crate) object: Option<T>,
    me: PeerId,
    is_owner: bool,
    is_next_reliable: bool,
    is_next_revert: bool,
}

impl<T> Default for EventDispatcher<T> {
    fn default() -> Self {
        Self {
            object: None,
            me: PeerId(0),
            is_owner: false,
            is_next_reliable: false,
            is_next_revert: false,
        }
    }
}

impl<T: Object> EventDispatcher<T> {
    /// Delivers one event. The object's effects are appended to `effects`, and `ask` answers its
    /// queries.
    pub(crate) fn handle(
        &mut self,
        now: Time,
        event: &Event,
        effects: &mut dyn Write,
        ask: &dyn Fn(&[u8]) -> Vec<u8>,
    ) {
        match *event {
            Event::Create(me, _) => *self = Self { me, ..Self::default() },
            Event::Ownership(is_owner) => self.is_owner = is_owner,
            _ => {}
        }
        let is_reliable =
            std::mem::replace(&mut self.is_next_reliable, matches!(event, Event::Reliable));
        let is_revert = std::mem::replace(&mut self.is_next_revert, matches!(event, Event::Revert));
        let context = &mut Context { now, me: self.me, is_owner: self.is_owner, effects, ask };
        match (event, &mut self.object) {
            (&Event::Create(_, setup), object) => match T::create(context, setup) {
                Ok(created) => *object = Some(created),
                Err(error) => context.emit(Effect::Failed(&error.to_string())),
            },
            (Event::Destroy, object) | (_, object @ None) => *object = None,
            (Event::Ownership(_), Some(object)) => object.ownership_changed(context),
            (Event::PassFailed, Some(object)) => object.pass_failed(context),
            (Event::Presence, Some(object)) => object.presence_changed(context),
            (&Event::Input(input), Some(object)) => object.input(context, input),
            (Event::Reliable | Event::Revert, _) => {}
            (&Event::Receive(message), Some(object)) if is_reliable => {
                object.receive_reliably(context, message)
            }
            (&Event::Receive(message), Some(object)) => object.receive(context, message),
            (&Event::Timer(timer), Some(object)) => object.timer(context, timer),
            (Event::Save, Some(object)) => context.emit(Effect::Saved(&object.save(context))),
            (&Event::Restore(state), Some(object)) if is_revert => object.revert(context, state),
            (&Event::Restore(state), Some(object)) => object.restore(context, state),
            (&Event::Control(name, value), Some(object)) => object.control(context, name, value),
            (&Event::Request(request), Some(object)) => match object.request(context, request) {
                Ok(answer) => context.emit(Effect::Answer(Ok(Bytes::new(&answer)))),
                Err(error) => context.emit(Effect::Answer(Err(&error.to_string()))),
            },
        }
    }
}
