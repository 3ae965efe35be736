//! The records that DIS PDUs share: simulation address, entity identifier, entity marking and
//! timestamp.

use dis_rs::model::EntityId;
use madake_module::Time;

/// The number of characters in an entity marking.
pub(crate) const MARKING_LENGTH: usize = 11;
const NANOS_PER_HOUR: i128 = 3_600_000_000_000;

/// The Simulation Address record, which identifies a simulator: its site and application numbers.
pub(crate) type SimulationAddress = [u16; 2];

/// The Entity Identifier record, which is unique within an exercise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct EntityIdentifier {
    /// The simulator that owns the entity.
    pub(crate) address: SimulationAddress,
    pub(crate) number: u16,
}

impl std::fmt::Display for EntityIdentifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { address: [site, application], number } = self;
        write!(f, "{site}:{application}:{number}")
    }
}

impl From<EntityId> for EntityIdentifier {
    fn from(EntityId { simulation_address, entity_id }: EntityId) -> Self {
        let address = [simulation_address.site_id, simulation_address.application_id];
        Self { address, number: entity_id }
    }
}

impl From<EntityIdentifier> for EntityId {
    fn from(id: EntityIdentifier) -> Self {
        let [site, application] = id.address;
        Self::new(site, application, id.number)
    }
}

/// The fields of an Entity State PDU that say what an entity is.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct EntityIdentity {
    /// The entity marking, which serves as the entity's name.
    pub(crate) marking: String,
    /// The entity kind in the Entity Type record, such as 1 for a platform.
    pub(crate) kind: u8,
    /// The domain in the Entity Type record, such as 1 for land.
    pub(crate) domain: u8,
    /// The force ID, such as 1 for friendly.
    pub(crate) force: u8,
}

/// An entity marking in printable ASCII: as much of `name` as fits before `suffix`.
pub(crate) fn marking_for(name: &str, suffix: &str) -> String {
    let ascii = |letter: char| if (' '..='~').contains(&letter) { letter } else { '?' };
    let start = name.chars().take(MARKING_LENGTH.saturating_sub(suffix.len()));
    start.chain(suffix.chars()).map(ascii).collect()
}

/// The timestamp in a PDU's header: the fraction of the hour that has passed on the sender's clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PduTimestamp(pub(crate) u32);

impl PduTimestamp {
    /// A relative timestamp. Its lowest bit is 0, which says that our clock is not synchronised with
    /// those of other simulators.
    pub(crate) fn relative(now: Time) -> Self {
        let nanos_past_hour = i128::from(now.as_nanos()).rem_euclid(NANOS_PER_HOUR);
        let units = (nanos_past_hour << 31) / NANOS_PER_HOUR;
        Self(units as u32 * 2)
    }

    /// Whether this timestamp is less than a second before `other`, so that the network must have
    /// reordered the two PDUs. A greater step back means that the sender has restarted.
    pub(crate) fn is_just_before(self, other: Self) -> bool {
        (1..u32::MAX / 3600).contains(&other.0.wrapping_sub(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timestamps_are_ordered_across_the_hour() {
        assert!(PduTimestamp(u32::MAX - 9).is_just_before(PduTimestamp(10)));
        assert!(
            !PduTimestamp(10).is_just_before(PduTimestamp(u32::MAX - 9))
                && !PduTimestamp(0).is_just_before(PduTimestamp(0))
        );
        assert!(!PduTimestamp(0).is_just_before(PduTimestamp(u32::MAX / 60)));
    }
}
