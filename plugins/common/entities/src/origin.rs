//! Conversion between the session's coordinates and the geocentric (ECEF) coordinates of DIS and the RPR FOM.
//!
//! In a session, X is east, Y is up and Z is south, and an object faces -Z with +Y on top. Their
//! world coordinates have the Earth's centre and axes, and in their body coordinates an entity faces
//! +X with +Z below.

use dis_rs::utils::{ecef_to_geodetic_lla, geodetic_lla_to_ecef};
use madake_world::Pose;
use nalgebra::{Isometry3, Point3, Quaternion, UnitQuaternion, Vector3};

/// The session's place on the WGS 84 ellipsoid, as the transform from session coordinates to
/// geocentric coordinates.
#[derive(Clone, Copy, Debug)]
pub struct GeodeticOrigin(Isometry3<f64>);

/// The rotation from an entity's body axes to an object's axes.
fn entity_to_object_axes() -> UnitQuaternion<f64> {
    UnitQuaternion::from_basis_unchecked(&[-Vector3::z(), Vector3::x(), -Vector3::y()])
}

impl GeodeticOrigin {
    /// The origin at `latitude` and `longitude`, in degrees, and `height` metres above the
    /// ellipsoid.
    pub fn at(latitude: f64, longitude: f64, height: f64) -> Self {
        let latitude = latitude.to_radians();
        let longitude = longitude.to_radians();
        let (x, y, z) = geodetic_lla_to_ecef(latitude, longitude, height);
        let east = Vector3::new(-longitude.sin(), longitude.cos(), 0.0);
        let up = east.cross(&Vector3::z()) * latitude.cos() + Vector3::z() * latitude.sin();
        let axes = UnitQuaternion::from_basis_unchecked(&[east, up, east.cross(&up)]);
        Self(Isometry3::from_parts([x, y, z].into(), axes))
    }

    /// The session pose of an entity with this geocentric `location` and these Euler angles. The
    /// angles ψ, θ and φ rotate about Z, then about the new Y, then about the new X.
    pub(crate) fn pose(&self, location: [f64; 3], [psi, theta, phi]: [f64; 3]) -> Pose {
        let attitude = UnitQuaternion::from_euler_angles(phi, theta, psi);
        Pose {
            position: self.0.inverse_transform_point(&location.into()).into(),
            rotation: (self.0.rotation.inverse() * attitude * entity_to_object_axes().inverse())
                .coords
                .into(),
        }
    }

    /// The geocentric location and Euler angles of an object at `pose`: the inverse of
    /// [`pose`](Self::pose).
    pub(crate) fn location_and_angles(&self, pose: Pose) -> [[f64; 3]; 2] {
        let attitude = self.0.rotation * attitude(pose);
        let forward = attitude * Vector3::x();
        let psi = forward.y.atan2(forward.x);
        let theta = (-forward.z).atan2(forward.xy().norm());
        // Roll is the rotation that remains after yaw and pitch. That holds even in gimbal lock,
        // where the entity points along the Earth's axis.
        let roll = UnitQuaternion::from_euler_angles(0.0, theta, psi).inverse() * attitude;
        let right = roll * Vector3::y();
        [(self.0 * Point3::from(pose.position)).into(), [psi, theta, right.z.atan2(right.y)]]
    }

    /// The rotation from the session's axes to the geocentric axes.
    pub(crate) fn axes(&self) -> UnitQuaternion<f64> {
        self.0.rotation
    }

    /// The value of the `origin` setting that would put the origin at the session position `position`.
    pub(crate) fn setting_for(&self, position: [f64; 3]) -> String {
        let point = self.0 * Point3::from(position);
        let (latitude, longitude, height) = ecef_to_geodetic_lla(point.x, point.y, point.z);
        format!("{:.5},{:.5},{height:.0}", latitude.to_degrees(), longitude.to_degrees())
    }
}

/// The rotation from the body axes of an entity at `pose` to the session's axes.
pub(crate) fn attitude(pose: Pose) -> UnitQuaternion<f64> {
    UnitQuaternion::new_normalize(Quaternion::from(pose.rotation)) * entity_to_object_axes()
}

impl std::str::FromStr for GeodeticOrigin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split(',').map(|number| number.trim().parse::<f64>());
        match numbers.collect::<Result<Vec<_>, _>>().as_deref() {
            Ok(&[latitude @ -90.0..=90.0, longitude @ -360.0..=360.0, height @ -1e7..=1e9]) => {
                Ok(Self::at(latitude, longitude, height))
            }
            _ => Err(
                "give latitude and longitude in degrees and height in metres, such as 36.6,-121.9,10",
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::f64::consts::FRAC_PI_2;

    #[test]
    fn at_greenwich_on_the_equator_a_level_entity_that_faces_north_is_not_turned() {
        let origin = GeodeticOrigin::at(0.0, 0.0, 10.0);
        let pose = origin.pose([6_378_149.0, 1.0, 3.0], [0.0, -FRAC_PI_2, 0.0]);
        let expected = Pose::at([1.0, 2.0, -3.0]);
        assert!(pose.distance_to(expected) < 1e-8 && pose.angle_to(expected) < 1e-7, "{pose:?}");
    }

    #[test]
    fn poses_survive_the_round_trip_in_single_precision_angles_even_along_the_earths_axis() {
        for setting in ["0,0,0", "90,0,0", "-33.9, 151.2, 58"] {
            let origin: GeodeticOrigin = setting.parse().unwrap();
            for turn in [[0.0; 3], [0.0, 0.0, 1.0], [1e-9, 0.0, 2.0], [0.3, -2.0, 1.1]] {
                let pose = Pose::at([1e4, -2.0, 0.001]).turned(turn);
                let [location, angles] = origin.location_and_angles(pose);
                let back = origin.pose(location, angles.map(|angle| f64::from(angle as f32)));
                assert!(
                    back.distance_to(pose) < 1e-8 && back.angle_to(pose) < 1e-6,
                    "{setting} {turn:?}"
                );
            }
        }
        assert_eq!(
            GeodeticOrigin::at(-33.9, 151.2, 58.0).setting_for([0.0, 2.0, 0.0]),
            "-33.90000,151.20000,60"
        );
        assert!(
            ["91,0,0", "1,2", "nan,0,0"]
                .iter()
                .all(|setting| setting.parse::<GeodeticOrigin>().is_err())
        );
    }
}
