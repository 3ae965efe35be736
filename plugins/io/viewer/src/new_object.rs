//! Describes and names an object that the user adds in the window.

use crate::session_summary::{MARKS_MODULE, service};
use crate::user_command::{as_text, is_bundle};
use madake_module::abi::{RNone, RString};
use madake_module::{Host, Result};
use madake_world::directory::MAX_NAME_BYTES;
use madake_world::editing::Editing;
use madake_world::environment::{Addition, Environment, Source, Tenure};
use serde_json::Value;
use std::{collections::HashSet, path::Path};

pub(crate) struct NewObject {
    /// The start of its name.
    stem: String,
    source: Source,
    /// A mark's name always has a number, and a mark appears too quickly to be announced.
    is_mark: bool,
}

impl NewObject {
    pub(crate) fn mark(kind: &str, mut config: Value) -> Self {
        config["kind"] = kind.into();
        let source = Source::Module(MARKS_MODULE.into(), config.to_string().into());
        Self { stem: kind.into(), source, is_mark: true }
    }

    pub(crate) fn of_module(name: &str, url: RString) -> Self {
        let stem = name.rsplit('/').next().unwrap_or_default().into();
        Self { stem, source: Source::Module(url, "{}".into()), is_mark: false }
    }

    /// A bundle, or a model whose `unit` is so many metres.
    pub(crate) fn of_file(path: &Path, unit: Option<f64>) -> Result<Self> {
        let text = as_text(path)?.into();
        let source = if is_bundle(path) {
            Source::Module(text, "{}".into())
        } else {
            Source::Model(text, unit.into())
        };
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self { stem, source, is_mark: false })
    }

    /// Names the object, and tells the user that it is coming. Also returns what to say once it has come.
    pub(crate) fn announce<M: 'static>(
        self,
        host: &Host<M>,
        environment: &Environment,
    ) -> Result<(Addition, Option<String>)> {
        let name = unused_name(host, environment, &self.stem, u32::from(self.is_mark))?;
        if !self.is_mark {
            host.info(format!("Adding {name}…"));
        }
        let success_message = (!self.is_mark).then(|| format!("Added {name}"));
        let addition = Addition {
            name: name.into(),
            source: self.source,
            pose: RNone,
            tenure: Tenure::Shared,
        };
        Ok((addition, success_message))
    }
}

/// The first name `stem-N`, counting from `first`, that no object or group has. N = 0 gives the bare `stem`.
/// A long stem is cut, to leave room for the number.
pub(crate) fn unused_name<M: 'static>(
    host: &Host<M>,
    environment: &Environment,
    stem: &str,
    first: u32,
) -> Result<String> {
    let objects = environment.objects()?.into_iter().map(|object| object.name);
    let memberships = service::<Editing>(host)?.memberships()?;
    let groups = memberships.into_iter().map(|membership| membership.group);
    let taken: HashSet<String> = objects.chain(groups).map(String::from).collect();
    let stem = &stem[..stem.floor_char_boundary(MAX_NAME_BYTES - "-250000".len())];
    let mut names =
        (first..).map(|nth| if nth == 0 { stem.to_owned() } else { format!("{stem}-{nth}") });
    Ok(names.find(|name| !taken.contains(name)).unwrap_or_default())
}
