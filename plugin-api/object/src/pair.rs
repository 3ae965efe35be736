//! A test harness that runs two copies of an object, with simulated time and no network.

use crate::dispatch::EventDispatcher;
use crate::library::encode_answer;
use crate::records::{self, Effect, Event, Query};
use crate::timers::Timers;
use crate::{
    ControlValue, Input, Message, Motion, Object, Part, Participant, PeerId, Pose, Result, Setup,
    Time,
};
use std::time::Duration;

/// A stand-in for library modules: takes a library's name and a request, and returns the answer.
type LibraryCall = dyn Fn(&str, &[u8]) -> Result<Vec<u8>>;

/// A unit-test harness with two copies of an object, an owner and a replica. Whatever one copy
/// sends, the other receives at once.
///
/// The copies belong to the participants 0 and 1, and swap roles when ownership passes. Queries
/// find those two participants, but no other object and no setting.
pub struct Pair<T> {
    sides: [PairMember<T>; 2],
    owner: usize,
    config: String,
    libraries: Box<LibraryCall>,
    now: Time,
    bytes_sent: usize,
}

/// One of a pair's two copies, with the state that a session would keep for it.
struct PairMember<T> {
    dispatcher: EventDispatcher<T>,
    body: Motion,
    timers: Timers,
}

impl<T: Object> Pair<T> {
    /// Creates both copies at the origin from `config`, a JSON object. Fails if [`Object::create`]
    /// fails. Every library call fails; see [`with_libraries`](Self::with_libraries).
    pub fn new(config: &str) -> Result<Self> {
        Self::with_libraries(config, |name, _| {
            Err(format!("there is no library {name} here").into())
        })
    }

    /// Creates both copies as [`new`](Self::new) does, with `libraries` to answer
    /// [`Context::call`](crate::Context::call) by library name.
    pub fn with_libraries(
        config: &str,
        libraries: impl Fn(&str, &[u8]) -> Result<Vec<u8>> + 'static,
    ) -> Result<Self> {
        let sides = [(); 2].map(|_| PairMember {
            dispatcher: EventDispatcher::default(),
            body: Motion::default(),
            timers: Timers::default(),
        });
        let mut pair = Self {
            sides,
            owner: 0,
            config: config.into(),
            libraries: Box::new(libraries),
            now: Time::default(),
            bytes_sent: 0,
        };
        pair.create(0)?;
        pair.create(1)?;
        pair.handle(0, Event::Ownership(true))?;
        Ok(pair)
    }

    /// Delivers user input to the owner's copy.
    pub fn input(&mut self, input: Input) {
        self.deliver(self.owner, Event::Input(input));
    }

    /// Delivers user input to the replica, as a session does for an object with a handle.
    pub fn replica_input(&mut self, input: Input) {
        self.deliver(1 - self.owner, Event::Input(input));
    }

    /// Has the owner's user use a control.
    pub fn control(&mut self, name: &str, value: ControlValue) {
        self.deliver(self.owner, Event::Control(name, value));
    }

    /// Has the replica's user use a control, as a session does for an object with a handle.
    pub fn replica_control(&mut self, name: &str, value: ControlValue) {
        self.deliver(1 - self.owner, Event::Control(name, value));
    }

    /// Gives the owner's copy a script's request. Fails if the object refuses it.
    pub fn request(&mut self, request: &[u8]) -> Result<()> {
        self.handle(self.owner, Event::Request(request))
    }

    /// Advances the simulated clock by `duration`, and fires the timers that fall due.
    pub fn wait(&mut self, duration: Duration) {
        let end = self.now + duration;
        while let Some((time, side)) = self.next_timer().filter(|(time, _)| *time <= end) {
            self.now = self.now.max(time);
            if let Some(timer) = self.sides[side].timers.pop_due(time) {
                self.deliver(side, Event::Timer(timer));
            }
        }
        self.now = end;
    }

    /// Simulates a late joiner: replaces the replica with a new copy, restored from the owner's
    /// saved state.
    pub fn join_late(&mut self) -> Result<()> {
        self.create(1 - self.owner)?;
        self.handle(self.owner, Event::Save)
    }

    /// The current simulated time.
    pub fn now(&self) -> Time {
        self.now
    }

    /// The owner's copy.
    pub fn owner(&self) -> &T {
        self.object(self.owner)
    }

    /// The copy that is not the owner.
    pub fn replica(&self) -> &T {
        self.object(1 - self.owner)
    }

    /// The poses in which the owner and the replica, in that order, now show the body.
    pub fn poses(&self) -> [Pose; 2] {
        [self.owner, 1 - self.owner].map(|side| self.sides[side].body.at(self.now))
    }

    /// The total size of the messages that both copies have sent. Saved states are not counted.
    pub fn bytes_sent(&self) -> usize {
        self.bytes_sent
    }

    fn object(&self, side: usize) -> &T {
        self.sides[side].dispatcher.object.as_ref().expect("a failed `create` was reported")
    }

    /// Returns when the earliest timer of either copy is due, and that copy's index.
    fn next_timer(&self) -> Option<(Time, usize)> {
        (0..2).filter_map(|side| Some((self.sides[side].timers.next_time()?, side))).min()
    }

    fn create(&mut self, side: usize) -> Result<()> {
        self.sides[side].body = Motion::default();
        self.sides[side].timers = Timers::default();
        let config = self.config.clone();
        let setup = Setup::new("object", Pose::default(), 0, &config);
        self.handle(side, Event::Create(PeerId(side as u64), setup))
    }

    fn swap_roles(&mut self) {
        let old = self.owner;
        self.owner = 1 - old;
        self.deliver(old, Event::Ownership(false));
        self.deliver(1 - old, Event::Ownership(true));
    }

    fn deliver(&mut self, side: usize, event: Event) {
        self.handle(side, event).expect("the object keeps to its limits");
    }

    fn handle(&mut self, side: usize, event: Event) -> Result<()> {
        let mut effects = Vec::new();
        let ask = |query: &[u8]| match records::read(query).next() {
            Some(Query::Call(name, request)) => encode_answer((self.libraries)(name, request)),
            Some(Query::Participants) => records::one(&Vec::from(
                [0, 1].map(|id| Participant::new(PeerId(id), id.to_string())),
            )),
            _ => Vec::new(),
        };
        self.sides[side].dispatcher.handle(self.now, &event, &mut effects, &ask);
        let other = 1 - side;
        let now = self.now;
        let message = |bytes| Message::new(PeerId(side as u64), now, bytes);
        for effect in records::read(&effects) {
            match effect {
                Effect::Failed(reason) | Effect::Answer(Err(reason)) => return Err(reason.into()),
                Effect::Send(_, bytes) | Effect::SendReliably(bytes) | Effect::Frame(_, bytes) => {
                    self.bytes_sent += bytes.len();
                    if !matches!(effect, Effect::Send(..)) {
                        self.deliver(other, Event::Reliable);
                    }
                    self.deliver(other, Event::Receive(message(bytes)));
                }
                Effect::Saved(bytes) => self.deliver(other, Event::Restore(message(bytes))),
                Effect::Pass(to) if side == self.owner && to == PeerId(other as u64) => {
                    self.deliver(side, Event::Save);
                    self.swap_roles();
                }
                Effect::TakeOver if side != self.owner => self.swap_roles(),
                Effect::Pass(_) if side == self.owner => self.deliver(side, Event::PassFailed),
                Effect::Motion(Part::BODY, motion) => self.sides[side].body = motion,
                Effect::Rest(Part::BODY, pose) => self.sides[side].body = Motion::still(pose),
                Effect::Timer(timer, time) => self.sides[side].timers.set(timer, time)?,
                _ => {}
            }
        }
        Ok(())
    }
}
