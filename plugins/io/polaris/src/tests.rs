//! The driver on a serial line that has speeds and breaks, which a pseudo-terminal lacks.

mod damage;

use crate::driver::{DriverSettings, PolarisDriver};
use crate::emulator::device::EmulatedDevice;
use crate::emulator::motions::{DefaultMotion, ToolMotions};
use crate::line::{Baud, DeviceAddress, DeviceLine, READ_TIMEOUT, Serial};
use crate::{command::frame_interval, worker::WorkerContext};
use madake_module::Waker;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

struct SerialDevice {
    device: EmulatedDevice,
    began: Instant,
    /// The age at which its frame counter sticks.
    freezes_at: Duration,
    /// With the speed at which each byte was sent.
    output: VecDeque<(u8, Baud)>,
    breaks: u32,
}

impl SerialDevice {
    fn left_at(rate: char) -> Rc<RefCell<Self>> {
        let mut device = EmulatedDevice::new(
            ToolMotions::new(DefaultMotion::Wander, 0.0),
            Some(2),
            frame_interval(None),
        );
        device.answer(format!("COMM {rate}0000").as_bytes(), Default::default());
        Rc::new(
            Self {
                device,
                began: Instant::now(),
                freezes_at: Duration::MAX,
                output: VecDeque::new(),
                breaks: 0,
            }
            .into(),
        )
    }

    fn reset(&mut self) {
        self.output.extend(self.device.reset().into_iter().map(|byte| (byte, Baud::AFTER_RESET)));
    }
}

struct SerialCable(Rc<RefCell<SerialDevice>>, Baud);

impl Read for SerialCable {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let Some((byte, baud)) = self.0.borrow_mut().output.pop_front() else {
            std::thread::sleep(READ_TIMEOUT);
            return Err(io::ErrorKind::TimedOut.into());
        };
        bytes[0] = if baud == self.1 { byte } else { 0xFF };
        Ok(1)
    }
}

impl Write for SerialCable {
    fn write(&mut self, command: &[u8]) -> io::Result<usize> {
        let SerialDevice { device, began, freezes_at, output, .. } = &mut *self.0.borrow_mut();
        if device.baud == self.1 {
            let reply = device.answer(command.trim_ascii_end(), began.elapsed().min(*freezes_at));
            output.extend(reply.into_iter().map(|byte| (byte, self.1)));
        }
        Ok(command.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl DeviceLine for SerialCable {
    fn serial(&mut self) -> Option<&mut dyn Serial> {
        Some(self)
    }
}

impl Serial for SerialCable {
    fn set_baud(&mut self, baud: Baud) -> io::Result<()> {
        self.1 = baud;
        Ok(())
    }

    fn send_break(&mut self) -> io::Result<()> {
        let mut unit = self.0.borrow_mut();
        unit.breaks += 1;
        unit.reset();
        Ok(())
    }
}

/// Connects once, and calls `each` with every frame. Returns the statuses, and how it ended.
fn track(
    unit: &Rc<RefCell<SerialDevice>>,
    mut on_frame: impl FnMut(&WorkerContext),
) -> (Vec<String>, Option<String>) {
    let address = DeviceAddress::Serial("the cable".into());
    let settings = DriverSettings {
        address,
        roms: Vec::new(),
        baud: Baud::DEFAULT,
        uses_tx: false,
        interval: frame_interval(None),
    };
    let ((context, _events), mut seen) = (WorkerContext::new(Waker::new(|| ())), Vec::new());
    let line = Box::new(SerialCable(unit.clone(), Baud::AFTER_RESET));
    let outcome = PolarisDriver::new(&settings, &context).connect(line, &mut |records| {
        seen.extend(records.iter().map(|(name, record)| format!("{name} {}", record.sighting)));
        on_frame(&context);
    });
    (seen, outcome.err().map(|it| it.to_string()))
}

const BOTH_SEEN: [&str; 2] = ["E0000001 valid", "E0000002 valid"];

#[test]
fn a_device_is_found_at_any_baud_rate_and_left_at_9600() {
    for (rate, breaks) in [('0', 0), ('5', 0), ('3', 1)] {
        let unit = SerialDevice::left_at(rate);
        let (seen, error) = track(&unit, |context| {
            assert_eq!(unit.borrow().device.baud, Baud::DEFAULT);
            context.stop();
        });
        assert_eq!((seen, error), (BOTH_SEEN.map(String::from).into(), None));
        assert_eq!((unit.borrow().breaks, unit.borrow().device.baud), (breaks, Baud::AFTER_RESET));
    }
}

#[test]
fn after_a_reset_that_comes_as_noise_the_tools_are_missing_until_the_next_connection() {
    let unit = SerialDevice::left_at('0');
    let (seen, error) = track(&unit, |_| unit.borrow_mut().reset());
    assert_eq!(seen[2..], ["E0000001 missing", "E0000002 missing"]);
    assert!(error.unwrap().contains("does not answer"));
    assert_eq!(track(&unit, WorkerContext::stop).0, BOTH_SEEN);
}

#[test]
fn the_pose_of_a_device_that_repeats_one_frame_does_not_stay_valid() {
    let unit = SerialDevice::left_at('0');
    unit.borrow_mut().freezes_at = Duration::ZERO;
    let (seen, error) = track(&unit, |_| ());
    assert_eq!(seen, [BOTH_SEEN, ["E0000001 missing", "E0000002 missing"]].concat());
    assert!(error.unwrap().contains("has stopped measuring"));
}
