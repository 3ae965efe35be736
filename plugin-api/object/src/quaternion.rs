//! The arithmetic of rotations. A linear algebra crate would add a third to every author's first build.

/// A unit quaternion: x, y, z, w.
#[derive(Clone, Copy)]
pub(crate) struct Quaternion(pub(crate) [f64; 4]);

pub(crate) fn norm_squared(vector: &[f64]) -> f64 {
    vector.iter().map(|component| component * component).sum()
}

pub(crate) fn norm(vector: &[f64]) -> f64 {
    norm_squared(vector).sqrt()
}

fn cross([a, b, c]: [f64; 3], [x, y, z]: [f64; 3]) -> [f64; 3] {
    [b * z - c * y, c * x - a * z, a * y - b * x]
}

impl Quaternion {
    const IDENTITY: Self = Self([0.0, 0.0, 0.0, 1.0]);

    pub(crate) fn normalised(components: [f64; 4]) -> Self {
        let length = norm(&components);
        Self(components.map(|component| component / length))
    }

    /// The rotation about the direction of `turn`, by its length in radians.
    pub(crate) fn from_scaled_axis(turn: [f64; 3]) -> Self {
        let half = turn.map(|component| component / 2.0);
        let half_angle = norm(&half);
        if half_angle <= f64::EPSILON {
            return Self::IDENTITY;
        }
        let [x, y, z] = half.map(|component| component * (half_angle.sin() / half_angle));
        Self([x, y, z, half_angle.cos()])
    }

    /// The shortest rotation that takes the Y axis to `direction`.
    pub(crate) fn from_y_to(direction: [f64; 3]) -> Self {
        let axis = cross([0.0, 1.0, 0.0], direction);
        let across = norm(&axis);
        if across > f64::EPSILON * direction[1].abs() {
            let angle = across.atan2(direction[1]);
            Self::from_scaled_axis(axis.map(|component| component / across * angle))
        } else if direction[1] < 0.0 {
            Self([1.0, 0.0, 0.0, 0.0])
        } else {
            Self::IDENTITY
        }
    }

    pub(crate) fn inverse(self) -> Self {
        let [x, y, z, w] = self.0;
        Self([-x, -y, -z, w])
    }

    /// The rotation that applies `first`, and then this one.
    pub(crate) fn after(self, first: Self) -> Self {
        let [a, b, c, d] = self.0;
        let [x, y, z, w] = first.0;
        Self([
            d * x + a * w + b * z - c * y,
            d * y - a * z + b * w + c * x,
            d * z + a * y - b * x + c * w,
            d * w - a * x - b * y - c * z,
        ])
    }

    pub(crate) fn rotate(self, vector: [f64; 3]) -> [f64; 3] {
        let [x, y, z, w] = self.0;
        let twice = cross([x, y, z], vector).map(|component| component * 2.0);
        let across = cross([x, y, z], twice);
        [0, 1, 2].map(|axis| twice[axis] * w + across[axis] + vector[axis])
    }

    /// The angle of the rotation, from 0 to π.
    pub(crate) fn angle(self) -> f64 {
        let [x, y, z, w] = self.0;
        norm(&[x, y, z]).atan2(w.abs()) * 2.0
    }

    /// The inverse of [`from_scaled_axis`](Self::from_scaled_axis), by the shorter way round.
    pub(crate) fn scaled_axis(self) -> [f64; 3] {
        let [x, y, z, w] = self.0;
        let length = norm(&[x, y, z]);
        if length == 0.0 {
            return [0.0; 3];
        }
        let angle = if w < 0.0 { -self.angle() } else { self.angle() };
        [x, y, z].map(|component| component / length * angle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use nalgebra::{UnitQuaternion, Vector3};

    #[track_caller]
    fn assert_near(ours: &[f64], theirs: &[f64]) {
        let is_near = ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-9);
        assert!(is_near, "{ours:?} and {theirs:?}");
    }

    #[test]
    fn it_agrees_with_nalgebra() {
        let steps = [-4.0, -0.3, 0.0, 1.1];
        let vectors = Vec::from_iter((0..64).map(|n| [n % 4, n / 4 % 4, n / 16].map(|i| steps[i])));
        let both = |turn: [f64; 3]| {
            (
                Quaternion::from_scaled_axis(turn),
                UnitQuaternion::from_scaled_axis(Vector3::from(turn)),
            )
        };
        for &a in &vectors {
            let (ours, theirs) = both(a);
            assert_near(&ours.scaled_axis(), theirs.scaled_axis().as_slice());
            assert_near(&[ours.angle()], &[theirs.angle()]);
            let standing = UnitQuaternion::rotation_between(&Vector3::y(), &a.into());
            let standing = standing.map_or([1.0, 0.0, 0.0, 0.0], |turn| turn.coords.into());
            assert_near(&Quaternion::from_y_to(a).0, &standing);
            for &b in &vectors {
                assert_near(&ours.rotate(b), (theirs * Vector3::from(b)).as_slice());
                let between = (theirs * both(b).1.inverse()).coords;
                assert_near(&ours.after(both(b).0.inverse()).0, between.as_slice());
            }
        }
    }
}
