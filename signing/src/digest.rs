//! SHA-256 digests, which identify bundles and their files.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use std::io::{self, Read, Write};
use std::{fmt, str::FromStr};

/// A SHA-256 digest, written in hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "hex")] pub [u8; 32]);

impl Digest {
    /// Computes the digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Copies `from` to `to`, and returns the digest and the length of the copied bytes.
    pub fn copy(mut from: impl Read, to: impl Write) -> io::Result<(Self, u64)> {
        struct HashingWriter<W> {
            hasher: Sha256,
            inner: W,
        }

        impl<W: Write> Write for HashingWriter<W> {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                let written = self.inner.write(bytes)?;
                self.hasher.update(&bytes[..written]);
                Ok(written)
            }

            fn flush(&mut self) -> io::Result<()> {
                self.inner.flush()
            }
        }

        let mut hashing = HashingWriter { hasher: Sha256::new(), inner: to };
        let length = io::copy(&mut from, &mut hashing)?;
        Ok((Self(hashing.hasher.finalize().into()), length))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:.12}")
    }
}

impl FromStr for Digest {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}
