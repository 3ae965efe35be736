//! The framing of OpenIGTLink's messages, with headers of versions 1 and 2. Numbers are big-endian.
//!
//! Version 2 puts an extended header before a message's content, and metadata after it.

use crc::{CRC_64_ECMA_182, Crc};
use madake_module::Result;
use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) static CRC: Crc<u64> = Crc::<u64>::new(&CRC_64_ECMA_182);
pub(crate) const HEADER: usize = 58;
const EXTENDED_HEADER: u16 = 12;
const KIND_WIDTH: usize = 12;
/// Of a device name in a header, and of a tool's name in tracking data.
pub(crate) const NAME_WIDTH: usize = 20;
/// The key of the metadata that holds a name which is wider.
pub(crate) const FULL_NAME_KEY: &str = "IGTL_DEVICE_NAME";
/// Far above the poses of all tools with their metadata. A longer message is skipped as it comes.
const MAX_BODY: u64 = 1 << 16;
/// IANA's numbers for the encodings of a metadata value.
const US_ASCII: u16 = 3;
const UTF_8: u16 = 106;

pub(crate) type Metadata = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Message {
    /// Such as `TRANSFORM`.
    pub(crate) kind: String,
    pub(crate) device_name: String,
    pub(crate) content: Vec<u8>,
    /// None in version 1, which cannot carry any.
    pub(crate) metadata: Option<Metadata>,
}

impl Message {
    /// `time` is since 1970.
    pub(crate) fn encode(&self, time: Duration) -> Vec<u8> {
        let (version, body) = match &self.metadata {
            Some(metadata) => (2_u16, extended_body(&self.content, metadata)),
            None => (1, self.content.clone()),
        };
        let stamp = (time.as_secs() << 32) + (u64::from(time.subsec_nanos()) << 32) / 1_000_000_000;
        let numbers = [stamp, body.len() as u64, CRC.checksum(&body)].map(u64::to_be_bytes);
        let kind = padded(&self.kind, KIND_WIDTH);
        let name = padded(&self.device_name, NAME_WIDTH);
        [&version.to_be_bytes()[..], &kind, &name, numbers.as_flattened(), &body].concat()
    }

    /// None if the sizes in the body do not add up.
    fn decode(header: &[u8; HEADER], version: u64, body: &[u8]) -> Option<Self> {
        let (content, metadata) = if version == 1 {
            (body, None)
        } else {
            let mut fields = body;
            let content_start = number(&mut fields, 2)?;
            let index_size = number(&mut fields, 2)?;
            let texts_size = number(&mut fields, 4)?;
            let rest =
                body.get(content_start..).filter(|_| content_start >= EXTENDED_HEADER.into())?;
            let (rest, texts) = rest.split_at(rest.len().checked_sub(texts_size)?);
            let (content, index) = rest.split_at(rest.len().checked_sub(index_size)?);
            (content, Some(decode_metadata(index, texts)?))
        };
        Some(Self {
            kind: text(&header[2..14]),
            device_name: text(&header[14..34]),
            content: content.into(),
            metadata,
        })
    }

    pub(crate) fn value_of(&self, key: &str) -> Option<&str> {
        self.metadata.as_ref()?.get(key).map(String::as_str)
    }
}

fn padded(text: &str, width: usize) -> Vec<u8> {
    let mut field = text.as_bytes()[..text.floor_char_boundary(width)].to_vec();
    field.resize(width, 0);
    field
}

/// What a field holds before its padding.
pub(crate) fn text(field: &[u8]) -> String {
    let length = field.iter().position(|byte| *byte == 0).unwrap_or(field.len());
    String::from_utf8_lossy(&field[..length]).trim().into()
}

/// Takes a number of up to four bytes.
fn number(bytes: &mut &[u8], width: usize) -> Option<usize> {
    usize::try_from(big_endian(bytes.split_off(..width)?)).ok()
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// Metadata is an index, which has a count and each entry's sizes and encoding, and then all the texts.
fn extended_body(content: &[u8], metadata: &Metadata) -> Vec<u8> {
    let mut index = (metadata.len() as u16).to_be_bytes().to_vec();
    let mut texts = Vec::new();
    for (key, value) in metadata {
        index.extend((key.len() as u16).to_be_bytes());
        index.extend(if value.is_ascii() { US_ASCII } else { UTF_8 }.to_be_bytes());
        index.extend((value.len() as u32).to_be_bytes());
        texts.extend(key.bytes().chain(value.bytes()));
    }
    let message_id = 0_u32;
    [
        &EXTENDED_HEADER.to_be_bytes()[..],
        &(index.len() as u16).to_be_bytes(),
        &(texts.len() as u32).to_be_bytes(),
        &message_id.to_be_bytes(),
        content,
        &index,
        &texts,
    ]
    .concat()
}

fn decode_metadata(mut index: &[u8], mut texts: &[u8]) -> Option<Metadata> {
    let mut metadata = Metadata::new();
    let count = if index.is_empty() { 0 } else { number(&mut index, 2)? };
    for _ in 0..count {
        let key_size = number(&mut index, 2)?;
        let _encoding = number(&mut index, 2)?;
        let value_size = number(&mut index, 4)?;
        metadata.insert(text(texts.split_off(..key_size)?), text(texts.split_off(..value_size)?));
    }
    Some(metadata)
}

/// Finds the messages of some kinds in a stream of any.
pub(crate) struct Decoder {
    kinds: &'static [&'static str],
    input: Vec<u8>,
    to_skip: u64,
}

impl Decoder {
    pub(crate) fn of(kinds: &'static [&'static str]) -> Self {
        Self { kinds, input: Vec::new(), to_skip: 0 }
    }

    /// Fails if the stream is no OpenIGTLink. A message that is damaged or too long is None.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Result<Vec<Option<Message>>> {
        self.input.extend(bytes);
        let (mut rest, mut found) = (self.input.as_slice(), Vec::new());
        loop {
            let skipped = self.to_skip.min(rest.len() as u64);
            (rest, self.to_skip) = (&rest[skipped as usize..], self.to_skip - skipped);
            let Some((header, after)) = rest.split_first_chunk::<HEADER>() else { break };
            let [version, size, crc] = [0..2, 42..50, 50..58].map(|at| big_endian(&header[at]));
            if !(1..=3).contains(&version) {
                return Err("it does not speak OpenIGTLink".into());
            }
            let is_wanted = self.kinds.contains(&text(&header[2..14]).as_str());
            if is_wanted && size > MAX_BODY {
                found.push(None);
            } else if is_wanted {
                let Some(body) = after.get(..size as usize) else { break };
                // Some senders save the time, and leave it at zero.
                let is_intact = crc == 0 || crc == CRC.checksum(body);
                found.push(Message::decode(header, version, body).filter(|_| is_intact));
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
        let plain = Message {
            kind: "TRANSFORM".into(),
            device_name: "probe".into(),
            content: vec![1; 48],
            metadata: None,
        };
        let metadata = [("a", "顎"), ("key", "")].map(|(key, value)| (key.into(), value.into()));
        let extended = Message { metadata: Some(metadata.into()), ..plain.clone() };
        let image = Message { kind: "IMAGE".into(), content: vec![7; 100_000], ..plain.clone() };
        let mut parts = [&image, &plain, &plain, &extended].map(|it| it.encode(Duration::ZERO));
        parts[1][HEADER] ^= 1;
        let stream = parts.concat();
        for size in [1, 57, 4096, stream.len()] {
            let mut decoder = Decoder::of(&["TRANSFORM"]);
            let found =
                Vec::from_iter(stream.chunks(size).flat_map(|it| decoder.feed(it).unwrap()));
            assert_eq!(found, [None, Some(plain.clone()), Some(extended.clone())]);
        }
        assert!(Decoder::of(&[]).feed(&b"GET / HTTP/1.1\r\n".repeat(4)).is_err());
    }
}
