//! Follows a change of the session's keys on the disk and at the relay.

use crate::{locking::lock, shared::SharedState, store::KeyringFile};
use madake_signing::Digest;
use madake_world::roles::Keyring;
use std::sync::Mutex;

pub(crate) struct KeyRenewal {
    /// `None` if the session is not being kept.
    pub(crate) file: Option<KeyringFile>,
    /// The session's own bundles, which a link leads to.
    pub(crate) session_bundles: Vec<Digest>,
    /// The newest keyring.
    pub(crate) keyring: Mutex<Option<Keyring>>,
    /// The generation under which all that is served is sealed. It is locked during a renewal, so that
    /// an earlier one cannot finish after a later.
    pub(crate) sealed_generation: Mutex<u32>,
}

impl KeyRenewal {
    /// Keeps the newest keyring, and seals all that is served under its key. It blocks, and tells the user
    /// of any failure.
    pub(crate) fn run(&self, shared: &SharedState) {
        let mut sealed_generation = lock(&self.sealed_generation);
        let Some(keyring) = lock(&self.keyring).clone() else { return };
        if let Some(Err(error)) = self.file.as_ref().map(|file| file.write(&keyring)) {
            shared.messenger.warn(format!(
                "the session's new keys could not be kept, so you will need a new link next time: {error:#}"
            ));
        }
        if std::mem::replace(&mut *sealed_generation, keyring.generation) == keyring.generation {
            return;
        }
        let upload = || {
            let hosted = lock(&shared.hosted_on_relay).clone();
            hosted.map_or(Ok(()), |(content, relay)| {
                content.upload(&shared.loader.home, &relay).map(drop)
            })
        };
        if let Err(error) = shared.sharing.reseal_all(&self.session_bundles).and_then(|()| upload())
        {
            shared.messenger.warn(format!(
                "an old link may still open the models with which the session began, until you open it again: {error:#}"
            ));
        }
    }
}
