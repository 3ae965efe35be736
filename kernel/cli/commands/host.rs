//! `host`: pack, sign, serve and open. After that the host is a participant like any other.

use super::session::{self, Session};
use crate::arguments::{HostOptions, SessionOptions};
use crate::project::{self, Profile};
use crate::services::{bundles, link::Admission};
use crate::{MainThread, loader::Source, runtime::Runtime, terminal::Terminal};
use anyhow::{Context, Result};
use madake_registry::{Content, Draft, Fetched, Link, SessionKey};
use madake_signing::ListedObject;
use madake_world::models::{Model, Models, Unit};
use madake_world::{bundles::Files, link::Link as LinkService};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Opens the session and prints its link, which is also returned.
pub(super) fn start(
    sources: &[PathBuf],
    hosting: &HostOptions,
    options: SessionOptions,
    terminal: &Arc<Terminal>,
    main_thread: MainThread,
) -> Result<(Session, String)> {
    let mut runtime = session::runtime(&options, &[], terminal, main_thread)?;
    let source = match sources {
        [folder] if folder.is_dir() => {
            let folder = folder.canonicalize()?;
            Source::Packed(runtime.in_background(move |shared| {
                let packed = bundles::pack(shared, &project::draft(&folder, Profile::Release)?)?;
                // Its relative URLs are meant from its folder.
                let url =
                    url::Url::from_directory_path(&folder).ok().context("the folder has no URL")?;
                Ok(Fetched { url, ..packed })
            })?)
        }
        [bundle] if bundle.extension() == Some("bar".as_ref()) => {
            Source::Link(Link::typed(&bundle.to_string_lossy())?)
        }
        models => {
            let draft = draft_of_models(&mut runtime, models, hosting.units, terminal)?;
            Source::Packed(runtime.in_background(move |shared| bundles::pack(shared, &draft))?)
        }
    };
    let mut key = SessionKey([0; 32]);
    getrandom::fill(&mut key.0)?;
    let admission = Admission {
        key: (!hosting.public).then_some(key),
        via: Vec::new(),
        is_new: !hosting.public,
    };
    let session = Session::enter(runtime, source, admission, options, terminal)?;

    let link = String::from(session.runtime.host.service::<LinkService>()?.share()?);
    terminal.report(serde_json::json!({ "event": "link", "url": link }), &link);
    terminal.flush();
    let is_local =
        !session.options.lan && session.options.interface.is_none_or(|ip| ip.is_loopback());
    let reach = if is_local { " on this machine (--lan reaches others)" } else { "" };
    terminal.say(format!("Join{reach} with: madake open 'LINK'. Press Ctrl-C to leave."));
    Ok((session, link))
}

/// Each model becomes a rigid object at its own centre, so that together they keep their frame.
fn draft_of_models(
    runtime: &mut Runtime,
    paths: &[PathBuf],
    unit: Option<Unit>,
    terminal: &Terminal,
) -> Result<Draft> {
    let provider = runtime.load_standard("madake/models")?;
    let models: Models = runtime.host.service_of(provider)?;
    let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut draft = bundles::draft_titled(&stem(&paths[0]));
    project::make_session(&mut draft.manifest)?;
    for (number, path) in (1..).zip(paths) {
        let (files, file) = Files::around(path);
        let model = runtime.wait_for(|reply| models.read(files, file.as_str().into(), reply))?;
        model.warnings.iter().for_each(|warning| terminal.warn(warning));
        for file in &model.paths {
            draft.add_file(
                &format!("{number}/{file}"),
                Content::File(path.with_file_name(file.as_str())),
            )?;
        }
        let is_taken =
            |name: &String| draft.manifest.objects.iter().any(|object| object.name == *name);
        let numbered = (2..).map(|nth| format!("{}-{nth}", stem(path)));
        let name = [stem(path)]
            .into_iter()
            .chain(numbered)
            .find(|name| !is_taken(name))
            .unwrap_or_default();
        draft.manifest.objects.push(rigid(name, format!("{number}/{file}"), &model, unit)?);
    }
    let names: Vec<_> = draft.manifest.objects.iter().map(|object| object.name.as_str()).collect();
    draft.manifest.module.description = format!("A session with {}", names.join(", "));
    Ok(draft)
}

fn rigid(name: String, path: String, model: &Model, unit: Option<Unit>) -> Result<ListedObject> {
    let scale = unit.map_or(model.usual_scale, |unit| unit.metres);
    Ok(ListedObject {
        name,
        module: "madake/rigid".parse()?,
        url: None,
        digest: None,
        position: model.centre().map(|coordinate| coordinate * scale),
        rotation: None,
        config: toml::Table::from_iter([
            ("model".into(), path.into()),
            ("scale".into(), scale.into()),
        ]),
    })
}
