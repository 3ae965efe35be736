//! Waiting for a condition, and never for a fixed time.

use std::time::{Duration, Instant};

/// How long anything may take before a test gives up on it. Nothing waits this long to pass.
pub(crate) const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

/// Calls `ask` until it returns a value. Panics after [`WAIT_TIMEOUT`], naming the condition `what`.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(began.elapsed() < WAIT_TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
