//! Decodes and encodes the DIS PDUs that the bridge uses: Entity State, Entity State Update, and
//! the Data PDU that serves as the Dynamic Protocol PDU.

use bytes::BytesMut;
use dis_rs::data::model::Data;
use dis_rs::entity_state::model::{DrParameters, EntityAppearance, EntityMarking, EntityState};
use dis_rs::entity_state_update::model::EntityStateUpdate;
use dis_rs::enumerations::PduType;
use dis_rs::model::{
    EntityId, EntityType, Location, Orientation, Pdu, PduBody, PduHeader, VariableDatum, VectorF32,
};
use madake_entities::{
    DatumError, DeadReckoningAlgorithm, DeadReckoningModel, EntityIdentifier, EntityIdentity,
    EntityModule, EntityUpdate, GeodeticOrigin, MARKING_LENGTH, Spatial, Timestamp, UpdateKind,
    read_marking,
};
use madake_module::Time;

const HEADER_SIZE: usize = 12;
/// The offset of the marking's characters in an Entity State PDU.
const MARKING_OFFSET: usize = 129;
/// The ID of the variable datum that makes a Data PDU a Dynamic Protocol PDU.
const DYNAMIC_PROTOCOL_DATUM_ID: u32 = u32::from_be_bytes(*b"MADK");
/// As a site, application or entity number, this value addresses all of them.
const ALL_ENTITIES: u16 = 0xffff;
const APPEARANCE_FROZEN: u32 = 1 << 21;
const APPEARANCE_DEACTIVATED: u32 = 1 << 23;

/// The parameters of an exercise, with which PDUs are decoded and encoded.
pub(crate) struct Exercise {
    /// The protocol version of the PDUs that we send. Versions 6 and 7 are both decoded.
    pub(crate) version: u8,
    /// The exercise ID. PDUs of other exercises are skipped.
    pub(crate) number: u8,
    pub(crate) origin: GeodeticOrigin,
}

/// A remote entity's last reported state: its latest Entity State PDU, with later Update PDUs applied.
#[derive(Clone, Debug)]
pub(crate) struct EntityReport {
    pub(crate) identity: EntityIdentity,
    pub(crate) dr_model: DeadReckoningModel,
    pub(crate) timestamp: Timestamp,
    /// The protocol version of the latest PDU.
    version: u8,
    /// The last Entity State PDU's spatial state, for its dead reckoning parameters. An Entity State Update
    /// PDU carries none.
    spatial: Spatial,
}

/// An Entity State Update PDU. It does not say what the entity is, so it can only amend an
/// [`EntityReport`].
#[derive(Debug)]
pub(crate) struct StateUpdate {
    timestamp: Timestamp,
    version: u8,
    body: EntityStateUpdate,
}

impl EntityReport {
    /// Whether the standard lets a minute pass before the entity's next PDU, as version 7 does for
    /// a stationary entity.
    pub(crate) fn has_stationary_heartbeat(&self) -> bool {
        self.version >= 7 && self.dr_model.is_stationary()
    }

    /// This report, amended by `update`. None if the update's numbers give no valid motion.
    pub(crate) fn updated(
        &self,
        update: StateUpdate,
        origin: &GeodeticOrigin,
        now: Time,
    ) -> Option<Self> {
        let StateUpdate { timestamp, version, body } = update;
        let spatial = Spatial {
            is_frozen: u32::from(&body.entity_appearance) & APPEARANCE_FROZEN != 0,
            location: location_of(body.entity_location),
            orientation: angles_of(body.entity_orientation),
            velocity: components_of(body.entity_linear_velocity),
            ..self.spatial
        };
        let dr_model = DeadReckoningModel::new(&spatial, origin, now)?;
        Some(Self { dr_model, timestamp, version, ..self.clone() })
    }
}

/// What a received PDU says about its entity.
#[derive(Debug)]
pub(crate) enum ReceivedPdu {
    EntityState(Box<EntityReport>),
    EntityStateUpdate(Box<StateUpdate>),
    /// An Entity State or Entity State Update PDU whose appearance says that the entity is
    /// deactivated.
    Deactivation(Timestamp),
    DynamicProtocol(EntityModule),
}

/// Why a received PDU is skipped. Each reason has a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SkipReason {
    OtherVersion,
    OtherExercise,
    OtherType,
    Malformed,
}

impl From<DatumError> for SkipReason {
    fn from(error: DatumError) -> Self {
        match error {
            DatumError::OtherFormat => Self::OtherVersion,
            DatumError::Malformed => Self::Malformed,
        }
    }
}

impl Exercise {
    /// Decodes each PDU that is bundled in `datagram`, with the entity that the PDU is about.
    pub(crate) fn read(
        &self,
        mut datagram: &[u8],
        now: Time,
    ) -> Vec<Result<(EntityIdentifier, ReceivedPdu), SkipReason>> {
        let mut pdus = Vec::new();
        loop {
            let Some(pdu) = take_pdu(&mut datagram) else {
                pdus.push(Err(SkipReason::Malformed));
                return pdus;
            };
            pdus.push(self.decode(pdu, now));
            // Version 7 pads between bundled PDUs with zeros, and no PDU starts with a zero.
            datagram = &datagram[datagram.iter().take_while(|byte| **byte == 0).count()..];
            if datagram.is_empty() {
                return pdus;
            }
        }
    }

    fn decode(&self, pdu: &[u8], now: Time) -> Result<(EntityIdentifier, ReceivedPdu), SkipReason> {
        match (pdu[0], pdu[1], pdu[2].into()) {
            (..6, ..) => return Err(SkipReason::OtherVersion),
            (_, exercise, _) if exercise != self.number => return Err(SkipReason::OtherExercise),
            (.., PduType::EntityState | PduType::EntityStateUpdate | PduType::Data) => {}
            _ => return Err(SkipReason::OtherType),
        }
        // Cut the PDU off after its body. `dis_rs` would parse any trailing bytes as further PDUs,
        // of any type.
        let pdu = length_of_body(pdu)
            .and_then(|length| pdu.get(..length))
            .ok_or(SkipReason::Malformed)?;
        let parsed = dis_rs::parse(pdu).ok().and_then(|pdus| pdus.into_iter().next());
        let Pdu { header, body } = parsed.ok_or(SkipReason::Malformed)?;
        let version = pdu[0];
        let timestamp = Timestamp(header.timestamp.into());
        match body {
            PduBody::EntityState(state) => {
                // Read the marking from the raw bytes, because `dis_rs` strips trailing punctuation.
                let marking = read_marking(&pdu[MARKING_OFFSET..][..MARKING_LENGTH]);
                let received =
                    self.interpret_entity_state(&state, marking, version, timestamp, now);
                Ok((identifier_of(state.entity_id), received.ok_or(SkipReason::Malformed)?))
            }
            PduBody::EntityStateUpdate(body) => {
                let id = identifier_of(body.entity_id);
                if u32::from(&body.entity_appearance) & APPEARANCE_DEACTIVATED != 0 {
                    return Ok((id, ReceivedPdu::Deactivation(timestamp)));
                }
                let update = StateUpdate { timestamp, version, body };
                Ok((id, ReceivedPdu::EntityStateUpdate(Box::new(update))))
            }
            PduBody::Data(data) => {
                let mut datums = data.variable_datum_records.iter();
                let ours =
                    datums.find(|datum| u32::from(datum.datum_id) == DYNAMIC_PROTOCOL_DATUM_ID);
                let value = &ours.ok_or(SkipReason::OtherType)?.datum_value;
                Ok((
                    identifier_of(data.originating_id),
                    ReceivedPdu::DynamicProtocol(EntityModule::decode(value)?),
                ))
            }
            _ => Err(SkipReason::OtherType),
        }
    }

    /// Converts a parsed Entity State PDU. None if its numbers give no valid motion.
    fn interpret_entity_state(
        &self,
        state: &EntityState,
        marking: Option<String>,
        version: u8,
        timestamp: Timestamp,
        now: Time,
    ) -> Option<ReceivedPdu> {
        let appearance = u32::from(&state.entity_appearance);
        if appearance & APPEARANCE_DEACTIVATED != 0 {
            return Some(ReceivedPdu::Deactivation(timestamp));
        }
        let parameters = &state.dead_reckoning_parameters;
        let spatial = Spatial {
            algorithm: DeadReckoningAlgorithm(parameters.algorithm.into()),
            is_frozen: appearance & APPEARANCE_FROZEN != 0,
            location: location_of(state.entity_location),
            orientation: angles_of(state.entity_orientation),
            velocity: components_of(state.entity_linear_velocity),
            acceleration: components_of(parameters.linear_acceleration),
            angular_velocity: components_of(parameters.angular_velocity),
        };
        let dr_model = DeadReckoningModel::new(&spatial, &self.origin, now)?;
        let identity = EntityIdentity {
            marking: marking.unwrap_or_else(|| identifier_of(state.entity_id).to_string()),
            kind: state.entity_type.kind.into(),
            domain: state.entity_type.domain.into(),
            force: state.force_id.into(),
        };
        Some(ReceivedPdu::EntityState(Box::new(EntityReport {
            identity,
            dr_model,
            timestamp,
            version,
            spatial,
        })))
    }

    /// The Entity State PDU for `update`, after a Dynamic Protocol PDU if it names a module.
    pub(crate) fn write(&self, update: &EntityUpdate, now: Time) -> Vec<BytesMut> {
        let mut pdus = Vec::new();
        if let UpdateKind::Description(Some(datum)) = &update.kind {
            pdus.push(self.encode_data(update.id, datum.clone(), now));
        }
        pdus.push(self.encode_entity_state(update, now));
        pdus
    }

    fn encode_entity_state(&self, update: &EntityUpdate, now: Time) -> BytesMut {
        let EntityUpdate { id, identity, spatial, .. } = update;
        // The standard pads a marking with zeros, and `dis_rs` would pad it with spaces.
        let marking = String::from_iter(identity.marking_bytes().map(char::from));
        let [x, y, z] = spatial.location;
        let [psi, theta, phi] = spatial.orientation;
        let vector = |[x, y, z]: [f32; 3]| VectorF32::new(x, y, z);
        let is_deactivated = matches!(update.kind, UpdateKind::Removal);
        let kind = identity.kind.into();
        let domain = identity.domain.into();
        let entity_type = EntityType { kind, domain, ..EntityType::default() };
        let appearance = if is_deactivated { APPEARANCE_DEACTIVATED } else { 0 };
        let state = EntityState {
            entity_id: entity_id_of(*id),
            force_id: identity.force.into(),
            entity_type,
            alternative_entity_type: entity_type,
            entity_appearance: EntityAppearance::Unspecified(appearance.to_be_bytes()),
            entity_marking: EntityMarking::new_ascii(marking),
            entity_location: Location::new(x, y, z),
            entity_orientation: Orientation::new(psi, theta, phi),
            entity_linear_velocity: vector(spatial.velocity),
            dead_reckoning_parameters: DrParameters {
                algorithm: spatial.algorithm.0.into(),
                linear_acceleration: vector(spatial.acceleration),
                angular_velocity: vector(spatial.angular_velocity),
                ..DrParameters::default()
            },
            ..EntityState::default()
        };
        self.encode(PduBody::EntityState(state), now)
    }

    fn encode_data(&self, id: EntityIdentifier, value: Vec<u8>, now: Time) -> BytesMut {
        let data = Data {
            originating_id: entity_id_of(id),
            receiving_id: EntityId::new(ALL_ENTITIES, ALL_ENTITIES, ALL_ENTITIES),
            variable_datum_records: vec![VariableDatum::new(
                DYNAMIC_PROTOCOL_DATUM_ID.into(),
                value,
            )],
            ..Data::default()
        };
        self.encode(PduBody::Data(data), now)
    }

    fn encode(&self, body: PduBody, now: Time) -> BytesMut {
        let Timestamp(timestamp) = Timestamp::relative(now);
        let header = PduHeader::new(self.version.into(), self.number, PduType::Other);
        let pdu = Pdu::finalize_from_parts(header, body, timestamp.into());
        let mut bytes = BytesMut::with_capacity(pdu.pdu_length().into());
        pdu.serialize(&mut bytes).expect("there is room");
        bytes
    }
}

fn identifier_of(EntityId { simulation_address, entity_id }: EntityId) -> EntityIdentifier {
    let address = [simulation_address.site_id, simulation_address.application_id];
    EntityIdentifier { address, number: entity_id }
}

fn entity_id_of(
    EntityIdentifier { address: [site, application], number }: EntityIdentifier,
) -> EntityId {
    EntityId::new(site, application, number)
}

fn location_of(location: Location) -> [f64; 3] {
    [location.x_coordinate, location.y_coordinate, location.z_coordinate]
}

fn angles_of(Orientation { psi, theta, phi }: Orientation) -> [f32; 3] {
    [psi, theta, phi]
}

fn components_of(vector: VectorF32) -> [f32; 3] {
    [vector.first_vector_component, vector.second_vector_component, vector.third_vector_component]
}

/// Where the body of an Entity State, Entity State Update or Data PDU ends, going by the PDU's own
/// counts of records.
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

/// Splits the first PDU off `datagram`. A PDU whose length field is zero, as some libraries send,
/// takes the rest of the datagram.
fn take_pdu<'a>(datagram: &mut &'a [u8]) -> Option<&'a [u8]> {
    let header =
        datagram.first_chunk::<HEADER_SIZE>().filter(|header| (1..=7).contains(&header[0]))?;
    match u16::from_be_bytes([header[8], header[9]]).into() {
        0 => datagram.split_off(..datagram.len()),
        1..HEADER_SIZE => None,
        length => datagram.split_off(..length),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_world::bundles::{Pin, Reference};

    const ID: EntityIdentifier = EntityIdentifier { address: [1, 2], number: 3 };

    fn exercise(version: u8, number: u8) -> Exercise {
        Exercise { version, number, origin: GeodeticOrigin::at(1.0, 2.0, 3.0) }
    }

    fn update(marking: &str, spatial: Spatial) -> EntityUpdate {
        let identity = EntityIdentity { marking: marking.into(), ..EntityIdentity::default() };
        EntityUpdate { id: ID, identity, spatial, kind: UpdateKind::Motion }
    }

    fn state(version: u8, number: u8, marking: &str) -> Vec<u8> {
        exercise(version, number)
            .encode_entity_state(&update(marking, Spatial::default()), Time::default())
            .into()
    }

    /// An Entity State Update PDU with the fields that it shares with the Entity State PDU `state`.
    fn update_like(state: &[u8]) -> Vec<u8> {
        let mut pdu = [&state[..20], &state[36..88]].concat();
        pdu[2] = PduType::EntityStateUpdate.into();
        pdu[8..10].copy_from_slice(&72_u16.to_be_bytes());
        pdu
    }

    fn dynamic_protocol(name: &str, config: &str) -> Option<Vec<u8>> {
        let pin =
            Pin { name: name.into(), url: "http://example.org/a.bar".into(), digest: [7; 32] };
        let module = Reference { name: name.into(), pins: vec![pin].into() };
        let datum = EntityModule { reference: module, config: config.into() }.encode()?;
        Some(exercise(7, 1).encode_data(ID, datum, Time::default()).into())
    }

    fn read(datagram: &[u8]) -> Vec<Result<String, SkipReason>> {
        let summary = |(_, received)| match received {
            ReceivedPdu::EntityState(report) => report.identity.marking,
            ReceivedPdu::DynamicProtocol(module) => {
                format!("{} {}", module.reference.name, module.config)
            }
            ReceivedPdu::EntityStateUpdate(_) => "update".into(),
            ReceivedPdu::Deactivation(_) => "gone".into(),
        };
        exercise(7, 1)
            .read(datagram, Time::default())
            .into_iter()
            .map(|pdu| pdu.map(summary))
            .collect()
    }

    #[test]
    fn every_pdu_of_a_datagram_is_read_whatever_comes_before_it() {
        let fire = [&[7, 1, 2, 2, 0, 0, 0, 0, 0, 13][..], &[9; 3], &[0; 3]].concat();
        let mut nowhere = state(7, 1, "nan");
        nowhere[48..56].copy_from_slice(&f64::NAN.to_be_bytes());
        let pdus = [
            (fire, Err(SkipReason::OtherType)),
            (state(6, 1, "Unterkiefer links"), Ok("Unterkiefer")),
            (state(7, 1, "T-72 (A)"), Ok("T-72 (A)")),
            (update_like(&state(7, 1, "a")), Ok("update")),
            (state(7, 2, "b"), Err(SkipReason::OtherExercise)),
            (state(5, 1, "c"), Err(SkipReason::OtherVersion)),
            (nowhere, Err(SkipReason::Malformed)),
            (dynamic_protocol("acme/drone", r#"{"a":1}"#).unwrap(), Ok(r#"acme/drone {"a":1}"#)),
            (dynamic_protocol("madake/viewer", "{}").unwrap(), Err(SkipReason::Malformed)),
            (state(7, 1, ""), Ok("1:2:3")),
            (state(7, 1, "cut")[..100].into(), Err(SkipReason::Malformed)),
        ];
        let datagram = Vec::from_iter(pdus.iter().flat_map(|(bytes, _)| bytes.clone()));
        assert_eq!(read(&datagram), pdus.map(|(_, expected)| expected.map(String::from)));
    }

    #[test]
    fn a_dynamic_protocol_pdu_has_one_limit_in_both_directions() {
        let sent = |length: usize| {
            dynamic_protocol("a/b", &format!(r#"{{"a":"{}"}}"#, "x".repeat(length)))
        };
        let bits = u32::from_be_bytes(*sent(0).unwrap()[44..].first_chunk().unwrap());
        let room = EntityModule::MAX_DATUM_SIZE - bits as usize / 8;
        let longest = sent(room).unwrap();
        assert_eq!((longest.len(), sent(room + 1)), (8192, None));
        assert!(read(&longest)[0].is_ok());

        let padded = [&longest[48..], b" "].concat();
        assert_eq!(
            read(&exercise(7, 1).encode_data(ID, padded, Time::default())),
            [Err(SkipReason::Malformed)]
        );
    }

    #[test]
    fn a_datum_of_a_later_format_is_another_version_whatever_it_holds() {
        let pdu = exercise(7, 1).encode_data(
            ID,
            br#"{"format":2,"bundles":7}"#.to_vec(),
            Time::default(),
        );
        assert_eq!(read(&pdu), [Err(SkipReason::OtherVersion)]);
    }

    #[test]
    fn a_damaged_datagram_gives_only_valid_motions_and_modules() {
        let exercise = exercise(7, 1);
        let now = Time::default();
        let rates = [1.0, 2.0, 3.0];
        let spatial = Spatial {
            algorithm: DeadReckoningAlgorithm(4),
            location: [6.4e6, 1.0, 2.0],
            velocity: rates,
            acceleration: rates,
            angular_velocity: rates,
            ..Spatial::default()
        };
        let straight = Vec::from(exercise.encode_entity_state(&update("", spatial), now));
        let mut curved = straight.clone();
        // Algorithm 8, DRM(R,V,B), dead reckons in body coordinates.
        curved[88] = 8;
        let both =
            [dynamic_protocol("acme/drone", r#"{"a":[1]}"#).unwrap(), state(6, 1, "a")].concat();
        let Ok((_, ReceivedPdu::EntityState(known))) = exercise.read(&straight, now).remove(0)
        else {
            panic!()
        };
        madake_fuzz::bytes(&[update_like(&straight), straight, curved, both], 5000, |datagram| {
            let all = exercise.read(datagram, now);
            let is_sound = all.iter().all(Result::is_ok);
            for (_, received) in all.into_iter().flatten() {
                match received {
                    ReceivedPdu::EntityState(report) => {
                        let EntityReport {
                            identity: EntityIdentity { marking, .. }, dr_model, ..
                        } = &*report;
                        assert!(!marking.is_empty() && !marking.contains(char::is_control));
                        assert!(dr_model.is_curved() || dr_model.motion(now).is_valid());
                        let later = now + std::time::Duration::from_secs(12);
                        assert!(
                            [now, later]
                                .iter()
                                .all(|time| dr_model.motion(*time).at(later).is_valid())
                        );
                    }
                    ReceivedPdu::DynamicProtocol(EntityModule { reference: module, config }) => {
                        assert!(module.name == module.pins[0].name && config.starts_with('{'));
                    }
                    ReceivedPdu::EntityStateUpdate(update) => {
                        let report = known.updated(*update, &exercise.origin, now);
                        assert!(report.is_none_or(|report| report.dr_model.motion(now).is_valid()));
                    }
                    ReceivedPdu::Deactivation(_) => {}
                }
            }
            is_sound
        });
    }

    #[test]
    fn every_damaged_datagram_yields_a_pdu_or_a_skip_reason() {
        for whole in
            [state(7, 1, "é"), state(6, 1, "a"), dynamic_protocol("acme/drone", "{}").unwrap()]
        {
            for (place, byte) in
                (0..whole.len()).flat_map(|place| [0, 1, 0x7f, 0xff].map(|byte| (place, byte)))
            {
                let mut damaged = whole.clone();
                damaged[place] = byte;
                assert!(!read(&damaged).is_empty());
                assert_eq!(read(&whole[..place]), [Err(SkipReason::Malformed)]);
            }
        }
    }

    #[test]
    fn what_follows_a_body_within_its_pdu_is_never_parsed() {
        let state = state(7, 1, "a");
        for whole in [update_like(&state), state, dynamic_protocol("acme/drone", "{}").unwrap()] {
            assert_eq!(length_of_body(&[&whole[..], &whole].concat()), Some(whole.len()));
        }
    }
}
