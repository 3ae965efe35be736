//! The driver on a serial line that has speeds and breaks, which a pseudo-terminal lacks.

mod damage;

use crate::driver::{Driver, Settings};
use crate::emulator::device::Device;
use crate::emulator::hand::{Habit, Hand};
use crate::line::{Address, Baud, Line, MOMENT, Serial};
use crate::{command::interval, worker::Bench};
use madake_module::Waker;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

struct Unit {
    device: Device,
    began: Instant,
    /// The age at which its frame counter sticks.
    lifetime: Duration,
    /// With the speed at which each byte was sent.
    output: VecDeque<(u8, Baud)>,
    breaks: u32,
}

impl Unit {
    fn left_at(rate: char) -> Rc<RefCell<Self>> {
        let mut device = Device::new(Hand::new(Habit::Wander, 0.0), Some(2), interval(None));
        device.answer(format!("COMM {rate}0000").as_bytes(), Default::default());
        Rc::new(
            Self {
                device,
                began: Instant::now(),
                lifetime: Duration::MAX,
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

struct Cable(Rc<RefCell<Unit>>, Baud);

impl Read for Cable {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let Some((byte, baud)) = self.0.borrow_mut().output.pop_front() else {
            std::thread::sleep(MOMENT);
            return Err(io::ErrorKind::TimedOut.into());
        };
        bytes[0] = if baud == self.1 { byte } else { 0xFF };
        Ok(1)
    }
}

impl Write for Cable {
    fn write(&mut self, command: &[u8]) -> io::Result<usize> {
        let Unit { device, began, lifetime, output, .. } = &mut *self.0.borrow_mut();
        if device.baud == self.1 {
            let reply = device.answer(command.trim_ascii_end(), began.elapsed().min(*lifetime));
            output.extend(reply.into_iter().map(|byte| (byte, self.1)));
        }
        Ok(command.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Line for Cable {
    fn serial(&mut self) -> Option<&mut dyn Serial> {
        Some(self)
    }
}

impl Serial for Cable {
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
fn track(unit: &Rc<RefCell<Unit>>, mut each: impl FnMut(&Bench)) -> (Vec<String>, Option<String>) {
    let address = Address::Serial("the cable".into());
    let settings = Settings {
        address,
        roms: Vec::new(),
        baud: Baud::USUAL,
        is_textual: false,
        interval: interval(None),
    };
    let ((bench, _news), mut seen) = (Bench::new(Waker::new(|| ())), Vec::new());
    let line = Box::new(Cable(unit.clone(), Baud::AFTER_RESET));
    let outcome = Driver::new(&settings, &bench).connect(line, &mut |rows| {
        seen.extend(rows.iter().map(|(name, record)| format!("{name} {}", record.sighting)));
        each(&bench);
    });
    (seen, outcome.err().map(|it| it.to_string()))
}

const BOTH_SEEN: [&str; 2] = ["E0000001 valid", "E0000002 valid"];

#[test]
fn a_device_is_found_at_any_speed_and_left_at_9600() {
    for (rate, breaks) in [('0', 0), ('5', 0), ('3', 1)] {
        let unit = Unit::left_at(rate);
        let (seen, trouble) = track(&unit, |bench| {
            assert_eq!(unit.borrow().device.baud, Baud::USUAL);
            bench.stop();
        });
        assert_eq!((seen, trouble), (BOTH_SEEN.map(String::from).into(), None));
        assert_eq!((unit.borrow().breaks, unit.borrow().device.baud), (breaks, Baud::AFTER_RESET));
    }
}

#[test]
fn after_a_reset_that_comes_as_noise_the_tools_are_missing_until_the_next_connection() {
    let unit = Unit::left_at('0');
    let (seen, trouble) = track(&unit, |_| unit.borrow_mut().reset());
    assert_eq!(seen[2..], ["E0000001 missing", "E0000002 missing"]);
    assert!(trouble.unwrap().contains("does not answer"));
    assert_eq!(track(&unit, Bench::stop).0, BOTH_SEEN);
}

#[test]
fn the_pose_of_a_device_that_repeats_one_frame_does_not_stay_valid() {
    let unit = Unit::left_at('0');
    unit.borrow_mut().lifetime = Duration::ZERO;
    let (seen, trouble) = track(&unit, |_| ());
    assert_eq!(seen, [BOTH_SEEN, ["E0000001 missing", "E0000002 missing"]].concat());
    assert!(trouble.unwrap().contains("has stopped measuring"));
}
