//! The keys with which a participant opens a session.

use crate::{home::Home, store::KeyringFile};
use anyhow::Result;
use madake_contents::{key_chain_of, keyring_of_link, keyring_of_owner};
use madake_crypto::OwnerSecret;
use madake_registry::{Link, SessionKey};
use madake_signing::Digest;
use madake_world::roles::Keyring;

#[derive(Clone, Default)]
pub(crate) struct SessionKeys {
    /// The key with which the session began, unless it is public.
    pub(crate) first: Option<SessionKey>,
    /// The keyring that the link or the host's record gives. `None` if the session has no owner.
    original: Option<Keyring>,
    /// The same, with what the owner has changed since.
    pub(crate) newest: Option<Keyring>,
}

impl SessionKeys {
    /// The keys of a session that has no owner.
    pub(crate) fn without_owner(key: Option<SessionKey>) -> Self {
        Self { first: key, original: None, newest: None }
    }

    /// The keys of a new private session, whose owner the user is.
    pub(crate) fn generate() -> Result<Self> {
        Ok(Self::of_owner(OwnerSecret(SessionKey::generate()?.0)))
    }

    pub(crate) fn of_owner(secret: OwnerSecret) -> Self {
        Self::of_keyring(keyring_of_owner(secret))
    }

    pub(crate) fn of_link(link: &Link) -> Self {
        keyring_of_link(link).map_or(Self::without_owner(link.key), Self::of_keyring)
    }

    fn of_keyring(keyring: Keyring) -> Self {
        let first = Some(SessionKey(key_chain_of(&keyring).first()));
        Self { first, original: Some(keyring.clone()), newest: Some(keyring) }
    }

    pub(crate) fn owner_secret(&self) -> Option<[u8; 32]> {
        self.original.as_ref()?.owner_secret.into()
    }

    /// The file in which `home` keeps the newest keys.
    pub(crate) fn file(&self, home: &Home, session: Digest) -> Option<KeyringFile> {
        Some(KeyringFile::of(home.sessions(), session, self.original.as_ref()?))
    }

    /// These keys, with any newer ones that an earlier run has kept. It uses the disk.
    pub(crate) fn with_kept(self, home: &Home, session: Digest) -> Result<Self> {
        let kept = self.file(home, session).map(|file| file.read()).transpose()?.flatten();
        Ok(Self { newest: kept.or(self.newest), ..self })
    }
}
