use crate::records::{self, Effect, Query};
use crate::{Colour, Fidelity, Motion, Part, Participant, PeerId, Result, Shape, Time, Timer};
use serde::de::DeserializeOwned;
use std::{fmt::Display, io::Write, str::FromStr};

/// All that an object can see and do while it handles one event.
///
/// What it sets changes this participant's scene alone; every copy draws itself.
pub struct Context<'a> {
    pub(crate) now: Time,
    pub(crate) me: PeerId,
    pub(crate) is_owner: bool,
    pub(crate) effects: &'a mut dyn Write,
    pub(crate) ask: &'a dyn Fn(&[u8]) -> Vec<u8>,
}

impl Context<'_> {
    /// The time of this event. Participants' clocks differ, so never put it in a message: send
    /// what holds now, and the receiver learns when that was from the message's `sent`.
    pub fn now(&self) -> Time {
        self.now
    }

    /// The participant whose copy this is.
    pub fn me(&self) -> PeerId {
        self.me
    }

    /// Whether this copy speaks for the object.
    pub fn is_owner(&self) -> bool {
        self.is_owner
    }

    /// Everyone in the session, this participant included, in the order of their ids.
    pub fn participants(&self) -> Vec<Participant> {
        self.query(Query::Participants).unwrap_or_default()
    }

    /// How the body of the object with this name moves.
    pub fn motion_of(&self, name: &str) -> Option<Motion> {
        self.query(Query::Motion(name)).flatten()
    }

    /// What the local user has chosen with `--set OWNER/NAME.KEY=VALUE`, where `OWNER/NAME` is this
    /// module. Unlike the config, it differs from copy to copy.
    pub fn setting<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>> {
        let text: Option<String> = self.query(Query::Setting(key)).flatten();
        let parse = |text: String| {
            text.parse()
                .map_err(|why| format!("the setting {key} cannot be {text:?}: {why}").into())
        };
        text.map(parse).transpose()
    }

    /// Calls a library module, which must be among this module's `[dependencies]`.
    pub fn call(&self, library: &str, request: &[u8]) -> Result<Vec<u8>> {
        let encode_answer: Option<Result<_, String>> = self.query(Query::Call(library, request));
        Ok(encode_answer.ok_or_else(|| format!("there is no library {library} here"))??)
    }

    /// Sends up to 1,000 bytes to the other copies. They may be lost, and are dropped if a later
    /// message of the owner has overtaken them.
    pub fn send(&mut self, bytes: &[u8]) {
        self.send_at(Fidelity::Low, bytes);
    }

    /// Likewise, to those who have chosen this fidelity or a higher one.
    pub fn send_at(&mut self, fidelity: Fidelity, bytes: &[u8]) {
        self.emit(Effect::Send(fidelity, bytes));
    }

    /// Sends up to a megabyte to the other copies, once and in the order of sending. A copy that
    /// has already been restored from a state that this one saved later does not get them.
    pub fn send_reliably(&mut self, bytes: &[u8]) {
        self.emit(Effect::SendReliably(bytes));
    }

    /// Offers ownership to another participant, with this copy's present state. This copy must be
    /// the owner, and stays so until [`ownership_changed`](crate::Object::ownership_changed) says
    /// that the other has accepted; or else [`pass_failed`](crate::Object::pass_failed) comes.
    pub fn pass_to(&mut self, participant: PeerId) {
        self.emit(Effect::Pass(participant));
    }

    /// Makes this copy the owner, unless somebody holds the object. It is for a protocol that knows
    /// its owner to be dead before the session does, which takes ten seconds. Of several copies that
    /// do so at once, one stays the owner.
    pub fn take_over(&mut self) {
        self.emit(Effect::TakeOver);
    }

    /// Makes this an object that everyone uses at once. Whatever takes hold of it then moves this part
    /// and not the body, by [`Input::MovePart`](crate::Input::MovePart): a mouse slides it along the
    /// body's X and Y, and a controller or a tracked tool carries it. No input takes ownership, so tell
    /// the other copies what they need to know.
    pub fn set_handle(&mut self, part: Part) {
        self.emit(Effect::Handle(part));
    }

    /// Gives a part a shape.
    pub fn set_shape(&mut self, part: Part, shape: Shape) {
        self.emit(Effect::Shape(part, shape));
    }

    /// Paints a part. A model file's own colours are multiplied by it.
    pub fn set_colour(&mut self, part: Part, colour: Colour) {
        self.emit(Effect::Colour(part, colour));
    }

    /// Shows a line of text above a part; an empty one shows nothing.
    pub fn set_label(&mut self, part: Part, label: &str) {
        self.emit(Effect::Label(part, label));
    }

    /// Moves the body in the world, or another part relative to the body.
    #[inline]
    pub fn set_motion(&mut self, part: Part, motion: Motion) {
        if motion == Motion::still(motion.pose) {
            self.emit(Effect::Rest(part, motion.pose));
        } else {
            self.emit(Effect::Motion(part, motion));
        }
    }

    /// Deforms a morphing shape, or a glTF file with morph targets, by up to
    /// [`MAX_WEIGHTS`](crate::MAX_WEIGHTS) weights. The rest are 0.
    pub fn set_weights(&mut self, part: Part, weights: &[f32]) {
        let weights = std::array::from_fn(|nth| weights.get(nth).copied().unwrap_or(0.0));
        self.emit(Effect::Weights(part, weights));
    }

    /// Has a part move relative to the part `to` of the object with this name. It is not shown
    /// while there is no such object.
    pub fn attach(&mut self, part: Part, object: &str, to: Part) {
        self.emit(Effect::Attach(part, object, to));
    }

    /// Takes a part other than the body out of the scene.
    pub fn remove(&mut self, part: Part) {
        self.emit(Effect::Remove(part));
    }

    /// Has `timer` fire once at `time`, in place of any time set before; `None` cancels it.
    pub fn set_timer(&mut self, timer: Timer, time: Option<Time>) {
        self.emit(Effect::Timer(timer, time));
    }

    /// Tells the local user something.
    pub fn log(&mut self, text: impl Display) {
        self.emit(Effect::Log(&text.to_string()));
    }

    #[inline]
    pub(crate) fn emit(&mut self, effect: Effect) {
        records::write(&mut self.effects, &effect);
    }

    fn query<T: DeserializeOwned>(&self, query: Query) -> Option<T> {
        records::read(&(self.ask)(&records::one(&query))).next()
    }
}
