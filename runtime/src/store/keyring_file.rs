//! Keeps the keys that the owner has sent during a session, so that those who stayed can open their old
//! link again. The file is sealed under that link's own keys, and so is useless without the link.

use super::folder::{KEYRING_EXTENSION, SessionFolder};
use anyhow::Result;
use madake_contents::key_chain_of;
use madake_crypto::{Cipher, Hkdf};
use madake_files::write_private_file;
use madake_registry::SessionKey;
use madake_signing::Digest;
use madake_world::roles::Keyring;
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

    /// `None` if the file is missing or damaged. The link's own keys are then tried.
    pub(crate) fn read(&self) -> Option<Keyring> {
        let mut bytes = std::fs::read(&self.path).ok()?;
        let (nonce, sealed) = bytes.get_mut(1..)?.split_first_chunk_mut()?;
        postcard::from_bytes(Cipher::new(&self.key).open(*nonce, &[FORMAT], sealed)?).ok()
    }

    pub(crate) fn write(&self, keyring: &Keyring) -> Result<()> {
        let mut nonce = [0; 12];
        getrandom::fill(&mut nonce)?;
        let mut sealed = madake_kit::encoded(keyring);
        let tag = Cipher::new(&self.key).seal(nonce, &[FORMAT], &mut sealed);
        self.folder.create()?;
        Ok(write_private_file(&self.path, &[&[FORMAT][..], &nonce, &sealed, &tag].concat())?)
    }
}
