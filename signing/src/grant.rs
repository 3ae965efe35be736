//! One key passes part of its trust to another.
//!
//! A grant's text is a line of OpenSSH's `allowed_signers`, so `ssh-keygen` can check each link.

use crate::key::Purpose;
use crate::statement::FORMAT;
use crate::{Date, KeyError, PublicKey, Scope, SigningKey, Statement, StatementError};
use std::collections::VecDeque;

/// What a grant allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terms {
    /// Who may sign.
    pub key: PublicKey,
    /// Which names.
    pub scope: Scope,
    /// Until when.
    pub expires: Date,
    /// How many more times it may be passed on.
    pub depth: u8,
}

/// Signed terms.
pub type Grant = Statement<Terms>;

impl Terms {
    /// Signs them.
    pub fn sign(self, issuer: &SigningKey) -> Result<Grant, KeyError> {
        let Self { key, scope, expires, depth } = &self;
        let onward = if *depth > 0 { ",madake-grant" } else { "" };
        let until = expires.to_string().replace(['-', ':', 'T'], "");
        let options = format!(
            r#"namespaces="madake-module,madake-revocation{onward}",valid-before="{until}""#
        );
        let line = format!("{scope} {options} {key} format={FORMAT} depth={depth}\n");
        Statement::seal(self, &line, issuer, Purpose::Grant)
    }

    /// Reads a grant and checks its signature.
    pub fn read(bytes: &[u8]) -> Result<Grant, StatementError> {
        Statement::open(bytes, Purpose::Grant, |line| {
            let number = |name| {
                line.split_whitespace().find_map(|it| it.strip_prefix(name)?.parse::<u32>().ok())
            };
            match number("format=") {
                Some(format) if format > FORMAT => Err(StatementError::Newer(format)),
                _ => Self::parse(line, number("depth="))
                    .ok_or(StatementError::Malformed("no grant".into())),
            }
        })
    }

    fn parse(line: &str, depth: Option<u32>) -> Option<Self> {
        let [scope, options, algorithm, key, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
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

    /// Whether the holder of `parent` may issue these terms.
    pub fn are_within(&self, parent: &Self) -> bool {
        self.depth < parent.depth && parent.scope.contains(&self.scope)
    }
}

/// The shortest chain of `grants` from one of `roots` to one of `signers`, which is empty if a signer
/// is a root. `allows` judges each grant, given the one before it.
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
