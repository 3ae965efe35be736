//! The framing of NDI's Combined API, for both ends of the line.

use crc::{CRC_16_ARC, Crc};

const CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_ARC);
const BINARY_START_SEQUENCE: [u8; 2] = [0xC4, 0xA5];
const BINARY_HEADER_SIZE: usize = 6;
/// Far above the longest text that a device sends.
const MAX_TEXT_SIZE: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum NdiReply {
    Text(String),
    Binary(Vec<u8>),
    /// A success, which the oldest firmware gives no code.
    Warning(Option<u8>),
    Error(u8),
    /// The device has started afresh.
    Reset,
    /// It fails its CRC.
    Corrupt,
}

/// A command or a text reply, with its CRC and its end.
pub(crate) fn encode_text(text: &str) -> Vec<u8> {
    format!("{text}{:04X}\r", CRC.checksum(text.as_bytes())).into()
}

pub(crate) fn encode_binary(body: &[u8]) -> Vec<u8> {
    let with_crc = |bytes: &[u8]| [bytes, &CRC.checksum(bytes).to_le_bytes()].concat();
    [
        with_crc([BINARY_START_SEQUENCE, (body.len() as u16).to_le_bytes()].as_flattened()),
        with_crc(body),
    ]
    .concat()
}

/// The text of a line without its end, if its CRC is right.
pub(crate) fn decode_text(line: &[u8]) -> Option<String> {
    let (text, crc) = line.split_last_chunk::<4>()?;
    let is_intact = parse_hex(str::from_utf8(crc).ok()?) == Some(CRC.checksum(text));
    is_intact.then(|| String::from_utf8_lossy(text).into())
}

/// Hexadecimal digits, as in every field that is no measurement.
pub(crate) fn parse_hex<T: TryFrom<u32>>(digits: &str) -> Option<T> {
    u32::from_str_radix(digits, 16).ok()?.try_into().ok()
}

impl NdiReply {
    /// Takes the first reply out of `input`, if all of it has come.
    pub(crate) fn take(input: &mut Vec<u8>) -> Option<Self> {
        let (length, reply) = if input.starts_with(&BINARY_START_SEQUENCE) {
            Self::binary(input)?
        } else {
            Self::text(input)?
        };
        input.drain(..length);
        Some(reply)
    }

    /// Bytes that are followed by their own CRC have a CRC of zero.
    fn binary(input: &[u8]) -> Option<(usize, Self)> {
        let (header, rest) = input.split_first_chunk::<BINARY_HEADER_SIZE>()?;
        if CRC.checksum(header) != 0 {
            return Some((input.len(), Self::Corrupt));
        }
        let length = usize::from(u16::from_le_bytes([header[2], header[3]]));
        let with_crc = rest.get(..length + 2)?;
        let body = (CRC.checksum(with_crc) == 0).then(|| with_crc[..length].into());
        Some((BINARY_HEADER_SIZE + with_crc.len(), body.map_or(Self::Corrupt, Self::Binary)))
    }

    fn text(input: &[u8]) -> Option<(usize, Self)> {
        let Some(end) = input.iter().position(|byte| *byte == b'\r') else {
            return (input.len() > MAX_TEXT_SIZE).then_some((input.len(), Self::Corrupt));
        };
        // A line that is switched on may send noise before the banner.
        let reply = match decode_text(&input[..end]) {
            _ if input[..=end].ends_with(&encode_text("RESET")) => Self::Reset,
            None => Self::Corrupt,
            Some(text) => match (text.strip_prefix("WARNING"), text.strip_prefix("ERROR")) {
                (Some(code), _) => Self::Warning(parse_hex(code)),
                (_, Some(code)) => parse_hex(code).map_or(Self::Corrupt, Self::Error),
                _ => Self::Text(text),
            },
        };
        Some((end + 1, reply))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crc_of_a_warning_is_not_its_code() {
        let mut input = b"WARNING7423\rERROR016BC2\r\0RESETBE6F\rOKAYA897\rOKAYA896\rOK".to_vec();
        let replies = Vec::from_iter(std::iter::from_fn(|| NdiReply::take(&mut input)));
        let okay = NdiReply::Text("OKAY".into());
        assert_eq!(
            replies,
            [NdiReply::Warning(None), NdiReply::Error(1), NdiReply::Reset, NdiReply::Corrupt, okay]
        );
        assert_eq!(input, b"OK");
    }

    #[test]
    fn a_binary_reply_is_read_by_length_and_no_flipped_bit_passes() {
        let (body, mut input) = (b"\r\r\xC4\xA5\r".to_vec(), Vec::new());
        let with_crc = encode_binary(&body);
        let replies = with_crc.iter().filter_map(|byte| {
            input.push(*byte);
            NdiReply::take(&mut input)
        });
        assert_eq!(Vec::from_iter(replies), [NdiReply::Binary(body)]);
        for bit in 0..8 * with_crc.len() {
            let mut input = with_crc.clone();
            input[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(NdiReply::take(&mut input), Some(NdiReply::Corrupt));
        }
    }
}
