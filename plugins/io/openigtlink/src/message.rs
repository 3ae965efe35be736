//! OpenIGTLink's TRANSFORM message, with headers of versions 1 and 2. Numbers are big-endian.

use crc::{CRC_64_ECMA_182, Crc};
use madake_module::Result;
use nalgebra::Matrix3x4;
use std::time::Duration;

static CRC: Crc<u64> = Crc::<u64>::new(&CRC_64_ECMA_182);
const HEADER: usize = 58;
const KIND: &[u8; 12] = b"TRANSFORM\0\0\0";
const MAX_NAME: usize = 20;
/// Far above a transform with all its metadata. A longer message is skipped as it comes.
const MAX_BODY: u64 = 1 << 16;

#[derive(Debug, PartialEq)]
pub(crate) struct Transform {
    pub(crate) name: String,
    /// In millimetres.
    pub(crate) matrix: Matrix3x4<f32>,
    /// PLUS's and Slicer's `TransformStatus`.
    pub(crate) status: Option<String>,
}

/// `time` is since 1970. A name that is too long is cut short.
pub(crate) fn encode(name: &str, matrix: Matrix3x4<f32>, time: Duration) -> Vec<u8> {
    let body = Vec::from_iter(matrix.iter().flat_map(|it| it.to_be_bytes()));
    let mut name = name.as_bytes()[..name.floor_char_boundary(MAX_NAME)].to_vec();
    name.resize(MAX_NAME, 0);
    let stamp = (time.as_secs() << 32) + (u64::from(time.subsec_nanos()) << 32) / 1_000_000_000;
    let numbers = [stamp, body.len() as u64, CRC.checksum(&body)].map(u64::to_be_bytes);
    [&1_u16.to_be_bytes(), &KIND[..], &name, numbers.as_flattened(), &body].concat()
}

fn number(bytes: &mut &[u8], width: usize) -> Option<u64> {
    Some(bytes.split_off(..width)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

/// Finds the transforms in a stream of any messages.
#[derive(Default)]
pub(crate) struct Decoder {
    input: Vec<u8>,
    to_skip: u64,
}

impl Decoder {
    /// Fails if the stream is no OpenIGTLink. A transform that is damaged is None.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Result<Vec<Option<Transform>>> {
        self.input.extend(bytes);
        let (mut rest, mut found) = (self.input.as_slice(), Vec::new());
        loop {
            let skipped = self.to_skip.min(rest.len() as u64);
            (rest, self.to_skip) = (&rest[skipped as usize..], self.to_skip - skipped);
            let Some((header, after)) = rest.split_first_chunk::<HEADER>() else { break };
            let field = |at: usize, width| number(&mut &header[at..], width).unwrap_or_default();
            let (version, size, crc) = (field(0, 2), field(42, 8), field(50, 8));
            if !(1..=3).contains(&version) {
                return Err("it does not speak OpenIGTLink".into());
            }
            if header[2..14] == *KIND && size <= MAX_BODY {
                let Some(body) = after.get(..size as usize) else { break };
                // Some senders save the time, and leave it at zero.
                let is_intact = crc == 0 || crc == CRC.checksum(body);
                found.push(transform(&header[14..34], version, body).filter(|_| is_intact));
            }
            (rest, self.to_skip) = (after, size);
        }
        self.input.drain(..self.input.len() - rest.len());
        Ok(found)
    }
}

fn transform(name: &[u8], version: u64, mut body: &[u8]) -> Option<Transform> {
    if version > 1 {
        body = body.get(number(&mut { body }, 2)? as usize..)?;
    }
    let (numbers, _) = body.split_off(..48)?.as_chunks();
    Some(Transform {
        name: String::from_utf8_lossy(name.split(|byte| *byte == 0).next()?).trim().into(),
        matrix: Matrix3x4::from_iterator(numbers.iter().copied().map(f32::from_be_bytes)),
        status: status(body),
    })
}

/// Metadata is a count, then the sizes of each key and value around its encoding, then all the texts.
fn status(mut metadata: &[u8]) -> Option<String> {
    let count = number(&mut metadata, 2)? as usize;
    for mut entry in metadata.split_off(..8 * count)?.chunks(8) {
        let [key, _, value] =
            [2, 2, 4].map(|width| number(&mut entry, width).map(|it| it as usize));
        if let (b"TransformStatus", value) =
            (metadata.split_off(..key?)?, metadata.split_off(..value?)?)
        {
            return Some(String::from_utf8_lossy(value).into());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::axes::Axes;

    #[test]
    fn transforms_are_found_in_any_pieces_among_other_and_damaged_messages() {
        let matrix = Matrix3x4::from_fn(|row, column| (row + 3 * column) as f32);
        let sound = encode("a name that ends in 顎", matrix, Duration::ZERO);
        let (mut image, mut damaged) = (sound[..HEADER].to_vec(), sound.clone());
        image[2..14].copy_from_slice(b"IMAGE\0\0\0\0\0\0\0");
        image[42..50].copy_from_slice(&100_000_u64.to_be_bytes());
        damaged[HEADER] ^= 1;
        let stream = [image, vec![7; 100_000], damaged, sound].concat();
        for size in [1, 57, 4096, stream.len()] {
            let mut decoder = Decoder::default();
            let found =
                Vec::from_iter(stream.chunks(size).flat_map(|it| decoder.feed(it).unwrap()));
            assert_eq!(
                found,
                [
                    None,
                    Some(Transform { name: "a name that ends in".into(), matrix, status: None })
                ]
            );
        }
        assert!(Decoder::default().feed(&b"GET / HTTP/1.1\r\n".repeat(4)).is_err());
    }

    /// Makes the size and the CRC in a header true of all that follows it.
    fn mend(message: &[u8]) -> Vec<u8> {
        let Some((header, body)) = message.split_at_checked(HEADER) else { return message.into() };
        let numbers = [body.len() as u64, CRC.checksum(body)].map(u64::to_be_bytes);
        [&header[..42], numbers.as_flattened(), body].concat()
    }

    #[test]
    fn a_damaged_message_gives_no_pose_or_the_one_that_its_matrix_means() {
        let axes = Axes { are_flipped: false };
        let pose = madake_world::Pose::at([0.1, 0.2, 0.3]).turned([1.0, 2.0, 0.5]);
        let plain = encode("probe", axes.matrix(pose, 1.0), Duration::ZERO);
        let extension = b"\0\x0c\0\x0a\0\0\0\x11\0\0\0\0";
        let metadata = b"\0\x01\0\x0f\0\x03\0\0\0\x02TransformStatusOK";
        let mut extended = [&plain[..HEADER], extension, &plain[HEADER..], metadata].concat();
        extended[1] = 2;
        let found = Decoder::default().feed(&mend(&extended)).unwrap();
        assert_eq!(found[0].as_ref().unwrap().status.as_deref(), Some("OK"));

        madake_fuzz::bytes(&[plain, extended], 5000, |bytes| {
            let streams = [bytes.to_vec(), mend(bytes)];
            let found =
                streams.iter().flat_map(|it| Decoder::default().feed(it).unwrap_or_default());
            let mut has_pose = false;
            for Transform { matrix, .. } in found.flatten() {
                let Some(pose) = axes.pose(matrix) else { continue };
                let difference = axes.matrix(pose, 1.0) - matrix;
                assert!(pose.is_valid() && difference.fixed_columns::<3>(0).norm() < 0.1);
                has_pose = true;
            }
            has_pose
        });
    }
}
