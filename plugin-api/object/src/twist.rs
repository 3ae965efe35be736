//! Twists: small changes of a pose, and its rates of change.

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Sub};

/// A translation followed by a rotation vector (axis times angle), or the rates of both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Twist(pub(crate) [f64; 6]);

impl Twist {
    pub(crate) const ZERO: Self = Self([0.0; 6]);

    pub(crate) fn new([a, b, c]: [f64; 3], [x, y, z]: [f64; 3]) -> Self {
        Self([a, b, c, x, y, z])
    }

    pub(crate) fn linear_and_angular(self) -> [[f64; 3]; 2] {
        let [a, b, c, x, y, z] = self.0;
        [[a, b, c], [x, y, z]]
    }
}

impl Add for Twist {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(from_fn(|index| self.0[index] + other.0[index]))
    }
}

impl Sub for Twist {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(from_fn(|index| self.0[index] - other.0[index]))
    }
}

impl Mul<f64> for Twist {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(self.0.map(|component| component * factor))
    }
}

impl Div<f64> for Twist {
    type Output = Self;

    fn div(self, divisor: f64) -> Self {
        Self(self.0.map(|component| component / divisor))
    }
}
