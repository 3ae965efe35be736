//! The format of a journal: a header, and then frames that are only ever appended.
//!
//! The header is [`MAGIC`], the format number in one byte, and a random salt. A frame is its length
//! in four bytes, little-endian, and a [`Frame`] in postcard, encrypted with ChaCha20-Poly1305. Its
//! nonce is its offset in the file, so no frame can be moved. After damage, reading goes on at
//! the next offset at which a frame can be opened.

use madake_crypto::{Cipher, Hkdf};
use madake_registry::SessionKey;
use madake_signing::{Format, FormatError, NewerFormat};
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use std::collections::BTreeMap;
use std::io::{self, Write};

const MAGIC: &[u8] = b"MADAKE-JOURNAL";
const FORMAT: Format = Format::required(1);
const SALT_BYTES: usize = 32;
const LENGTH_BYTES: usize = 4;
/// The search for a frame among damaged bytes passes over longer frames, since any four bytes read as
/// a length, and trying one costs as much as it is long.
const MAX_SOUGHT_FRAME_BYTES: usize = 64 << 10;
/// The key of the chat's record. Every other key is an object's id, and no object has this one.
pub(super) const CHAT_KEY: u64 = 0;

/// When a frame was written.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct FrameTimes {
    /// Nanoseconds on the monotonic clock of the run that wrote it.
    pub(super) nanos: i64,
    /// When this copy was last in touch with another participant, or else was made, in Unix seconds.
    pub(super) in_touch: u64,
}

#[derive(Serialize, Deserialize)]
struct Frame<'a> {
    stamp: FrameTimes,
    #[serde(borrow)]
    record: Option<(u64, &'a Bytes)>,
}

fn cipher(key: SessionKey, salt: &[u8]) -> Cipher {
    Cipher::new(&Hkdf::new(salt, &key.0).derive(&[b"madake journal"]))
}

fn nonce(offset: u64) -> [u8; 12] {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&offset.to_be_bytes());
    bytes
}

/// Appends frames to a new journal. After an error it must not be used again, since that would
/// repeat a nonce.
pub(super) struct JournalWriter<W> {
    pub(super) output: W,
    cipher: Cipher,
    /// How many bytes have been written.
    pub(super) length: u64,
}

impl<W: Write> JournalWriter<W> {
    pub(super) fn begin(mut output: W, key: SessionKey) -> io::Result<Self> {
        let mut salt = [0; SALT_BYTES];
        getrandom::fill(&mut salt).map_err(io::Error::other)?;
        let header = [MAGIC, &[FORMAT.number as u8], &salt].concat();
        output.write_all(&header)?;
        Ok(Self { output, cipher: cipher(key, &salt), length: header.len() as u64 })
    }

    /// Appends each record in a frame of its own, so that damage costs little. No records make one
    /// empty frame, for the stamp.
    pub(super) fn append<'a>(
        &mut self,
        stamp: FrameTimes,
        records: impl IntoIterator<Item = (u64, &'a [u8])>,
    ) -> io::Result<()> {
        let mut frames = Vec::new();
        for (key, bytes) in records {
            self.seal(&Frame { stamp, record: Some((key, Bytes::new(bytes))) }, &mut frames)?;
        }
        if frames.is_empty() {
            self.seal(&Frame { stamp, record: None }, &mut frames)?;
        }
        self.output.write_all(&frames)?;
        self.length += frames.len() as u64;
        Ok(())
    }

    /// Adds a frame to `frames`, which are the next bytes of the file.
    fn seal(&self, frame: &Frame<'_>, frames: &mut Vec<u8>) -> io::Result<()> {
        let mut sealed = postcard::to_stdvec(frame).map_err(io::Error::other)?;
        let offset = self.length + frames.len() as u64;
        let tag = self.cipher.seal(nonce(offset), &[], &mut sealed);
        sealed.extend(tag);
        frames.extend(u32::try_from(sealed.len()).map_err(io::Error::other)?.to_le_bytes());
        frames.extend(sealed);
        Ok(())
    }
}

/// All that could be read of a journal.
#[derive(Default)]
pub(super) struct JournalContents {
    /// The last frame's stamp, if any frame could be read.
    pub(super) stamp: Option<FrameTimes>,
    pub(super) records: BTreeMap<u64, Vec<u8>>,
    /// Whether some of the file could not be read.
    pub(super) is_damaged: bool,
}

impl JournalContents {
    /// Takes in the frame at `offset`. Returns whether it could be read.
    fn add_frame(&mut self, cipher: &Cipher, offset: usize, sealed: &[u8]) -> bool {
        let mut sealed = sealed.to_vec();
        let opened = cipher.open(nonce(offset as u64), &[], &mut sealed);
        let Some(frame) = opened.and_then(|plain| postcard::from_bytes::<Frame>(plain).ok()) else {
            return false;
        };
        self.stamp = Some(frame.stamp);
        self.records.extend(frame.record.map(|(key, bytes)| (key, bytes.to_vec())));
        true
    }
}

/// Reads a journal. It fails only if a later release has written it.
pub(super) fn read(bytes: &[u8], key: SessionKey) -> Result<JournalContents, NewerFormat> {
    let mut contents = JournalContents::default();
    let after_magic = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first);
    let after_format = match FORMAT.check(after_magic.map(|(number, _)| u32::from(*number))) {
        Err(FormatError::NewerFormat(newer)) => return Err(newer),
        checked => after_magic.filter(|_| checked.is_ok()).map(|(_, rest)| rest),
    };
    let header = after_format.and_then(|rest| rest.split_at_checked(SALT_BYTES));
    let Some((salt, frames)) = header else {
        return Ok(JournalContents { is_damaged: true, ..contents });
    };
    let cipher = cipher(key, salt);
    let mut offset = bytes.len() - frames.len();
    // Where a frame begins, if the length of the one before it is right.
    let mut expected_offset = offset;
    while offset < bytes.len() {
        let is_expected = offset == expected_offset;
        let sealed = sealed_frame_at(bytes, offset)
            .filter(|sealed| is_expected || sealed.len() <= MAX_SOUGHT_FRAME_BYTES);
        let end = offset + LENGTH_BYTES + sealed.map_or(0, <[u8]>::len);
        let is_read = sealed.is_some_and(|sealed| contents.add_frame(&cipher, offset, sealed));
        if is_read || (is_expected && sealed.is_some()) {
            expected_offset = end;
        }
        contents.is_damaged |= !is_read;
        offset = if is_read { end } else { offset + 1 };
    }
    contents.is_damaged |= contents.stamp.is_none();
    Ok(contents)
}

/// The bytes that the length at `offset` covers, if the journal has so many.
fn sealed_frame_at(journal: &[u8], offset: usize) -> Option<&[u8]> {
    let (length, rest) = journal[offset..].split_first_chunk::<LENGTH_BYTES>()?;
    rest.get(..u32::from_le_bytes(*length) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: SessionKey = SessionKey([7; 32]);

    /// A journal of three frames, and the offsets at which they end.
    fn sample() -> (Vec<u8>, [usize; 3]) {
        let mut writer = JournalWriter::begin(Vec::new(), KEY).unwrap();
        let ends = [(1, "first"), (2, "second"), (1, "third")].map(|(key, text)| {
            writer.append(FrameTimes::default(), [(key, text.as_bytes())]).unwrap();
            writer.length as usize
        });
        (writer.output, ends)
    }

    fn summary(bytes: &[u8]) -> (String, bool) {
        let contents = read(bytes, KEY).unwrap();
        let texts = contents.records.into_values().map(|bytes| String::from_utf8(bytes).unwrap());
        (Vec::from_iter(texts).join(" "), contents.is_damaged)
    }

    #[test]
    fn a_journal_that_is_cut_anywhere_gives_every_whole_frame() {
        let (bytes, ends) = sample();
        for length in 0..=bytes.len() {
            let whole = ends.iter().filter(|end| **end <= length).count();
            let expected = ["", "first", "first second", "third second"][whole];
            assert_eq!(summary(&bytes[..length]), (expected.into(), !ends.contains(&length)));
        }
    }

    #[test]
    fn a_damaged_frame_costs_only_itself_and_another_key_reads_nothing() {
        let (mut bytes, ends) = sample();
        assert!(read(&bytes, SessionKey([8; 32])).unwrap().records.is_empty());
        bytes[ends[1] - 1] ^= 1;
        assert_eq!(summary(&bytes), ("third".into(), true));
        bytes[MAGIC.len()] = 2;
        assert!(read(&bytes, KEY).is_err());
    }

    #[test]
    fn a_damaged_length_or_a_zeroed_block_costs_only_the_frames_that_it_touches() {
        let (bytes, ends) = sample();
        for index in ends[0]..ends[0] + LENGTH_BYTES {
            let mut bytes = bytes.clone();
            bytes[index] ^= 1;
            assert_eq!(summary(&bytes), ("third".into(), true));
        }
        let mut bytes = bytes;
        bytes[ends[0] - 1..ends[1] - 1].fill(0);
        assert_eq!(summary(&bytes), ("third".into(), true));
    }

    #[test]
    fn a_long_frame_is_read_after_one_whose_length_is_whole() {
        let mut writer = JournalWriter::begin(Vec::new(), KEY).unwrap();
        let first_byte = writer.length as usize + LENGTH_BYTES;
        let long = vec![1; 2 * MAX_SOUGHT_FRAME_BYTES];
        writer.append(FrameTimes::default(), [(1, &b"first"[..]), (2, &long)]).unwrap();
        writer.output[first_byte] ^= 1;
        assert_eq!(read(&writer.output, KEY).unwrap().records, [(2, long)].into());
    }

    #[test]
    fn records_that_were_written_together_are_damaged_apart() {
        let mut writer = JournalWriter::begin(Vec::new(), KEY).unwrap();
        writer.append(FrameTimes::default(), [(1, &b"first"[..]), (2, b"second")]).unwrap();
        *writer.output.last_mut().unwrap() ^= 1;
        assert_eq!(summary(&writer.output), ("first".into(), true));
    }

    #[test]
    fn a_damaged_journal_gives_only_records_that_were_written() {
        madake_fuzz::bytes(&[sample().0], 5000, |bytes| {
            let Ok(contents) = read(bytes, KEY) else { return false };
            let written: [&[u8]; 3] = [b"first", b"second", b"third"];
            assert!(contents.records.values().all(|record| written.contains(&&record[..])));
            !contents.records.is_empty()
        });
    }

    #[test]
    fn a_frame_that_was_damaged_before_it_was_sealed_is_refused_or_can_be_kept_again() {
        let stamp = FrameTimes { nanos: 1 << 40, in_touch: 1 << 30 };
        let samples = [Some((1, Bytes::new(b"first"))), None]
            .map(|record| postcard::to_stdvec(&Frame { stamp, record }).unwrap());
        madake_fuzz::bytes(&samples, 1000, |frame| {
            let writer = JournalWriter::begin(Vec::new(), KEY).unwrap();
            let mut sealed = frame.to_vec();
            let tag = writer.cipher.seal(nonce(writer.length), &[], &mut sealed);
            sealed.extend(tag);
            let length = (sealed.len() as u32).to_le_bytes().to_vec();
            let contents = read(&[writer.output, length, sealed].concat(), KEY).unwrap();
            assert_eq!(contents.is_damaged, contents.stamp.is_none());
            let Some(stamp) = contents.stamp else { return false };

            let mut next = JournalWriter::begin(Vec::new(), KEY).unwrap();
            let records = contents.records.iter().map(|(key, bytes)| (*key, bytes.as_slice()));
            next.append(stamp, records).unwrap();
            assert_eq!(read(&next.output, KEY).unwrap().records, contents.records);
            true
        });
    }
}
