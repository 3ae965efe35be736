//! The errors of dependency resolution.

use crate::{DocumentError, FetchError, PackError};
use madake_signing::{Dependency, ModuleName};

/// Why a module's dependencies could not be resolved.
#[derive(Debug, thiserror::Error)]
#[error("cannot load {dependant}: it needs {needed}{problem}")]
pub struct ResolveError {
    /// The module whose dependency could not be resolved.
    pub dependant: ModuleName,
    /// What `dependant` needs, as text: a module with its version requirement, or a service.
    pub(crate) needed: String,
    pub(crate) problem: ResolveProblem,
}

impl ResolveError {
    /// Whether a bundle was unavailable, as opposed to received and refused.
    pub fn is_absence(&self) -> bool {
        matches!(&self.problem, ResolveProblem::Fetch(error) if error.is_absence())
    }

    /// Makes the error for `dependant`'s dependency on the module `name`.
    pub(crate) fn of(
        dependant: &ModuleName,
        name: &ModuleName,
        wanted: &Dependency,
        problem: ResolveProblem,
    ) -> Box<Self> {
        let needed = format!("{name} {}", wanted.version).replace(" *", "");
        Box::new(Self { dependant: dependant.clone(), needed, problem })
    }

    /// Makes a converter for failures to enclose a bundle in `session`, or to extract one from it.
    pub(crate) fn enclosing(session: &ModuleName) -> impl Fn(PackError) -> Box<Self> {
        |why| {
            Box::new(Self {
                dependant: session.clone(),
                needed: "an enclosed bundle".into(),
                problem: ResolveProblem::EnclosedBundle(why),
            })
        }
    }
}

/// The cause of a [`ResolveError`]. Each message continues the sentence "it needs X".
#[derive(Debug, thiserror::Error)]
pub(crate) enum ResolveProblem {
    #[error(", which this Madake does not have; upgrade Madake")]
    NotStandard,
    #[error(", which only you may start; its author must do without it")]
    Local,
    #[error(", and does not say where that is; its author must give it a `url` or a `registry`")]
    NoSource,
    #[error(" at {0:?}, which is no http(s) URL; its author must correct that")]
    BadSource(String),
    #[error(", which cannot be had: {0}")]
    Fetch(#[from] FetchError),
    #[error(": {0}")]
    EnclosedBundle(PackError),
    #[error(", and the index {0}")]
    Index(#[from] DocumentError),
    #[error(", and found {0} in its place; its author must correct the dependency")]
    Mismatch(String),
    #[error(
        ", and {0} needs other bytes under the same version; their authors must agree on one source"
    )]
    Conflict(ModuleName),
    #[error(": {0}. An author must widen a range, or publish a version that fits")]
    Unsolvable(String),
    #[error(", which no module offers; load one that does with --with, or upgrade Madake")]
    NoProvider,
    #[error(", which {0} has replaced; its author must rebuild it, as Madake's changelog says")]
    Retired(String),
    #[error(", which is past the limit of {0} dependencies")]
    TooMany(usize),
}
