//! The framing and CRCs of NDI's Combined API, for both the host and the emulator.

use crc::{CRC_16_ARC, Crc};

const CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_ARC);
const BINARY_START_SEQUENCE: [u8; 2] = [0xC4, 0xA5];
const BINARY_HEADER_SIZE: usize = 6;
/// Input of more than this many bytes with no carriage return is corrupt. The limit is far above
/// the longest text reply.
const MAX_TEXT_SIZE: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum NdiReply {
    Text(String),
    Binary(Vec<u8>),
    /// The command has succeeded with a warning. The oldest firmware gives no warning code.
    Warning(Option<u8>),
    Error(u8),
    /// The device has restarted.
    Reset,
    /// The reply has failed its CRC, or is malformed.
    Corrupt,
}

/// Frames a command or a text reply: appends its CRC and a carriage return.
pub(crate) fn encode_text(text: &str) -> Vec<u8> {
    format!("{text}{:04X}\r", CRC.checksum(text.as_bytes())).into()
}

/// Frames a binary reply: a header with the start sequence, the length and a CRC, then the body and
/// its CRC.
pub(crate) fn encode_binary(body: &[u8]) -> Vec<u8> {
    let with_crc = |bytes: &[u8]| [bytes, &CRC.checksum(bytes).to_le_bytes()].concat();
    [
        with_crc([BINARY_START_SEQUENCE, (body.len() as u16).to_le_bytes()].as_flattened()),
        with_crc(body),
    ]
    .concat()
}

/// The text of a line that was framed by [`encode_text`], or None if its CRC is wrong. `line`
/// excludes the carriage return.
pub(crate) fn decode_text(line: &[u8]) -> Option<String> {
    let (text, crc) = line.split_last_chunk::<4>()?;
    let is_intact = parse_hex(str::from_utf8(crc).ok()?) == Some(CRC.checksum(text));
    is_intact.then(|| String::from_utf8_lossy(text).into())
}

/// Parses hexadecimal digits, which the API uses for every field that is not a measurement.
pub(crate) fn parse_hex<T: TryFrom<u32>>(digits: &str) -> Option<T> {
    u32::from_str_radix(digits, 16).ok()?.try_into().ok()
}

impl NdiReply {
    /// Removes the first reply from `input` and returns it. None until the whole reply has arrived.
    pub(crate) fn take(input: &mut Vec<u8>) -> Option<Self> {
        let (length, reply) = if input.starts_with(&BINARY_START_SEQUENCE) {
            Self::binary(input)?
        } else {
            Self::text(input)?
        };
        input.drain(..length);
        Some(reply)
    }

    /// Parses a binary reply, and returns its length too. The checks use the fact that bytes
    /// followed by their own CRC have a CRC of zero.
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
        // A device that has just been switched on may send noise before its RESET reply.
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
        let body = b"\r\r\xC4\xA5\r".to_vec();
        let mut input = Vec::new();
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
