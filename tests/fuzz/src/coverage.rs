//! Coverage feedback: whether an input has taken a branch that no earlier input took, or has taken
//! one a new number of times. It reads the counters of `-C instrument-coverage`, which `.ci/fuzz` turns on.

/// The coverage of all the inputs so far.
#[derive(Default)]
pub(crate) struct Coverage {
    /// For each counter, a bit for each power of two that its count has reached in a run.
    seen: Vec<u8>,
}

impl Coverage {
    /// Adds what has run since the last call, and returns whether any of it was new. Without
    /// instrumentation nothing ever is.
    pub(crate) fn add_run(&mut self) -> bool {
        let counters = counters();
        self.seen.resize(counters.len(), 0);
        let mut is_new = false;
        for (counters, seen) in counters.chunks(CHUNK).zip(self.seen.chunks_mut(CHUNK)) {
            // Most code is never reached, and this test of a whole chunk is vectorised.
            if counters.iter().fold(0, |any, counter| any | counter.get()) == 0 {
                continue;
            }
            for (counter, seen) in counters.iter().zip(seen) {
                let Some(magnitude) = counter.take().checked_ilog2() else { continue };
                let bit = 1 << magnitude.min(u8::BITS - 1);
                is_new |= *seen & bit == 0;
                *seen |= bit;
            }
        }
        is_new
    }

    /// How many counters any input has reached.
    pub(crate) fn reached(&self) -> usize {
        self.seen.iter().filter(|bits| **bits != 0).count()
    }
}

const CHUNK: usize = 64;

#[cfg(not(fuzzing))]
fn counters() -> &'static [std::cell::Cell<u64>] {
    &[]
}

#[cfg(fuzzing)]
#[expect(unsafe_code, reason = "only LLVM's runtime knows where its counters are")]
fn counters() -> &'static [std::cell::Cell<u64>] {
    unsafe extern "C" {
        safe fn __llvm_profile_begin_counters() -> *const std::cell::Cell<u64>;
        safe fn __llvm_profile_end_counters() -> *const std::cell::Cell<u64>;
    }
    let (begin, end) = (__llvm_profile_begin_counters(), __llvm_profile_end_counters());
    // SAFETY: the two bound one static array, and `.ci/fuzz` runs a single test in each process.
    unsafe { std::slice::from_raw_parts(begin, end.offset_from_unsigned(begin)) }
}
