//! The session that `host` makes of model files. They keep their common frame.

use crate::runtime::{Runtime, Shared};
use crate::{drafts, project};
use anyhow::{Context, Result, ensure};
use madake_kit::{Conventions, ModelConfig, describe_model, number_namesakes};
use madake_module::abi::RVec;
use madake_registry::{Content, Draft, Fetched, Link};
use madake_signing::{Dependency, ListedObject, World};
use madake_world::models::{Inhabitant, Model, Models};
use madake_world::{Pose, bundles::Files, cells::Grid};
use std::collections::{HashMap, hash_map::Entry};
use std::path::{Path, PathBuf};

pub(crate) struct Exhibition {
    draft: Draft,
    /// Each where it is in the world, with its model's path.
    inhabitants: Vec<(Inhabitant, PathBuf)>,
    /// A sentence for each model, on its size and unit.
    pub(crate) sizes: Vec<String>,
}

fn stem(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Path::new(name.trim_end_matches(".gz")).file_stem().unwrap_or_default().display().to_string()
}

impl Exhibition {
    /// `chosen` is what the user has said of the files.
    pub(crate) fn of(
        runtime: &mut Runtime,
        paths: &[PathBuf],
        chosen: Conventions,
    ) -> Result<Self> {
        let provider = runtime.load_standard("madake/models")?;
        let reader: Models = runtime.host.service_of(provider)?;
        let mut models = Vec::new();
        for path in paths {
            let (files, file) = Files::around(path);
            let model =
                runtime.wait_for(|reply| reader.read(files, file.as_str().into(), reply))?;
            model.warnings.iter().for_each(|warning| runtime.shared.terminal.warn(warning));
            // The triangles of all the files might not fit in memory together.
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
        let alone = |model: &Model| ModelConfig::choose(model, chosen, Conventions::default());
        let session = Conventions::among(&Vec::from_iter(models.iter().map(|(it, _)| alone(it))));

        let draft = drafts::titled(&stem(&paths[0]));
        let mut this = Self { draft, inhabitants: Vec::new(), sizes: Vec::new() };
        project::make_session(&mut this.draft.manifest)?;
        for ((number, path), (model, has_meshes)) in (1..).zip(paths).zip(models) {
            let config = ModelConfig::choose(&model, chosen, session);
            if has_meshes {
                this.add_rigid(number, path, &model, &config)?;
                this.sizes.push(describe_model(&stem(path), config.size(&model)));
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

    /// Its files go in the folder of that number.
    fn add_rigid(
        &mut self,
        number: u32,
        path: &Path,
        model: &Model,
        config: &ModelConfig,
    ) -> Result<()> {
        for file in &model.paths {
            let content = Content::File(path.with_file_name(file.as_str()));
            self.draft.add_file(&format!("{number}/{file}"), content)?;
        }
        self.draft.manifest.objects.push(ListedObject {
            folder: Some(number.to_string()),
            position: config.to_world(model.centre()),
            config: toml::Table::try_from(config)?,
            ..ListedObject::new(&stem(path), "madake/rigid".parse()?)
        });
        Ok(())
    }

    /// The modules that the models name are fetched and pinned here, and approved like any object's.
    pub(crate) fn pack(mut self, shared: &Shared) -> Result<Fetched> {
        let mut patterns = HashMap::new();
        for (Inhabitant { name, source, config, pose }, model) in self.inhabitants {
            let shown = madake_registry::without_login(&source);
            let context = || format!("{} names the module {shown:?}", model.display());
            let pattern = match patterns.entry((source.clone(), model.clone())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let pinned =
                        link(&source, &model).and_then(|it| pin(it, &mut self.draft, shared));
                    new.insert(pinned.with_context(context)?)
                }
            };
            self.draft.manifest.objects.push(ListedObject {
                name: if name.is_empty() { pattern.name.clone() } else { name.into() },
                position: pose.position,
                rotation: Some(pose.rotation),
                config: serde_json::from_str(&config).with_context(context)?,
                ..pattern.clone()
            });
        }
        let manifest = &mut self.draft.manifest;
        number_namesakes(manifest.objects.iter_mut().map(|object| &mut object.name));
        let names = Vec::from_iter(manifest.objects.iter().take(20).map(|it| it.name.as_str()));
        manifest.module.description = format!("A session with {}", names.join(", "));
        drafts::pack(shared, &self.draft)
    }
}

fn link(source: &str, model: &Path) -> Result<Link> {
    let file = || Link::typed(&model.with_file_name(source).to_string_lossy());
    Ok(if source.contains("://") { source.parse() } else { file() }?)
}

/// An object of the module at `link`, for `session`, which encloses it if it is a local file.
fn pin(link: Link, session: &mut Draft, shared: &Shared) -> Result<ListedObject> {
    shared.loader.home.credentials().remember(&link);
    let (home, Link { url, digest, .. }) = (&shared.loader.home, link);
    let Fetched { bundle, .. } = home.resolve(None, &home.trust()?, |it| it.fetch(&url, digest))?;
    let (name, digest) = (bundle.signed().name(), Some(bundle.signed().digest()));
    ensure!(bundle.signed().manifest().is_object(), "{name} is no object module; name one that is");

    let from = Some(Dependency { url: Some(url.to_string()), digest, ..Dependency::default() });
    let alone = vec![ListedObject { from, ..ListedObject::new(name.short(), name.clone()) }];
    let others = std::mem::replace(&mut session.manifest.objects, alone);
    project::pin(session, &url, home)?;
    let mut object = std::mem::replace(&mut session.manifest.objects, others).remove(0);
    // The others need not know our folders.
    object.from.take_if(|_| url.scheme() == "file");
    Ok(object)
}
