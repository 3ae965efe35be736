//! A weighted up-down staircase (Kaernbach, 1991), and the threshold that fits its trials best.
//!
//! A level is the logarithm of the stimulus's strength, so a higher level is easier.

use serde::{Deserialize, Serialize};

/// How many ways the ring's gap can face.
pub(crate) const DIRECTIONS: u8 = 8;
pub(crate) const TRIALS: usize = 40;
const GUESS_RATE: f64 = 1.0 / DIRECTIONS as f64;
/// The share of right answers at the threshold: midway between guessing and certainty.
const TARGET_RATE: f64 = (1.0 + GUESS_RATE) / 2.0;
/// The step down after a right answer, by the number of wrong answers so far. The last one goes on.
const STEPS: [f64; 3] = [0.2, 0.1, 0.05];
/// The share of clearly seen rings that the fit expects to be answered wrongly.
const LAPSE_RATE: f64 = 0.02;
/// The scale of the logistic psychometric function that is fitted, in levels.
const SPREAD: f64 = 0.05;
/// The distance between the thresholds that the fit tries.
const RESOLUTION: f64 = 0.01;

#[derive(Debug, PartialEq)]
pub(crate) enum Threshold {
    At(f64),
    /// The observer has seen even the hardest level, which is this.
    Below(f64),
    /// The observer has not seen even the easiest level, which is this.
    Above(f64),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Staircase {
    hardest: f64,
    easiest: f64,
    /// Whether each answer so far was right.
    answers: Vec<bool>,
}

impl Staircase {
    pub(crate) fn new(hardest: f64, easiest: f64) -> Self {
        Self { hardest, easiest, answers: Vec::new() }
    }

    pub(crate) fn is_valid(&self) -> bool {
        -3.0 <= self.hardest
            && self.hardest < self.easiest
            && self.easiest <= 3.0
            && !self.is_finished()
    }

    pub(crate) fn answered(&self) -> usize {
        self.answers.len()
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.answered() >= TRIALS
    }

    pub(crate) fn answer(&mut self, is_right: bool) {
        self.answers.push(is_right);
    }

    /// The level of the next trial.
    pub(crate) fn level(&self) -> f64 {
        self.levels()[self.answered()]
    }

    /// The level of each trial so far, and of the next.
    fn levels(&self) -> Vec<f64> {
        let mut level = self.easiest;
        let mut levels = vec![level];
        let mut mistakes = 0;
        for is_right in &self.answers {
            let step = STEPS[mistakes.min(STEPS.len() - 1)];
            if *is_right {
                level -= step;
            } else {
                // With steps in this ratio, the staircase settles where `TARGET_RATE` of the answers are right.
                level += step * TARGET_RATE / (1.0 - TARGET_RATE);
                mistakes += 1;
            }
            level = level.clamp(self.hardest, self.easiest);
            levels.push(level);
        }
        levels
    }

    /// The maximum-likelihood estimate.
    pub(crate) fn threshold(&self) -> Threshold {
        let levels = self.levels();
        let log_likelihood = |threshold: f64| -> f64 {
            let trial = |(level, is_right): (&f64, &bool)| {
                let seen = 1.0 / (1.0 + ((threshold - level) / SPREAD).exp());
                let right = GUESS_RATE + (1.0 - GUESS_RATE - LAPSE_RATE) * seen;
                if *is_right { right.ln() } else { (1.0 - right).ln() }
            };
            levels.iter().zip(&self.answers).map(trial).sum()
        };
        let last = ((self.easiest - self.hardest) / RESOLUTION).ceil() as usize;
        let candidate = |index: usize| self.hardest + index as f64 * RESOLUTION;
        let fits = (0..=last).map(|index| (index, log_likelihood(candidate(index))));
        match fits.max_by(|one, other| one.1.total_cmp(&other.1)) {
            Some((0, _)) => Threshold::Below(self.hardest),
            Some((index, _)) if index < last => Threshold::At(candidate(index)),
            _ => Threshold::Above(self.easiest),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tests an observer whose sight varies normally from trial to trial, and who presses the wrong button once
    /// in a hundred.
    fn measure(threshold: f64, seed: u64) -> Threshold {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut staircase = Staircase::new(-0.5, 1.3);
        while !staircase.is_finished() {
            let noise = 0.08 * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0);
            let is_seen = staircase.level() + noise > threshold;
            staircase.answer((is_seen || random.u8(..DIRECTIONS) == 0) && random.f64() > 0.01);
        }
        staircase.threshold()
    }

    #[test]
    fn observers_of_known_acuity_are_measured_to_a_tenth_of_a_logmar() {
        let mut errors = Vec::from_iter((0..1000).map(|seed| {
            let acuity = -0.3 + 1.3 * seed as f64 / 1000.0;
            let Threshold::At(found) = measure(acuity, seed) else { panic!("seed {seed}") };
            (found - acuity).abs()
        }));
        errors.sort_by(f64::total_cmp);
        let beyond = errors.iter().filter(|error| **error > 0.1).count();
        println!(
            "median {:.3}, 99th percentile {:.3}, worst {:.3}; {beyond} beyond 0.1",
            errors[500], errors[990], errors[999]
        );
        assert!(errors[990] <= 0.1);
    }

    #[test]
    fn a_threshold_beyond_the_chart_is_not_given_as_a_number() {
        for seed in 0..20 {
            assert_eq!(
                [measure(-1.0, seed), measure(2.0, seed)],
                [Threshold::Below(-0.5), Threshold::Above(1.3)]
            );
        }
    }
}
