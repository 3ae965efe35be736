//! For the tests of formats: seeded damage, and bytes that must never change.
//!
//! A test makes a fixed number of attempts from a fixed seed. With `MADAKE_FUZZ_SECONDS` it goes on
//! for that long instead, from the seed `MADAKE_FUZZ_SEED`.

mod damage;
mod pinning;

pub use pinning::{pin, pin_serialised};

use fastrand::Rng;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

/// What one input may have its reader hold at once.
const MAX_MEMORY: u64 = 256 << 20;
/// Inputs that were accepted are damaged further, so that faults which need several changes are met.
const MAX_SURVIVORS: usize = 256;

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("give a whole number"))
}

/// Gives `accepts` each sample, and then damaged copies of them.
///
/// # Panics
///
/// If it refuses a sample or no damage, panics, or takes too much memory. The message has the input.
pub fn bytes(samples: &[impl AsRef<[u8]>], attempts: u64, mut accepts: impl FnMut(&[u8]) -> bool) {
    let mut pool = Vec::from_iter(samples.iter().map(|sample| sample.as_ref().to_vec()));
    for sample in &pool {
        assert!(accepts(sample), "the sample \"{}\" is refused", sample.escape_ascii());
    }
    let mut random = Rng::with_seed(variable("MADAKE_FUZZ_SEED").unwrap_or(1));
    let (began, seconds) = (Instant::now(), variable("MADAKE_FUZZ_SECONDS"));
    let (mut made, mut refused) = (0, 0);
    while seconds.map_or(made < attempts, |seconds| began.elapsed().as_secs() < seconds) {
        let choice = if random.bool() { samples.len() } else { pool.len() };
        let mut input = pool[random.usize(..choice)].clone();
        for _ in 0..1 << random.u32(..3) {
            damage::apply(&mut input, &pool[random.usize(..pool.len())], &mut random);
        }
        made += 1;
        if !attempt(&input, &mut accepts) {
            refused += 1;
        } else if pool.len() < samples.len() + MAX_SURVIVORS {
            pool.push(input);
        } else {
            pool[samples.len() + random.usize(..MAX_SURVIVORS)] = input;
        }
    }
    println!("{made} inputs, of which {refused} were refused");
    assert!(refused > 0, "no damage is refused");
}

/// Likewise, for a parser of text. Bytes that are no UTF-8 become replacement characters.
pub fn text(samples: &[impl AsRef<str>], attempts: u64, mut accepts: impl FnMut(&str) -> bool) {
    let samples = Vec::from_iter(samples.iter().map(|sample| sample.as_ref()));
    bytes(&samples, attempts, |input| accepts(&String::from_utf8_lossy(input)));
}

fn attempt(input: &[u8], accepts: &mut impl FnMut(&[u8]) -> bool) -> bool {
    let mut outcome = None;
    let memory = allocation_counter::measure(|| {
        outcome = catch_unwind(AssertUnwindSafe(|| accepts(input))).ok();
    });
    let (peak, shown) = (memory.bytes_max, input.escape_ascii());
    assert!(peak <= MAX_MEMORY, "{peak} bytes of memory for \"{shown}\"");
    outcome.unwrap_or_else(|| panic!("a panic for \"{shown}\""))
}

#[cfg(test)]
mod tests {
    #[test]
    #[should_panic = "a panic for"]
    fn a_slice_inside_a_character_is_found() {
        super::text(&["key=value"], 10_000, |it| it.len() > 3 && &it[..3] == "key");
    }

    #[test]
    #[should_panic = "bytes of memory for"]
    fn a_length_that_is_believed_is_found() {
        super::bytes(&[[1, 0, 0, 0, 7]], 10_000, |it| {
            let length = it.first_chunk().map_or(0, |length| u32::from_le_bytes(*length));
            std::hint::black_box(Vec::<u8>::with_capacity(length as usize >> 2));
            length > 0
        });
    }
}
