//! An object's one-shot timers, and the timer queue that both a session and [`Pair`](crate::Pair)
//! use.

use crate::{Result, Time};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The most timers that an object may have set at once.
pub const MAX_TIMERS: usize = 256;

/// Identifies one of an object's timers. Authors choose the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timer(pub u32);

/// The pending timers of one copy of an object. Due timers are popped one at a time, because each
/// timer that fires may cancel or postpone the others.
#[derive(Default)]
pub struct Timers(SmallVec<[(Time, Timer); 2]>);

impl Timers {
    /// Sets `timer` to fire at `time`, replacing any time set before. `None` cancels the timer.
    /// Fails if [`MAX_TIMERS`] other timers are set.
    #[inline]
    pub fn set(&mut self, timer: Timer, time: Option<Time>) -> Result<()> {
        self.0.retain(|(_, other)| *other != timer);
        let Some(time) = time else { return Ok(()) };
        if self.0.len() >= MAX_TIMERS {
            return Err(format!("an object may have {MAX_TIMERS} timers").into());
        }
        self.0.push((time, timer));
        Ok(())
    }

    /// The number of pending timers.
    #[inline]
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The time at which the earliest timer is due.
    #[inline]
    pub fn next_time(&self) -> Option<Time> {
        self.0.iter().map(|(time, _)| *time).min()
    }

    /// Removes and returns the earliest timer, if it is due by `now`. Of two timers due at the same
    /// time, the lower number comes first.
    #[inline]
    pub fn pop_due(&mut self, now: Time) -> Option<Timer> {
        let (index, (time, _)) = self.0.iter().enumerate().min_by_key(|(_, entry)| **entry)?;
        if *time <= now { Some(self.0.swap_remove(index).1) } else { None }
    }
}
