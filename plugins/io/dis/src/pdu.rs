//! From datagrams to what the bridge needs of them, and back.

use crate::track::{self, Track};
use crate::{kind::Kind, origin::Origin, settings::Exercise};
use bytes::BytesMut;
use dis_rs::data::model::Data;
use dis_rs::entity_state::model::{DrParameters, EntityAppearance, EntityMarking, EntityState};
use dis_rs::entity_state_update::model::EntityStateUpdate;
use dis_rs::enumerations::PduType;
use dis_rs::model::{EntityId, EntityType, Pdu, PduBody, PduHeader, VariableDatum};
use madake_module::Time;
use madake_world::Motion;

const HEADER: usize = 12;
/// Of a Dynamic Protocol PDU, and of the one datum in it.
const MAX_LENGTH: usize = 8192;
const MAX_DATUM: usize = MAX_LENGTH - 48;
const MARKING: usize = 11;
const MARKING_AT: usize = 129;
/// The variable datum that makes a Data PDU a Dynamic Protocol PDU.
const DYNAMIC_PROTOCOL: u32 = u32::from_be_bytes(*b"MADK");
const EVERYONE: u16 = 0xffff;
const FROZEN: u32 = 1 << 21;
const DEACTIVATED: u32 = 1 << 23;
/// A timestamp goes round once in so many nanoseconds.
const HOUR: i128 = 3_600_000_000_000;

/// A simulator: its site and application.
pub(crate) type Address = [u16; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id(pub(crate) Address, pub(crate) u16);

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self([site, application], entity) = self;
        write!(f, "{site}:{application}:{entity}")
    }
}

impl From<EntityId> for Id {
    fn from(EntityId { simulation_address: it, entity_id }: EntityId) -> Self {
        Self([it.site_id, it.application_id], entity_id)
    }
}

impl From<Id> for EntityId {
    fn from(Id([site, application], entity): Id) -> Self {
        Self::new(site, application, entity)
    }
}

/// What an entity is, in the standard's numbers.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Identity {
    pub(crate) marking: String,
    pub(crate) kind: u8,
    pub(crate) domain: u8,
    pub(crate) force: u8,
}

/// A fraction of an hour, on its sender's clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp(u32);

impl Stamp {
    /// Whether the network has swapped the two. Further back, the sender has started again.
    pub(crate) fn is_just_before(self, other: Self) -> bool {
        (1..u32::MAX / 3600).contains(&other.0.wrapping_sub(self.0))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub(crate) identity: Identity,
    pub(crate) track: Track,
    pub(crate) stamp: Stamp,
    /// Of the PDU.
    version: u8,
    /// As the last Entity State PDU had them. An Entity State Update PDU has none.
    dead_reckoning: DrParameters,
}

/// An Entity State Update PDU. It says nothing of what the entity is, so it only amends a [`Report`].
#[derive(Debug)]
pub(crate) struct Update {
    pub(crate) stamp: Stamp,
    version: u8,
    body: EntityStateUpdate,
}

impl Report {
    /// Whether the standard lets a minute pass before the entity's next PDU.
    pub(crate) fn has_stationary_heartbeat(&self) -> bool {
        self.version >= 7 && self.track.is_stationary()
    }

    /// None if the numbers of the update give no motion.
    pub(crate) fn updated(&self, update: Update, origin: &Origin, now: Time) -> Option<Self> {
        let Update { stamp, version, body } = update;
        let state = EntityState {
            entity_location: body.entity_location,
            entity_orientation: body.entity_orientation,
            entity_linear_velocity: body.entity_linear_velocity,
            dead_reckoning_parameters: self.dead_reckoning.clone(),
            ..EntityState::default()
        };
        let is_frozen = u32::from(&body.entity_appearance) & FROZEN != 0;
        let track = Track::of(&state, is_frozen, origin, now)?;
        Some(Self { track, stamp, version, ..self.clone() })
    }
}

/// As much of `name` as a marking holds before `suffix`, in printable ASCII.
pub(crate) fn marking_for(name: &str, suffix: &str) -> String {
    let ascii = |letter: char| if (' '..='~').contains(&letter) { letter } else { '?' };
    let start = name.chars().take(MARKING.saturating_sub(suffix.len()));
    start.chain(suffix.chars()).map(ascii).collect()
}

#[derive(Debug)]
pub(crate) enum News {
    State(Box<Report>),
    Update(Box<Update>),
    Gone(Stamp),
    Protocol(Kind),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Skip {
    OtherVersion,
    OtherExercise,
    OtherType,
    Malformed,
}

impl Exercise {
    pub(crate) fn read(&self, mut datagram: &[u8], now: Time) -> Vec<Result<(Id, News), Skip>> {
        let mut all = Vec::new();
        loop {
            let Some(pdu) = take_pdu(&mut datagram) else {
                all.push(Err(Skip::Malformed));
                return all;
            };
            all.push(self.decode(pdu, now));
            // Version 7 pads between PDUs, and none starts with a zero.
            datagram = &datagram[datagram.iter().take_while(|byte| **byte == 0).count()..];
            if datagram.is_empty() {
                return all;
            }
        }
    }

    fn decode(&self, pdu: &[u8], now: Time) -> Result<(Id, News), Skip> {
        match (pdu[0], pdu[1], pdu[2].into()) {
            (..6, ..) => return Err(Skip::OtherVersion),
            (_, exercise, _) if exercise != self.number => return Err(Skip::OtherExercise),
            (.., PduType::EntityState | PduType::EntityStateUpdate | PduType::Data) => {}
            _ => return Err(Skip::OtherType),
        }
        // The library would read what follows the body as further PDUs, of any type.
        let pdu = length_of_body(pdu).and_then(|it| pdu.get(..it)).ok_or(Skip::Malformed)?;
        let parsed = dis_rs::parse(pdu).ok().and_then(|pdus| pdus.into_iter().next());
        let Pdu { header, body } = parsed.ok_or(Skip::Malformed)?;
        let version = pdu[0];
        let stamp = Stamp(header.timestamp.into());
        match body {
            PduBody::EntityState(state) => {
                // The library drops the punctuation at the end of a marking.
                let marking = String::from_utf8_lossy(&pdu[MARKING_AT..][..MARKING]);
                let news = self.news(&state, &marking, version, stamp, now);
                Ok((state.entity_id.into(), news.ok_or(Skip::Malformed)?))
            }
            PduBody::EntityStateUpdate(body) => {
                let id = body.entity_id.into();
                if u32::from(&body.entity_appearance) & DEACTIVATED != 0 {
                    return Ok((id, News::Gone(stamp)));
                }
                Ok((id, News::Update(Box::new(Update { stamp, version, body }))))
            }
            PduBody::Data(data) => {
                let mut datums = data.variable_datum_records.iter();
                let ours = datums.find(|it| u32::from(it.datum_id) == DYNAMIC_PROTOCOL);
                let value = &ours.ok_or(Skip::OtherType)?.datum_value;
                if value.len() > MAX_DATUM {
                    return Err(Skip::Malformed);
                }
                Ok((data.originating_id.into(), News::Protocol(Kind::decode(value)?)))
            }
            _ => Err(Skip::OtherType),
        }
    }

    fn news(
        &self,
        state: &EntityState,
        marking: &str,
        version: u8,
        stamp: Stamp,
        now: Time,
    ) -> Option<News> {
        let appearance = u32::from(&state.entity_appearance);
        if appearance & DEACTIVATED != 0 {
            return Some(News::Gone(stamp));
        }
        let track = Track::of(state, appearance & FROZEN != 0, &self.origin, now)?;
        let marking = marking.split(char::is_control).next()?.trim();
        let identity = Identity {
            marking: if marking.is_empty() {
                Id::from(state.entity_id).to_string()
            } else {
                marking.into()
            },
            kind: state.entity_type.kind.into(),
            domain: state.entity_type.domain.into(),
            force: state.force_id.into(),
        };
        let dead_reckoning = state.dead_reckoning_parameters.clone();
        Some(News::State(Box::new(Report { identity, track, stamp, version, dead_reckoning })))
    }

    /// `motion` is a [`track::tangent`].
    pub(crate) fn state(
        &self,
        id: Id,
        identity: &Identity,
        motion: &Motion,
        is_last: bool,
    ) -> BytesMut {
        // The library would pad it with spaces, and the standard asks for zeros.
        let marking = format!("{:\0<MARKING$}", marking_for(&identity.marking, ""));
        let (kind, domain) = (identity.kind.into(), identity.domain.into());
        let entity_type = EntityType { kind, domain, ..EntityType::default() };
        let state = EntityState {
            entity_id: id.into(),
            force_id: identity.force.into(),
            entity_type,
            alternative_entity_type: entity_type,
            entity_appearance: EntityAppearance::Unspecified(
                (u32::from(is_last) * DEACTIVATED).to_be_bytes(),
            ),
            entity_marking: EntityMarking::new_ascii(marking),
            ..track::report(motion, &self.origin)
        };
        self.encode(PduBody::EntityState(state), motion.since)
    }

    /// None if the kind's URLs and config do not fit.
    pub(crate) fn protocol(&self, id: Id, kind: &Kind, now: Time) -> Option<BytesMut> {
        let value = kind.encode();
        (value.len() <= MAX_DATUM).then(|| self.data(id, value, now))
    }

    fn data(&self, id: Id, value: Vec<u8>, now: Time) -> BytesMut {
        let data = Data {
            originating_id: id.into(),
            receiving_id: Id([EVERYONE; 2], EVERYONE).into(),
            variable_datum_records: vec![VariableDatum::new(DYNAMIC_PROTOCOL.into(), value)],
            ..Data::default()
        };
        self.encode(PduBody::Data(data), now)
    }

    fn encode(&self, body: PduBody, now: Time) -> BytesMut {
        // Its last bit, which is 0, says that our clock is nobody else's.
        let stamp = ((i128::from(now.as_nanos()).rem_euclid(HOUR) << 31) / HOUR) as u32 * 2;
        let header = PduHeader::new(self.version.into(), self.number, PduType::Other);
        let pdu = Pdu::finalize_from_parts(header, body, stamp.into());
        let mut bytes = BytesMut::with_capacity(pdu.pdu_length().into());
        pdu.serialize(&mut bytes).expect("there is room");
        bytes
    }
}

/// Of an Entity State, Entity State Update or Data PDU, by its own counts of records.
fn length_of_body(pdu: &[u8]) -> Option<usize> {
    if pdu[2] == u8::from(PduType::EntityState) {
        return Some(144 + 16 * usize::from(*pdu.get(19)?));
    }
    if pdu[2] == u8::from(PduType::EntityStateUpdate) {
        return Some(72 + 16 * usize::from(*pdu.get(19)?));
    }
    let number = |at: usize| Some(u32::from_be_bytes(*pdu.get(at..)?.first_chunk()?) as usize);
    let after_fixed = 40 + 8 * number(32)?.min(pdu.len());
    (0..number(36)?)
        .try_fold(after_fixed, |at, _| Some(at + 8 + (number(at + 4)? / 8).next_multiple_of(8)))
}

/// One that gives no length, as some libraries' do, is taken to be the last.
fn take_pdu<'a>(datagram: &mut &'a [u8]) -> Option<&'a [u8]> {
    let header = datagram.first_chunk::<HEADER>().filter(|header| (1..=7).contains(&header[0]))?;
    match u16::from_be_bytes([header[8], header[9]]).into() {
        0 => datagram.split_off(..datagram.len()),
        1..HEADER => None,
        length => datagram.split_off(..length),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_world::bundles::{Pin, Reference};

    const ID: Id = Id([1, 2], 3);

    fn exercise(version: u8, number: u8) -> Exercise {
        Exercise { version, number, origin: Origin::at(1.0, 2.0, 3.0) }
    }

    fn state(version: u8, number: u8, marking: &str) -> Vec<u8> {
        let identity = Identity { marking: marking.into(), ..Identity::default() };
        exercise(version, number).state(ID, &identity, &Motion::default(), false).into()
    }

    /// The Entity State Update PDU that says what it can of an Entity State PDU.
    fn update_like(state: &[u8]) -> Vec<u8> {
        let mut pdu = [&state[..20], &state[36..88]].concat();
        pdu[2] = PduType::EntityStateUpdate.into();
        pdu[8..10].copy_from_slice(&72_u16.to_be_bytes());
        pdu
    }

    fn protocol(name: &str, config: &str) -> Option<Vec<u8>> {
        let pin =
            Pin { name: name.into(), url: "http://example.org/a.bar".into(), digest: [7; 32] };
        let module = Reference { name: name.into(), pins: vec![pin].into() };
        exercise(7, 1)
            .protocol(ID, &Kind { module, config: config.into() }, Time::default())
            .map(Into::into)
    }

    fn read(datagram: &[u8]) -> Vec<Result<String, Skip>> {
        let summary = |(_, news)| match news {
            News::State(report) => report.identity.marking,
            News::Protocol(kind) => format!("{} {}", kind.module.name, kind.config),
            News::Update(_) => "update".into(),
            News::Gone(_) => "gone".into(),
        };
        exercise(7, 1)
            .read(datagram, Time::default())
            .into_iter()
            .map(|it| it.map(summary))
            .collect()
    }

    #[test]
    fn every_pdu_of_a_datagram_is_read_whatever_comes_before_it() {
        let fire = [&[7, 1, 2, 2, 0, 0, 0, 0, 0, 13][..], &[9; 3], &[0; 3]].concat();
        let mut nowhere = state(7, 1, "nan");
        nowhere[48..56].copy_from_slice(&f64::NAN.to_be_bytes());
        let pdus = [
            (fire, Err(Skip::OtherType)),
            (state(6, 1, "Unterkiefer links"), Ok("Unterkiefer")),
            (state(7, 1, "T-72 (A)"), Ok("T-72 (A)")),
            (update_like(&state(7, 1, "a")), Ok("update")),
            (state(7, 2, "b"), Err(Skip::OtherExercise)),
            (state(5, 1, "c"), Err(Skip::OtherVersion)),
            (nowhere, Err(Skip::Malformed)),
            (protocol("acme/drone", r#"{"a":1}"#).unwrap(), Ok(r#"acme/drone {"a":1}"#)),
            (protocol("madake/viewer", "{}").unwrap(), Err(Skip::Malformed)),
            (state(7, 1, ""), Ok("1:2:3")),
            (state(7, 1, "cut")[..100].into(), Err(Skip::Malformed)),
        ];
        let datagram = Vec::from_iter(pdus.iter().flat_map(|(bytes, _)| bytes.clone()));
        assert_eq!(read(&datagram), pdus.map(|(_, it)| it.map(String::from)));
    }

    #[test]
    fn a_dynamic_protocol_pdu_has_one_limit_in_both_directions() {
        let sent = |length: usize| protocol("a/b", &format!(r#"{{"a":"{}"}}"#, "x".repeat(length)));
        let bits = u32::from_be_bytes(*sent(0).unwrap()[44..].first_chunk().unwrap());
        let room = MAX_DATUM - bits as usize / 8;
        let longest = sent(room).unwrap();
        assert_eq!((longest.len(), sent(room + 1)), (MAX_LENGTH, None));
        assert!(read(&longest)[0].is_ok());

        let padded = [&longest[48..], b" "].concat();
        assert_eq!(read(&exercise(7, 1).data(ID, padded, Time::default())), [Err(Skip::Malformed)]);
    }

    #[test]
    fn a_datum_of_a_later_format_is_another_version_whatever_it_holds() {
        let pdu = exercise(7, 1).data(ID, br#"{"format":2,"bundles":7}"#.to_vec(), Time::default());
        assert_eq!(read(&pdu), [Err(Skip::OtherVersion)]);
    }

    #[test]
    fn a_damaged_datagram_gives_only_valid_motions_and_kinds() {
        let (exercise, now) = (exercise(7, 1), Time::default());
        let rates = [1.0, 2.0, 3.0];
        let motion =
            Motion { velocity: rates, acceleration: rates, spin: rates, ..Motion::default() };
        let straight = Vec::from(exercise.state(ID, &Identity::default(), &motion, false));
        let mut curved = straight.clone();
        // Dead reckoning in the body's axes.
        curved[88] = 8;
        let both = [protocol("acme/drone", r#"{"a":[1]}"#).unwrap(), state(6, 1, "a")].concat();
        let Ok((_, News::State(known))) = exercise.read(&straight, now).remove(0) else { panic!() };
        madake_fuzz::bytes(&[update_like(&straight), straight, curved, both], 5000, |datagram| {
            let all = exercise.read(datagram, now);
            let is_sound = all.iter().all(Result::is_ok);
            for (_, news) in all.into_iter().flatten() {
                match news {
                    News::State(report) => {
                        let Report { identity: Identity { marking, .. }, track, .. } = &*report;
                        assert!(!marking.is_empty() && !marking.contains(char::is_control));
                        assert!(track.is_curved || track.motion(now).is_valid());
                        let later = now + std::time::Duration::from_secs(12);
                        assert!(
                            [now, later].iter().all(|it| track.motion(*it).at(later).is_valid())
                        );
                    }
                    News::Protocol(Kind { module, config }) => {
                        assert!(module.name == module.pins[0].name && config.starts_with('{'));
                    }
                    News::Update(update) => {
                        let report = known.updated(*update, &exercise.origin, now);
                        assert!(report.is_none_or(|it| it.track.motion(now).is_valid()));
                    }
                    News::Gone(_) => {}
                }
            }
            is_sound
        });
    }

    #[test]
    fn whatever_the_damage_each_datagram_counts_for_something() {
        for whole in [state(7, 1, "é"), state(6, 1, "a"), protocol("acme/drone", "{}").unwrap()] {
            for (place, byte) in
                (0..whole.len()).flat_map(|it| [0, 1, 0x7f, 0xff].map(|byte| (it, byte)))
            {
                let mut damaged = whole.clone();
                damaged[place] = byte;
                assert!(!read(&damaged).is_empty());
                assert_eq!(read(&whole[..place]), [Err(Skip::Malformed)]);
            }
        }
    }

    #[test]
    fn what_follows_a_body_within_its_pdu_is_never_parsed() {
        let state = state(7, 1, "a");
        for whole in [update_like(&state), state, protocol("acme/drone", "{}").unwrap()] {
            assert_eq!(length_of_body(&[&whole[..], &whole].concat()), Some(whole.len()));
        }
    }

    #[test]
    fn stamps_are_ordered_across_the_hour() {
        assert!(Stamp(u32::MAX - 9).is_just_before(Stamp(10)));
        assert!(
            !Stamp(10).is_just_before(Stamp(u32::MAX - 9)) && !Stamp(0).is_just_before(Stamp(0))
        );
        assert!(!Stamp(0).is_just_before(Stamp(u32::MAX / 60)));
    }
}
