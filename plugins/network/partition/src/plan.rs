//! One run of the partitioning method.

use crate::{balance::balance, grasp::grasp, placement::Placement};

/// Improves a placement: ALB balances the load, and then GRASP lowers the quality function F.
pub fn plan<'w>(present: &Placement<'w>, random: &mut fastrand::Rng) -> Placement<'w> {
    grasp(&balance(present, random), random)
}
