//! The dead reckoning algorithms of IEEE 1278.1, converted to and from the session's motions.

use crate::origin::{GeodeticOrigin, attitude};
use dis_rs::entity_state::model::{DrParameters, EntityState};
use dis_rs::model::{Location, Orientation, VectorF32};
use madake_module::Time;
use madake_world::{Motion, Pose};
use nalgebra::Vector3;

/// Dead reckoning algorithm 1: the entity does not move.
const DRM_STATIC: u8 = 1;
/// Dead reckoning algorithm 4, DRM(R,V,W): rotation and acceleration, in world coordinates.
const DRM_RVW: u8 = 4;
/// An entity is malformed if it is this many metres from the origin, which is beyond the Moon.
const MAX_DISTANCE: f64 = 1e10;
/// A path counts as straight below this angular speed, in radians a second. There the curvature is
/// negligible, and the formulas for a curve lose their precision.
const MIN_TURN_RATE: f64 = 1e-4;

/// Extrapolates a remote entity's motion from its last PDU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeadReckoningModel {
    start: Motion,
    /// Whether velocity and acceleration rotate with the entity, as in the algorithms for body
    /// coordinates. No single [`Motion`] can then describe the path.
    pub(crate) is_curved: bool,
}

fn from_record(vector: VectorF32) -> Vector3<f64> {
    Vector3::new(
        vector.first_vector_component,
        vector.second_vector_component,
        vector.third_vector_component,
    )
    .cast()
}

fn to_record(vector: Vector3<f64>) -> VectorF32 {
    VectorF32::new(vector.x as f32, vector.y as f32, vector.z as f32)
}

impl DeadReckoningModel {
    /// The model for an Entity State PDU that arrived at `now`. None if the PDU's numbers give no
    /// valid motion.
    pub(crate) fn from_entity_state(
        state: &EntityState,
        is_frozen: bool,
        origin: &GeodeticOrigin,
        now: Time,
    ) -> Option<Self> {
        let Location { x_coordinate: x, y_coordinate: y, z_coordinate: z } = state.entity_location;
        let Orientation { psi, theta, phi } = state.entity_orientation;
        let pose = origin.pose([x, y, z], [psi, theta, phi].map(f64::from));

        let rates = &state.dead_reckoning_parameters;
        let algorithm = if is_frozen { DRM_STATIC } else { rates.algorithm.into() };
        let moves = matches!(algorithm, 2..=9);
        let is_in_body_axes = matches!(algorithm, 6..=9);
        let turns = matches!(algorithm, 3 | 4 | 7 | 8);
        let accelerates = matches!(algorithm, 4 | 5 | 8 | 9);
        let axes = if is_in_body_axes { attitude(pose) } else { origin.axes().inverse() };
        let rate = |applies: bool, rate: Vector3<f64>| if applies { rate.into() } else { [0.0; 3] };
        let start = Motion {
            velocity: rate(moves, axes * from_record(state.entity_linear_velocity)),
            acceleration: rate(accelerates, axes * from_record(rates.linear_acceleration)),
            spin: rate(turns, attitude(pose) * from_record(rates.angular_velocity)),
            since: now,
            ..Motion::still(pose)
        };
        let is_curved = is_in_body_axes && Vector3::from(start.spin).norm() > MIN_TURN_RATE;
        let is_near = pose.distance_to(Pose::default()) < MAX_DISTANCE;
        (start.is_valid() && is_near).then_some(Self { start, is_curved })
    }

    pub(crate) fn is_stationary(&self) -> bool {
        self.start.rests_from(self.start.since)
    }

    /// The motion that is tangent to the entity's path at `now`.
    pub(crate) fn motion(&self, now: Time) -> Motion {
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

/// The pose and rates of `motion` at `now`, which is as much of a motion as an Entity State PDU can
/// carry.
pub(crate) fn tangent(motion: &Motion, now: Time) -> Motion {
    let motion = motion.uncorrected();
    let still = motion.stopped_at(now);
    let acceleration = if now < motion.until { motion.acceleration } else { [0.0; 3] };
    Motion { velocity: motion.velocity_at(now), spin: motion.spin_at(now), acceleration, ..still }
}

/// An Entity State PDU with the location, orientation, velocity and dead reckoning parameters of
/// `motion`, which is a [`tangent`]. The other fields have their defaults.
pub(crate) fn to_entity_state(motion: &Motion, origin: &GeodeticOrigin) -> EntityState {
    let [[x, y, z], [psi, theta, phi]] = origin.location_and_angles(motion.pose);
    let algorithm = if motion.rests_from(motion.since) { DRM_STATIC } else { DRM_RVW };
    EntityState {
        entity_location: Location::new(x, y, z),
        entity_orientation: Orientation::new(psi as f32, theta as f32, phi as f32),
        entity_linear_velocity: to_record(origin.axes() * Vector3::from(motion.velocity)),
        dead_reckoning_parameters: DrParameters {
            algorithm: algorithm.into(),
            linear_acceleration: to_record(origin.axes() * Vector3::from(motion.acceleration)),
            angular_velocity: to_record(
                attitude(motion.pose).inverse() * Vector3::from(motion.spin),
            ),
            ..DrParameters::default()
        },
        ..EntityState::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use nalgebra::UnitQuaternion;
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
            let mut state = to_entity_state(
                &Motion::still(Pose::at([5.0; 3]).turned([0.4, 1.0, -0.2])),
                &origin,
            );
            state.entity_linear_velocity = to_record(velocity);
            state.dead_reckoning_parameters = DrParameters {
                algorithm: u8::into(algorithm),
                linear_acceleration: to_record(acceleration),
                angular_velocity: to_record(spin),
                ..DrParameters::default()
            };
            let Location { x_coordinate: x, y_coordinate: y, z_coordinate: z } =
                state.entity_location;
            let Orientation { psi, theta, phi } = state.entity_orientation;
            let first = UnitQuaternion::from_euler_angles(phi.into(), theta.into(), psi.into());
            let has = |letter| f64::from(u8::from(name.contains(letter)));
            let attitude = |time: f64| first * UnitQuaternion::new(spin * time * has('R'));
            let steps = (0..4000).map(|nth| {
                let time = (f64::from(nth) + 0.5) * SECONDS / 4000.0;
                let velocity = velocity + acceleration * time * has('V');
                (attitude(time) * velocity * has('B') + velocity * has('W')) * SECONDS / 4000.0
            });
            let (phi, theta, psi) = attitude(SECONDS).euler_angles();
            let location = Vector3::new(x, y, z) + steps.sum::<Vector3<f64>>();
            let expected = origin.pose(location.into(), [psi, theta, phi]);

            let model =
                DeadReckoningModel::from_entity_state(&state, false, &origin, later(0.0)).unwrap();
            let found = model.motion(later(SECONDS - 0.05)).at(later(SECONDS));
            assert!(
                found.distance_to(expected) < 1e-3 && found.angle_to(expected) < 1e-6,
                "{name}"
            );
            let frozen =
                DeadReckoningModel::from_entity_state(&state, true, &origin, later(0.0)).unwrap();
            assert!(frozen.motion(later(1.0)).rests_from(later(1.0)));
        }
    }

    #[test]
    fn dead_reckoning_of_a_sent_entity_state_reproduces_the_motion() {
        let origin = GeodeticOrigin::at(-20.0, 57.5, 0.0);
        let [velocity, acceleration, spin] = [[1.0, 2.0, 3.0], [0.0, -9.8, 0.0], [0.5, 0.1, 0.0]];
        let motion = Motion { velocity, acceleration, spin, ..Motion::default() };
        let state = to_entity_state(&tangent(&motion, later(1.0)), &origin);
        let model =
            DeadReckoningModel::from_entity_state(&state, false, &origin, later(1.0)).unwrap();
        let [ours, theirs] =
            [motion, model.motion(later(1.0))].map(|either| either.at(later(SECONDS)));
        assert!(ours.distance_to(theirs) < 1e-4 && ours.angle_to(theirs) < 1e-5);
    }
}
