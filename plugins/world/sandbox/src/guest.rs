//! Schedules one guest in time slices, and offers it through the same interface as a native object
//! module.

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
use web_time::{Duration, Instant};

/// How long one guest may run in one turn of the kernel.
const TIME_SLICE: Duration = Duration::from_millis(8);
/// How long all busy guests together may run in one turn of the kernel.
const TOTAL_TIME_SLICE: Duration = Duration::from_millis(16);
/// The estimated time that the environment needs to apply one effect. It is charged to the guest's
/// time slice.
const EFFECT_TIME: Duration = Duration::from_micros(1);
/// The further time that is charged for each byte of effects.
const EFFECT_BYTE_TIME: Duration = Duration::from_nanos(2);
/// The least and the most instructions that a guest is charged per nanosecond of running. The lower
/// bound charges for slow instructions and for queries. The upper bound discounts instructions that
/// the engine counts but skips.
const INSTRUCTIONS_PER_NANOSECOND: [u64; 2] = [1, 2];

/// Looks up the local user's setting for this module, by its key.
type SettingLookup = Box<dyn Fn(&str) -> Option<String>>;

/// The number of guests that used up their last time slice. All guests share one count.
#[derive(Clone, Default)]
pub(crate) struct BusyGuestCount(Rc<()>);

impl BusyGuestCount {
    fn get(&self) -> usize {
        Rc::weak_count(&self.0)
    }

    /// Counts one more busy guest, until the returned token is dropped.
    fn enter(&self) -> Weak<()> {
        Rc::downgrade(&self.0)
    }
}

/// A guest, as the provider of the `Objects` service.
pub(crate) struct SandboxedModule {
    name: String,
    /// The running guest, or the reason that it was stopped. Stopping frees everything that the
    /// guest had.
    running: Result<RunningGuest>,
}

struct RunningGuest {
    /// Delivers the instances from the thread that compiles them.
    compiler: Receiver<Result<InstanceGroup>>,
    /// The guest's instances, once they are compiled.
    instances: Option<InstanceGroup>,
    settings: SettingLookup,
    queue: EventQueue,
    limiter: EffectLimiter,
    instructions: RateLimit,
    /// The event that is being handled, and the instructions that it has used so far.
    task: Option<(QueuedEvent, u64)>,
    /// The kernel's time in the current turn. It is constant within a turn, so a change starts a
    /// new slice.
    turn: Time,
    /// What remains of this turn's time slice.
    slice_left: Duration,
    /// The count of busy guests, among whom [`TOTAL_TIME_SLICE`] is divided.
    busy_guests: BusyGuestCount,
    /// Held while this guest counts in `busy_guests`.
    busy_token: Option<Weak<()>>,
}

impl SandboxedModule {
    pub(crate) fn new(
        name: String,
        compiler: Receiver<Result<InstanceGroup>>,
        settings: SettingLookup,
        busy_guests: BusyGuestCount,
    ) -> Self {
        let guest = RunningGuest {
            compiler,
            instances: None,
            settings,
            queue: EventQueue::default(),
            limiter: EffectLimiter::new(),
            instructions: limits::INSTRUCTIONS,
            task: None,
            turn: Time::default(),
            slice_left: TIME_SLICE,
            busy_guests,
            busy_token: None,
        };
        Self { name, running: Ok(guest) }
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
            if let Some(slot) = slot {
                running.queue.collect(slot, effects);
            }
            running.run(now, queries, slot, effects)?;
            Ok(running.queue.progress(slot))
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
    /// Handles queued events until none remain or the time slice is used up. The effects of the
    /// slot `caller` go to `caller_effects`, and those of other slots are buffered.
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
        if self.turn != now {
            let busy_count = self.busy_guests.get().max(1) as u32;
            self.turn = now;
            self.slice_left = TIME_SLICE.min(TOTAL_TIME_SLICE / busy_count);
        }
        let mut clock = Instant::now();
        while !self.slice_left.is_zero() {
            // An event that waited in the queue is handled at the current time, as if it had just
            // arrived.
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
                    let copy = self.queue.slot_of(task);
                    let effects = instances.object.output();
                    let count = self.limiter.check_effects(now, &mut copy.usage, effects)?;
                    if caller == Some(task.slot) {
                        caller_effects.extend_from_copy_slice(effects);
                    } else {
                        copy.effects.extend_from_slice(effects);
                    }
                    time = EFFECT_TIME * count as u32 + EFFECT_BYTE_TIME * effects.len() as u32;
                    if let Some(usage) = self.queue.finish(task) {
                        self.limiter.release(&usage);
                    }
                }
            }
            let began = std::mem::replace(&mut clock, Instant::now());
            // A step that seems longer than a whole slice means that the process was descheduled,
            // which is not charged.
            time += (clock - began).min(TIME_SLICE);
            self.slice_left = self.slice_left.saturating_sub(time);
            let [least, most] =
                INSTRUCTIONS_PER_NANOSECOND.map(|rate| rate * time.as_nanos() as u64);
            let cost = instructions.clamp(least, most);
            limits::EVENT_INSTRUCTIONS.check(spent + cost)?;
            self.instructions.spend(now, cost)?;
            self.task = (!matches!(step, StepResult::Done)).then_some((task, spent + cost));
        }
        self.busy_token = self.slice_left.is_zero().then(|| self.busy_guests.enter());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{compiler::compile, wasm_instance::tests::endless_program};
    use madake_module::{abi::RArc, provide};
    use madake_object::{records::Event, service::QueriesProvider};
    use madake_world::sandbox::Program;

    struct NoAnswers;

    impl QueriesProvider for NoAnswers {
        fn ask(&mut self, _: RSlice<'_, u8>) -> Result<RVec<u8>> {
            Ok(RVec::new())
        }
    }

    fn endless_guest(busy_guests: &BusyGuestCount) -> SandboxedModule {
        let program =
            Program { name: "test/endless".into(), code: RArc::new(endless_program().into()) };
        let compiled = compile(program, RVec::new()).unwrap();
        let instances = compiled.recv().unwrap().unwrap();
        let mut guest =
            SandboxedModule::new(String::new(), compiled, Box::new(|_| None), busy_guests.clone());
        guest.running.as_mut().unwrap().instances = Some(instances);
        guest
    }

    /// Gives a guest `events` in the turn with this number, and returns what is left of its slice.
    fn run_turn(guest: &mut SandboxedModule, turn: i64, events: &[u8]) -> Duration {
        let queries: Queries = provide(NoAnswers);
        guest.handle(1, Time::from_nanos(turn), events.into(), &mut RVec::new(), &queries).unwrap();
        guest.running.as_ref().unwrap().slice_left
    }

    #[test]
    fn a_guest_has_8_ms_in_a_turn_and_busy_guests_share_16() {
        let busy_guests = BusyGuestCount::default();
        let mut idle = endless_guest(&busy_guests);
        let mut busy = Vec::new();
        for (turn, milliseconds) in [(1, 8.0), (2, 8.0), (3, 16.0 / 3.0), (4, 4.0)] {
            let mut guest = endless_guest(&busy_guests);
            assert!(run_turn(&mut guest, turn, &records::one(&Event::Save)).is_zero());
            busy.push(guest);
            assert_eq!(busy_guests.get(), busy.len());
            let slice = run_turn(&mut idle, turn, &[]);
            assert!((slice.as_secs_f64() * 1e3 - milliseconds).abs() < 1e-3, "{slice:?}");
        }
    }
}
