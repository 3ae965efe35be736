//! The inputs from which mutants are made.

use crate::mutation::mutate;
use fastrand::Rng;

/// How many accepted mutants are kept.
const MAX_ACCEPTED: usize = 256;

pub(crate) struct Corpus {
    pub(crate) samples: Vec<Vec<u8>>,
    /// Mutants that the parser accepted. They are mutated further, to reach bugs that need several
    /// mutations.
    accepted: Vec<Vec<u8>>,
    /// The mutants that had new coverage.
    pub(crate) discoveries: Vec<Vec<u8>>,
}

impl Corpus {
    pub(crate) fn of(samples: &[impl AsRef<[u8]>]) -> Self {
        let samples = samples.iter().map(|sample| sample.as_ref().to_vec()).collect();
        Self { samples, accepted: Vec::new(), discoveries: Vec::new() }
    }

    pub(crate) fn keep_accepted(&mut self, input: Vec<u8>, random: &mut Rng) {
        if self.accepted.len() < MAX_ACCEPTED {
            self.accepted.push(input);
        } else {
            self.accepted[random.usize(..MAX_ACCEPTED)] = input;
        }
    }

    pub(crate) fn mutant(&self, random: &mut Rng) -> Vec<u8> {
        let mut input = if !self.discoveries.is_empty() && random.u8(..4) > 0 {
            self.discoveries[random.usize(..self.discoveries.len())].clone()
        } else if random.bool() {
            self.samples[random.usize(..self.samples.len())].clone()
        } else {
            self.valid_input(random).to_vec()
        };
        for _ in 0..1 << random.u32(..3) {
            mutate(&mut input, self.valid_input(random), random);
        }
        input
    }

    /// A sample or an accepted mutant.
    fn valid_input(&self, random: &mut Rng) -> &[u8] {
        let index = random.usize(..self.samples.len() + self.accepted.len());
        self.samples.get(index).unwrap_or_else(|| &self.accepted[index - self.samples.len()])
    }
}
