use crate::key::{Purpose, SignatureCheck};
use crate::{Digest, Grant, Manifest, ManifestError, ModuleName, PublicKey, Signature};
use std::sync::Arc;

/// A manifest, and what its signatures say about it.
#[derive(Clone, Debug)]
pub struct Signed {
    manifest: Arc<Manifest>,
    digest: Digest,
    signers: Vec<PublicKey>,
    grants: Arc<[Grant]>,
    has_bad_signature: bool,
}

impl Signed {
    /// Parses a manifest and checks each signature against its bytes.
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

    /// The same, with the grants that came with it.
    pub fn with_grants(self, grants: Vec<Grant>) -> Self {
        Self { grants: grants.into(), ..self }
    }

    /// The same, as if these keys had not signed it.
    pub fn without(mut self, signers: &[PublicKey]) -> Self {
        self.signers.retain(|key| !signers.contains(key));
        self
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

    /// The keys whose signatures are good.
    pub fn signers(&self) -> &[PublicKey] {
        &self.signers
    }

    /// The grants that may lead to them.
    pub fn grants(&self) -> &[Grant] {
        &self.grants
    }

    /// Whether a signature does not fit the manifest.
    pub fn has_bad_signature(&self) -> bool {
        self.has_bad_signature
    }
}
