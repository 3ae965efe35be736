//! Least-squares polynomial fitting, which estimates velocity and acceleration from noisy pose
//! samples.

use crate::pose::{Twist, twist};
use nalgebra::{Matrix4, Matrix4x6, Vector4};

/// The weight of rotation against translation, in metres: a rotation counts as much as it moves a
/// point this far from its axis.
const LEVER_ARM: f64 = 0.1;
/// The share of a fitted acceleration that is kept, however quickly that acceleration is changing.
const MIN_ACCELERATION_SHARE: f64 = 0.5;

fn weighted_norm(vector: Twist) -> f64 {
    vector.component_mul(&twist([1.0; 3], [LEVER_ARM; 3])).norm()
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
        let is_used = Vector4::from_fn(|term, _| f64::from(term < terms));
        let powers = |time: f64| {
            Vector4::new(1.0, time, time * time / 2.0, time.powi(3) / 6.0).component_mul(&is_used)
        };
        // Ones on the diagonal of unused terms keep the normal equations solvable, and those terms zero.
        let mut normal = Matrix4::from_diagonal(&is_used.map(|used| 1.0 - used));
        let mut moments = Matrix4x6::zeros();
        for (time, sample) in samples {
            normal += powers(*time) * powers(*time).transpose();
            moments += powers(*time) * sample.transpose();
        }
        let polynomial = normal.cholesky()?.solve(&moments).transpose();
        let squared_residual = |(time, sample): &(f64, Twist)| {
            weighted_norm(polynomial * powers(*time) - sample).powi(2)
        };
        let degrees_of_freedom = (samples.len() - terms).max(1) as f64;
        let residual_variance = samples.iter().map(squared_residual).sum::<f64>()
            / degrees_of_freedom
            * (1.0 + 2.0 * terms as f64 / degrees_of_freedom);
        let [offset, rates, accelerations, jerks] =
            [0, 1, 2, 3].map(|term| polynomial.column(term).into());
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
