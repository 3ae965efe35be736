//! Makes a session's bundle of model files and scans. They keep their common frame.

use crate::session_manifest::{make_session, pin_modules};
use crate::{drafts, hosted_scans, runtime::Runtime, shared::SharedState};
use anyhow::{Context, Result, ensure};
use madake_kit::{ModelConfig, UnitAndAxes, describe_model, is_scan, number_namesakes};
use madake_module::abi::RVec;
use madake_registry::{Content, Draft, Fetched, Link};
use madake_signing::{Dependency, ListedObject, World};
use madake_world::models::{Inhabitant, Model, Models};
use madake_world::{Axes, scans::StoredFile};
use madake_world::{Pose, bundles::Files, cells::Grid};
use std::collections::{HashMap, hash_map::Entry};
use std::path::{Path, PathBuf};

pub(crate) struct ModelSession {
    draft: Draft,
    /// The objects that the model files name, as VRML worlds do, each with its pose in the world and
    /// the path of the file that names it.
    inhabitants: Vec<(Inhabitant, PathBuf)>,
    /// What the user is told once the session has begun, such as each model's size and unit.
    pub(crate) notes: Vec<String>,
    /// The whole of each scan, with its object's name. The bundle has only the previews.
    pub(crate) voxels: Vec<(String, RVec<StoredFile>)>,
}

/// A file's name without its format's extension, or any `.gz` after that.
fn stem(path: &Path) -> String {
    let mut stem = path.file_stem().unwrap_or_default();
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        stem = Path::new(stem).file_stem().unwrap_or_default();
    }
    stem.display().to_string()
}

impl ModelSession {
    /// Reads the models and scans at `paths`. `chosen` has the unit and axes that the user has stated for
    /// models, and `series` the DICOM series.
    pub(crate) fn of(
        runtime: &mut Runtime,
        paths: &[PathBuf],
        chosen: UnitAndAxes,
        series: Option<u32>,
    ) -> Result<Self> {
        let provider = runtime.load_standard("madake/models")?;
        let reader: Models = runtime.host().service_of(provider)?;
        let (scan_paths, paths): (Vec<_>, Vec<_>) =
            paths.iter().cloned().partition(|path| is_scan(&path.to_string_lossy()));
        let scans = hosted_scans::read(runtime, &reader, &scan_paths, series)?;
        let mut models = Vec::new();
        for path in &paths {
            let (files, file) = Files::around(path);
            let model =
                runtime.wait_for(|reply| reader.import(files, file.as_str().into(), reply))?;
            // The meshes are dropped, since the triangles of all the files might not fit in memory together.
            let has_meshes = !model.meshes.is_empty();
            let outline = Model {
                meshes: RVec::new(),
                inhabitants: model.inhabitants.clone(),
                paths: model.paths.clone(),
                warnings: RVec::new(),
                ..*model
            };
            models.push((outline, has_meshes));
        }
        let alone = |model: &Model| ModelConfig::choose(model, chosen, UnitAndAxes::default());
        let mut session =
            UnitAndAxes::among(&Vec::from_iter(models.iter().map(|(model, _)| alone(model))));
        if !scans.is_empty() {
            session.axes = Some(Axes::Lps);
        }

        // A scan's file or folder is often named after its patient.
        let title = hosted_scans::title(&scans).or(paths.first().map(|path| stem(path)));
        let untitled = if scan_paths.is_empty() { "session" } else { "segments" };
        let mut draft = drafts::draft_titled(title.as_deref().unwrap_or(untitled));
        make_session(&mut draft.manifest)?;
        let voxels = hosted_scans::list(scans, &mut draft)?;
        let notes = Vec::from_iter((!voxels.is_empty()).then(|| madake_kit::FACE_NOTE.into()));
        let mut this = Self { draft, inhabitants: Vec::new(), notes, voxels };
        for ((number, path), (model, has_meshes)) in (1..).zip(&paths).zip(models) {
            let config = ModelConfig::choose(&model, chosen, session);
            if has_meshes {
                this.add_rigid(number, path, &model, &config)?;
                this.notes.push(describe_model(&stem(path), config.size(&model)));
            }
            for mut inhabitant in model.inhabitants {
                let turned = config.axes.unwrap_or_default().rotation().then(inhabitant.pose);
                inhabitant.pose =
                    Pose { position: config.to_world(inhabitant.pose.position), ..turned };
                this.inhabitants.push((inhabitant, path.clone()));
            }
        }
        Ok(this)
    }

    pub(crate) fn in_cells(mut self, grid: Option<Grid>) -> Self {
        self.draft.manifest.world = grid.map(|grid| World { cell: grid.metres() });
        self
    }

    /// Lists a model as a rigid object. The model's files go in the bundle's folder named `number`.
    fn add_rigid(
        &mut self,
        number: u32,
        path: &Path,
        model: &Model,
        config: &ModelConfig,
    ) -> Result<()> {
        for file in &model.paths {
            let content = Content::File(Files::locate(path.parent().unwrap_or(path), file));
            self.draft.add_file(&format!("{number}/{file}"), content)?;
        }
        self.draft.manifest.objects.push(ListedObject {
            folder: Some(number.to_string()),
            position: config.to_world(model.centre),
            config: toml::Table::try_from(config)?,
            ..ListedObject::new(&stem(path), "madake/rigid".parse()?)
        });
        Ok(())
    }

    /// Packs the session into the cache. The modules that the models name are fetched and pinned
    /// here, and approved later, like any object's.
    pub(crate) fn pack(mut self, shared: &SharedState) -> Result<Fetched> {
        let mut templates = HashMap::new();
        for (Inhabitant { name, source, config, pose }, model) in self.inhabitants {
            let shown = madake_registry::without_login(&source);
            let context = || format!("{} names the module {shown:?}", model.display());
            let template = match templates.entry((source.clone(), model.clone())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let pinned =
                        link(&source, &model).and_then(|link| pin(link, &mut self.draft, shared));
                    new.insert(pinned.with_context(context)?)
                }
            };
            self.draft.manifest.objects.push(ListedObject {
                name: if name.is_empty() { template.name.clone() } else { name.into() },
                position: pose.position,
                rotation: Some(pose.rotation),
                config: serde_json::from_str(&config).with_context(context)?,
                ..template.clone()
            });
        }
        let manifest = &mut self.draft.manifest;
        number_namesakes(manifest.objects.iter_mut().map(|object| &mut object.name));
        let names =
            Vec::from_iter(manifest.objects.iter().take(20).map(|object| object.name.as_str()));
        manifest.module.description = format!("A session with {}", names.join(", "));
        drafts::set_author(&mut self.draft, shared.author.as_deref());
        drafts::pack(&self.draft, &shared.loader.home, shared.loader.key)
    }
}

/// The link of a module that the file `model` names, by URL or by a path relative to itself.
fn link(source: &str, model: &Path) -> Result<Link> {
    let is_on_a_server = source.replace('\\', "/").starts_with("//");
    anyhow::ensure!(!is_on_a_server, "it is a file on another computer; copy it beside the model");
    let file = || Link::typed(&model.with_file_name(source).to_string_lossy());
    Ok(if source.contains("://") { source.parse() } else { file() }?)
}

/// An object of the module at `link`, pinned for `session`. If the module is a local file, the
/// session encloses it.
fn pin(link: Link, session: &mut Draft, shared: &SharedState) -> Result<ListedObject> {
    shared.loader.home.credentials().remember(&link);
    let home = &shared.loader.home;
    let Link { url, digest, .. } = link;
    let Fetched { bundle, .. } =
        home.resolve(None, &home.trust()?, |resolver| resolver.fetch(&url, digest))?;
    let name = bundle.signed().name();
    let digest = Some(bundle.signed().digest());
    ensure!(bundle.signed().manifest().is_object(), "{name} is no object module; name one that is");

    let from = Some(Dependency { url: Some(url.to_string()), digest, ..Dependency::default() });
    let alone = vec![ListedObject { from, ..ListedObject::new(name.short(), name.clone()) }];
    let others = std::mem::replace(&mut session.manifest.objects, alone);
    pin_modules(session, &url, home)?;
    let mut object = std::mem::replace(&mut session.manifest.objects, others).remove(0);
    // A `file:` URL would tell the other participants about this machine's folders.
    object.from.take_if(|_| url.scheme() == "file");
    Ok(object)
}

#[cfg(test)]
mod tests {
    use super::{Path, stem};

    #[test]
    fn an_object_is_named_without_its_files_extensions() {
        let paths = ["a/jaw.2.stl", "jaw.2.wrl.gz", "JAW.2.WRL.GZ", "jaw.gz"];
        assert_eq!(paths.map(|path| stem(Path::new(path))), ["jaw.2", "jaw.2", "JAW.2", "jaw"]);
    }
}
