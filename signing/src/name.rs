//! Module names (`owner/name`), and the scopes that trust, grants and revocations apply to.

use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// The reserved owner of the standard modules, which come with the program.
const STANDARD_OWNER: &str = "madake";
/// The longest owner, and the longest name after the slash, in bytes.
const MAX_PART_LENGTH: usize = 64;

/// The error for text that is not a valid module name or scope.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a name: write OWNER/NAME, each of 1 to {MAX_PART_LENGTH} lowercase letters, \
     digits, '-', '_' or '.', starting with a letter or digit"
)]
pub struct NameError(String);

/// Whether `part` is a valid owner or name. Only plain ASCII is allowed, so that no name can be
/// mistaken for another in an approval prompt.
fn is_valid_part(part: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    part.len() <= MAX_PART_LENGTH
        && part.starts_with(is_plain)
        && part.chars().all(|c| is_plain(c) || "-_.".contains(c))
}

/// A validated module name, of the form `owner/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ModuleName(String);

impl ModuleName {
    /// Sanitises any two texts, such as a login and a file's stem, into a valid name. The result is
    /// never a standard module's name.
    pub fn nearest(owner: &str, name: &str) -> Self {
        fn part(text: &str) -> Option<String> {
            let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
            let mut part = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
            part.truncate(MAX_PART_LENGTH);
            is_valid_part(&part).then_some(part)
        }
        let owner = part(owner).filter(|owner| owner != STANDARD_OWNER);
        let owner = owner.unwrap_or("user".into());
        let name = part(name).unwrap_or("model".into());
        Self(format!("{owner}/{name}"))
    }

    /// The owner: the part of the name before the slash.
    pub fn owner(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    /// The name without its owner: the part after the slash.
    pub fn short(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// Whether the name is under `madake/`, which is reserved for the standard modules.
    pub fn is_standard(&self) -> bool {
        self.owner() == STANDARD_OWNER
    }

    /// The whole name, as `owner/name`.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ModuleName {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        match text.split_once('/') {
            Some((owner, name)) if is_valid_part(owner) && is_valid_part(name) => Ok(Self(text)),
            _ => Err(NameError(text)),
        }
    }
}

impl FromStr for ModuleName {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for ModuleName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A set of module names that a trusted key, a grant or a revocation applies to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Scope {
    /// Every name except the standard modules', written `*`.
    Everyone,
    /// Every name of one owner, written `owner/*` or just `owner`.
    Owner(String),
    /// One module, written `owner/name`.
    Module(ModuleName),
}

impl Scope {
    /// The one owner whose names the scope covers. `None` for the scope `*`.
    pub fn owner(&self) -> Option<&str> {
        match self {
            Self::Everyone => None,
            Self::Owner(owner) => Some(owner),
            Self::Module(name) => Some(name.owner()),
        }
    }

    /// Whether every name of `other` is within this scope.
    pub(crate) fn contains(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Module(name)) => self.covers(name),
            (Self::Everyone, _) => other.owner() != Some(STANDARD_OWNER),
            _ => self == other,
        }
    }

    /// Whether `name` is within this scope.
    pub fn covers(&self, name: &ModuleName) -> bool {
        match self {
            Self::Everyone => !name.is_standard(),
            Self::Owner(owner) => name.owner() == owner,
            Self::Module(module) => name == module,
        }
    }
}

impl FromStr for Scope {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        match text.trim_end_matches("/*").trim_end_matches('/') {
            "*" => Ok(Self::Everyone),
            owner if is_valid_part(owner) => Ok(Self::Owner(owner.to_owned())),
            _ => text.parse().map(Self::Module),
        }
    }
}

impl TryFrom<String> for Scope {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        text.parse()
    }
}

impl From<Scope> for String {
    fn from(scope: Scope) -> Self {
        scope.to_string()
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everyone => f.write_str("*"),
            Self::Owner(owner) => write!(f, "{owner}/*"),
            Self::Module(name) => name.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_ends_at_the_slash() {
        let covers = |scope: &str, name: &str| {
            scope.parse::<Scope>().unwrap().covers(&name.parse().unwrap())
        };
        assert!(covers("acme", "acme/drone") && covers("acme/*", "acme/drone"));
        assert!(!covers("acme", "acme-evil/drone"));
        assert!(!covers("acme/drone", "acme/drone2"));
        assert!(covers("*", "acme/drone") && !covers("*", "madake/udp"));
    }

    #[test]
    fn names_that_could_mislead_are_refused() {
        for text in ["drone", "a/b/c", "../x", "Acme/x", "асme/x", "acme/\u{1b}[2J", "acme/"] {
            assert!(text.parse::<ModuleName>().is_err(), "{text}");
        }
    }

    #[test]
    fn any_login_and_file_give_a_name() {
        assert_eq!(ModuleName::nearest("Dr. A", "Jaw (1)").as_str(), "dr-a/jaw-1");
        assert_eq!(ModuleName::nearest("madake", "下顎").as_str(), "user/model");
    }

    #[test]
    fn a_damaged_name_or_scope_is_refused_or_round_trips() {
        madake_fuzz::text(&["acme/drone-2.x", "acme/*", "acme", "*"], 2000, |text| {
            assert!(
                !ModuleName::nearest(text, text)
                    .as_str()
                    .parse::<ModuleName>()
                    .unwrap()
                    .is_standard()
            );
            if let Ok(name) = text.parse::<ModuleName>() {
                assert_eq!(format!("{}/{}", name.owner(), name.short()), text);
            }
            let Ok(scope) = text.parse::<Scope>() else { return false };
            assert_eq!(scope.to_string().parse::<Scope>().unwrap(), scope);
            true
        });
    }
}
