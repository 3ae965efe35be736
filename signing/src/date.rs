//! Wall-clock times, for the expiry of grants and revocation lists.

use serde::{Deserialize, Serialize};
use std::time::{Duration, UNIX_EPOCH};
use std::{fmt, str::FromStr};

/// The last second of the year 9999, which is the latest time that RFC 3339 can write.
const MAX_UNIX_SECONDS: u64 = 253_402_300_799;

/// A wall-clock time, in whole seconds since the Unix epoch. Its text form is that of RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Date(u64);

impl Date {
    /// The current time, by the system's clock.
    pub(crate) fn now() -> Self {
        Self::after(Duration::ZERO)
    }

    /// The time `duration` from now.
    pub fn after(duration: Duration) -> Self {
        Self(
            UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .saturating_add(duration)
                .as_secs()
                .min(MAX_UNIX_SECONDS),
        )
    }

    /// Whether this time is now or in the past, by the system's clock.
    pub fn has_passed(self) -> bool {
        self <= Self::now()
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(self.0)).fmt(f)
    }
}

/// Parses an RFC 3339 time, a day such as `2030-01-31`, or a duration from now such as `90d`.
impl FromStr for Date {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let day = || Self::try_from(format!("{text}T00:00:00Z"));
        let from_now = |_| humantime::parse_duration(text).map(Self::after);
        let date = Self::try_from(text.to_owned()).or_else(|_| day()).or_else(from_now);
        date.or(Err("write a day such as 2030-01-31, or a time from now such as 90d"))
    }
}

impl TryFrom<String> for Date {
    type Error = humantime::TimestampError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(
            humantime::parse_rfc3339(&text)?
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_secs(),
        ))
    }
}

impl From<Date> for String {
    fn from(date: Date) -> Self {
        date.to_string()
    }
}
