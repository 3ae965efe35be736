//! Keeps the keys that the owner has sent during a session, so that those who stayed can open their old
//! link again. The file is sealed under that link's own keys, and so is useless without the link.

use super::folder::{KEYRING_EXTENSION, SessionFolder};
use anyhow::{Context, Result, bail};
use madake_contents::key_chain_of;
use madake_crypto::{Cipher, Hkdf};
use madake_files::{FileError, write_private_file};
use madake_registry::SessionKey;
use madake_signing::Digest;
use madake_world::roles::Keyring;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const FORMAT: u8 = 1;

/// The file is [`FORMAT`], a random nonce, and the sealed keyring.
#[derive(Clone)]
pub(crate) struct KeyringFile {
    folder: SessionFolder,
    path: PathBuf,
    key: [u8; 32],
}

impl KeyringFile {
    /// `original` is the keyring that the link, or the host's record, gives.
    pub(crate) fn of(root: &Path, session: Digest, original: &Keyring) -> Self {
        let folder =
            SessionFolder::of(root, session, Some(SessionKey(key_chain_of(original).first())));
        let secret = Hkdf::new(&session.0, &madake_kit::encoded(original));
        let name = hex::encode(&secret.derive(&[b"madake keyring name"])[..16]);
        let path = folder.0.join(name).with_extension(KEYRING_EXTENSION);
        Self { folder, path, key: secret.derive(&[b"madake keyring"]) }
    }

    /// `None` if there is no file.
    pub(crate) fn read(&self) -> Result<Option<Keyring>> {
        let bytes = match std::fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            outcome => outcome.map_err(FileError::of("read", &self.path))?,
        };
        let path = self.path.display();
        if let Some(format) = bytes.first().filter(|format| **format > FORMAT) {
            bail!("{path} has format {format}, and this Madake reads {FORMAT}; upgrade Madake");
        }
        let keyring = self.unseal(bytes).with_context(|| {
            format!(
                "{path} has the session's roles and newest keys, and is damaged; restore it, or \
                 delete it to go back to the first links, with which those who were dismissed can join"
            )
        })?;
        Ok(Some(keyring))
    }

    pub(crate) fn write(&self, keyring: &Keyring) -> Result<()> {
        let mut nonce = [0; 12];
        getrandom::fill(&mut nonce)?;
        self.folder.create()?;
        Ok(write_private_file(&self.path, &self.seal(nonce, madake_kit::encoded(keyring)))?)
    }

    /// The file's bytes for an encoded keyring.
    fn seal(&self, nonce: [u8; 12], mut keyring: Vec<u8>) -> Vec<u8> {
        let tag = Cipher::new(&self.key).seal(nonce, &[FORMAT], &mut keyring);
        [&[FORMAT][..], &nonce, &keyring, &tag].concat()
    }

    fn unseal(&self, mut bytes: Vec<u8>) -> Option<Keyring> {
        let (nonce, sealed) = bytes.get_mut(1..)?.split_first_chunk_mut()?;
        postcard::from_bytes(Cipher::new(&self.key).open(*nonce, &[FORMAT], sealed)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_contents::{keyring_of_owner, with_role};
    use madake_crypto::OwnerSecret;
    use madake_registry::Link;
    use madake_world::roles::Role;

    const NONCE: [u8; 12] = [9; 12];

    /// An owner's file, and a keyring that has come since the session began.
    fn sample() -> (KeyringFile, Keyring) {
        let original = keyring_of_owner(OwnerSecret([7; 32]));
        let file = KeyringFile::of(Path::new("sessions"), Digest([1; 32]), &original);
        (file, Keyring { generation: 1, access_list: b"signed".to_vec().into(), ..original })
    }

    #[test]
    fn a_missing_file_is_no_error_and_an_unreadable_one_is() {
        let folder = tempfile::tempdir().unwrap();
        let (file, written) = sample();
        let file = KeyringFile { path: folder.path().join("a.keyring"), ..file };
        assert!(file.read().unwrap().is_none());
        let mut sealed = file.seal(NONCE, madake_kit::encoded(&written));
        for (index, words) in [(20, "is damaged"), (0, "upgrade Madake")] {
            sealed[index] ^= 2;
            std::fs::write(&file.path, &sealed).unwrap();
            assert!(file.read().err().unwrap().to_string().contains(words));
        }
    }

    #[test]
    fn a_damaged_file_gives_the_keyring_that_was_written_or_none() {
        let (file, written) = sample();
        let sealed = file.seal(NONCE, madake_kit::encoded(&written));
        madake_fuzz::bytes(&[sealed], 2000, |bytes| {
            let Some(keyring) = file.unseal(bytes.to_vec()) else { return false };
            assert!(keyring == written);
            true
        });
    }

    #[test]
    fn a_keyring_that_was_damaged_before_it_was_sealed_is_refused_or_makes_links() {
        let (file, written) = sample();
        let link: Link = "https://example.org/a.bar".parse().unwrap();
        madake_fuzz::bytes(&[madake_kit::encoded(&written)], 500, |encoded| {
            let Some(keyring) = file.unseal(file.seal(NONCE, encoded.to_vec())) else {
                return false;
            };
            assert_eq!(key_chain_of(&keyring).keys().next(), Some(keyring.key));
            for role in [None, Some(Role::Viewer)] {
                let shared = with_role(link.clone(), Some(&keyring), role).unwrap();
                assert!(shared.to_string().contains("key="));
            }
            true
        });
    }
}
