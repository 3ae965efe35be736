//! A sliding anti-replay window over a sender's packet counters.

/// Records which of a sender's last `64 * WORDS` or so counters have been seen. Older counters
/// count as seen.
pub struct ReplayWindow<const WORDS: usize = 16> {
    /// A ring of bitmaps: the 64 counters from `64 * n` are in the word `n % WORDS`.
    seen: [u64; WORDS],
    newest: u64,
    floor: u64,
}

impl<const WORDS: usize> Default for ReplayWindow<WORDS> {
    fn default() -> Self {
        Self::starting_at(0)
    }
}

impl<const WORDS: usize> ReplayWindow<WORDS> {
    /// An empty window in which the counters below `floor` count as seen.
    pub fn starting_at(floor: u64) -> Self {
        Self { seen: [0; WORDS], newest: 0, floor }
    }

    /// Marks `counter` as seen, and returns whether it was new. Call this only for authenticated
    /// packets, since a forged counter would move the window.
    pub fn admit(&mut self, counter: u64) -> bool {
        let (word, bit, words) = (counter / 64, 1 << (counter % 64), WORDS as u64);
        let newest_word = self.newest / 64;
        if counter < self.floor || word + words <= newest_word {
            return false;
        }
        for reused in (newest_word + 1..=word).take(WORDS) {
            self.seen[(reused % words) as usize] = 0;
        }
        self.newest = self.newest.max(counter);
        let seen = &mut self.seen[(word % words) as usize];
        let is_new = *seen & bit == 0;
        *seen |= bit;
        is_new
    }

    /// Whether `counter` is the greatest so far. Only such a packet shows where its sender is now:
    /// an outsider may have captured an older packet and sent it from elsewhere.
    pub fn is_newest(&self, counter: u64) -> bool {
        counter == self.newest
    }

    /// The greatest counter that has been admitted.
    pub fn newest(&self) -> u64 {
        self.newest
    }

    /// Treats every counter below `counter` as seen.
    pub fn refuse_before(&mut self, counter: u64) {
        self.floor = counter;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_is_admitted_once_however_far_the_window_has_moved() {
        let mut window = ReplayWindow::<64>::default();
        for counter in [5, 3, 4000, 4, 4096 + 5, 100_000, 99_000, u64::MAX] {
            assert!(window.admit(counter), "{counter}");
            assert!(!window.admit(counter), "{counter} again");
        }
        assert!(!window.admit(5) && !window.admit(6));
    }
}
