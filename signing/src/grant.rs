//! Grants: signed certificates with which one key delegates part of its trust to another key.
//!
//! A grant's text is a line of OpenSSH's `allowed_signers`, so `ssh-keygen` can check each link of
//! a chain.

use crate::key::Purpose;
use crate::{Date, Format, KeyError, PublicKey, Scope, SigningKey, Statement, StatementError};
use std::collections::VecDeque;

const FORMAT: Format = Format::required(1);

/// The content of a grant: which key may sign which names, and until when.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GrantTerms {
    /// The key that receives the grant.
    pub key: PublicKey,
    /// The module names that the key may sign.
    pub scope: Scope,
    /// When the grant expires.
    pub expires: Date,
    /// How many further levels of delegation the key may issue.
    pub depth: u8,
}

/// A delegation certificate: terms, signed by their issuer.
pub type Grant = Statement<GrantTerms>;

impl GrantTerms {
    /// Issues a grant by signing these terms with `issuer`.
    pub fn sign(self, issuer: &SigningKey) -> Result<Grant, KeyError> {
        let line = self.to_line();
        Statement::sign_body(self, &line, issuer, Purpose::Grant)
    }

    /// Parses a grant and verifies its signature. Whether the issuer is trusted is not checked.
    pub fn read(bytes: &[u8]) -> Result<Grant, StatementError> {
        Statement::verify_and_parse(bytes, Purpose::Grant, Self::parse)
    }

    fn to_line(&self) -> String {
        let Self { key, scope, expires, depth } = self;
        let onward = if *depth > 0 { ",madake-grant" } else { "" };
        let until = expires.to_string().replace(['-', ':', 'T'], "");
        let options = format!(
            r#"namespaces="madake-module,madake-revocation{onward}",valid-before="{until}""#
        );
        format!("{scope} {options} {key} format={} depth={depth}\n", FORMAT.number)
    }

    fn parse(line: &str) -> Result<Self, StatementError> {
        let words: Vec<_> = line.split_whitespace().collect();
        let number =
            |name: &str| words.iter().find_map(|word| word.strip_prefix(name)?.parse::<u32>().ok());
        FORMAT.check(number("format="))?;
        if words.get(2).is_some_and(|algorithm| *algorithm != "ssh-ed25519") {
            return Err(StatementError::UnsupportedKey);
        }
        Self::from_words(&words, number("depth="))
            .ok_or(StatementError::Malformed("no grant".into()))
    }

    fn from_words(words: &[&str], depth: Option<u32>) -> Option<Self> {
        let [scope, options, algorithm, key, ..] = words else { return None };
        let until = options.split_once(r#"valid-before=""#)?.1;
        let [year, month, day, hour, minute, second] =
            [0..4, 4..6, 6..8, 8..10, 10..12, 12..14].map(|digits| until.get(digits));
        let expires = format!("{}-{}-{}T{}:{}:{}Z", year?, month?, day?, hour?, minute?, second?);
        Some(Self {
            key: format!("{algorithm} {key}").parse().ok()?,
            scope: scope.parse().ok()?,
            expires: expires.try_into().ok()?,
            depth: depth?.try_into().ok()?,
        })
    }

    /// Whether the holder of the grant `parent` may issue these terms: they need less depth, and no
    /// wider scope.
    pub(crate) fn may_be_issued_under(&self, parent: &Self) -> bool {
        self.depth < parent.depth && parent.scope.contains(&self.scope)
    }
}

/// Finds, by breadth-first search, the shortest chain of `grants` from one of `roots` to one of
/// `signers`. Returns the root and the chain, which is empty if a signer is a root. `allows`
/// validates each grant, given the grant before it.
pub(crate) fn find_chain<'a>(
    roots: &[PublicKey],
    signers: &[PublicKey],
    grants: &'a [Grant],
    allows: impl Fn(Option<&Grant>, &Grant) -> bool,
) -> Option<(PublicKey, Vec<&'a Grant>)> {
    let mut unused: Vec<_> = grants.iter().collect();
    let mut chains: VecDeque<(_, Vec<&Grant>)> =
        roots.iter().map(|root| (*root, Vec::new())).collect();
    while let Some((root, chain)) = chains.pop_front() {
        let last = chain.last().copied();
        let holder = last.map_or(root, |grant| grant.value.key);
        if signers.contains(&holder) {
            return Some((root, chain));
        }
        let next = unused.extract_if(.., |grant| grant.issuer == holder && allows(last, grant));
        chains.extend(next.map(|grant| (root, chain.iter().copied().chain([grant]).collect())));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms() -> GrantTerms {
        let scope = "acme".parse().unwrap();
        let expires = "2030-01-31".parse().unwrap();
        GrantTerms { key: SigningKey::from_seed([2; 32]).public(), scope, expires, depth: 1 }
    }

    fn signed(line: &str) -> String {
        Statement::sign_body((), line, &SigningKey::from_seed([1; 32]), Purpose::Grant)
            .unwrap()
            .text
    }

    #[test]
    fn a_newer_format_or_key_type_is_distinguished_from_corruption() {
        let line = terms().to_line();
        let error = |text: String| GrantTerms::read(text.as_bytes()).unwrap_err();
        let newer = error(signed("unheard=of format=2\n"));
        assert!(newer.to_string().contains("format 2, and this Madake reads format 1; upgrade"));
        assert!(newer.needs_upgrade());
        assert!(error(signed(&line.replace("ssh-ed25519", "ssh-future"))).needs_upgrade());
        // This replacement changes the signer's algorithm, in base64, from `ssh-ed…` to `ssh-xx…`.
        assert!(error(signed(&line).replace("c3NoLWVk", "c3NoLXh4")).needs_upgrade());
        assert!(!error(signed(&line.replace("format=1", ""))).needs_upgrade());
    }

    #[test]
    fn a_damaged_grant_is_refused_or_gives_the_same_terms() {
        madake_fuzz::bytes(&[signed(&terms().to_line())], 200, |bytes| {
            GrantTerms::read(bytes).map(|grant| assert_eq!(grant.value, terms())).is_ok()
        });
    }

    #[test]
    fn damaged_terms_are_refused_or_round_trip() {
        madake_fuzz::text(&[terms().to_line()], 500, |line| {
            let Ok(terms) = GrantTerms::parse(line) else { return false };
            assert_eq!(GrantTerms::parse(&terms.to_line()).unwrap(), terms);
            true
        });
    }
}
