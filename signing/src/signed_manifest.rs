//! A manifest together with the result of verifying its signatures: the input of the trust
//! decision.

use crate::key::{Purpose, SignatureCheck};
use crate::{Digest, Grant, Manifest, ManifestError, ModuleName, PublicKey, Signature};
use std::sync::Arc;

/// A parsed manifest and the keys that have validly signed it. The signers are not necessarily
/// trusted, and there may be none.
#[derive(Clone, Debug)]
pub struct SignedManifest {
    manifest: Arc<Manifest>,
    digest: Digest,
    signers: Vec<PublicKey>,
    grants: Arc<[Grant]>,
    has_bad_signature: bool,
}

impl SignedManifest {
    /// Parses a manifest and verifies each signature against its bytes. An invalid signature is not
    /// an error here: see [`has_bad_signature`](Self::has_bad_signature).
    pub fn check(manifest: &[u8], signatures: &[Signature]) -> Result<Self, ManifestError> {
        let mut signed = Self {
            manifest: Arc::new(Manifest::parse(manifest)?),
            digest: Digest::of(manifest),
            signers: Vec::new(),
            grants: Arc::default(),
            has_bad_signature: false,
        };
        for signature in signatures {
            match signature.check(Purpose::Module, manifest) {
                SignatureCheck::Valid(key) if !signed.signers.contains(&key) => {
                    signed.signers.push(key)
                }
                SignatureCheck::Valid(_) | SignatureCheck::UnsupportedKey => {}
                SignatureCheck::Invalid => signed.has_bad_signature = true,
            }
        }
        Ok(signed)
    }

    /// Attaches the grants that came in the bundle.
    pub fn with_grants(self, grants: Vec<Grant>) -> Self {
        Self { grants: grants.into(), ..self }
    }

    /// Removes `signers`, as if those keys had not signed the manifest.
    pub fn without(mut self, signers: &[PublicKey]) -> Self {
        self.signers.retain(|key| !signers.contains(key));
        self
    }

    /// The parsed manifest.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The module's name.
    pub fn name(&self) -> &ModuleName {
        &self.manifest.module.name
    }

    /// The digest of the manifest, which is the bundle's identity.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The keys whose signatures are valid.
    pub fn signers(&self) -> &[PublicKey] {
        &self.signers
    }

    /// The bundle's grants, which may lead from a trusted key to a signer.
    pub fn grants(&self) -> &[Grant] {
        &self.grants
    }

    /// Whether any signature failed verification.
    pub fn has_bad_signature(&self) -> bool {
        self.has_bad_signature
    }
}
