//! Rate limiting for log lines that a stranger could trigger with every packet.

/// Counts the occurrences of one event, and lets the 1st, 2nd, 4th, 8th and so on be logged.
#[derive(Default)]
pub struct LogThrottle {
    count: u64,
}

impl LogThrottle {
    /// Counts one occurrence. Returns the total so far if this occurrence should be logged.
    pub fn count(&mut self) -> Option<u64> {
        self.count += 1;
        self.count.is_power_of_two().then_some(self.count)
    }
}
