//! One straight leg of the drone's flight, and its encoding, which is the drone's wire format.
//!
//! | Bytes | Holds |
//! |---|---|
//! | 12 | the drone's home: x, y and z in metres, each a little-endian `f32` |
//! | 1 | the waypoint on the circle at which the leg starts |
//! | 2 | the heights at the start and the end of the leg |
//! | 2 | the age of the leg, in ticks of 100 µs, little-endian |

use madake_object::{Motion, Pose, Time};
use std::f64::consts::TAU;
use std::time::Duration;

/// The number of waypoints on the circle that the drone flies.
const STOPS: u8 = 24;
const LEG_DURATION: Duration = Duration::from_millis(500);
/// The unit of a leg's age in a message.
const TICK: Duration = Duration::from_micros(100);
/// The unit of a leg's heights, as a share of the circle's radius.
const HEIGHT_STEP: f64 = 0.0006;

/// A straight flight from one waypoint on the circle around `home` to the next.
#[derive(Clone, Copy)]
pub(crate) struct Leg {
    home: [f32; 3],
    stop: u8,
    heights: [i8; 2],
    began: Time,
}

impl Leg {
    pub(crate) fn first(home: [f64; 3], now: Time) -> Self {
        Self { home: home.map(|metres| metres as f32), stop: 0, heights: [0; 2], began: now }
    }

    pub(crate) fn next(self, height: i8, now: Time) -> Self {
        Self {
            stop: (self.stop + 1) % STOPS,
            heights: [self.heights[1], height],
            began: now,
            ..self
        }
    }

    /// Returns this leg with its home moved by `shift`, in metres.
    pub(crate) fn moved(self, shift: [f64; 3]) -> Self {
        Self { home: std::array::from_fn(|axis| self.home[axis] + shift[axis] as f32), ..self }
    }

    pub(crate) fn end(self) -> Time {
        self.began + LEG_DURATION
    }

    pub(crate) fn motion(self, radius: f64) -> Motion {
        let step = TAU / f64::from(STOPS);
        let seconds = LEG_DURATION.as_secs_f64();
        let [from, to] = [0, 1].map(|end| {
            let heading = step * (f64::from(self.stop) + end as f64);
            let height = f64::from(self.heights[end]) * HEIGHT_STEP * radius;
            Pose::at(self.home.map(f64::from))
                .turned([0.0, heading, 0.0])
                .then(Pose::at([0.0, height, radius]))
        });
        let velocity =
            std::array::from_fn(|axis| (to.position[axis] - from.position[axis]) / seconds);
        Motion {
            velocity,
            spin: [0.0, step / seconds, 0.0],
            since: self.began,
            ..Motion::still(from)
        }
    }

    /// Encodes the leg with its age at `now`, because participants' clocks differ.
    pub(crate) fn encode(self, now: Time) -> Vec<u8> {
        let ticks = now.since(self.began).div_duration_f64(TICK).round() as u16;
        let mut bytes: Vec<u8> = self.home.iter().flat_map(|metres| metres.to_le_bytes()).collect();
        bytes.push(self.stop);
        bytes.extend(self.heights.map(i8::cast_unsigned));
        bytes.extend(ticks.to_le_bytes());
        bytes
    }

    /// Decodes a leg that was encoded at `sent`. Returns `None` for a wrong length or a non-finite
    /// home.
    pub(crate) fn decode(bytes: &[u8], sent: Time) -> Option<Self> {
        let (&[x, y, z], &[stop, from, to, low, high]) =
            (bytes.get(..12)?.as_chunks().0, &bytes[12..])
        else {
            return None;
        };
        let home = [x, y, z].map(f32::from_le_bytes);
        home.iter().all(|metres| metres.is_finite()).then(|| Self {
            home,
            stop: stop % STOPS,
            heights: [from, to].map(u8::cast_signed),
            began: sent - TICK * u16::from_le_bytes([low, high]).into(),
        })
    }
}
