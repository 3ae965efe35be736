//! The trust decision.

use crate::grant::find_chain;
use crate::{
    Contents, Date, Grant, PublicKey, Revocable, Revocation, RevocationList, Scope, Signed,
    Statement, Trust, TrustStore,
};
use std::fmt;

/// A manifest that may be loaded. Only the trust decision makes one.
#[derive(Clone, Debug)]
pub struct Approved {
    signed: Signed,
    chain: Vec<PublicKey>,
    contents: Contents,
}

impl Approved {
    /// The most that it may do. Of two forms, the native one takes a signer who is trusted for that.
    pub fn contents(&self) -> Contents {
        self.contents
    }

    /// The keys from the trusted one to the signer; none if it is trusted by digest.
    pub fn chain(&self) -> &[PublicKey] {
        &self.chain
    }
}

impl std::ops::Deref for Approved {
    type Target = Signed;

    fn deref(&self) -> &Signed {
        &self.signed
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
    ReservedName,
    /// It, or a key behind it, is revoked.
    #[error("{0} has been revoked; ask its owner for a release that is still trusted")]
    Revoked(Revocable),
    /// A grant behind it gives more than its issuer had.
    #[error(
        "a grant behind it is wider than its parent, in scope or in depth; its signer needs a narrower grant"
    )]
    GrantExceedsParent,
    /// It would be a question, and the machine's policy allows none.
    #[error("{0}, and this machine's policy allows no exceptions; ask your administrator")]
    Policy(UntrustedReason),
}

/// Why a bundle is not trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UntrustedReason {
    /// Nobody has signed it.
    Unsigned,
    /// This signer is not trusted for it.
    Unknown(PublicKey),
    /// The grant behind this signer ran out then.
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

/// Whether to trust the signer, load the bundle once, or ignore it. Dropping it ignores.
#[derive(Debug)]
pub struct Question {
    signed: Signed,
    /// Why it is asked.
    pub doubt: UntrustedReason,
    /// The key that is trusted for this very owner, if the signer is a new one. Somebody may be
    /// posing as that owner.
    pub known_key: Option<PublicKey>,
}

impl Question {
    /// The bundle in question.
    pub fn about(&self) -> &Signed {
        &self.signed
    }

    /// What the answer "trust" adds to the store: the signer in doubt, for this owner and this kind
    /// of contents alone. An unsigned bundle has nobody to trust.
    pub fn trust(&self) -> Option<Trust> {
        let (UntrustedReason::Unknown(key) | UntrustedReason::Expired(key, _)) = self.doubt else {
            return None;
        };
        Some(Trust {
            key,
            scope: Scope::Owner(self.signed.name().owner().to_owned()),
            allows: self.signed.manifest().least_contents(),
        })
    }

    /// The user has agreed to load it, in its safest form.
    pub fn approve(self) -> Approved {
        let contents = self.signed.manifest().least_contents();
        Approved { signed: self.signed, chain: Vec::new(), contents }
    }
}

impl TrustStore {
    /// Decides on a bundle whose files match its manifest. One trusted signature is enough.
    pub fn decide(&self, signed: &Signed) -> Result<Decision, Refusal> {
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
        let doubt = self.untrusted_reason(signed)?;
        if !self.stored.questions {
            return Err(Refusal::Policy(doubt));
        }
        let known_key = match doubt {
            UntrustedReason::Unknown(key) => self.other_key_of(signed.name().owner(), key),
            UntrustedReason::Unsigned | UntrustedReason::Expired(..) => None,
        };
        Ok(Decision::Ask(Question { signed: signed.clone(), doubt, known_key }))
    }

    /// Whether a list's issuer is trusted, or has grants from a key that is, for any names at all.
    pub fn has_standing(&self, list: &Statement<RevocationList>) -> bool {
        let roots: Vec<_> = self.stored.trust.iter().map(|trust| trust.key).collect();
        let grants: Vec<_> = list.value.readable_grants().collect();
        find_chain(&roots, &[list.issuer], &grants, is_within_parent).is_some()
    }

    /// The keys that are themselves trusted for this bundle's name, and these contents.
    fn trust_roots(&self, signed: &Signed, contents: Contents) -> impl Iterator<Item = PublicKey> {
        let fits =
            move |entry: &&Trust| entry.scope.covers(signed.name()) && entry.allows >= contents;
        self.stored.trust.iter().filter(fits).map(|trust| trust.key)
    }

    /// The keys of a sound chain that lets one of `signers` speak for this bundle.
    fn trust_chain(
        &self,
        signed: &Signed,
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

    /// What the user has revoked for this name, and what keys that speak for it have.
    fn revocations_for(&self, signed: &Signed) -> Vec<Revocable> {
        let applying = |revocation: &Revocation| {
            revocation.scope.covers(signed.name()).then_some(revocation.what)
        };
        // What a key has revoked stays revoked when its grant expires.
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
        // From the top down, so that a stolen key cannot revoke the one that has revoked it.
        lists.sort_by_cached_key(|list| chain_length(list, &revoked));
        for list in lists {
            if chain_length(list, &revoked).is_some() {
                revoked.extend(list.value.supported_revocations().filter_map(applying));
            }
        }
        revoked
    }

    /// What is wrong with a bundle that nobody vouches for.
    fn untrusted_reason(&self, signed: &Signed) -> Result<UntrustedReason, Refusal> {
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

fn is_within_parent(parent: Option<&Grant>, grant: &Grant) -> bool {
    parent.is_none_or(|parent| grant.value.may_be_issued_under(&parent.value))
}

#[cfg(test)]
mod tests;
