//! The framing of NDI's Combined API, for both ends of the line.

use crc::{CRC_16_ARC, Crc};

const CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_ARC);
const BINARY: [u8; 2] = [0xC4, 0xA5];
const HEADER: usize = 6;
/// Far above the longest text that a device sends.
const MAX_TEXT: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    Text(String),
    Binary(Vec<u8>),
    /// A success, which the oldest firmware gives no code.
    Warning(Option<u8>),
    Error(u8),
    /// The device has started afresh.
    Reset,
    /// It fails its CRC.
    Garbled,
}

/// A command or a text reply, with its CRC and its end.
pub(crate) fn seal(text: &str) -> Vec<u8> {
    format!("{text}{:04X}\r", CRC.checksum(text.as_bytes())).into()
}

pub(crate) fn seal_binary(body: &[u8]) -> Vec<u8> {
    let sealed = |bytes: &[u8]| [bytes, &CRC.checksum(bytes).to_le_bytes()].concat();
    [sealed([BINARY, (body.len() as u16).to_le_bytes()].as_flattened()), sealed(body)].concat()
}

/// The text of a line without its end, if its CRC is right.
pub(crate) fn unseal(line: &[u8]) -> Option<String> {
    let (text, crc) = line.split_last_chunk::<4>()?;
    let is_intact = number(str::from_utf8(crc).ok()?) == Some(CRC.checksum(text));
    is_intact.then(|| String::from_utf8_lossy(text).into())
}

/// Hexadecimal digits, as in every field that is no measurement.
pub(crate) fn number<T: TryFrom<u32>>(digits: &str) -> Option<T> {
    u32::from_str_radix(digits, 16).ok()?.try_into().ok()
}

impl Reply {
    /// Takes the first reply out of `input`, if all of it has come.
    pub(crate) fn take(input: &mut Vec<u8>) -> Option<Self> {
        let (length, reply) =
            if input.starts_with(&BINARY) { Self::binary(input)? } else { Self::text(input)? };
        input.drain(..length);
        Some(reply)
    }

    /// Bytes that are followed by their own CRC have a CRC of zero.
    fn binary(input: &[u8]) -> Option<(usize, Self)> {
        let (header, rest) = input.split_first_chunk::<HEADER>()?;
        if CRC.checksum(header) != 0 {
            return Some((input.len(), Self::Garbled));
        }
        let length = usize::from(u16::from_le_bytes([header[2], header[3]]));
        let sealed = rest.get(..length + 2)?;
        let body = (CRC.checksum(sealed) == 0).then(|| sealed[..length].into());
        Some((HEADER + sealed.len(), body.map_or(Self::Garbled, Self::Binary)))
    }

    fn text(input: &[u8]) -> Option<(usize, Self)> {
        let Some(end) = input.iter().position(|byte| *byte == b'\r') else {
            return (input.len() > MAX_TEXT).then_some((input.len(), Self::Garbled));
        };
        // A line that is switched on may send noise before the banner.
        let reply = match unseal(&input[..end]) {
            _ if input[..=end].ends_with(&seal("RESET")) => Self::Reset,
            None => Self::Garbled,
            Some(text) => match (text.strip_prefix("WARNING"), text.strip_prefix("ERROR")) {
                (Some(code), _) => Self::Warning(number(code)),
                (_, Some(code)) => number(code).map_or(Self::Garbled, Self::Error),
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
        let replies = Vec::from_iter(std::iter::from_fn(|| Reply::take(&mut input)));
        let okay = Reply::Text("OKAY".into());
        assert_eq!(
            replies,
            [Reply::Warning(None), Reply::Error(1), Reply::Reset, Reply::Garbled, okay]
        );
        assert_eq!(input, b"OK");
    }

    #[test]
    fn a_binary_reply_is_read_by_length_and_no_flipped_bit_passes() {
        let (body, mut input) = (b"\r\r\xC4\xA5\r".to_vec(), Vec::new());
        let sealed = seal_binary(&body);
        let replies = sealed.iter().filter_map(|byte| {
            input.push(*byte);
            Reply::take(&mut input)
        });
        assert_eq!(Vec::from_iter(replies), [Reply::Binary(body)]);
        for bit in 0..8 * sealed.len() {
            let mut input = sealed.clone();
            input[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Reply::take(&mut input), Some(Reply::Garbled));
        }
    }
}
