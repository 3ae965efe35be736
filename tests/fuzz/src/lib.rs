//! Test helpers for wire and file formats: a seeded mutation fuzzer for parsers, and golden-file
//! checks for encodings that must never change.
//!
//! A fuzz test tries a fixed number of inputs from a fixed seed. If `MADAKE_FUZZ_SECONDS` is set,
//! the test runs for that long instead. `MADAKE_FUZZ_SEED` chooses another seed. In the build
//! of `.ci/fuzz`, coverage guides the choice of inputs.

mod corpus;
mod coverage;
mod mutation;
mod pinning;

pub use pinning::{pin, pin_serialised};

use corpus::Corpus;
use coverage::Coverage;
use fastrand::Rng;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

/// The most memory, in bytes, that a parser may hold at once for one input.
const MAX_MEMORY: u64 = 256 << 20;

fn number_from_env(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("give a whole number"))
}

/// Fuzzes a parser of bytes. Calls `accepts` with each sample, and then with `attempts` mutated
/// copies. `accepts` returns whether the parser accepted the input.
///
/// # Panics
///
/// If the parser refuses a sample, refuses no mutant at all, panics, or uses too much memory. The
/// panic message shows the input at fault.
pub fn bytes(samples: &[impl AsRef<[u8]>], attempts: u64, mut accepts: impl FnMut(&[u8]) -> bool) {
    let mut corpus = Corpus::of(samples);
    let mut coverage = Coverage::default();
    for sample in &corpus.samples {
        assert!(accepts(sample), "the sample \"{}\" is refused", sample.escape_ascii());
    }
    coverage.add_run();
    let reached_by_samples = coverage.reached();
    let mut random = Rng::with_seed(number_from_env("MADAKE_FUZZ_SEED").unwrap_or(1));
    let seconds = number_from_env("MADAKE_FUZZ_SECONDS");
    let began = Instant::now();
    let mut tried = 0;
    let mut refused = 0;
    while seconds.map_or(tried < attempts, |seconds| began.elapsed().as_secs() < seconds) {
        let input = corpus.mutant(&mut random);
        let is_accepted = run_one(&input, &mut accepts);
        tried += 1;
        refused += u64::from(!is_accepted);
        if coverage.add_run() {
            corpus.discoveries.push(input);
        } else if is_accepted {
            corpus.keep_accepted(input, &mut random);
        }
    }
    println!("{tried} inputs, of which {refused} were refused");
    if cfg!(fuzzing) {
        let gained = coverage.reached() - reached_by_samples;
        println!(
            "{} inputs had new coverage, with {gained} more counters",
            corpus.discoveries.len()
        );
    }
    assert!(refused > 0, "no damage is refused");
}

/// Fuzzes a parser of text, as [`bytes`] does. Invalid UTF-8 in a mutant becomes replacement
/// characters.
pub fn text(samples: &[impl AsRef<str>], attempts: u64, mut accepts: impl FnMut(&str) -> bool) {
    let samples = Vec::from_iter(samples.iter().map(|sample| sample.as_ref()));
    bytes(&samples, attempts, |input| accepts(&String::from_utf8_lossy(input)));
}

/// Runs the parser on one input and returns its verdict. Panics, showing the input, if the parser
/// panics or exceeds [`MAX_MEMORY`].
fn run_one(input: &[u8], accepts: &mut impl FnMut(&[u8]) -> bool) -> bool {
    let mut outcome = None;
    let memory = allocation_counter::measure(|| {
        outcome = catch_unwind(AssertUnwindSafe(|| accepts(input))).ok();
    });
    let peak = memory.bytes_max;
    let shown = input.escape_ascii();
    assert!(peak <= MAX_MEMORY, "{peak} bytes of memory for \"{shown}\"");
    outcome.unwrap_or_else(|| panic!("a panic for \"{shown}\""))
}

#[cfg(test)]
mod tests {
    #[test]
    #[should_panic = "a panic for"]
    fn a_slice_inside_a_character_is_found() {
        super::text(&["key=value"], 10_000, |text| text.len() > 3 && &text[..3] == "key");
    }

    #[test]
    #[should_panic = "bytes of memory for"]
    fn an_unchecked_length_field_is_found() {
        super::bytes(&[[1, 0, 0, 0, 7]], 10_000, |input| {
            let length = input.first_chunk().map_or(0, |length| u32::from_le_bytes(*length));
            std::hint::black_box(Vec::<u8>::with_capacity(length as usize >> 2));
            length > 0
        });
    }
}
