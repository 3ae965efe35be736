//! The trust decision: whether to approve a bundle for loading, ask the user, or refuse it.
//!
//! [`TrustStore::decide`] takes a manifest whose signatures have been checked, and goes through
//! these steps. The first step that applies gives the result.
//!
//! 1. Refuse the bundle if its digest is revoked.
//! 2. Approve the bundle if a signer is a trusted key, or is reached from one by a chain of
//!    unexpired grants. Every key of the chain must be unrevoked, and the chain must cover the
//!    bundle's name. A bundle with native and sandboxed code is tried as native first.
//! 3. Refuse the bundle if a signer, or a key in one of its grants, is revoked.
//! 4. Approve the bundle, in its least privileged form, if its digest is trusted.
//! 5. Refuse the bundle if a signature is invalid, if its name is under `madake/`, or if its chain
//!    has a grant that exceeds its parent.
//! 6. Refuse the bundle if the machine's policy forbids asking the user.
//! 7. Otherwise ask the user, whose consent is [`Question::approve`].
//!
//! Only this file can construct an [`Approved`], and the kernel loads nothing else.

use crate::grant::find_chain;
use crate::{
    Contents, Date, Grant, PublicKey, Revocable, Revocation, RevocationList, Scope, SignedManifest,
    Statement, Trust, TrustStore,
};
use std::fmt;

/// Proof that a bundle is approved for loading. Only the trust decision and the user's consent
/// construct one.
#[derive(Clone, Debug)]
pub struct Approved {
    signed: SignedManifest,
    chain: Vec<PublicKey>,
    contents: Contents,
}

impl Approved {
    /// The most privileged kind of code that the bundle is approved to run. A bundle with both
    /// native and sandboxed code runs natively only if a signer is trusted for native code.
    pub fn contents(&self) -> Contents {
        self.contents
    }

    /// The chain of trust: the keys from the trusted root to the signer. Empty if the bundle was
    /// approved by its digest or by the user.
    pub fn chain(&self) -> &[PublicKey] {
        &self.chain
    }
}

impl std::ops::Deref for Approved {
    type Target = SignedManifest;

    fn deref(&self) -> &SignedManifest {
        &self.signed
    }
}

/// The outcome of the trust decision for a bundle that is not refused.
#[derive(Debug)]
pub enum Decision {
    /// The bundle is approved, and may be loaded without asking the user.
    Trusted(Approved),
    /// The bundle is intact but has no trusted signature, so the user must be asked for approval.
    Ask(Question),
}

/// Why a bundle is refused. The user is not asked, and cannot override a refusal.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// A signature does not match the manifest.
    #[error("it was altered after it was signed; get a fresh copy from its author")]
    Altered,
    /// The bundle uses a name under `madake/`, which is reserved for standard modules.
    #[error(
        "names under madake/ belong to Madake itself; its author must pack it under another owner"
    )]
    ReservedName,
    /// The bundle, or a key that signed it or appears in its grants, is revoked.
    #[error("{0} has been revoked; ask its owner for a release that is still trusted")]
    Revoked(Revocable),
    /// A grant in the bundle's chain gives more scope or depth than its issuer had.
    #[error(
        "a grant behind it is wider than its parent, in scope or in depth; its signer needs a narrower grant"
    )]
    GrantExceedsParent,
    /// The bundle is untrusted, and the machine's policy forbids asking the user for approval.
    #[error("{0}, and this machine's policy allows no exceptions; ask your administrator")]
    Policy(UntrustedReason),
}

/// Why an intact bundle is not approved automatically.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UntrustedReason {
    /// The bundle has no signatures, or only ones of a key type that this program does not support.
    Unsigned,
    /// This signer is not trusted for the bundle's name and kind of contents.
    Unknown(PublicKey),
    /// A grant in this signer's chain of trust expired at this time.
    Expired(PublicKey, Date),
}

impl fmt::Display for UntrustedReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned => f.write_str("it is not signed"),
            Self::Unknown(key) => {
                write!(f, "its signer {} is not trusted for it", key.fingerprint())
            }
            Self::Expired(key, date) => {
                write!(f, "its signer {}'s grant expired at {date}", key.fingerprint())
            }
        }
    }
}

/// A request for the user's approval of an untrusted bundle. The user may trust the signer, load
/// the bundle once, or ignore it. Dropping the request ignores the bundle.
#[derive(Debug)]
pub struct Question {
    signed: SignedManifest,
    /// Why the bundle was not approved automatically.
    pub reason: UntrustedReason,
    /// A different key that is already trusted for the bundle's owner, if the signer is new.
    /// Somebody may then be impersonating that owner.
    pub known_key: Option<PublicKey>,
}

impl Question {
    /// The manifest of the bundle that awaits approval.
    pub fn signed(&self) -> &SignedManifest {
        &self.signed
    }

    /// The entry that the answer "trust" adds to the trust store: the untrusted signer, for this
    /// bundle's owner and kind of contents only. `None` for an unsigned bundle.
    pub fn trust(&self) -> Option<Trust> {
        let (UntrustedReason::Unknown(key) | UntrustedReason::Expired(key, _)) = self.reason else {
            return None;
        };
        Some(Trust {
            key,
            scope: Scope::Owner(self.signed.name().owner().to_owned()),
            allows: self.signed.manifest().least_contents(),
        })
    }

    /// Approves the bundle with the user's consent, in its least privileged form.
    pub fn approve(self) -> Approved {
        let contents = self.signed.manifest().least_contents();
        Approved { signed: self.signed, chain: Vec::new(), contents }
    }
}

impl TrustStore {
    /// Makes the trust decision: approves the bundle, asks for the user's approval, or refuses it.
    /// One trusted signature is enough. The caller must have checked the bundle's files against its
    /// manifest.
    pub fn decide(&self, signed: &SignedManifest) -> Result<Decision, Refusal> {
        let trusted = |chain, contents| {
            Ok(Decision::Trusted(Approved { signed: signed.clone(), chain, contents }))
        };
        let least = signed.manifest().least_contents();
        let revoked = self.revocations_for(signed);
        if revoked.contains(&Revocable::Digest(signed.digest())) {
            return Err(Refusal::Revoked(Revocable::Digest(signed.digest())));
        }
        let unexpired_grants: Vec<_> = signed
            .grants()
            .iter()
            .filter(|grant| !grant.value.expires.has_passed())
            .cloned()
            .collect();
        for contents in [signed.manifest().contents(), least] {
            if let Some(chain) =
                self.trust_chain(signed, contents, signed.signers(), &unexpired_grants, &revoked)
            {
                return trusted(chain, contents);
            }
        }
        let granting = signed.grants().iter().flat_map(|grant| [grant.issuer, grant.value.key]);
        let mut involved = signed.signers().iter().copied().chain(granting).map(Revocable::Key);
        if let Some(key) = involved.find(|key| revoked.contains(key)) {
            return Err(Refusal::Revoked(key));
        }
        if self.digests.contains(&signed.digest()) {
            return trusted(Vec::new(), least);
        }
        let reason = self.untrusted_reason(signed)?;
        if !self.stored.questions {
            return Err(Refusal::Policy(reason));
        }
        let known_key = match reason {
            UntrustedReason::Unknown(key) => self.other_key_of(signed.name().owner(), key),
            UntrustedReason::Unsigned | UntrustedReason::Expired(..) => None,
        };
        Ok(Decision::Ask(Question { signed: signed.clone(), reason, known_key }))
    }

    /// Whether a revocation list's issuer is a trusted key, or has a chain of grants from one, for
    /// any scope.
    pub fn has_standing(&self, list: &Statement<RevocationList>) -> bool {
        let roots: Vec<_> = self.stored.trust.iter().map(|trust| trust.key).collect();
        let grants: Vec<_> = list.value.readable_grants().collect();
        find_chain(&roots, &[list.issuer], &grants, is_within_parent).is_some()
    }

    /// Whether the store trusts `key` directly for anything, and it is revoked for nothing.
    pub fn trusts_key(&self, key: PublicKey) -> bool {
        let lists = self.lists.iter().filter(|list| self.has_standing(list));
        let mut revocations = self
            .stored
            .revoked
            .iter()
            .chain(lists.flat_map(|list| list.value.supported_revocations()));
        self.stored.trust.iter().any(|trust| trust.key == key)
            && !revocations.any(|revocation| revocation.what == Revocable::Key(key))
    }

    /// The keys that the store trusts directly for this bundle's name and for `contents`.
    fn trust_roots(
        &self,
        signed: &SignedManifest,
        contents: Contents,
    ) -> impl Iterator<Item = PublicKey> {
        let fits =
            move |entry: &&Trust| entry.scope.covers(signed.name()) && entry.allows >= contents;
        self.stored.trust.iter().filter(fits).map(|trust| trust.key)
    }

    /// Finds a chain of `grants` from a trusted key to one of `signers`, in which every grant
    /// covers the bundle's name and no key is revoked. Returns the chain's keys, root first.
    fn trust_chain(
        &self,
        signed: &SignedManifest,
        contents: Contents,
        signers: &[PublicKey],
        grants: &[Grant],
        revoked: &[Revocable],
    ) -> Option<Vec<PublicKey>> {
        let is_unrevoked = |key: &PublicKey| !revoked.contains(&Revocable::Key(*key));
        let roots: Vec<_> = self.trust_roots(signed, contents).filter(is_unrevoked).collect();
        let (root, chain) = find_chain(&roots, signers, grants, |parent, grant| {
            is_within_parent(parent, grant)
                && is_unrevoked(&grant.value.key)
                && grant.value.scope.covers(signed.name())
        })?;
        Some([root].into_iter().chain(chain.iter().map(|grant| grant.value.key)).collect())
    }

    /// Collects the revocations that apply to this bundle's name: those in the trust store, and
    /// those in lists whose issuers are trusted for the name.
    fn revocations_for(&self, signed: &SignedManifest) -> Vec<Revocable> {
        let applying = |revocation: &Revocation| {
            revocation.scope.covers(signed.name()).then_some(revocation.what)
        };
        // Expiry is not checked here: what a key has revoked stays revoked when its grant expires.
        let chain_length = |list: &Statement<RevocationList>, revoked: &[Revocable]| {
            let grants: Vec<_> =
                list.value.readable_grants().chain(signed.grants().iter().cloned()).collect();
            self.trust_chain(
                signed,
                signed.manifest().least_contents(),
                &[list.issuer],
                &grants,
                revoked,
            )
            .map(|chain| chain.len())
        };
        let mut revoked: Vec<_> = self.stored.revoked.iter().filter_map(applying).collect();
        let mut lists = Vec::from_iter(&self.lists);
        // Lists nearest to a trust root apply first, so that a stolen key cannot revoke the key
        // that revoked it.
        lists.sort_by_cached_key(|list| chain_length(list, &revoked));
        for list in lists {
            if chain_length(list, &revoked).is_some() {
                revoked.extend(list.value.supported_revocations().filter_map(applying));
            }
        }
        revoked
    }

    /// Diagnoses a bundle that has no valid chain of trust: returns why the user must be asked, or
    /// why the bundle is refused.
    fn untrusted_reason(&self, signed: &SignedManifest) -> Result<UntrustedReason, Refusal> {
        if signed.has_bad_signature() {
            return Err(Refusal::Altered);
        } else if signed.name().is_standard() {
            return Err(Refusal::ReservedName);
        }
        let Some(signer) = signed.signers().first() else { return Ok(UntrustedReason::Unsigned) };
        let roots: Vec<_> = self.trust_roots(signed, signed.manifest().least_contents()).collect();
        let chain = |allows: &dyn Fn(Option<&Grant>, &Grant) -> bool| {
            find_chain(&roots, signed.signers(), signed.grants(), allows).map(|(_, chain)| chain)
        };
        let covers = |grant: &Grant| grant.value.scope.covers(signed.name());
        match chain(&|parent, grant| is_within_parent(parent, grant) && covers(grant)) {
            Some(chain) => {
                let holder = chain.last().map_or(*signer, |grant| grant.value.key);
                Ok(UntrustedReason::Expired(
                    holder,
                    chain.iter().map(|grant| grant.value.expires).fold(Date::now(), Date::min),
                ))
            }
            None if chain(&is_within_parent).is_none() && chain(&|_, _| true).is_some() => {
                Err(Refusal::GrantExceedsParent)
            }
            None => Ok(UntrustedReason::Unknown(*signer)),
        }
    }
}

/// Whether `grant` stays within its parent's scope and depth. A chain's first grant has no parent.
fn is_within_parent(parent: Option<&Grant>, grant: &Grant) -> bool {
    parent.is_none_or(|parent| grant.value.may_be_issued_under(&parent.value))
}

#[cfg(test)]
mod tests;
