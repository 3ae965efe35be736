use crate::{Context, Input, Message, Result, Setup, Timer};

/// One participant's copy of an object.
///
/// The session keeps copies alike even where messages were lost or sent before a participant came:
/// soon after the owner has sent anything, it [`save`](Self::save)s the owner's copy and
/// [`restore`](Self::restore)s the others from that.
///
/// A panic stops the module and turns all its objects into placeholders. The session goes on.
#[expect(unused_variables, reason = "the defaults ignore their events")]
pub trait Object: Sized + 'static {
    /// Makes a copy, not yet the owner, with its body at rest in [`Setup::pose`]. After an error
    /// the object is a placeholder.
    fn create(context: &mut Context, setup: Setup) -> Result<Self>;

    /// This copy has become the owner or ceased to be: see [`Context::is_owner`].
    fn ownership_changed(&mut self, context: &mut Context) {}

    /// A [`Context::pass_to`] was not accepted within three seconds and three round trips. This copy
    /// is still the owner.
    fn pass_failed(&mut self, context: &mut Context) {}

    /// Somebody has come or gone: see [`Context::participants`].
    fn presence_changed(&mut self, context: &mut Context) {}

    /// The local user did something to the object. Unless it has a [handle](Context::set_handle),
    /// they have been made its owner first.
    fn input(&mut self, context: &mut Context, input: Input) {}

    /// Another copy sent bytes. They come from the network: expect anything.
    fn receive(&mut self, context: &mut Context, message: Message) {}

    /// A timer from [`Context::set_timer`] is due.
    fn timer(&mut self, context: &mut Context, timer: Timer) {}

    /// All that a new copy needs in order to be like this one, at [`Context::now`]: up to a
    /// megabyte. If it is empty, nothing is restored.
    fn save(&self, context: &Context) -> Vec<u8> {
        Vec::new()
    }

    /// Takes on what an owner saved. Unless you say otherwise, a saved state is one more message.
    ///
    /// While a part moves or a timer is set, and no message has followed the state, it comes again
    /// whenever its `sent` is better known or the clocks have drifted apart.
    fn restore(&mut self, context: &mut Context, state: Message) {
        self.receive(context, state);
    }
}
