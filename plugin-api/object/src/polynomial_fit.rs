//! Least-squares polynomial fitting, which estimates velocity and acceleration from noisy pose
//! samples.

use crate::{quaternion::norm, twist::Twist};

/// The weight of rotation against translation, in metres: a rotation counts as much as it moves a
/// point this far from its axis.
const LEVER_ARM: f64 = 0.1;
/// The share of a fitted acceleration that is kept, however quickly that acceleration is changing.
const MIN_ACCELERATION_SHARE: f64 = 0.5;

fn weighted_norm(vector: Twist) -> f64 {
    let [linear, angular] = vector.linear_and_angular();
    norm(&linear).hypot(norm(&angular) * LEVER_ARM)
}

/// The factors of a cubic's value and of its three derivatives at time zero, in its value at `time`.
fn powers(time: f64) -> [f64; 4] {
    [1.0, time, time * time / 2.0, time.powi(3) / 6.0]
}

/// Solves the normal equations for the first `terms` coefficients, by Gauss-Jordan elimination. The others
/// are zero. `None` unless the samples determine them.
fn solve(samples: &[(f64, Twist)], terms: usize) -> Option<[Twist; 4]> {
    let mut normal = [[0.0; 4]; 4];
    let mut moments = [Twist::ZERO; 4];
    for &(time, sample) in samples {
        let powers = powers(time);
        for row in 0..terms {
            moments[row] = moments[row] + sample * powers[row];
            for (entry, power) in normal[row].iter_mut().zip(powers) {
                *entry += powers[row] * power;
            }
        }
    }
    for pivot in 0..terms {
        let divisor = Some(normal[pivot][pivot]).filter(|divisor| *divisor > 0.0)?;
        normal[pivot] = normal[pivot].map(|entry| entry / divisor);
        moments[pivot] = moments[pivot] / divisor;
        for row in (0..terms).filter(|row| *row != pivot) {
            let factor = normal[row][pivot];
            normal[row] =
                [0, 1, 2, 3].map(|column| normal[row][column] - factor * normal[pivot][column]);
            moments[row] = moments[row] - moments[pivot] * factor;
        }
    }
    Some(moments)
}

/// The least-squares polynomial through samples of a pose, given as its value and derivatives at
/// time zero.
pub(crate) struct PolynomialFit {
    pub(crate) offset: Twist,
    pub(crate) rates: Twist,
    accelerations: Twist,
    jerks: Twist,
    /// The variance of the residuals, with a penalty where few samples could have fitted well by
    /// chance.
    pub(crate) residual_variance: f64,
}

impl PolynomialFit {
    /// Fits samples of time, in seconds, and pose offset. The polynomial is a cubic, or of lower
    /// degree if there are so few samples that a cubic would fit their noise. `None` for fewer than
    /// two samples.
    pub(crate) fn of(samples: &[(f64, Twist)]) -> Option<Self> {
        let terms = match samples.len() {
            0..2 => return None,
            2..4 => 2,
            4..8 => 3,
            _ => 4,
        };
        let [offset, rates, accelerations, jerks] = solve(samples, terms)?;
        let squared_residual = |&(time, sample): &(f64, Twist)| {
            let [_, first, second, third] = powers(time);
            let fitted = offset + rates * first + accelerations * second + jerks * third;
            weighted_norm(fitted - sample).powi(2)
        };
        let degrees_of_freedom = (samples.len() - terms).max(1) as f64;
        let residual_variance = samples.iter().map(squared_residual).sum::<f64>()
            / degrees_of_freedom
            * (1.0 + 2.0 * terms as f64 / degrees_of_freedom);
        Some(Self { offset, rates, accelerations, jerks, residual_variance })
    }

    /// The acceleration to extrapolate with over the next `seconds`: all of a steady acceleration,
    /// such as a fall's, and only a part of a changing one, such as a hand's.
    pub(crate) fn damped_accelerations(&self, seconds: f64) -> Twist {
        let change =
            (weighted_norm(self.jerks) * seconds / weighted_norm(self.accelerations)).min(1.0);
        self.accelerations * (1.0 - (1.0 - MIN_ACCELERATION_SHARE) * change)
    }
}
