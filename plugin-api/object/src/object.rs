//! The trait that the author of an object implements.

use crate::{Context, ControlValue, Input, Message, Result, Setup, Timer};

/// One participant's copy (replica) of a shared object.
///
/// The session keeps the copies consistent even when messages were lost, or were sent before a
/// participant joined. Soon after the owner has sent anything, the session calls
/// [`save`](Self::save) on the owner's copy, and passes that state to [`restore`](Self::restore) on
/// the others.
///
/// A panic stops the module and turns all its objects into placeholders. The session goes on.
#[expect(unused_variables, reason = "the defaults ignore their events")]
pub trait Object: Sized + 'static {
    /// Creates a copy. The copy is not yet the owner, and its body is at rest in [`Setup::pose`].
    /// After an error, the object is shown as a placeholder.
    fn create(context: &mut Context, setup: Setup) -> Result<Self>;

    /// Called when this copy has become the owner or ceased to be. [`Context::is_owner`] says
    /// which.
    fn ownership_changed(&mut self, context: &mut Context) {}

    /// Called when a handoff started by [`Context::pass_to`] was not accepted within three seconds
    /// plus three round trips. This copy is still the owner.
    fn pass_failed(&mut self, context: &mut Context) {}

    /// Called when a participant has joined or left. [`Context::participants`] lists who is
    /// present.
    fn presence_changed(&mut self, context: &mut Context) {}

    /// Called when the local user acts on the object. Unless the object has a
    /// [handle](Context::set_handle), this copy has been made the owner first.
    fn input(&mut self, context: &mut Context, input: Input) {}

    /// Called when the local user has used a [control](Context::set_control), with the same rule of
    /// ownership as [`input`](Self::input). The control goes on showing its old value until it is set
    /// again, and the other copies learn only what this one sends them.
    fn control(&mut self, context: &mut Context, name: &str, value: ControlValue) {}

    /// Called with up to a megabyte that a local script has sent, and returns the answer for that script.
    /// This copy has been made the owner first, unless the object has a handle or somebody else is holding
    /// it.
    fn request(&mut self, context: &mut Context, request: &[u8]) -> Result<Vec<u8>> {
        Err("it takes no messages from scripts".into())
    }

    /// Called with a message from another copy. The bytes come from the network, so validate them.
    fn receive(&mut self, context: &mut Context, message: Message) {}

    /// Called with a reliable message or a frame. By default that is passed to [`receive`](Self::receive).
    ///
    /// A viewer can forge an unreliable message, and only the next saved state undoes that. So an object
    /// that merges saved states, instead of replacing its own, should take what must last here alone.
    fn receive_reliably(&mut self, context: &mut Context, message: Message) {
        self.receive(context, message);
    }

    /// Called when a timer set with [`Context::set_timer`] is due.
    fn timer(&mut self, context: &mut Context, timer: Timer) {}

    /// Serialises all the state that another copy needs in order to match this one at
    /// [`Context::now`], in up to a megabyte. If the result is empty, nothing is restored.
    fn save(&self, context: &Context) -> Vec<u8> {
        Vec::new()
    }

    /// Called with a state that an owner saved. By default the state is passed to
    /// [`receive`](Self::receive), like a message.
    ///
    /// The same state may be restored again, whenever its `sent` is better known or the clocks have
    /// drifted apart. That happens only while a part moves or a timer is set, and no message has
    /// followed the state.
    fn restore(&mut self, context: &mut Context, state: Message) {
        self.receive(context, state);
    }

    /// Called in place of [`restore`](Self::restore), to which it passes the state by default, when this
    /// copy has had messages that it cannot verify, as a viewer's does.
    ///
    /// An object that merges saved states must here replace its own instead, so that no forged change
    /// stays.
    fn revert(&mut self, context: &mut Context, state: Message) {
        self.restore(context, state);
    }
}
