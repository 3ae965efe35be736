//! The trust decision.

use crate::key::Verdict;
use crate::{
    Digest, Manifest, ManifestError, ModuleName, PublicKey, Scope, Signature, Trust, TrustStore,
};
use std::sync::Arc;

/// A manifest, and what its signatures say about it.
#[derive(Clone, Debug)]
pub struct Signed {
    manifest: Arc<Manifest>,
    digest: Digest,
    signers: Vec<PublicKey>,
    has_bad_signature: bool,
}

impl Signed {
    /// Parses a manifest and checks each signature against its bytes.
    pub fn check(manifest: &[u8], signatures: &[Signature]) -> Result<Self, ManifestError> {
        let mut signed = Self {
            manifest: Arc::new(Manifest::parse(manifest)?),
            digest: Digest::of(manifest),
            signers: Vec::new(),
            has_bad_signature: false,
        };
        for signature in signatures {
            match signature.check(manifest) {
                Verdict::Good(key) if !signed.signers.contains(&key) => signed.signers.push(key),
                Verdict::Good(_) | Verdict::Foreign => {}
                Verdict::Bad => signed.has_bad_signature = true,
            }
        }
        Ok(signed)
    }

    /// What was signed.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The module's name.
    pub fn name(&self) -> &ModuleName {
        &self.manifest.module.name
    }

    /// The bundle's identity.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Whether a signature does not fit the manifest.
    pub fn has_bad_signature(&self) -> bool {
        self.has_bad_signature
    }

    /// The keys whose signatures are good.
    pub fn signers(&self) -> &[PublicKey] {
        &self.signers
    }
}

/// A manifest that may be loaded. Only the trust decision makes one.
#[derive(Clone, Debug)]
pub struct Approved(Signed);

impl std::ops::Deref for Approved {
    type Target = Signed;

    fn deref(&self) -> &Signed {
        &self.0
    }
}

/// What becomes of a bundle that is not refused.
#[derive(Debug)]
pub enum Decision {
    /// It loads.
    Trusted(Approved),
    /// It is intact, but nobody whom the user trusts vouches for it.
    Ask(Question),
}

/// Why a bundle must not load, whatever the user would answer.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// A signature does not fit the manifest.
    #[error("it was altered after it was signed; get a fresh copy from its author")]
    Altered,
    /// It poses as a standard module.
    #[error(
        "names under madake/ belong to Madake itself; its author must pack it under another owner"
    )]
    Impostor,
}

/// Whether to trust the signer, load the bundle once, or ignore it. Dropping it ignores.
#[derive(Debug)]
pub struct Question(Signed);

impl Question {
    /// The bundle in question.
    pub fn about(&self) -> &Signed {
        &self.0
    }

    /// What the answer "trust" adds to the store: the first signer, for this owner and this kind
    /// of contents alone. An unsigned bundle has nobody to trust.
    pub fn trust(&self) -> Option<Trust> {
        Some(Trust {
            key: *self.0.signers.first()?,
            scope: Scope::Owner(self.0.name().owner().to_owned()),
            allows: self.0.manifest.contents(),
        })
    }

    /// The user has agreed to load it.
    pub fn approve(self) -> Approved {
        Approved(self.0)
    }
}

impl TrustStore {
    /// Decides on a bundle whose files match its manifest. One trusted signature is enough.
    pub fn decide(&self, signed: &Signed) -> Result<Decision, Refusal> {
        let vouches = |trust: &Trust| {
            signed.signers.contains(&trust.key)
                && trust.scope.covers(signed.name())
                && trust.allows >= signed.manifest.contents()
        };
        if self.digests.contains(&signed.digest) || self.keys.iter().any(vouches) {
            Ok(Decision::Trusted(Approved(signed.clone())))
        } else if signed.has_bad_signature {
            Err(Refusal::Altered)
        } else if signed.name().is_standard() {
            Err(Refusal::Impostor)
        } else {
            Ok(Decision::Ask(Question(signed.clone())))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Contents, Library, SigningKey};

    fn manifest(name: &str, contents: Contents) -> Vec<u8> {
        let mut manifest = Manifest::new(name.parse().unwrap(), semver::Version::new(1, 0, 0));
        if contents == Contents::Native {
            let [target, entry, file] = ["any", "start", "code.so"].map(String::from);
            manifest.files.insert(file.clone(), Digest::of(b""));
            manifest.libraries.push(Library { target, abi: 1, entry, file });
        }
        manifest.to_bytes().unwrap()
    }

    fn signed(name: &str, contents: Contents, key: &SigningKey) -> Signed {
        let manifest = manifest(name, contents);
        Signed::check(&manifest, &[key.sign(&manifest).unwrap()]).unwrap()
    }

    #[test]
    fn trusting_a_jaw_does_not_let_its_signer_run_code() {
        let (key, mut store) = (SigningKey::generate().unwrap(), TrustStore::default());
        let Ok(Decision::Ask(question)) = store.decide(&signed("ward/jaw", Contents::Data, &key))
        else {
            panic!("a stranger's bundle is a question");
        };
        store.assume(question.trust().unwrap());

        let decide = |name, contents| store.decide(&signed(name, contents, &key)).unwrap();
        assert!(matches!(decide("ward/skull", Contents::Data), Decision::Trusted(_)));
        assert!(matches!(decide("ward/drone", Contents::Native), Decision::Ask(_)));
        assert!(matches!(decide("acme/jaw", Contents::Data), Decision::Ask(_)));
    }

    #[test]
    fn one_good_signature_is_enough_and_a_bad_one_is_never_a_question() {
        let (key, mut store) = (SigningKey::generate().unwrap(), TrustStore::default());
        let bytes = manifest("acme/drone", Contents::Native);
        let signatures = [key.sign(b"another manifest").unwrap(), key.sign(&bytes).unwrap()];
        let signed = Signed::check(&bytes, &signatures).unwrap();
        assert!(matches!(store.decide(&signed), Err(Refusal::Altered)));

        store.assume(Trust { key: key.public(), scope: Scope::Everyone, allows: Contents::Native });
        assert!(matches!(store.decide(&signed), Ok(Decision::Trusted(_))));
    }

    #[test]
    fn a_key_trusted_for_everyone_cannot_sign_standard_modules() {
        let (key, mut store) = (SigningKey::generate().unwrap(), TrustStore::default());
        store.assume(Trust { key: key.public(), scope: Scope::Everyone, allows: Contents::Native });
        let decision = store.decide(&signed("madake/udp", Contents::Native, &key));
        assert!(matches!(decision, Err(Refusal::Impostor)));
    }
}
