//! The records that DIS and the RPR FOM share: simulation address, entity identifier, entity marking and
//! timestamp.

use madake_module::Time;

/// The number of characters in an entity marking.
pub const MARKING_LENGTH: usize = 11;
/// The entity kind "life form" in the Entity Type record.
pub const LIFE_FORM: u8 = 3;
/// The domain "land" in the Entity Type record.
pub(crate) const LAND: u8 = 1;
const NANOS_PER_HOUR: i128 = 3_600_000_000_000;

/// The Simulation Address record, which identifies a simulator: its site and application numbers.
pub type SimulationAddress = [u16; 2];

/// The Entity Identifier record, which is unique within an exercise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntityIdentifier {
    /// The simulator that owns the entity.
    pub address: SimulationAddress,
    /// The entity's number in that simulator.
    pub number: u16,
}

impl std::fmt::Display for EntityIdentifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { address: [site, application], number } = self;
        write!(f, "{site}:{application}:{number}")
    }
}

/// What an entity is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EntityIdentity {
    /// The entity marking, which serves as the entity's name.
    pub marking: String,
    /// The entity kind in the Entity Type record, such as 1 for a platform.
    pub kind: u8,
    /// The domain in the Entity Type record, such as 1 for land.
    pub domain: u8,
    /// The force ID, such as 1 for friendly.
    pub force: u8,
}

impl EntityIdentity {
    /// The marking in ASCII, padded with zeros.
    pub fn marking_bytes(&self) -> [u8; MARKING_LENGTH] {
        let marking = marking_for(&self.marking, "");
        std::array::from_fn(|index| marking.as_bytes().get(index).copied().unwrap_or(0))
    }
}

/// The text of a received marking, up to its padding. None if it is blank.
pub fn read_marking(bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes);
    let marking = text.split(char::is_control).next()?.trim();
    (!marking.is_empty()).then(|| marking.into())
}

/// An entity marking in printable ASCII: as much of `name` as fits before `suffix`.
pub(crate) fn marking_for(name: &str, suffix: &str) -> String {
    let ascii = |letter: char| if (' '..='~').contains(&letter) { letter } else { '?' };
    let start = name.chars().take(MARKING_LENGTH.saturating_sub(suffix.len()));
    start.chain(suffix.chars()).map(ascii).collect()
}

/// A DIS timestamp: the fraction of the hour that has passed on the sender's clock.
#[derive(Clone, Copy, Debug)]
pub struct Timestamp(pub u32);

impl Timestamp {
    /// A relative timestamp. Its lowest bit is 0, which says that our clock is not synchronised with
    /// those of other simulators.
    pub fn relative(now: Time) -> Self {
        let nanos_past_hour = i128::from(now.as_nanos()).rem_euclid(NANOS_PER_HOUR);
        let units = (nanos_past_hour << 31) / NANOS_PER_HOUR;
        Self(units as u32 * 2)
    }

    /// Whether this timestamp is less than a second before `other`, so that the network must have
    /// reordered the two messages. A greater step back means that the sender has restarted.
    pub fn is_just_before(self, other: Self) -> bool {
        (1..u32::MAX / 3600).contains(&other.0.wrapping_sub(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timestamps_are_ordered_across_the_hour() {
        assert!(Timestamp(u32::MAX - 9).is_just_before(Timestamp(10)));
        assert!(
            !Timestamp(10).is_just_before(Timestamp(u32::MAX - 9))
                && !Timestamp(0).is_just_before(Timestamp(0))
        );
        assert!(!Timestamp(0).is_just_before(Timestamp(u32::MAX / 60)));
    }
}
