//! One sandboxed module, as the session sees any object module.

use crate::copies::{Copies, Task};
use crate::limits::{self, Allowance};
use crate::{crew::Crew, machine::Step, warden::Warden};
use madake_module::abi::{RSlice, RVec};
use madake_module::{Error, Result, Time};
use madake_object::records::{self, Query};
use madake_object::service::{ObjectsProvider, Progress, Queries};
use std::rc::{Rc, Weak};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

/// How long a guest may run in one turn of the kernel, and how long all the busy ones together.
const SLICE: Duration = Duration::from_millis(8);
const ALL_SLICES: Duration = Duration::from_millis(16);
/// What the session takes to carry out an effect, which counts towards the slice.
const EFFECT_TIME: Duration = Duration::from_micros(1);
const EFFECT_BYTE_TIME: Duration = Duration::from_nanos(2);
/// The fewest and the most instructions that a nanosecond counts as. So slow instructions and questions
/// are paid for, and those that the engine counts but skips are not.
const PACE: [u64; 2] = [1, 2];

/// The local user's setting for this module, by its key.
type Settings = Box<dyn Fn(&str) -> Option<String>>;

/// Counts the guests that used up their last slices: each holds a `Weak` of it.
pub(crate) type Throng = Rc<()>;

pub(crate) struct Guest {
    name: String,
    /// Or why it was stopped. Nothing else is left of it then.
    life: Result<Life>,
}

struct Life {
    compiler: Receiver<Result<Crew>>,
    crew: Option<Crew>,
    settings: Settings,
    copies: Copies,
    warden: Warden,
    instructions: Allowance,
    /// What the crew is working on, and the instructions that it has taken so far.
    task: Option<(Task, u64)>,
    /// The time that stands still during this turn, and what is left of its slice.
    slice: (Time, Duration),
    throng: Throng,
    place_in_throng: Option<Weak<()>>,
}

impl Guest {
    pub(crate) fn new(
        name: String,
        compiler: Receiver<Result<Crew>>,
        settings: Settings,
        throng: Throng,
    ) -> Self {
        let (crew, copies, task, place_in_throng) = Default::default();
        let (warden, instructions, slice) =
            (Warden::new(), limits::INSTRUCTIONS, (Time::default(), SLICE));
        Self {
            name,
            life: Ok(Life {
                compiler,
                crew,
                settings,
                copies,
                warden,
                instructions,
                task,
                slice,
                throng,
                place_in_throng,
            }),
        }
    }
}

impl ObjectsProvider for Guest {
    fn handle(
        &mut self,
        copy: u64,
        now: Time,
        events: RSlice<'_, u8>,
        effects: &mut RVec<u8>,
        queries: &Queries,
    ) -> Result<Progress> {
        let life = self.life.as_mut().map_err(|why| why.clone())?;
        let progress = life.copies.enqueue(copy, &events).and_then(|slot| {
            slot.inspect(|slot| life.copies.collect(*slot, effects));
            life.run(now, queries, slot, effects).map(|()| life.copies.progress(slot))
        });
        match progress {
            Ok(progress) => Ok(progress),
            Err(why) => {
                let error = Error::new(format!(
                    "{} was stopped: {why}; report that to its author",
                    self.name
                ));
                self.life = Err(error.clone());
                Err(error)
            }
        }
    }
}

impl Life {
    /// Works through the events, until there are none or the slice is over. The effects of the slot
    /// `caller` go to `given`, and the others' wait.
    fn run(
        &mut self,
        now: Time,
        queries: &Queries,
        caller: Option<u32>,
        given: &mut RVec<u8>,
    ) -> Result<()> {
        let crew = match &mut self.crew {
            Some(crew) => crew,
            None => match self.compiler.try_recv() {
                Ok(crew) => self.crew.insert(crew?),
                Err(TryRecvError::Empty) => return Ok(()),
                Err(TryRecvError::Disconnected) => return Err("the engine cannot read it".into()),
            },
        };
        if self.slice.0 != now {
            let rivals = Rc::weak_count(&self.throng).max(1) as u32;
            self.slice = (now, SLICE.min(ALL_SLICES / rivals));
        }
        let mut clock = Instant::now();
        while !self.slice.1.is_zero() {
            // An event that has had to wait is handled at the present time, as if it had just come.
            let next = || {
                let (task, event) = self.copies.begin()?;
                crew.object.begin(task.slot, now, event);
                Some((task, 0))
            };
            let Some((task, spent)) = self.task.take().or_else(next) else { break };
            let (step, instructions) = crew.step()?;
            let mut time = Duration::ZERO;
            match &step {
                Step::Paused => {}
                Step::Asked(question) => crew.object.answer(match records::read(question).next() {
                    Some(Query::Setting(key)) => records::one(&(self.settings)(key)),
                    _ => queries.ask(question.as_slice().into())?.into(),
                }),
                Step::Done => {
                    let (copy, effects) = (self.copies.of(task), crew.object.output());
                    let count = self.warden.inspect(now, &mut copy.holdings, effects)?;
                    if caller == Some(task.slot) {
                        given.extend_from_copy_slice(effects);
                    } else {
                        copy.effects.extend_from_slice(effects);
                    }
                    time = EFFECT_TIME * count as u32 + EFFECT_BYTE_TIME * effects.len() as u32;
                    self.copies.finish(task).inspect(|holdings| self.warden.forget(holdings));
                }
            }
            let began = std::mem::replace(&mut clock, Instant::now());
            // More than a slice means that the process was not running.
            time += (clock - began).min(SLICE);
            self.slice.1 = self.slice.1.saturating_sub(time);
            let [least, most] = PACE.map(|pace| pace * time.as_nanos() as u64);
            let cost = instructions.clamp(least, most);
            limits::CALL.check(spent + cost)?;
            self.instructions.spend(now, cost)?;
            self.task = (!matches!(step, Step::Done)).then_some((task, spent + cost));
        }
        self.place_in_throng = self.slice.1.is_zero().then(|| Rc::downgrade(&self.throng));
        Ok(())
    }
}
