//! Seals (encrypts and authenticates) a private session's bundle with the key from its link.
//!
//! A sealed file is [`MAGIC`], the format number in one byte, a random salt, and chunks of 64 KiB
//! encrypted with ChaCha20-Poly1305. As in the STREAM construction, a chunk's nonce is its number
//! and a flag for the last chunk, so reordering and truncation are detected. Any chunk can be
//! decrypted alone, so the bundle is read in place and never decrypted to disk.

use crate::SessionKey;
use madake_crypto::{Cipher, Hkdf};
use madake_signing::Format;
use std::io::{self, Read, Seek, SeekFrom, Write};

pub(crate) const MAGIC: &[u8] = b"MADAKE-SEALED";
pub(crate) const FORMAT: Format = Format::required(1);
const SALT_BYTES: usize = 32;
const HEADER_BYTES: u64 = (MAGIC.len() + 1 + SALT_BYTES) as u64;
/// The plaintext bytes in every chunk but the last.
const CHUNK_BYTES: u64 = 64 << 10;
/// The size of the Poly1305 tag that follows each chunk.
const TAG_BYTES: u64 = 16;

/// Derives one file's encryption key from the session's key and the file's salt, with HKDF-SHA256.
fn cipher(key: SessionKey, salt: &[u8]) -> Cipher {
    Cipher::new(&Hkdf::new(salt, &key.0).derive(&[b"madake bundle"]))
}

fn nonce(chunk: u64, is_last: bool) -> [u8; 12] {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&chunk.to_be_bytes());
    bytes[11] = is_last.into();
    bytes
}

/// Encrypts all of `from` into `to`. The last chunk is the first that is not full, and may be
/// empty.
pub(crate) fn seal(mut from: impl Read, mut to: impl Write, key: SessionKey) -> io::Result<()> {
    let mut salt = [0; SALT_BYTES];
    getrandom::fill(&mut salt).map_err(io::Error::other)?;
    to.write_all(&[MAGIC, &[FORMAT.number as u8], &salt].concat())?;
    let cipher = cipher(key, &salt);
    let mut chunk = Vec::new();
    for number in 0.. {
        chunk.clear();
        let is_last = (&mut from).take(CHUNK_BYTES).read_to_end(&mut chunk)? < CHUNK_BYTES as usize;
        let tag = cipher.seal(nonce(number, is_last), &[], &mut chunk);
        chunk.extend(tag);
        to.write_all(&chunk)?;
        if is_last {
            break;
        }
    }
    Ok(())
}

/// Gives random access to the plaintext of a sealed file, decrypting one chunk at a time.
pub(crate) struct UnsealingReader<F> {
    file: F,
    cipher: Cipher,
    /// The plaintext's length in bytes.
    length: u64,
    position: u64,
    /// The number of the current chunk, which is the one last decrypted.
    chunk_number: u64,
    /// The plaintext of the current chunk.
    chunk: Vec<u8>,
}

impl<F: Read + Seek> UnsealingReader<F> {
    /// Opens a sealed file and decrypts its last chunk, so a wrong key or a truncated file fails
    /// here.
    pub(crate) fn open(mut file: F, key: SessionKey) -> io::Result<Self> {
        let mut header = [0; HEADER_BYTES as usize];
        file.rewind().and_then(|()| file.read_exact(&mut header))?;
        let sealed = file.seek(SeekFrom::End(0))?.saturating_sub(HEADER_BYTES);
        let length = sealed.saturating_sub((sealed / (CHUNK_BYTES + TAG_BYTES) + 1) * TAG_BYTES);
        let cipher = cipher(key, &header[MAGIC.len() + 1..]);
        let mut unsealed =
            Self { file, cipher, length, position: 0, chunk_number: 0, chunk: Vec::new() };
        unsealed.load(length / CHUNK_BYTES)?;
        Ok(unsealed)
    }

    /// Decrypts the chunk with this number and makes it the current chunk.
    fn load(&mut self, number: u64) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(HEADER_BYTES + number * (CHUNK_BYTES + TAG_BYTES)))?;
        (&mut self.file).take(CHUNK_BYTES + TAG_BYTES).read_to_end(&mut bytes)?;
        let opened =
            self.cipher.open(nonce(number, number == self.length / CHUNK_BYTES), &[], &mut bytes);
        let length = opened
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "its seal is broken"))?
            .len();
        bytes.truncate(length);
        self.chunk_number = number;
        self.chunk = bytes;
        Ok(())
    }
}

impl<F: Read + Seek> Read for UnsealingReader<F> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.length {
            return Ok(0);
        } else if self.chunk_number != self.position / CHUNK_BYTES {
            self.load(self.position / CHUNK_BYTES)?;
        }
        let count = self
            .chunk
            .get((self.position % CHUNK_BYTES) as usize..)
            .unwrap_or_default()
            .read(into)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl<F> Seek for UnsealingReader<F> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.length.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: SessionKey = SessionKey([1; 32]);

    fn unseal(sealed: &[u8], key: SessionKey) -> io::Result<Vec<u8>> {
        let mut plain = Vec::new();
        UnsealingReader::open(io::Cursor::new(sealed), key)?.read_to_end(&mut plain).map(|_| plain)
    }

    #[test]
    fn only_the_whole_file_opens_and_only_with_its_key() {
        for length in [0, 1, CHUNK_BYTES - 1, CHUNK_BYTES, 2 * CHUNK_BYTES, 2 * CHUNK_BYTES + 7] {
            let plain: Vec<u8> = (0..length).map(|n| (n % 251) as u8).collect();
            let mut sealed = Vec::new();
            seal(plain.as_slice(), &mut sealed, KEY).unwrap();
            assert!(unseal(&sealed, KEY).unwrap() == plain, "{length}");
            assert!(unseal(&sealed, SessionKey([2; 32])).is_err());
            for cut in [1, TAG_BYTES, length % CHUNK_BYTES + TAG_BYTES] {
                assert!(
                    unseal(&sealed[..sealed.len() - cut as usize], KEY).is_err(),
                    "{length} less {cut}"
                );
            }
            sealed[HEADER_BYTES as usize] ^= 1;
            assert!(unseal(&sealed, KEY).is_err());
        }
    }
}
