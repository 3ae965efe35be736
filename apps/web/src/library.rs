//! Gets and verifies the session's bundles, and holds them in memory while they are in use.
//!
//! A bundle comes from the page's own server or from a participant, and never from a server that a
//! peer names. So nobody can have a guest's browser download from the guest's network.

use crate::console::Messenger;
use crate::download::{MAX_FILE_BYTES, describe_progress, download};
use bytes::Bytes;
use madake_bundle::{Bundle, BundleError, Draft, Link, SessionKey, participant_path};
use madake_crypto::KeyChain;
use madake_module::{Error, Result, Waker};
use madake_signing::{Digest, Refusal, SigningKey};
use madake_world::{blobs::Blobs, bundles::Pin, console::Word};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::{io::Cursor, rc::Rc};
use url::Url;

/// A smaller download shows no progress.
const MIN_BYTES_FOR_PROGRESS: usize = 1 << 20;

pub(crate) struct HeldBundle {
    pub(crate) bundle: Bundle,
    /// The bundle's file, for passing on. `None` for one that the session's bundle encloses.
    pub(crate) file: Option<Bytes>,
}

pub(crate) struct Library {
    link: Link,
    /// The session's keys, which the owner may renew.
    pub(crate) keys: Cell<Option<KeyChain>>,
    session: Bundle,
    messenger: Rc<Messenger>,
    held: RefCell<HashMap<Digest, Weak<HeldBundle>>>,
    /// The bundles that the user has added. Perhaps nobody else has them, so they are never dropped.
    own: RefCell<Vec<Arc<HeldBundle>>>,
    /// Signs the user's bundles. It lasts as long as the page.
    signer: SigningKey,
    /// The other participants as a source, and a waker for the kernel, once the session has started.
    pub(crate) peers: OnceCell<(Blobs, Waker)>,
}

/// Opens a bundle's file, and checks its files and its signatures. It must have `digest`, if one is given.
pub(crate) fn verify(
    file: Bytes,
    keys: Option<KeyChain>,
    digest: Option<Digest>,
) -> Result<Bundle> {
    let open = |key| Bundle::read_from(Cursor::new(file.clone()), key);
    let bundle = Bundle::open_with_any(keys, open).map_err(|error| match error {
        BundleError::Sealed => {
            Error::new("the link's key is missing or wrong; copy the link again, whole. If it is whole, it has been replaced, as when the owner dismisses somebody; ask for the new one")
        }
        error => Error::new(error),
    })?;
    if digest.is_some_and(|digest| digest != bundle.signed().digest()) {
        return Err(
            "it is not the bundle that was named, since its digest differs; ask for a fresh link"
                .into(),
        );
    }
    check_signatures(bundle)
}

/// Makes the refusals that the native program makes whomever its user trusts.
fn check_signatures(bundle: Bundle) -> Result<Bundle> {
    if bundle.signed().has_bad_signature() {
        return Err(Error::new(Refusal::Altered));
    } else if bundle.signed().name().is_standard() {
        return Err(Error::new(Refusal::ReservedName));
    }
    Ok(bundle)
}

impl Library {
    pub(crate) fn new(link: Link, session: Bundle, messenger: Rc<Messenger>) -> Result<Self> {
        Ok(Self {
            keys: link.key_chain().into(),
            link,
            session,
            messenger,
            held: RefCell::default(),
            own: RefCell::default(),
            signer: SigningKey::generate().map_err(Error::new)?,
            peers: OnceCell::new(),
        })
    }

    /// The file of a bundle that is in use here.
    pub(crate) fn file_of(&self, digest: Digest) -> Option<Bytes> {
        self.find(digest)?.file.clone()
    }

    /// The error is temporary if no source has the bundle.
    pub(crate) async fn fetch(&self, pin: &Pin) -> Result<Arc<HeldBundle>> {
        let digest = Digest(pin.digest);
        let held = if let Some(held) = self.find(digest) {
            held
        } else if let Some(enclosed) = self.session.enclosed(digest) {
            self.hold(check_signatures(enclosed.map_err(Error::new)?)?, None)
        } else {
            let file = match self.fetch_from_server(pin).await {
                Err(error) if error.is_temporary() => self.fetch_from_peers(digest).await?,
                file => file?,
            };
            self.hold(verify(file.clone(), self.keys.get(), Some(digest))?, Some(file))
        };
        let name = held.bundle.signed().name();
        if name.as_str() != pin.name {
            return Err(format!("its bundle holds {name}; add its object again").into());
        }
        Ok(held)
    }

    /// Signs a bundle of the user's, seals it with the session's key, and holds it for the others.
    pub(crate) fn pack(&self, draft: &Draft) -> Result<Pin> {
        let key = self.keys.get().map(|chain| SessionKey(chain.key));
        self.add_own(draft.to_bytes(&self.signer, key).map_err(Error::new)?.into())
    }

    /// Holds a bundle's file that the user has brought. Its URL is one at which the others will not
    /// find it, whereupon they ask their peers.
    pub(crate) fn add_own(&self, file: Bytes) -> Result<Pin> {
        let held = self.hold(verify(file.clone(), self.keys.get(), None)?, Some(file));
        let signed = held.bundle.signed();
        let url = self.link.url.join(&participant_path(signed.digest())).map_err(Error::new)?;
        let pin = Pin {
            name: signed.name().as_str().into(),
            url: url.as_str().into(),
            digest: signed.digest().0,
        };
        self.own.borrow_mut().push(held);
        Ok(pin)
    }

    fn find(&self, digest: Digest) -> Option<Arc<HeldBundle>> {
        self.held.borrow().get(&digest)?.upgrade()
    }

    fn hold(&self, bundle: Bundle, file: Option<Bytes>) -> Arc<HeldBundle> {
        let digest = bundle.signed().digest();
        let new = Arc::new(HeldBundle { bundle, file });
        let mut held = self.held.borrow_mut();
        held.retain(|_, bundle| bundle.strong_count() > 0);
        held.insert(digest, Arc::downgrade(&new));
        new
    }

    async fn fetch_from_server(&self, pin: &Pin) -> Result<Bytes> {
        if !Url::parse(&pin.url).is_ok_and(|url| url.origin() == self.link.url.origin()) {
            return Err(Error::temporary("it is on another server"));
        }
        let progress = |received, total| {
            if total >= MIN_BYTES_FOR_PROGRESS {
                let text = format!("{}: {}", pin.name, describe_progress(received, total));
                self.messenger
                    .show(Word::Progress(text.into(), Some(received as f32 / total as f32).into()));
            }
        };
        download(&pin.url, progress).await
    }

    async fn fetch_from_peers(&self, digest: Digest) -> Result<Bytes> {
        let (blobs, kernel) =
            self.peers.get().ok_or(Error::temporary("the session has not begun"))?;
        let (reply, answer) = madake_kit::reply_future();
        blobs.download(&digest.0, MAX_FILE_BYTES, reply)?;
        kernel.wake();
        Ok(answer.await.map_err(Error::temporary)?.into_vec().into())
    }
}
