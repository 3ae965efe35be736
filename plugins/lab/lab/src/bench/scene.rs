//! `lab bench scene`: the processor time and bytes that a guest spends to receive many objects'
//! poses at 60 Hz.

use super::two_processes;
use crate::{ExperimentRunner, Findings};
use cpu_time::ThreadTime;
use madake_object::{
    Context, Message, Motion, MotionUpdate, Object, Part, Pose, Result, Setup, Shape, Time, Timer,
};
use serde_json::json;
use std::ops::Range;
use std::time::Duration;

const FRAME_NANOS: i64 = 16_666_667;
const FRAME_TIMER: Timer = Timer(0);
const REPORT_TIMER: Timer = Timer(1);
/// The time from the guest's start to the measurement, during which it joins.
const SETTLING_TIME: Duration = Duration::from_secs(5);
/// How long after the measurement the objects log their counts, so that logging is not measured.
const REPORT_DELAY: Duration = Duration::from_millis(100);

pub(super) fn run(
    objects: u32,
    options: &two_processes::TwoProcessOptions,
    runner: &ExperimentRunner,
) -> Result<Findings> {
    let from = Time::default() + SETTLING_TIME;
    let until = from + options.spell;
    let seconds = options.spell.as_secs_f64();
    let config = json!(from..until).to_string();
    two_processes::session::<PoseStreamObject>((objects, &config), options, runner, |guest| {
        guest.run_until(from)?;
        let began = ThreadTime::try_now()?;
        let before = guest.channels.traffic()?.bytes_received;
        guest.run_until(until)?;
        let spent = began.try_elapsed()?.as_secs_f64();
        let bytes = (guest.channels.traffic()?.bytes_received - before) as f64;
        let counts = guest.await_logged_numbers(objects as usize, REPORT_DELAY)?;
        let updates: f64 = counts.iter().sum();
        let rate = updates / f64::from(objects) / seconds;
        let share = spent / seconds;
        let microseconds = spent * 1e6 / updates;
        let bytes = bytes / updates;
        let scene = json!({ "objects": objects, "rate": rate, "core": share, "update_us": microseconds, "update_bytes": bytes });
        let line = format!(
            "{objects} objects at {rate:.1} Hz take {:.1}% of a core to receive: {microseconds:.2} µs and {bytes:.1} bytes an update",
            share * 100.0
        );
        Ok(Findings {
            json: json!({ "scene": scene }),
            lines: vec![line],
            failures: failures(&counts),
        })
    })
}

/// The criterion: every object received a pose. `counts` has the number that each received.
fn failures(counts: &[f64]) -> Vec<String> {
    match counts.iter().filter(|count| **count == 0.0).count() {
        0 => Vec::new(),
        silent => vec![format!("{silent} of {} objects received no pose", counts.len())],
    }
}

/// The benchmark's object. The owner's copy sends a pose each frame, and the guest's copy shows and
/// counts them.
struct PoseStreamObject {
    pose: Pose,
    /// The period of the measurement.
    spell: Range<Time>,
    /// How many poses have arrived during the measurement.
    count: u32,
}

impl PoseStreamObject {
    fn encode<'a>(&self, now: Time, buffer: &'a mut [u8; 16]) -> &'a [u8] {
        let update = MotionUpdate::rounded(&Motion::still(self.pose), now);
        postcard::to_slice(&update, buffer).expect("it stays in a room")
    }
}

impl Object for PoseStreamObject {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        let spell: Range<Time> = setup.config()?;
        context.set_shape(Part::BODY, Shape::Sphere { radius: 0.01 });
        context.set_timer(REPORT_TIMER, Some(spell.end + REPORT_DELAY));
        let place = setup.pose.position[0];
        let pose = Pose::at([0.0, place.sin(), place.cos()]).turned([place, 1.0, 0.0]);
        Ok(Self { pose, spell, count: 0 })
    }

    fn ownership_changed(&mut self, context: &mut Context) {
        context.set_timer(FRAME_TIMER, context.is_owner().then(|| context.now()));
    }

    fn timer(&mut self, context: &mut Context, timer: Timer) {
        if timer == REPORT_TIMER {
            return context.log(self.count);
        }
        let frame = context.now().as_nanos() / FRAME_NANOS;
        self.pose.position[0] = (frame % 600) as f64 / 100.0;
        context.send(self.encode(context.now(), &mut [0; 16]));
        context.set_timer(FRAME_TIMER, Some(Time::from_nanos((frame + 1) * FRAME_NANOS)));
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        self.count += u32::from(self.spell.contains(&context.now()));
        self.restore(context, message);
    }

    fn save(&self, context: &Context) -> Vec<u8> {
        self.encode(context.now(), &mut [0; 16]).into()
    }

    fn restore(&mut self, context: &mut Context, Message { bytes, sent, .. }: Message) {
        if let Some(motion) =
            postcard::from_bytes(bytes).ok().and_then(|update: MotionUpdate| update.motion(sent))
        {
            context.set_motion(Part::BODY, motion);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulator::{
        MachineId, SimulatedProcess, Simulator, SkewedClock, StandardTransport, StubServices,
    };
    use madake_module::Module;
    use madake_object::expansion::ObjectModule;

    struct BareMachine(SimulatedProcess);

    impl AsMut<SimulatedProcess> for BareMachine {
        fn as_mut(&mut self) -> &mut SimulatedProcess {
            &mut self.0
        }
    }

    #[test]
    fn an_object_that_received_no_pose_fails() {
        assert!(failures(&[180.0, 1.0]).is_empty());
        assert_eq!(failures(&[180.0, 0.0]), ["1 of 2 objects received no pose"]);
    }

    #[test]
    fn a_received_update_allocates_nothing() {
        const OBJECTS: usize = 1000;
        let allocations = |machines: usize| {
            let mut simulator = Simulator::new(1);
            for _ in 0..machines {
                let boot = |mut boot_context: crate::simulator::BootContext| {
                    let clock = SkewedClock::random(&mut boot_context.random, Some(0));
                    let mut process = SimulatedProcess::boot(
                        &boot_context,
                        clock,
                        StandardTransport::Multicast,
                        [],
                    )?;
                    let module = (
                        "streamer",
                        process
                            .kernel
                            .adopt("streamer", ObjectModule::<PoseStreamObject>::start)?,
                    );
                    let configs =
                        vec![json!(Time::default()..Time::default()).to_string(); OBJECTS];
                    let contact =
                        (boot_context.id != MachineId::HOST).then(|| MachineId::HOST.contact());
                    let program = StubServices {
                        module,
                        configs,
                        grid: None,
                        contact,
                        key: [1; 32],
                        random: boot_context.random,
                    };
                    program.start(&mut process.kernel).map(|()| BareMachine(process))
                };
                simulator.start_with(Default::default(), boot).unwrap();
                simulator.run_for(Duration::from_millis(500)).unwrap();
            }
            simulator.network().reset_byte_counts();
            let counts =
                allocation_counter::measure(|| simulator.run_for(Duration::from_secs(2)).unwrap());
            (counts.count_total as f64, simulator.network().bytes[machines - 1].received as f64)
        };
        let (alone, _) = allocations(1);
        let (together, bytes) = allocations(2);
        let updates = OBJECTS as f64 * 120.0;
        // The remaining allocations are for each datagram of the simulated network, and each saved
        // state.
        let [each, bytes] = [(together - alone) / updates, bytes / updates];
        println!("{each:.3} allocations and {bytes:.1} bytes an update");
        assert!(each < 0.2 && (13.0..20.0).contains(&bytes));
    }
}
