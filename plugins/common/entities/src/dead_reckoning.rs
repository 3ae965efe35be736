//! The dead reckoning algorithms of IEEE 1278.1, converted to and from the session's motions.

use crate::origin::{GeodeticOrigin, attitude};
use madake_module::Time;
use madake_world::{Motion, Pose};
use nalgebra::{UnitQuaternion, Vector3};

/// An entity is malformed if it is this many metres from the origin, which is beyond the Moon.
const MAX_DISTANCE: f64 = 1e10;
/// A path counts as straight below this angular speed, in radians a second. There the curvature is
/// negligible, and the formulas for a curve lose their precision.
const MIN_TURN_RATE: f64 = 1e-4;

/// The number of a dead reckoning algorithm.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DeadReckoningAlgorithm(pub u8);

impl DeadReckoningAlgorithm {
    /// The entity does not move.
    const STATIC: Self = Self(1);
    /// DRM(R,V,W): rotation and acceleration, in world coordinates.
    const RVW: Self = Self(4);

    /// Whether it uses the velocity.
    pub fn moves(self) -> bool {
        matches!(self.0, 2..=9)
    }

    /// Whether it uses the acceleration.
    pub fn accelerates(self) -> bool {
        matches!(self.0, 4 | 5 | 8 | 9)
    }

    /// Whether it uses the angular velocity.
    pub fn turns(self) -> bool {
        matches!(self.0, 3 | 4 | 7 | 8)
    }

    fn is_in_body_axes(self) -> bool {
        matches!(self.0, 6..=9)
    }
}

/// Where an entity is and how it moves, as it is sent. Units are metres, radians and seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spatial {
    /// Says which of the rates apply, and in which axes.
    pub algorithm: DeadReckoningAlgorithm,
    /// A frozen entity does not move, whatever its rates.
    pub is_frozen: bool,
    /// The geocentric position.
    pub location: [f64; 3],
    /// The Euler angles ψ, θ and φ.
    pub orientation: [f32; 3],
    /// In the algorithm's axes.
    pub velocity: [f32; 3],
    /// In the algorithm's axes.
    pub acceleration: [f32; 3],
    /// In the entity's body axes.
    pub angular_velocity: [f32; 3],
}

impl Spatial {
    /// Describes a [`tangent`].
    pub(crate) fn of(motion: &Motion, origin: &GeodeticOrigin) -> Self {
        let [location, angles] = origin.location_and_angles(motion.pose);
        let in_axes =
            |axes: UnitQuaternion<f64>, rate: [f64; 3]| (axes * Vector3::from(rate)).cast().into();
        Self {
            algorithm: if motion.rests_from(motion.since) {
                DeadReckoningAlgorithm::STATIC
            } else {
                DeadReckoningAlgorithm::RVW
            },
            is_frozen: false,
            location,
            orientation: angles.map(|angle| angle as f32),
            velocity: in_axes(origin.axes(), motion.velocity),
            acceleration: in_axes(origin.axes(), motion.acceleration),
            angular_velocity: in_axes(attitude(motion.pose).inverse(), motion.spin),
        }
    }
}

/// Extrapolates a remote entity's motion from its last report.
#[derive(Clone, Copy, Debug)]
pub struct DeadReckoningModel {
    start: Motion,
    is_curved: bool,
}

impl DeadReckoningModel {
    /// The model for a report that arrived at `now`. None if its numbers give no valid motion.
    pub fn new(spatial: &Spatial, origin: &GeodeticOrigin, now: Time) -> Option<Self> {
        let pose = origin.pose(spatial.location, spatial.orientation.map(f64::from));
        let algorithm =
            if spatial.is_frozen { DeadReckoningAlgorithm::STATIC } else { spatial.algorithm };
        let axes =
            if algorithm.is_in_body_axes() { attitude(pose) } else { origin.axes().inverse() };
        let rate = |applies: bool, axes: UnitQuaternion<f64>, rate: [f32; 3]| {
            if applies { (axes * Vector3::from(rate).cast()).into() } else { [0.0; 3] }
        };
        let start = Motion {
            velocity: rate(algorithm.moves(), axes, spatial.velocity),
            acceleration: rate(algorithm.accelerates(), axes, spatial.acceleration),
            spin: rate(algorithm.turns(), attitude(pose), spatial.angular_velocity),
            since: now,
            ..Motion::still(pose)
        };
        let is_curved =
            algorithm.is_in_body_axes() && Vector3::from(start.spin).norm() > MIN_TURN_RATE;
        let is_near = pose.distance_to(Pose::default()) < MAX_DISTANCE;
        (start.is_valid() && is_near).then_some(Self { start, is_curved })
    }

    /// Whether velocity and acceleration rotate with the entity, as in the algorithms for body
    /// coordinates. No single [`Motion`] can then describe the path.
    pub fn is_curved(&self) -> bool {
        self.is_curved
    }

    /// Whether the entity neither moves nor turns.
    pub fn is_stationary(&self) -> bool {
        self.start.rests_from(self.start.since)
    }

    /// The motion that is tangent to the entity's path at `now`.
    pub fn motion(&self, now: Time) -> Motion {
        if !self.is_curved {
            return self.start;
        }
        let [velocity, acceleration, spin] =
            [self.start.velocity, self.start.acceleration, self.start.spin].map(Vector3::from);
        let time = now.seconds_since(self.start.since);
        let rate = spin.norm();
        let axis = spin.normalize();
        let (sin, cos) = (rate * time).sin_cos();
        // Returns the weighted sum of a vector's part along the axis of rotation, its radial part,
        // and the radial part rotated by 90°.
        let mix = |vector: Vector3<f64>,
                   axial_weight: f64,
                   radial_weight: f64,
                   tangential_weight: f64| {
            let axial = axis * axis.dot(&vector);
            axial * axial_weight
                + (vector - axial) * radial_weight
                + axis.cross(&vector) * tangential_weight
        };
        let turned = |vector| mix(vector, 1.0, cos, sin);
        // The displacement is the integral over time of `turned(velocity)` and of
        // `turned(acceleration) * time`.
        let sine = sin / rate;
        let versine = (1.0 - cos) / rate;
        let shift = mix(velocity, time, sine, versine)
            + mix(
                acceleration,
                time * time / 2.0,
                time * sine - versine / rate,
                (sine - time * cos) / rate,
            );
        let velocity = turned(velocity + acceleration * time);
        let position = (Vector3::from(self.start.pose.position) + shift).into();
        Motion {
            pose: Pose { position, ..self.start.at(now) },
            velocity: velocity.into(),
            acceleration: (turned(acceleration) + spin.cross(&velocity)).into(),
            since: now,
            ..self.start
        }
    }
}

/// The pose and rates of `motion` at `now`, which is as much of a motion as a [`Spatial`] can carry.
pub(crate) fn tangent(motion: &Motion, now: Time) -> Motion {
    let motion = motion.uncorrected();
    let still = motion.stopped_at(now);
    let acceleration = if now < motion.until { motion.acceleration } else { [0.0; 3] };
    Motion { velocity: motion.velocity_at(now), spin: motion.spin_at(now), acceleration, ..still }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    const SECONDS: f64 = 4.0;

    fn later(seconds: f64) -> Time {
        Time::default() + Duration::from_secs_f64(seconds)
    }

    #[test]
    fn every_algorithm_agrees_with_numerical_integration_in_geocentric_coordinates() {
        let origin = GeodeticOrigin::at(48.0, 11.0, 500.0);
        let [velocity, acceleration, spin] =
            [[200.0, 4.0, -3.0], [2.0, -1.0, 0.5], [0.125, -0.0625, 0.25]].map(Vector3::from);
        let names = ["other", "static", "FPW", "RPW", "RVW", "FVW", "FPB", "RPB", "RVB", "FVB"];
        for (algorithm, name) in (0..).zip(names) {
            let spatial = Spatial {
                algorithm: DeadReckoningAlgorithm(algorithm),
                velocity: velocity.cast().into(),
                acceleration: acceleration.cast().into(),
                angular_velocity: spin.cast().into(),
                ..Spatial::of(&Motion::still(Pose::at([5.0; 3]).turned([0.4, 1.0, -0.2])), &origin)
            };
            let [psi, theta, phi] = spatial.orientation;
            let first = UnitQuaternion::from_euler_angles(phi.into(), theta.into(), psi.into());
            let has = |letter| f64::from(u8::from(name.contains(letter)));
            let attitude = |time: f64| first * UnitQuaternion::new(spin * time * has('R'));
            let steps = (0..4000).map(|nth| {
                let time = (f64::from(nth) + 0.5) * SECONDS / 4000.0;
                let velocity = velocity + acceleration * time * has('V');
                (attitude(time) * velocity * has('B') + velocity * has('W')) * SECONDS / 4000.0
            });
            let (phi, theta, psi) = attitude(SECONDS).euler_angles();
            let location = Vector3::from(spatial.location) + steps.sum::<Vector3<f64>>();
            let expected = origin.pose(location.into(), [psi, theta, phi]);

            let model = DeadReckoningModel::new(&spatial, &origin, later(0.0)).unwrap();
            let found = model.motion(later(SECONDS - 0.05)).at(later(SECONDS));
            assert!(
                found.distance_to(expected) < 1e-3 && found.angle_to(expected) < 1e-6,
                "{name}"
            );
            let frozen = DeadReckoningModel::new(
                &Spatial { is_frozen: true, ..spatial },
                &origin,
                later(0.0),
            )
            .unwrap();
            assert!(frozen.motion(later(1.0)).rests_from(later(1.0)));
        }
    }

    #[test]
    fn dead_reckoning_of_a_sent_report_reproduces_the_motion() {
        let origin = GeodeticOrigin::at(-20.0, 57.5, 0.0);
        let [velocity, acceleration, spin] = [[1.0, 2.0, 3.0], [0.0, -9.8, 0.0], [0.5, 0.1, 0.0]];
        let motion = Motion { velocity, acceleration, spin, ..Motion::default() };
        let spatial = Spatial::of(&tangent(&motion, later(1.0)), &origin);
        let model = DeadReckoningModel::new(&spatial, &origin, later(1.0)).unwrap();
        let [ours, theirs] =
            [motion, model.motion(later(1.0))].map(|either| either.at(later(SECONDS)));
        assert!(ours.distance_to(theirs) < 1e-4 && ours.angle_to(theirs) < 1e-5);
    }
}
