//! One sandboxed module, as the session sees any object module.

use crate::event_queue::{EventQueue, QueuedEvent};
use crate::limits::{self, RateLimit};
use crate::{
    effect_limiter::EffectLimiter, instance_group::InstanceGroup, wasm_instance::StepResult,
};
use madake_module::abi::{RSlice, RVec};
use madake_module::{Error, Result, Time};
use madake_object::records::{self, Query};
use madake_object::service::{ObjectsProvider, Progress, Queries};
use std::rc::{Rc, Weak};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

/// How long a guest may run in one turn of the kernel, and how long all the busy ones together.
const TIME_SLICE: Duration = Duration::from_millis(8);
const TOTAL_TIME_SLICE: Duration = Duration::from_millis(16);
/// What the session takes to carry out an effect, which counts towards the slice.
const EFFECT_TIME: Duration = Duration::from_micros(1);
const EFFECT_BYTE_TIME: Duration = Duration::from_nanos(2);
/// The fewest and the most instructions that a nanosecond counts as. So slow instructions and questions
/// are paid for, and those that the engine counts but skips are not.
const INSTRUCTIONS_PER_NANOSECOND: [u64; 2] = [1, 2];

/// The local user's setting for this module, by its key.
type SettingLookup = Box<dyn Fn(&str) -> Option<String>>;

/// Counts the guests that used up their last slices: each holds a `Weak` of it.
pub(crate) type BusyGuestCount = Rc<()>;

pub(crate) struct SandboxedModule {
    name: String,
    /// Or why it was stopped. Nothing else is left of it then.
    running: Result<RunningGuest>,
}

struct RunningGuest {
    compiler: Receiver<Result<InstanceGroup>>,
    instances: Option<InstanceGroup>,
    settings: SettingLookup,
    queue: EventQueue,
    limiter: EffectLimiter,
    instructions: RateLimit,
    /// What the crew is working on, and the instructions that it has taken so far.
    task: Option<(QueuedEvent, u64)>,
    /// The time that stands still during this turn, and what is left of its slice.
    slice: (Time, Duration),
    busy_guests: BusyGuestCount,
    busy_token: Option<Weak<()>>,
}

impl SandboxedModule {
    pub(crate) fn new(
        name: String,
        compiler: Receiver<Result<InstanceGroup>>,
        settings: SettingLookup,
        busy_guests: BusyGuestCount,
    ) -> Self {
        let (instances, queue, task, busy_token) = Default::default();
        let (limiter, instructions, slice) =
            (EffectLimiter::new(), limits::INSTRUCTIONS, (Time::default(), TIME_SLICE));
        Self {
            name,
            running: Ok(RunningGuest {
                compiler,
                instances,
                settings,
                queue,
                limiter,
                instructions,
                task,
                slice,
                busy_guests,
                busy_token,
            }),
        }
    }
}

impl ObjectsProvider for SandboxedModule {
    fn handle(
        &mut self,
        copy: u64,
        now: Time,
        events: RSlice<'_, u8>,
        effects: &mut RVec<u8>,
        queries: &Queries,
    ) -> Result<Progress> {
        let running = self.running.as_mut().map_err(|why| why.clone())?;
        let progress = running.queue.enqueue(copy, &events).and_then(|slot| {
            slot.inspect(|slot| running.queue.collect(*slot, effects));
            running.run(now, queries, slot, effects).map(|()| running.queue.progress(slot))
        });
        match progress {
            Ok(progress) => Ok(progress),
            Err(why) => {
                let error = Error::new(format!(
                    "{} was stopped: {why}; report that to its author",
                    self.name
                ));
                self.running = Err(error.clone());
                Err(error)
            }
        }
    }
}

impl RunningGuest {
    /// Works through the events, until there are none or the slice is over. The effects of the slot
    /// `caller` go to `given`, and the others' wait.
    fn run(
        &mut self,
        now: Time,
        queries: &Queries,
        caller: Option<u32>,
        caller_effects: &mut RVec<u8>,
    ) -> Result<()> {
        let instances = match &mut self.instances {
            Some(instances) => instances,
            None => match self.compiler.try_recv() {
                Ok(instances) => self.instances.insert(instances?),
                Err(TryRecvError::Empty) => return Ok(()),
                Err(TryRecvError::Disconnected) => return Err("the engine cannot read it".into()),
            },
        };
        if self.slice.0 != now {
            let busy_count = Rc::weak_count(&self.busy_guests).max(1) as u32;
            self.slice = (now, TIME_SLICE.min(TOTAL_TIME_SLICE / busy_count));
        }
        let mut clock = Instant::now();
        while !self.slice.1.is_zero() {
            // An event that has had to wait is handled at the present time, as if it had just come.
            let next = || {
                let (task, event) = self.queue.begin()?;
                instances.object.begin(task.slot, now, event);
                Some((task, 0))
            };
            let Some((task, spent)) = self.task.take().or_else(next) else { break };
            let (step, instructions) = instances.step()?;
            let mut time = Duration::ZERO;
            match &step {
                StepResult::Paused => {}
                StepResult::Query(query) => {
                    instances.object.answer(match records::read(query).next() {
                        Some(Query::Setting(key)) => records::one(&(self.settings)(key)),
                        _ => queries.ask(query.as_slice().into())?.into(),
                    })
                }
                StepResult::Done => {
                    let (copy, effects) = (self.queue.slot_of(task), instances.object.output());
                    let count = self.limiter.check_effects(now, &mut copy.usage, effects)?;
                    if caller == Some(task.slot) {
                        caller_effects.extend_from_copy_slice(effects);
                    } else {
                        copy.effects.extend_from_slice(effects);
                    }
                    time = EFFECT_TIME * count as u32 + EFFECT_BYTE_TIME * effects.len() as u32;
                    self.queue.finish(task).inspect(|usage| self.limiter.release(usage));
                }
            }
            let began = std::mem::replace(&mut clock, Instant::now());
            // More than a slice means that the process was not running.
            time += (clock - began).min(TIME_SLICE);
            self.slice.1 = self.slice.1.saturating_sub(time);
            let [least, most] =
                INSTRUCTIONS_PER_NANOSECOND.map(|rate| rate * time.as_nanos() as u64);
            let cost = instructions.clamp(least, most);
            limits::EVENT_INSTRUCTIONS.check(spent + cost)?;
            self.instructions.spend(now, cost)?;
            self.task = (!matches!(step, StepResult::Done)).then_some((task, spent + cost));
        }
        self.busy_token = self.slice.1.is_zero().then(|| Rc::downgrade(&self.busy_guests));
        Ok(())
    }
}
