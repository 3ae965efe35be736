//! Encodes and decodes the attributes of an RPR FOM 2 `PhysicalEntity`, and the user-supplied tag.

use bytes::{Buf, BufMut};
use madake_entities::{
    DatumError, DeadReckoningAlgorithm, EntityIdentity, EntityModule, EntityUpdate, MARKING_LENGTH,
    SimulationAddress, Spatial, Timestamp, UpdateKind, read_marking,
};
use madake_module::Time;

const ENTITY_IDENTIFIER: &str = "EntityIdentifier";
const ENTITY_TYPE: &str = "EntityType";
const FORCE_IDENTIFIER: &str = "ForceIdentifier";
const MARKING: &str = "Marking";
const SPATIAL: &str = "Spatial";
/// The attributes that the bridge publishes and subscribes to.
pub(crate) const ATTRIBUTES: [&str; 5] =
    [ENTITY_IDENTIFIER, ENTITY_TYPE, FORCE_IDENTIFIER, MARKING, SPATIAL];

const ASCII_MARKING: u8 = 1;
const LAST_ALGORITHM: u8 = 9;
/// The padding that aligns the location after `Spatial`'s discriminant.
const LOCATION_PADDING: usize = 7;
/// The padding that aligns the orientation after `IsFrozen`.
const ORIENTATION_PADDING: usize = 3;
/// By the RPR FOM's convention, a tag starts with a DIS timestamp in this many hexadecimal digits.
const TIMESTAMP_DIGITS: usize = 8;

/// A decoded attribute value.
#[derive(Debug, PartialEq)]
pub(crate) enum Attribute {
    /// The part of the entity identifier that says which simulator owns the entity.
    Owner(SimulationAddress),
    EntityType {
        kind: u8,
        domain: u8,
    },
    Force(u8),
    /// None if the marking is blank, or is in a code for military units.
    Marking(Option<String>),
    Spatial(Spatial),
}

impl Attribute {
    /// None if the value is malformed. Bytes after its end are ignored, since some encoders pad.
    pub(crate) fn decode(name: &str, mut value: &[u8]) -> Option<Self> {
        Some(match name {
            ENTITY_IDENTIFIER if value.len() >= 6 => {
                Self::Owner([value.get_u16(), value.get_u16()])
            }
            ENTITY_TYPE if value.len() >= 8 => {
                Self::EntityType { kind: value[0], domain: value[1] }
            }
            FORCE_IDENTIFIER => Self::Force(*value.first()?),
            MARKING => {
                let text = value.get(1..=MARKING_LENGTH)?;
                Self::Marking(read_marking(text).filter(|_| value[0] <= ASCII_MARKING))
            }
            SPATIAL => Self::Spatial(decode_spatial(value)?),
            _ => return None,
        })
    }
}

fn decode_spatial(mut bytes: &[u8]) -> Option<Spatial> {
    let algorithm =
        DeadReckoningAlgorithm(bytes.try_get_u8().ok().filter(|number| *number <= LAST_ALGORITHM)?);
    bytes.split_off(..LOCATION_PADDING)?;
    let location =
        [bytes.try_get_f64().ok()?, bytes.try_get_f64().ok()?, bytes.try_get_f64().ok()?];
    let is_frozen = bytes.try_get_u8().ok()? != 0;
    bytes.split_off(..ORIENTATION_PADDING)?;
    let mut vector = |is_present: bool| match is_present {
        true => {
            Some([bytes.try_get_f32().ok()?, bytes.try_get_f32().ok()?, bytes.try_get_f32().ok()?])
        }
        false => Some([0.0; 3]),
    };
    Some(Spatial {
        algorithm,
        is_frozen,
        location,
        orientation: vector(true)?,
        velocity: vector(algorithm.moves())?,
        acceleration: vector(algorithm.accelerates())?,
        angular_velocity: vector(algorithm.turns())?,
    })
}

fn encode_spatial(spatial: &Spatial) -> Vec<u8> {
    let algorithm = spatial.algorithm;
    let mut bytes = vec![algorithm.0];
    bytes.put_bytes(0, LOCATION_PADDING);
    bytes.extend(spatial.location.map(f64::to_be_bytes).as_flattened());
    bytes.put_u8(spatial.is_frozen.into());
    bytes.put_bytes(0, ORIENTATION_PADDING);
    for (is_present, vector) in [
        (true, spatial.orientation),
        (algorithm.moves(), spatial.velocity),
        (algorithm.accelerates(), spatial.acceleration),
        (algorithm.turns(), spatial.angular_velocity),
    ] {
        if is_present {
            bytes.extend(vector.map(f32::to_be_bytes).as_flattened());
        }
    }
    bytes
}

/// The attribute values that `update` changes.
pub(crate) fn encode_attributes(update: &EntityUpdate) -> Vec<(String, Vec<u8>)> {
    let mut values = vec![(SPATIAL.into(), encode_spatial(&update.spatial))];
    if let UpdateKind::Description(_) = update.kind {
        let EntityIdentity { kind, domain, force, .. } = update.identity;
        let [site, application] = update.id.address;
        values.extend([
            (
                ENTITY_IDENTIFIER.into(),
                [site, application, update.id.number].map(u16::to_be_bytes).concat(),
            ),
            (ENTITY_TYPE.into(), vec![kind, domain, 0, 0, 0, 0, 0, 0]),
            (FORCE_IDENTIFIER.into(), vec![force]),
            (MARKING.into(), [&[ASCII_MARKING][..], &update.identity.marking_bytes()].concat()),
        ]);
    }
    values
}

/// The timestamp, and then the datum that names the entity's module, if `update` has one.
pub(crate) fn encode_tag(update: &EntityUpdate, now: Time) -> Vec<u8> {
    let mut tag = format!("{:0TIMESTAMP_DIGITS$X}", Timestamp::relative(now).0).into_bytes();
    if let UpdateKind::Description(Some(datum)) = &update.kind {
        tag.extend(datum);
    }
    tag
}

/// The module that a tag names. None if the tag holds no JSON object, as those of other programs do not.
pub(crate) fn decode_tag(tag: &[u8]) -> Option<Result<EntityModule, DatumError>> {
    let datum = tag.get(TIMESTAMP_DIGITS..).filter(|datum| datum.starts_with(b"{"))?;
    Some(EntityModule::decode(datum))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spatial(algorithm: u8) -> Spatial {
        Spatial {
            algorithm: DeadReckoningAlgorithm(algorithm),
            is_frozen: true,
            location: [1.0, 2.0, 3.0],
            orientation: [4.0; 3],
            velocity: [5.0; 3],
            acceleration: [6.0; 3],
            angular_velocity: [7.0; 3],
        }
    }

    #[test]
    fn each_variant_of_spatial_has_the_size_and_the_last_field_that_the_fom_gives_it() {
        let variants = [
            (48, 4.0),
            (60, 5.0),
            (72, 7.0),
            (84, 7.0),
            (72, 6.0),
            (60, 5.0),
            (72, 7.0),
            (84, 7.0),
            (72, 6.0),
        ];
        for (algorithm, (size, last)) in (1..).zip(variants) {
            let bytes = encode_spatial(&spatial(algorithm));
            assert_eq!(
                (bytes.len(), f32::from_be_bytes(*bytes.last_chunk().unwrap())),
                (size, last)
            );
            assert_eq!(encode_spatial(&decode_spatial(&bytes).unwrap()), bytes);
            assert!(decode_spatial(&[&bytes[..], &[0; 4]].concat()).is_some());
            assert!((0..size).all(|length| decode_spatial(&bytes[..length]).is_none()));
        }
        assert_eq!(decode_spatial(&encode_spatial(&spatial(4))), Some(spatial(4)));
        assert_eq!(decode_spatial(&encode_spatial(&spatial(10))), None);
    }

    #[test]
    fn a_damaged_value_is_refused_or_gives_a_printable_marking() {
        let samples = [encode_spatial(&spatial(8)), b"\x01T-72\0\0\0\0\0\0\0".to_vec()];
        madake_fuzz::bytes(&samples, 5000, |value| {
            let decoded = ATTRIBUTES.map(|name| Attribute::decode(name, value));
            if let Some(Attribute::Marking(Some(marking))) = &decoded[3] {
                assert!(!marking.is_empty() && !marking.contains(char::is_control));
            }
            decoded[3].is_some()
        });
    }

    #[test]
    fn a_tag_names_a_module_only_after_its_timestamp_and_never_a_standard_one() {
        let tag = |name: &str| {
            let digest = "07".repeat(32);
            format!(
                r#"0012ABCE{{"format":1,"bundles":[{{"name":"{name}","url":"http://a/b.bar","digest":"{digest}"}}]}}"#
            )
        };
        assert!(matches!(decode_tag(tag("madake/viewer").as_bytes()), Some(Err(_))));
        assert!(
            ["", "0012ABCE", "0012ABCE\0", "hello, federation"]
                .iter()
                .all(|tag| decode_tag(tag.as_bytes()).is_none())
        );
        madake_fuzz::bytes(&[tag("acme/drone")], 3000, |tag| {
            let Some(Ok(EntityModule { reference, .. })) = decode_tag(tag) else { return false };
            assert!(
                reference.name == reference.pins[0].name && !reference.name.starts_with("madake/")
            );
            true
        });
    }
}
