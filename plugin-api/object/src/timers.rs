//! An object's timers, as a session and [`Pair`](crate::Pair) both keep them.

use crate::{Result, Time};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// How many timers an object may have set at once.
pub const MAX_TIMERS: usize = 256;

/// One of an object's timers. Number them as you like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timer(pub u32);

/// The timers that one copy of an object has set. They are taken one at a time, since each one that
/// fires may cancel or postpone the others.
#[derive(Default)]
pub struct Timers(SmallVec<[(Time, Timer); 2]>);

impl Timers {
    /// Has `timer` fire at `time`, in place of any time set before. `None` cancels it.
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

    /// How many are set.
    #[inline]
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// When the earliest is due.
    #[inline]
    pub fn next_time(&self) -> Option<Time> {
        self.0.iter().map(|(time, _)| *time).min()
    }

    /// Takes the earliest timer, if it is due by `now`. Of two at one time, the lower number goes first.
    #[inline]
    pub fn pop_due(&mut self, now: Time) -> Option<Timer> {
        let (index, (time, _)) = self.0.iter().enumerate().min_by_key(|(_, entry)| **entry)?;
        if *time <= now { Some(self.0.swap_remove(index).1) } else { None }
    }
}
