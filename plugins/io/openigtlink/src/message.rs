//! The framing of OpenIGTLink messages, with header versions 1 and 2. All numbers are big-endian.
//!
//! Version 2 puts an extended header before a message's content, and metadata after the content.

use crc::{CRC_64_ECMA_182, Crc};
use madake_module::Result;
use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) static CRC: Crc<u64> = Crc::<u64>::new(&CRC_64_ECMA_182);
pub(crate) const HEADER_SIZE: usize = 58;
const EXTENDED_HEADER_SIZE: u16 = 12;
const TYPE_WIDTH: usize = 12;
/// The width in bytes of the device name in a header, and of a tool's name in TDATA and QTDATA.
pub(crate) const NAME_WIDTH: usize = 20;
/// The metadata key for a device name that is longer than [`NAME_WIDTH`].
pub(crate) const FULL_NAME_KEY: &str = "IGTL_DEVICE_NAME";
/// The largest body that is decoded, in bytes: far more than the poses and metadata of all tools
/// need. A longer message is discarded as it arrives, without being buffered.
const MAX_BODY_SIZE: u64 = 1 << 16;
/// The IANA number (MIBenum) of ASCII, as the encoding of a metadata value.
const US_ASCII: u16 = 3;
/// The IANA number (MIBenum) of UTF-8, as the encoding of a metadata value.
const UTF_8: u16 = 106;

pub(crate) type IgtlMetadata = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct IgtlMessage {
    /// The type name in the header, such as `TRANSFORM`.
    pub(crate) message_type: String,
    pub(crate) device_name: String,
    pub(crate) content: Vec<u8>,
    /// None for header version 1, which cannot carry metadata.
    pub(crate) metadata: Option<IgtlMetadata>,
}

impl IgtlMessage {
    /// Encodes the header and the body. `time` is the timestamp, as the time since the Unix epoch.
    pub(crate) fn encode(&self, time: Duration) -> Vec<u8> {
        let (version, body) = match &self.metadata {
            Some(metadata) => (2_u16, extended_body(&self.content, metadata)),
            None => (1, self.content.clone()),
        };
        let timestamp =
            (time.as_secs() << 32) + (u64::from(time.subsec_nanos()) << 32) / 1_000_000_000;
        let numbers = [timestamp, body.len() as u64, CRC.checksum(&body)].map(u64::to_be_bytes);
        let message_type = padded(&self.message_type, TYPE_WIDTH);
        let name = padded(&self.device_name, NAME_WIDTH);
        [&version.to_be_bytes()[..], &message_type, &name, numbers.as_flattened(), &body].concat()
    }

    /// Decodes a message from its header and body. None if the sizes in the body do not add up.
    fn decode(header: &[u8; HEADER_SIZE], version: u64, body: &[u8]) -> Option<Self> {
        let (content, metadata) = if version == 1 {
            (body, None)
        } else {
            let mut fields = body;
            let content_start = take_uint(&mut fields, 2)?;
            let metadata_header_size = take_uint(&mut fields, 2)?;
            let metadata_size = take_uint(&mut fields, 4)?;
            let rest = body
                .get(content_start..)
                .filter(|_| content_start >= EXTENDED_HEADER_SIZE.into())?;
            let (rest, metadata_body) = rest.split_at(rest.len().checked_sub(metadata_size)?);
            let (content, metadata_header) =
                rest.split_at(rest.len().checked_sub(metadata_header_size)?);
            (content, Some(decode_metadata(metadata_header, metadata_body)?))
        };
        Some(Self {
            message_type: field_text(&header[2..14]),
            device_name: field_text(&header[14..34]),
            content: content.into(),
            metadata,
        })
    }

    pub(crate) fn metadata_value(&self, key: &str) -> Option<&str> {
        self.metadata.as_ref()?.get(key).map(String::as_str)
    }
}

fn padded(text: &str, width: usize) -> Vec<u8> {
    let mut field = text.as_bytes()[..text.floor_char_boundary(width)].to_vec();
    field.resize(width, 0);
    field
}

/// The text in a fixed-width field, without its padding.
pub(crate) fn field_text(field: &[u8]) -> String {
    let length = field.iter().position(|byte| *byte == 0).unwrap_or(field.len());
    String::from_utf8_lossy(&field[..length]).trim().into()
}

/// Takes an unsigned integer of `width` bytes, at most four, from the front of `bytes`.
fn take_uint(bytes: &mut &[u8], width: usize) -> Option<usize> {
    usize::try_from(big_endian(bytes.split_off(..width)?)).ok()
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// Encodes a body of version 2: the extended header, the content, the metadata header (a count,
/// then each entry's sizes and encoding) and the metadata's keys and values.
fn extended_body(content: &[u8], metadata: &IgtlMetadata) -> Vec<u8> {
    let mut metadata_header = (metadata.len() as u16).to_be_bytes().to_vec();
    let mut metadata_body = Vec::new();
    for (key, value) in metadata {
        metadata_header.extend((key.len() as u16).to_be_bytes());
        metadata_header.extend(if value.is_ascii() { US_ASCII } else { UTF_8 }.to_be_bytes());
        metadata_header.extend((value.len() as u32).to_be_bytes());
        metadata_body.extend(key.bytes().chain(value.bytes()));
    }
    let message_id = 0_u32;
    [
        &EXTENDED_HEADER_SIZE.to_be_bytes()[..],
        &(metadata_header.len() as u16).to_be_bytes(),
        &(metadata_body.len() as u32).to_be_bytes(),
        &message_id.to_be_bytes(),
        content,
        &metadata_header,
        &metadata_body,
    ]
    .concat()
}

fn decode_metadata(mut metadata_header: &[u8], mut metadata_body: &[u8]) -> Option<IgtlMetadata> {
    let mut metadata = IgtlMetadata::new();
    let count = if metadata_header.is_empty() { 0 } else { take_uint(&mut metadata_header, 2)? };
    for _ in 0..count {
        let key_size = take_uint(&mut metadata_header, 2)?;
        let _encoding = take_uint(&mut metadata_header, 2)?;
        let value_size = take_uint(&mut metadata_header, 4)?;
        metadata.insert(
            field_text(metadata_body.split_off(..key_size)?),
            field_text(metadata_body.split_off(..value_size)?),
        );
    }
    Some(metadata)
}

/// Splits a TCP stream into messages. It decodes those of the wanted types, and skips all others.
pub(crate) struct IgtlDecoder {
    wanted_types: &'static [&'static str],
    input: Vec<u8>,
    /// How many bytes of the current message's body remain to be discarded.
    to_skip: u64,
}

impl IgtlDecoder {
    pub(crate) fn new(wanted_types: &'static [&'static str]) -> Self {
        Self { wanted_types, input: Vec::new(), to_skip: 0 }
    }

    /// Takes the next bytes of the stream, and returns the messages that they complete. A message
    /// that is damaged or too long is None. Fails if the stream is not OpenIGTLink.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Result<Vec<Option<IgtlMessage>>> {
        self.input.extend(bytes);
        let mut rest = self.input.as_slice();
        let mut found = Vec::new();
        loop {
            let skipped = self.to_skip.min(rest.len() as u64);
            (rest, self.to_skip) = (&rest[skipped as usize..], self.to_skip - skipped);
            let Some((header, after)) = rest.split_first_chunk::<HEADER_SIZE>() else { break };
            let [version, size, crc] = [0..2, 42..50, 50..58].map(|at| big_endian(&header[at]));
            if !(1..=3).contains(&version) {
                return Err("it does not speak OpenIGTLink".into());
            }
            let is_wanted = self.wanted_types.contains(&field_text(&header[2..14]).as_str());
            if is_wanted && size > MAX_BODY_SIZE {
                found.push(None);
            } else if is_wanted {
                let Some(body) = after.get(..size as usize) else { break };
                // Some senders do not compute the CRC, and leave it at zero.
                let is_intact = crc == 0 || crc == CRC.checksum(body);
                found.push(IgtlMessage::decode(header, version, body).filter(|_| is_intact));
            }
            (rest, self.to_skip) = (after, size);
        }
        self.input.drain(..self.input.len() - rest.len());
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_found_in_any_pieces_among_other_and_damaged_ones() {
        let plain = IgtlMessage {
            message_type: "TRANSFORM".into(),
            device_name: "probe".into(),
            content: vec![1; 48],
            metadata: None,
        };
        let metadata = [("a", "顎"), ("key", "")].map(|(key, value)| (key.into(), value.into()));
        let extended = IgtlMessage { metadata: Some(metadata.into()), ..plain.clone() };
        let image = IgtlMessage {
            message_type: "IMAGE".into(),
            content: vec![7; 100_000],
            ..plain.clone()
        };
        let mut parts =
            [&image, &plain, &plain, &extended].map(|message| message.encode(Duration::ZERO));
        parts[1][HEADER_SIZE] ^= 1;
        let stream = parts.concat();
        for size in [1, 57, 4096, stream.len()] {
            let mut decoder = IgtlDecoder::new(&["TRANSFORM"]);
            let found =
                Vec::from_iter(stream.chunks(size).flat_map(|chunk| decoder.feed(chunk).unwrap()));
            assert_eq!(found, [None, Some(plain.clone()), Some(extended.clone())]);
        }
        assert!(IgtlDecoder::new(&[]).feed(&b"GET / HTTP/1.1\r\n".repeat(4)).is_err());
    }
}
