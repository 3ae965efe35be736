//! Extracts tools' poses from the TRANSFORM, POSITION, TDATA and QTDATA messages that arrive.

use crate::message::{FULL_NAME_KEY, IgtlMessage, NAME_WIDTH, field_text};
use madake_module::Result;
use nalgebra::{Matrix3x4, Quaternion, Translation3, UnitQuaternion};

/// The message types that carry poses.
pub(crate) const POSE_MESSAGE_TYPES: &[&str] = &["TRANSFORM", "POSITION", "TDATA", "QTDATA"];
/// The description of a message that cannot be decoded, for a warning of the form "SENDER has sent
/// …".
pub(crate) const DAMAGED: &str = "a damaged message";
const MAX_NAME_SIZE: usize = 200;
/// The size in bytes of a 3×4 matrix, as in TRANSFORM and TDATA.
const MATRIX_SIZE: usize = 48;
/// The size in bytes of a position with its quaternion, as in QTDATA.
const POSITION_SIZE: usize = 28;
/// The size of what precedes the pose in an element of TDATA or QTDATA: a name, a type and a
/// reserved byte.
const ELEMENT_HEADER_SIZE: usize = NAME_WIDTH + 2;
/// How far a quaternion's length may be from 1 and still count as a rotation.
const UNIT_TOLERANCE: f32 = 0.01;

#[derive(Debug, PartialEq)]
pub(crate) struct ToolTransform {
    pub(crate) name: String,
    /// The tool's pose, with its translation in millimetres. None if the tool is hidden.
    pub(crate) matrix: Option<Matrix3x4<f32>>,
}

/// Decodes one pose from its bytes. Returns None if their length is wrong.
type PoseReader = fn(&[u8]) -> Option<Matrix3x4<f32>>;

/// The tools' poses in `message`. The text of an error completes the warning "SENDER has sent …".
pub(crate) fn transforms(message: &IgtlMessage) -> Result<Vec<ToolTransform>> {
    let transforms = match message.message_type.as_str() {
        "TRANSFORM" => single_transform(message, read_matrix),
        "POSITION" => single_transform(message, read_position),
        "TDATA" => tracking_data(message, MATRIX_SIZE, read_matrix),
        "QTDATA" => tracking_data(message, POSITION_SIZE, read_position),
        _ => Some(Vec::new()),
    };
    let transforms = transforms.ok_or(DAMAGED)?;
    for (nth, ToolTransform { name, .. }) in transforms.iter().enumerate() {
        if name.len() > MAX_NAME_SIZE {
            return Err(format!("a name of over {MAX_NAME_SIZE} bytes").into());
        }
        if transforms[..nth].iter().any(|other| other.name == *name) {
            return Err(format!(
                "tracking data in which two tools have one name (it must differ within {NAME_WIDTH} bytes)"
            )
            .into());
        }
    }
    Ok(transforms)
}

/// Decodes a TRANSFORM or POSITION message. None if it is malformed.
fn single_transform(message: &IgtlMessage, read: PoseReader) -> Option<Vec<ToolTransform>> {
    let name = message.metadata_value(FULL_NAME_KEY).filter(|name| !name.is_empty());
    let is_ok = match message.metadata_value("TransformStatus") {
        Some(status) => status == "OK",
        None => !matches!(message.metadata_value("TransformValid"), Some("0" | "false")),
    };
    let matrix = Some(read(&message.content)?)
        .filter(|matrix| is_ok && !is_hidden_tool_placeholder(message, matrix));
    Some(vec![ToolTransform { name: name.unwrap_or(&message.device_name).into(), matrix }])
}

/// Decodes a TDATA or QTDATA message. None if it is malformed. For a tool whose full name is NAME,
/// PLUS gives the element's index in the metadata `NAMEIndex`, and its status in `NAMEStatus`.
fn tracking_data(
    message: &IgtlMessage,
    pose_size: usize,
    read: PoseReader,
) -> Option<Vec<ToolTransform>> {
    let mut transforms = Vec::new();
    for (nth, element) in message.content.chunks(ELEMENT_HEADER_SIZE + pose_size).enumerate() {
        let pose = element.get(ELEMENT_HEADER_SIZE..).filter(|pose| pose.len() == pose_size)?;
        let short_name = field_text(&element[..NAME_WIDTH]);
        let full_name = message.metadata.iter().flatten().find_map(|(key, value)| {
            let name = key.strip_suffix("Index")?;
            (name.starts_with(&short_name) && value.parse() == Ok(nth)).then(|| name.to_owned())
        });
        let name = full_name.unwrap_or(short_name);
        let is_ok =
            message.metadata_value(&format!("{name}Status")).is_none_or(|status| status == "OK");
        let matrix = Some(read(pose)?)
            .filter(|matrix| is_ok && !is_hidden_tool_placeholder(message, matrix));
        transforms.push(ToolTransform { name, matrix });
    }
    Some(transforms)
}

/// Whether `matrix` stands for a hidden tool. Header version 1 cannot carry a status, so there PLUS
/// sends the identity for a hidden tool. No real measurement is exactly the identity.
fn is_hidden_tool_placeholder(message: &IgtlMessage, matrix: &Matrix3x4<f32>) -> bool {
    message.metadata.is_none() && *matrix == Matrix3x4::identity()
}

fn floats(bytes: &[u8]) -> Option<Vec<f32>> {
    let (numbers, rest) = bytes.as_chunks();
    rest.is_empty().then(|| numbers.iter().copied().map(f32::from_be_bytes).collect())
}

fn read_matrix(bytes: &[u8]) -> Option<Matrix3x4<f32>> {
    Some(Matrix3x4::from_vec(floats(bytes.get(..MATRIX_SIZE)?)?))
}

/// Decodes a position and its quaternion. The quaternion may lack its scalar part, or be left out.
/// A quaternion that is not of unit length gives the zero matrix, which is later refused as not
/// rigid.
fn read_position(bytes: &[u8]) -> Option<Matrix3x4<f32>> {
    let numbers = floats(bytes)?;
    let (&[x, y, z], rest) = numbers.split_first_chunk()?;
    let quaternion = match *rest {
        [] => Quaternion::identity(),
        [i, j, k] => Quaternion::new((1.0 - i * i - j * j - k * k).max(0.0).sqrt(), i, j, k),
        [i, j, k, w] => Quaternion::new(w, i, j, k),
        _ => return None,
    };
    let is_rotation = (quaternion.norm() - 1.0).abs() < UNIT_TOLERANCE;
    if !is_rotation {
        return Some(Matrix3x4::zeros());
    }
    let pose = Translation3::new(x, y, z) * UnitQuaternion::new_normalize(quaternion);
    Some(pose.to_homogeneous().fixed_rows::<3>(0).into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::axes::WireAxes;
    use crate::message::{CRC, HEADER_SIZE, IgtlDecoder};
    use std::f32::consts::FRAC_1_SQRT_2;
    use std::time::Duration;

    /// The matrix of a rotation by 90° about Z, with the translation (1, 2, 3).
    const TURNED: [f32; 12] = [0.0, 1.0, 0.0, -1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 2.0, 3.0];
    const TURNED_POSITION: [f32; 7] = [1.0, 2.0, 3.0, 0.0, 0.0, FRAC_1_SQRT_2, FRAC_1_SQRT_2];

    fn message(message_type: &str, numbers: &[f32]) -> IgtlMessage {
        let mut content = Vec::new();
        if message_type.ends_with("TDATA") {
            content.extend(format!("{:\0<ELEMENT_HEADER_SIZE$}", "probe").bytes());
        }
        content.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
        IgtlMessage {
            message_type: message_type.into(),
            device_name: "probe".into(),
            content,
            metadata: None,
        }
    }

    fn one_of_each_type() -> [IgtlMessage; 5] {
        [
            message("TRANSFORM", &TURNED),
            message("TDATA", &TURNED),
            message("POSITION", &TURNED_POSITION),
            message("POSITION", &TURNED_POSITION[..6]),
            message("QTDATA", &TURNED_POSITION),
        ]
    }

    #[test]
    fn every_message_type_gives_the_same_pose() {
        for message in one_of_each_type() {
            let [ToolTransform { name, matrix }] = &transforms(&message).unwrap()[..] else {
                panic!()
            };
            let error = (matrix.unwrap() - Matrix3x4::from_column_slice(&TURNED)).norm();
            assert!(name == "probe" && error < 1e-5, "{message:?}");
        }
    }

    #[test]
    fn two_tools_of_one_name_are_refused() {
        let mut twins = message("TDATA", &TURNED);
        twins.content = twins.content.repeat(2);
        assert!(transforms(&twins).unwrap_err().to_string().contains("one name"));
    }

    #[test]
    fn a_name_may_have_200_bytes_and_no_more() {
        let named = |length: usize| {
            let metadata = [(FULL_NAME_KEY.to_owned(), "x".repeat(length))];
            let plain = message("TRANSFORM", &TURNED);
            transforms(&IgtlMessage { metadata: Some(metadata.into()), ..plain })
        };
        assert_eq!(named(200).unwrap()[0].name.len(), 200);
        assert!(named(201).unwrap_err().to_string().contains("a name of over 200 bytes"));
    }

    /// Rewrites the body size and the CRC in a message's header to match all the bytes after the
    /// header.
    fn with_valid_size_and_crc(message: &[u8]) -> Vec<u8> {
        let Some((header, body)) = message.split_at_checked(HEADER_SIZE) else {
            return message.into();
        };
        let numbers = [body.len() as u64, CRC.checksum(body)].map(u64::to_be_bytes);
        [&header[..42], numbers.as_flattened(), body].concat()
    }

    #[test]
    fn a_damaged_message_gives_no_pose_or_the_one_that_its_matrix_means() {
        let axes = WireAxes(madake_world::Axes::YUp);
        let metadata = [("TransformStatus", "OK"), ("probeIndex", "0"), ("probeStatus", "OK")];
        let mut samples = Vec::new();
        for mut message in one_of_each_type() {
            samples.push(message.encode(Duration::ZERO));
            message.metadata = Some(metadata.map(|(key, value)| (key.into(), value.into())).into());
            samples.push(message.encode(Duration::ZERO));
        }
        madake_fuzz::bytes(&samples, 5000, |bytes| {
            let streams = [bytes.to_vec(), with_valid_size_and_crc(bytes)];
            let messages = streams.iter().flat_map(|stream| {
                IgtlDecoder::new(POSE_MESSAGE_TYPES).feed(stream).unwrap_or_default()
            });
            let found =
                messages.flatten().flat_map(|message| transforms(&message).unwrap_or_default());
            let mut has_pose = false;
            for matrix in found.filter_map(|transform| transform.matrix) {
                let Some(pose) = axes.pose(matrix) else { continue };
                let difference = axes.matrix(pose, 1.0) - matrix;
                assert!(pose.is_valid() && difference.fixed_columns::<3>(0).norm() < 0.1);
                has_pose = true;
            }
            has_pose
        });
    }
}
