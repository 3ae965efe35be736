//! The wire format of a motion: exact, or quantised and bit-packed for streams.

use crate::twist::Twist;
use crate::{Motion, Pose, Time};
use serde::{Deserialize, Serialize};
use std::f64::consts::FRAC_1_SQRT_2;

/// Quantisation steps per metre of position, and per unit of each velocity and acceleration.
const STEPS_PER_UNIT: f64 = 1e4;
/// The bits of each coordinate in the packed encoding, which therefore reaches 6.5 m from the
/// origin.
const COORDINATE_BITS: u32 = 17;
/// The bits of each of a quaternion's three smallest components. The largest is computed from them.
const COMPONENT_BITS: u32 = 14;
/// The bits of a packed quaternion: the index of its largest component, and the other three
/// components.
const ROTATION_BITS: u32 = 2 + 3 * COMPONENT_BITS;
/// The largest magnitude of a quantised quaternion component.
const COMPONENT_STEPS: f64 = ((1 << (COMPONENT_BITS - 1)) - 1) as f64;

/// A motion in a form to serialise into a message. It holds no reading of the sender's clock, and
/// omits rates that are zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MotionUpdate(Encoding);

/// The encodings of a motion, from the largest to the smallest. The first field holds the rotation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Encoding {
    Exact([f64; 4], MotionFields<f64>),
    Rounded([u8; 6], MotionFields<i32>),
    /// A quantised pose at rest within 6.5 m of the origin, with position and rotation packed
    /// together.
    Still([u8; 12]),
}

/// Every field of an encoded motion except the rotation. `N` is `f64` if exact, and `i32` if
/// quantised.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct MotionFields<N> {
    position: [N; 3],
    rates: Option<[[N; 3]; 2]>,
    accelerations: Option<[[N; 3]; 2]>,
    scale_and_growth: Option<[f64; 2]>,
    /// The motion's start, in nanoseconds after the time of sending. `until` is counted in the same
    /// way.
    since: i64,
    until: Option<i64>,
}

impl<N> MotionFields<N> {
    fn map<M>(self, mut convert: impl FnMut(N) -> M) -> MotionFields<M> {
        let Self { scale_and_growth, since, until, .. } = self;
        let position = self.position.map(&mut convert);
        let [rates, accelerations] = [self.rates, self.accelerations]
            .map(|pair| pair.map(|pair| pair.map(|vector| vector.map(&mut convert))));
        MotionFields { position, rates, accelerations, scale_and_growth, since, until }
    }
}

impl MotionFields<f64> {
    fn of(motion: &Motion, now: Time) -> Self {
        let unless_zero = |step: Twist| (step != Twist::ZERO).then(|| step.linear_and_angular());
        let from_now = |time: Time| time.as_nanos().saturating_sub(now.as_nanos());
        Self {
            position: motion.pose.position,
            rates: unless_zero(motion.rates()),
            accelerations: unless_zero(motion.accelerations()),
            scale_and_growth: Some([motion.scale, motion.growth]).filter(|pair| *pair != [1.0; 2]),
            since: if motion.has_no_rates() { 0 } else { from_now(motion.since) },
            until: motion.has_end().then(|| from_now(motion.until)),
        }
    }

    fn motion(self, rotation: [f64; 4], sent: Time) -> Option<Motion> {
        let time = |nanos| Time::from_nanos(sent.as_nanos().saturating_add(nanos));
        let still = Motion::still(Pose { position: self.position, rotation });
        let [velocity, spin] = self.rates.unwrap_or_default();
        let [acceleration, spin_acceleration] = self.accelerations.unwrap_or_default();
        let [scale, growth] = self.scale_and_growth.unwrap_or([1.0; 2]);
        let since = time(self.since);
        let until = self.until.map_or(still.until, time);
        Some(Motion {
            velocity,
            spin,
            acceleration,
            spin_acceleration,
            scale,
            growth,
            since,
            until,
            ..still
        })
        .filter(Motion::is_valid)
    }
}

impl MotionUpdate {
    /// Encodes `motion` exactly, for a message that is sent or a state that is saved at `now`. The
    /// motion's correction is not included.
    pub fn new(motion: &Motion, now: Time) -> Self {
        Self(Encoding::Exact(motion.pose.rotation, MotionFields::of(motion, now)))
    }

    /// Encodes `motion` with quantisation, for a stream of updates: the pose to 0.1 mm and 0.02°,
    /// and the rates to 0.1 mm or 0.0001 rad a second. A pose at rest within 6.5 m of the origin
    /// takes 13 bytes in postcard, where [`new`](Self::new) takes 62. A motion out of range is
    /// encoded exactly.
    pub fn rounded(motion: &Motion, now: Time) -> Self {
        let mut fits = motion.pose.is_valid();
        let fields = MotionFields::of(motion, now).map(|number| {
            fits &= (number * STEPS_PER_UNIT).abs() < f64::from(i32::MAX);
            (number * STEPS_PER_UNIT).round() as i32
        });
        if !fits {
            return Self::new(motion, now);
        }
        let rotation = u128::from(pack_rotation(motion.pose.rotation));
        let is_in_room =
            fields.position.iter().all(|steps| steps.abs() < 1 << (COORDINATE_BITS - 1));
        Self(if is_in_room && motion.has_no_rates() && motion.scale == 1.0 && !motion.has_end() {
            let position = u128::from(pack(fields.position, COORDINATE_BITS));
            Encoding::Still(low_bytes(position << ROTATION_BITS | rotation))
        } else {
            Encoding::Rounded(low_bytes(rotation), fields)
        })
    }

    /// Decodes the motion onto the receiver's clock, given the message's `sent`. Returns `None` if
    /// the motion is not valid.
    #[inline]
    pub fn motion(self, sent: Time) -> Option<Motion> {
        let dequantise = |steps: i32| f64::from(steps) / STEPS_PER_UNIT;
        match self.0 {
            Encoding::Exact(rotation, fields) => fields.motion(rotation, sent),
            Encoding::Rounded(bytes, fields) => {
                fields.map(dequantise).motion(unpack_rotation(from_low_bytes(bytes) as u64), sent)
            }
            Encoding::Still(bytes) => {
                let bits = from_low_bytes(bytes);
                let position =
                    unpack((bits >> ROTATION_BITS) as u64, COORDINATE_BITS).map(dequantise);
                Some(Motion::still(Pose { position, rotation: unpack_rotation(bits as u64) }))
            }
        }
    }
}

fn low_bytes<const N: usize>(number: u128) -> [u8; N] {
    std::array::from_fn(|nth| number.to_le_bytes()[nth])
}

fn from_low_bytes<const N: usize>(low_bytes: [u8; N]) -> u128 {
    let mut bytes = [0; 16];
    bytes[..N].copy_from_slice(&low_bytes);
    u128::from_le_bytes(bytes)
}

/// Packs three numbers into `bits` bits of two's complement each, with the first number lowest.
fn pack(numbers: [i32; 3], bits: u32) -> u64 {
    numbers.iter().rev().fold(0, |all, number| all << bits | *number as u64 & ((1 << bits) - 1))
}

fn unpack(all: u64, bits: u32) -> [i32; 3] {
    [1, 2, 3].map(|nth| ((all << (64 - nth * bits)) as i64 >> (64 - bits)) as i32)
}

/// Packs a quaternion by the "smallest three" method: the index of its largest component, and the
/// three components after that one, signed so that the largest is positive.
fn pack_rotation(rotation: [f64; 4]) -> u64 {
    let greatest =
        (0..4).max_by(|a, b| rotation[*a].abs().total_cmp(&rotation[*b].abs())).unwrap_or(3);
    let length =
        rotation.iter().map(|part| part * part).sum::<f64>().sqrt().copysign(rotation[greatest]);
    let factor = COMPONENT_STEPS / FRAC_1_SQRT_2 / length;
    let others = [1, 2, 3].map(|nth| (rotation[(greatest + nth) % 4] * factor).round() as i32);
    pack(others, COMPONENT_BITS) << 2 | greatest as u64
}

fn unpack_rotation(bits: u64) -> [f64; 4] {
    let step = FRAC_1_SQRT_2 / COMPONENT_STEPS;
    let [a, b, c] = unpack(bits >> 2, COMPONENT_BITS).map(|steps| f64::from(steps) * step);
    let turned = [(1.0 - a * a - b * b - c * c).max(0.0).sqrt(), a, b, c];
    std::array::from_fn(|nth| turned[(nth + 4 - bits as usize % 4) % 4])
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    fn at(milliseconds: i64) -> Time {
        Time::from_nanos(milliseconds * 1_000_000)
    }

    fn size(update: MotionUpdate) -> usize {
        postcard::to_stdvec(&update).unwrap().len()
    }

    #[test]
    fn an_update_means_the_same_on_another_clock() {
        let motion = Motion {
            spin: [0.0, 1.0, 0.0],
            acceleration: [-1.0, 0.0, 0.0],
            growth: 2.0,
            since: at(400),
            until: at(900),
            ..Motion::default()
        };
        for update in [MotionUpdate::new, MotionUpdate::rounded] {
            let received = update(&motion, at(500)).motion(at(60_500));
            assert_eq!(received, Some(motion.delayed(Duration::from_secs(60))));
        }
    }

    #[test]
    fn a_rounded_pose_is_close_wherever_it_is_and_short_in_a_room() {
        let noise = |nth: u32| (f64::from(nth) * 12.9898).sin();
        for nth in 0..30_000 {
            let reach = [6.5, 1e4, 1e9][nth as usize % 3];
            let [position, turn] =
                [reach, 3.0].map(|most| [1, 2, 3].map(|axis| most * noise(nth * axis + axis)));
            // Quantisation error is greatest where all four quaternion components are nearly equal.
            let alike = [0, 1, 2, 3].map(|index| noise(nth + index) / 100.0 - 2.0);
            let pose = if nth % 2 == 0 {
                Pose::at(position).turned(turn)
            } else {
                Pose { position, rotation: alike }
            };
            let update = MotionUpdate::rounded(&Motion::still(pose), at(0));
            let received = update.motion(at(9)).unwrap().pose;
            assert!(received.distance_to(pose) < 1e-4, "{pose:?}");
            assert!(received.angle_to(pose).to_degrees() < 0.02, "{pose:?}");
            assert!(reach > 6.5 || size(update) == 13);
        }
        assert_eq!(size(MotionUpdate::new(&Motion::default(), at(0))), 62);
    }
}
