//! The API that an object calls while it handles an event: queries, messages, scene changes and
//! timers.

use crate::records::{self, Effect, Query};
use crate::{
    Colour, Control, Fidelity, FrameKind, Motion, Part, Participant, PeerId, Result, Shape, Time,
    Timer,
};
use serde::de::DeserializeOwned;
use std::{fmt::Display, io::Write, str::FromStr};

/// Everything that an object can see and do while it handles one event.
///
/// The `set_*` calls change only the local participant's scene and are not sent to anyone: every
/// copy of the object draws itself.
pub struct Context<'a> {
    pub(crate) now: Time,
    pub(crate) me: PeerId,
    pub(crate) is_owner: bool,
    pub(crate) effects: &'a mut dyn Write,
    pub(crate) ask: &'a dyn Fn(&[u8]) -> Vec<u8>,
}

impl Context<'_> {
    /// The time of this event, on the local clock. Participants' clocks differ, so never put a time
    /// in a message: send the state that holds now, and the receiver reads when that was from
    /// [`Message::sent`](crate::Message::sent).
    pub fn now(&self) -> Time {
        self.now
    }

    /// The id of the participant who runs this copy of the object.
    pub fn me(&self) -> PeerId {
        self.me
    }

    /// Whether this copy is the object's owner: the authoritative copy, whose state is saved.
    pub fn is_owner(&self) -> bool {
        self.is_owner
    }

    /// Lists everyone in the session, the local participant included, in the order of their ids.
    pub fn participants(&self) -> Vec<Participant> {
        self.query(Query::Participants).unwrap_or_default()
    }

    /// Returns the motion of the body of the object called `name`, or `None` if there is no such
    /// object.
    pub fn motion_of(&self, name: &str) -> Option<Motion> {
        self.query(Query::Motion(name)).flatten()
    }

    /// Parses the setting that the local user gave with `--set OWNER/NAME.KEY=VALUE`, where
    /// `OWNER/NAME` is this module. Returns `None` if the setting is absent, and an error if it
    /// does not parse. Unlike the config, a setting differs from copy to copy.
    pub fn setting<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>> {
        let text: Option<String> = self.query(Query::Setting(key)).flatten();
        let parse = |text: String| {
            text.parse()
                .map_err(|why| format!("the setting {key} cannot be {text:?}: {why}").into())
        };
        text.map(parse).transpose()
    }

    /// Calls a [`Library`](crate::Library) module and returns its answer. Fails if `library` is not
    /// among this module's `[dependencies]`, or if the library returns an error.
    pub fn call(&self, library: &str, request: &[u8]) -> Result<Vec<u8>> {
        let answer: Option<Result<_, String>> = self.query(Query::Call(library, request));
        Ok(answer.ok_or_else(|| format!("there is no library {library} here"))??)
    }

    /// Sends an unreliable message of up to 1,000 bytes to the other copies. The message may be
    /// lost, and is dropped if a later message from the owner has overtaken it.
    pub fn send(&mut self, bytes: &[u8]) {
        self.send_at(Fidelity::Low, bytes);
    }

    /// Sends an unreliable message, as [`send`](Self::send) does, but only to participants who have
    /// chosen `fidelity` or a higher level.
    pub fn send_at(&mut self, fidelity: Fidelity, bytes: &[u8]) {
        self.emit(Effect::Send(fidelity, bytes));
    }

    /// Sends a message of up to a megabyte to the other copies, which get it once and in the order
    /// of sending. A copy does not get the message if it has already been restored from a state
    /// that this copy saved later.
    pub fn send_reliably(&mut self, bytes: &[u8]) {
        self.emit(Effect::SendReliably(bytes));
    }

    /// Sends a frame of up to a megabyte, for data that changes faster than some networks can carry it.
    ///
    /// Each other copy [receives](crate::Object::receive) whole frames in order, as fast as its own
    /// connection allows, and skips those that a later frame has made needless. A frame may come after a
    /// saved state that is newer, so number the frames.
    pub fn send_frame(&mut self, kind: FrameKind, bytes: &[u8]) {
        self.emit(Effect::Frame(kind, bytes));
    }

    /// Starts an ownership handoff: offers the object to `participant`, with this copy's current
    /// state. This copy must be the owner. It stays the owner until
    /// [`ownership_changed`](crate::Object::ownership_changed) reports that the offer was accepted;
    /// otherwise [`pass_failed`](crate::Object::pass_failed) is called.
    pub fn pass_to(&mut self, participant: PeerId) {
        self.emit(Effect::Pass(participant));
    }

    /// Makes this copy the owner, unless a user is holding the object. Use this for failover, when
    /// the object's protocol detects a dead owner before the session's ten-second peer timeout. If
    /// several copies take over at once, one of them stays the owner.
    pub fn take_over(&mut self) {
        self.emit(Effect::TakeOver);
    }

    /// Makes `part` the object's *handle*, so that everyone can use the object at once.
    ///
    /// Grabbing the object then moves the handle and not the body, through
    /// [`Input::MovePart`](crate::Input::MovePart): a mouse slides the handle along the body's X
    /// and Y, and a controller or a tracked tool carries it. Input no longer takes ownership, so
    /// send the other copies what they need to know.
    pub fn set_handle(&mut self, part: Part) {
        self.emit(Effect::Handle(part));
    }

    /// Sets a part's shape.
    pub fn set_shape(&mut self, part: Part, shape: Shape) {
        self.emit(Effect::Shape(part, shape));
    }

    /// Moves the vertices of a part's mesh, lines or points, which costs less than setting the shape
    /// again. There must be a position for each vertex.
    pub fn set_positions(&mut self, part: Part, positions: &[[f32; 3]]) {
        let numbers = positions.as_flattened().iter().map(|number| number.to_le_bytes());
        self.emit(Effect::Positions(part, Vec::from_iter(numbers).as_flattened()));
    }

    /// Gives each vertex of a part's mesh, lines or points its own red, green and blue in sRGB, until the
    /// shape is set again. They are multiplied by the part's colour.
    pub fn set_vertex_colours(&mut self, part: Part, colours: &[[u8; 3]]) {
        self.emit(Effect::VertexColours(part, colours.as_flattened()));
    }

    /// Sets a part's colour. A model file's own colours are multiplied by `colour`.
    pub fn set_colour(&mut self, part: Part, colour: Colour) {
        self.emit(Effect::Colour(part, colour));
    }

    /// Shows a line of text above a part. An empty `label` shows nothing.
    pub fn set_label(&mut self, part: Part, label: &str) {
        self.emit(Effect::Label(part, label));
    }

    /// Sets the motion of the body in the world, or of another part relative to the body.
    #[inline]
    pub fn set_motion(&mut self, part: Part, motion: Motion) {
        if motion == Motion::still(motion.pose) {
            self.emit(Effect::Rest(part, motion.pose));
        } else {
            self.emit(Effect::Motion(part, motion));
        }
    }

    /// Sets the morph target weights of a [`Shape::Morphing`], or of a glTF file with morph
    /// targets. The first [`MAX_WEIGHTS`](crate::MAX_WEIGHTS) weights are used, and missing weights
    /// are 0.
    pub fn set_weights(&mut self, part: Part, weights: &[f32]) {
        let weights = std::array::from_fn(|nth| weights.get(nth).copied().unwrap_or(0.0));
        self.emit(Effect::Weights(part, weights));
    }

    /// Makes `part` move relative to the part `to` of the object called `object`. `part` is hidden
    /// while there is no such object.
    pub fn attach(&mut self, part: Part, object: &str, to: Part) {
        self.emit(Effect::Attach(part, object, to));
    }

    /// Removes a part other than the body from the scene.
    pub fn remove(&mut self, part: Part) {
        self.emit(Effect::Remove(part));
    }

    /// Shows a control in the panel, or changes what it shows. Scripts use it by its `name`, which has up
    /// to 40 characters. Controls stand in the order in which they were first set.
    pub fn set_control(&mut self, name: &str, control: Control) {
        self.emit(Effect::Control(name, Some(control)));
    }

    /// Takes a control out of the panel.
    pub fn remove_control(&mut self, name: &str) {
        self.emit(Effect::Control(name, None));
    }

    /// Tells local scripts that somebody has pressed a button. They see the changes of other controls
    /// without such a call.
    pub fn report_press(&mut self, name: &str) {
        self.emit(Effect::Pressed(name));
    }

    /// Plays a sound once, from where `part` is, for the local user. `path` is a WAV file of up to 30
    /// seconds, found as a [`Shape::File`] is. `volume` is from 0 to 1.
    pub fn play_sound(&mut self, part: Part, path: &str, volume: f32) {
        self.emit(Effect::Sound(part, path, volume));
    }

    /// Sets `timer` to fire once at `time`, replacing any time set before. `None` cancels the
    /// timer.
    pub fn set_timer(&mut self, timer: Timer, time: Option<Time>) {
        self.emit(Effect::Timer(timer, time));
    }

    /// Logs a message for the local user.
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
