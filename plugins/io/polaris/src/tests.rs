//! Tests the driver on a simulated serial line with baud rates and breaks, which a pseudo-terminal
//! lacks.

mod damage;

use crate::driver::{DriverSettings, PolarisDriver};
use crate::emulator::device::EmulatedDevice;
use crate::emulator::motions::{DefaultMotion, ToolMotions};
use crate::line::{Baud, DeviceAddress, DeviceLine, READ_TIMEOUT, Serial};
use crate::{driver::frame_interval, worker::WorkerContext};
use madake_module::Waker;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

struct SerialDevice {
    device: EmulatedDevice,
    began: Instant,
    /// The uptime at which the device's frame number stops advancing.
    freezes_at: Duration,
    /// The bytes that the device has sent, each with the baud rate at which it was sent.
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

/// The host's end of a serial line. Bytes that were sent at another baud rate arrive as noise.
struct SerialCable {
    device: Rc<RefCell<SerialDevice>>,
    baud: Baud,
}

impl Read for SerialCable {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let Some((byte, baud)) = self.device.borrow_mut().output.pop_front() else {
            std::thread::sleep(READ_TIMEOUT);
            return Err(io::ErrorKind::TimedOut.into());
        };
        bytes[0] = if baud == self.baud { byte } else { 0xFF };
        Ok(1)
    }
}

impl Write for SerialCable {
    fn write(&mut self, command: &[u8]) -> io::Result<usize> {
        let SerialDevice { device, began, freezes_at, output, .. } = &mut *self.device.borrow_mut();
        if device.baud == self.baud {
            let reply = device.answer(command.trim_ascii_end(), began.elapsed().min(*freezes_at));
            output.extend(reply.into_iter().map(|byte| (byte, self.baud)));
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
        self.baud = baud;
        Ok(())
    }

    fn send_break(&mut self) -> io::Result<()> {
        let mut unit = self.device.borrow_mut();
        unit.breaks += 1;
        unit.reset();
        Ok(())
    }
}

/// Runs the driver over one connection, and calls `on_frame` after each delivery. Returns each
/// tool's reported statuses, and the error that ended the connection, if any.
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
    let (context, _events) = WorkerContext::new(Waker::new(|| ()));
    let mut seen = Vec::new();
    let line = Box::new(SerialCable { device: unit.clone(), baud: Baud::AFTER_RESET });
    let outcome = PolarisDriver::new(&settings, &context).connect(line, &mut |records| {
        seen.extend(records.iter().map(|(name, record)| format!("{name} {}", record.sighting)));
        on_frame(&context);
    });
    (seen, outcome.err().map(|error| error.to_string()))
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
fn a_passive_tool_that_an_interrupted_run_has_half_loaded_is_not_tracked() {
    let unit = SerialDevice::left_at('0');
    for command in ["INIT", "PHRQ *********1****", &format!("PVWR 010000{:0128}", 0)] {
        unit.borrow_mut().device.answer(command.as_bytes(), Duration::ZERO);
    }
    assert_eq!(track(&unit, WorkerContext::stop).0, BOTH_SEEN);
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
