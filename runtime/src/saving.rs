//! Saves a session's present state as a new bundle.
//!
//! The bundle encloses every model and module, since the URLs that they came from are mostly those of
//! participants, and die when those leave. The user is told of any module that it lacks.

use crate::session_manifest::SAVED_SESSION_PREFIX;
use crate::{drafts::login_name, frontend::Notice, shared::SharedState};
use anyhow::{Context, Result, bail};
use madake_contents::is_session;
use madake_files::FileKind;
use madake_registry::{Bundle, Content, Draft, Graph, without_login};
use madake_signing::{Contents, Dependency, Digest, ListedObject, Manifest, ModuleName, Pin};
use madake_world::{bundles::Reference, link::Listing};
use serde_json::Value;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

const SESSION: FileKind = FileKind {
    name: "saved session",
    matches: |path| {
        Bundle::open(path, None).is_ok_and(|bundle| is_session(bundle.signed().manifest()))
    },
};
/// The most modules that the warning about missing modules names.
const MAX_NAMED: usize = 10;

pub(crate) fn save(
    shared: &SharedState,
    graph: &Graph,
    session: Digest,
    objects: &[Listing],
    path: &Path,
) -> Result<()> {
    SESSION.check(path)?;
    let closure = graph.closure(&[session]);
    let mut bundles = closure.iter().filter_map(|node| Some(&node.fetched.as_ref()?.bundle));
    let mut draft = Draft::of(bundles.next().context("the session has no bundle")?)?;
    let in_use = objects.iter().map(|Listing { description, .. }| {
        (description.folder.as_str(), description.config.as_str())
    });
    let stale = stale_paths(&draft.manifest, in_use);
    draft.remove_files(|name| {
        stale.contains(name) || name.match_indices('/').any(|(at, _)| stale.contains(&name[..at]))
    });
    let listed = draft.manifest.all_pins().map(|(_, pin)| pin.digest).collect();
    draft.manifest.objects.clear();
    draft.manifest.pins.clear();
    for dependency in bundles {
        let pin = draft.enclose(dependency)?;
        draft.manifest.pins.insert(dependency.signed().name().clone(), pin);
    }
    let mut saver = Saver { draft, shared, listed, opened: HashMap::new(), copied: HashSet::new() };
    for object in objects {
        saver.add(object).with_context(|| format!("the object {:?}", object.description.name))?;
    }
    let mut draft = saver.draft;
    // The user vouches for no code by saving. What is enclosed has its own signatures.
    let key = (draft.manifest.contents() == Contents::Data)
        .then(|| shared.loader.home.key())
        .transpose()?;
    let about = &mut draft.manifest.module;
    about.description = format!("{SAVED_SESSION_PREFIX}{}", about.name);
    if key.is_some() {
        about.name = ModuleName::nearest(&login_name(), about.name.short());
    }
    let saved = draft.write_private(path, key.as_ref())?;
    let omitted = saved.signed().manifest().all_pins().filter(|(_, pin)| !pin.is_enclosed());
    let omitted = BTreeSet::from_iter(omitted.map(|(name, pin)| (name.as_str(), pin.url.as_str())));
    if !omitted.is_empty() {
        report_omissions(shared, path, &omitted);
    }
    Ok(())
}

/// Warns of the modules that a save lacks. `omitted` has the name and URL of each module that the file at `path` does not enclose.
fn report_omissions(shared: &SharedState, path: &Path, omitted: &BTreeSet<(&str, &str)>) {
    let named = omitted.iter().take(MAX_NAMED).map(|(name, url)| format!("{name} from {url}"));
    let mut named = Vec::from_iter(named);
    if omitted.len() > MAX_NAMED {
        named.push(format!("and {} more, which `madake inspect` lists", omitted.len() - MAX_NAMED));
    }
    shared.messenger.warn(format!(
        "{} does not enclose what has not loaded here, and will have to download it: {}",
        path.display(),
        named.join(", ")
    ));
    for (name, url) in omitted {
        shared.messenger.frontend.notify(Notice::NotEnclosed { path, name, url });
    }
}

/// The files and folders that are written afresh, or whose objects have been removed. `in_use` has
/// the folder and config of each object that is left.
fn stale_paths<'a>(
    old: &Manifest,
    in_use: impl Iterator<Item = (&'a str, &'a str)>,
) -> BTreeSet<String> {
    // The folders that hold an object, or lie above one.
    let mut occupied = HashSet::<&str>::new();
    // Each object's folder, with each name that its config may use as a subfolder.
    let mut mentioned = HashSet::<(&str, &str)>::new();
    // Every piece of a config that could be the name of a file.
    let mut quoted = HashSet::<&str>::new();
    for (folder, config) in in_use {
        quoted.extend(config.split(['"', '/']));
        occupied.extend(folder.match_indices('/').map(|(at, _)| &folder[..at]));
        // Only an object's module knows where its config has paths, so any word before a slash counts.
        mentioned
            .extend(config.match_indices('/').map(|(at, _)| (folder, last_word(&config[..at]))));
    }
    let is_needed = |old: &str| {
        let mut above = old.match_indices('/').map(|(at, _)| &old[..=at]).chain([""]);
        occupied.contains(old) || above.any(|folder| mentioned.contains(&(folder, last_word(old))))
    };
    let folders =
        old.objects.iter().filter_map(|object| Some(object.folder.as_ref()?.trim_end_matches('/')));
    let states = old.objects.iter().filter_map(|object| object.state.as_deref());
    let enclosures =
        old.all_pins().filter(|(_, pin)| pin.is_enclosed()).map(|(_, pin)| pin.url.as_str());
    let paths = folders.filter(|folder| !is_needed(folder)).chain(states).chain(enclosures);
    let is_unused =
        |model: &String| model.rsplit('/').next().is_some_and(|file| !quoted.contains(file));
    let models = old.objects.iter().filter_map(model_path).filter(is_unused);
    paths.map(String::from).chain(models).collect()
}

/// The model file of a listed `madake/rigid`, unless its name would be escaped in a config.
fn model_path(object: &ListedObject) -> Option<String> {
    let model = object.config.get("model").filter(|_| object.module.as_str() == "madake/rigid");
    let model = model?
        .as_str()
        .filter(|path| !path.contains(|c: char| c.is_control() || "\"\\".contains(c)))?;
    Some(match &object.folder {
        Some(folder) => format!("{}/{model}", folder.trim_end_matches('/')),
        None => model.to_owned(),
    })
}

fn last_word(text: &str) -> &str {
    text.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or_default()
}

struct Saver<'a> {
    draft: Draft,
    shared: &'a SharedState,
    /// The bundles that the session's own bundle pinned.
    listed: BTreeSet<Digest>,
    /// The bundles opened so far. Many objects may share a bundle, and opening one verifies all of it.
    opened: HashMap<Digest, Option<Bundle>>,
    /// The bundles whose files are in the draft.
    copied: HashSet<Digest>,
}

impl Saver<'_> {
    fn add(&mut self, Listing { description, state, is_locked }: &Listing) -> Result<()> {
        let mut object = ListedObject::new(&description.name, description.module.name.parse()?);
        object.position = description.pose.position;
        object.rotation = Some(description.pose.rotation);
        object.locked = *is_locked;
        object.seed = description.seed.map(u64::cast_signed).into();
        let config = without_nulls(serde_json::from_str(&description.config)?);
        object.config =
            serde_json::from_value(config).context("its config holds what a manifest cannot")?;
        self.pin(&mut object, &description.module)?;
        let assets = description
            .assets
            .as_ref()
            .into_option()
            .map(|assets| self.copy(assets))
            .transpose()?;
        let folder = format!("{}{}", assets.unwrap_or_default(), description.folder);
        object.folder = folder.strip_suffix('/').map(String::from);
        if !state.is_empty() {
            let path = format!("saved/{}.state", self.draft.manifest.objects.len() + 1);
            self.draft.add_file(&path, Content::Bytes(state.to_vec()))?;
            object.state = Some(path);
        }
        self.draft.manifest.objects.push(object);
        Ok(())
    }

    /// Pins an object's module and its dependencies, enclosing those that have loaded here. Any other
    /// keeps its URL, or fails the save if the URL is a participant's.
    fn pin(&mut self, object: &mut ListedObject, module: &Reference) -> Result<()> {
        for pin in &module.pins {
            let (url, digest) = (without_login(&pin.url), Digest(pin.digest));
            let pinned = match self.open(digest) {
                Some(bundle) => self.draft.enclose(&bundle)?,
                None if pin.is_served_by_participant() => {
                    bail!("its module has not loaded here; wait for it, or remove the object")
                }
                None => Pin { url, digest },
            };
            if pin.name == module.name {
                object.from = Some(Dependency {
                    url: Some(pinned.url.clone()),
                    digest: Some(digest),
                    ..Dependency::default()
                });
            }
            object.pins.insert(pin.name.parse()?, pinned);
        }
        Ok(())
    }

    /// Copies a bundle's files into a folder of the draft, and returns the folder's path.
    fn copy(&mut self, assets: &Reference) -> Result<String> {
        let pin = assets.pins.iter().find(|pin| pin.name == assets.name);
        let bundle = pin
            .and_then(|pin| self.open(Digest(pin.digest)))
            .context("its model has not loaded here; wait for it, or remove the object")?;
        let folder = format!("saved/{:.16}/", bundle.signed().digest());
        if self.copied.insert(bundle.signed().digest()) {
            for name in bundle.signed().manifest().files.keys() {
                self.draft
                    .add_file(&format!("{folder}{name}"), Content::Bytes(bundle.read(name)?))?;
            }
        }
        Ok(folder)
    }

    /// Opens a cached bundle, but only one that this session has used or lists: the cache also holds
    /// what the user has refused, and what other sessions have brought.
    fn open(&mut self, digest: Digest) -> Option<Bundle> {
        let SharedState { loader, sharing, .. } = self.shared;
        let cache = loader.home.cache_for(loader.key);
        // With cells, an object that is out of range may not have been loaded in this run.
        let may_be_distant =
            self.draft.manifest.world.is_some() && cache.sealed_path(digest).is_some();
        let is_ours = sharing.has_used(digest) || self.listed.contains(&digest) || may_be_distant;
        let find = || cache.find(digest);
        self.opened.entry(digest).or_insert_with(|| is_ours.then(find).flatten()).clone()
    }
}

/// Drops the null fields of a config. TOML has no null, and modules read a missing field as null.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_stays_while_an_object_is_in_it_or_a_config_leads_into_it() {
        let mut old = crate::drafts::draft_titled("test").manifest;
        for folder in ["1", "2", "3", "3/parts", "11", "parts"] {
            let object = ListedObject::new(folder, "madake/rigid".parse().unwrap());
            old.objects.push(ListedObject { folder: Some(folder.into()), ..object });
        }
        let in_use = [("1/", "{}"), ("", r#"{"model":"2/a"}"#), ("3/", r#"{"model":"parts/a"}"#)];
        assert_eq!(Vec::from_iter(stale_paths(&old, in_use.into_iter())), ["11", "parts"]);
    }
}
