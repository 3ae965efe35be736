//! `host`: pack, sign, serve and open. After that the host is a participant like any other.

use super::session::{self, Session};
use crate::arguments::{HostOptions, SessionOptions};
use crate::exhibition::Exhibition;
use crate::project::{self, BuildOptions};
use crate::runtime::Shared;
use crate::services::link::Admission;
use crate::watch::{self, Watched};
use crate::{MainThread, drafts, source::Source, terminal::Terminal};
use anyhow::{Context, Result, bail};
use madake_kit::Conventions;
use madake_registry::{Bundle, Fetched, Link, SessionKey, local_path};
use madake_signing::{Dependency, ListedObject};
use madake_world::{link::Link as LinkService, relays::Relays};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// An object's bundle, while its folder is hosted. It lies there so that its relative URLs hold.
const HOSTED: &str = ".hosted.bar";

/// Opens the session and prints its link, which is also returned.
pub(super) fn start(
    sources: &[PathBuf],
    hosting: &HostOptions,
    options: SessionOptions,
    terminal: &Arc<Terminal>,
    main_thread: MainThread,
) -> Result<(Session, String)> {
    let key = (!hosting.public).then(SessionKey::generate).transpose()?;
    let (is_new, is_public) = (key.is_some(), hosting.public);
    let admission = Admission { key, via: Vec::new(), transport: None, is_new, is_public };
    let transport = hosting.transport.as_deref().map(Source::typed_transport).transpose()?;
    let mut runtime = session::runtime(&options, key, None, terminal, main_thread)?;
    let is_session =
        matches!(sources, [one] if one.is_dir() || one.extension() == Some("bar".as_ref()));
    if is_session && (hosting.units.is_some() || hosting.up.is_some()) {
        terminal.warn("--units and --up have no effect on a session, which has its own; the command `units` changes a model's");
    }
    let mut sizes = Vec::new();
    let (packed, watched) = match sources {
        _ if is_session && hosting.cell.is_some() => {
            bail!("--cell goes with model files; give a session its `[world] cell` in madake.toml")
        }
        [folder] if folder.is_dir() => {
            let folder = folder.canonicalize()?;
            runtime.in_background(move |shared| pack_folder(shared, &folder))?
        }
        _ if hosting.watch => {
            bail!("--watch takes an object's or a session's folder; `madake new` starts one")
        }
        [file] if file.extension() == Some("bar".as_ref()) => {
            let (url, file) = (Link::typed(&file.to_string_lossy())?.url, file.clone());
            let bundle = runtime.in_background(move |shared| {
                let bundle = Bundle::open(&file, None)
                    .with_context(|| format!("refused {}", file.display()))?;
                shared.loader.home.cache_for(key).keep(&bundle)?;
                Ok(bundle)
            })?;
            (Fetched::at(url, bundle), Vec::new())
        }
        models => {
            let chosen = Conventions { scale: hosting.units.map(|it| it.metres), axes: hosting.up };
            let mut exhibition =
                Exhibition::of(&mut runtime, models, chosen)?.in_cells(hosting.cell);
            sizes = std::mem::take(&mut exhibition.sizes);
            (runtime.in_background(move |shared| exhibition.pack(shared))?, Vec::new())
        }
    };
    let mut session =
        Session::enter(runtime, Source::Packed(packed), transport, admission, options)?;
    if hosting.watch {
        watch::start(&mut session.runtime, watched, terminal.clone())?;
    }

    for size in sizes {
        terminal.note(size);
    }
    let link = String::from(session.runtime.host.service::<LinkService>()?.share()?);
    terminal.report(serde_json::json!({ "event": "link", "url": link }), &link);
    let is_local = session.options.reach().stays_on_this_machine()
        && session.runtime.host.find::<Relays>().is_none();
    let reach = if is_local { " on this machine (--lan reaches others)" } else { "" };
    terminal.say(format!("Join{reach} with: madake open 'LINK'. Press Ctrl-C to leave."));
    Ok((session, link))
}

/// A session's folder as it is, or an object's as a session of that one object.
fn pack_folder(shared: &Shared, folder: &Path) -> Result<(Fetched, Vec<Watched>)> {
    let (home, base, (project, _)) =
        (shared.loader.home.clone(), project::url_of(folder)?, project::read(folder)?);
    let (draft, watched) = if project.is_object() {
        let (object, source) =
            (project.module.name.short().to_owned(), (folder.to_owned(), watch::stamps(folder)));
        let (author, folder) = (home.clone(), folder.to_owned());
        let make = move || {
            let file = folder.join(HOSTED);
            project::draft(&folder, &BuildOptions::default(), &author)?
                .write(&file, Some(&author.key()?))?;
            Ok(file)
        };
        make()?;
        let mut draft = drafts::titled(&format!("{object} session"));
        let from = Dependency { url: Some(HOSTED.into()), ..Dependency::default() };
        draft.manifest.objects.push(ListedObject {
            from: Some(from),
            ..ListedObject::new(&object, project.module.name)
        });
        project::make_session(&mut draft.manifest)?;
        project::pin(&mut draft, &base, &home)?;
        (draft, vec![Watched { object, source, make: Box::new(make) }])
    } else {
        let local = |object: &ListedObject| {
            let file = local_path(&base.join(object.from.as_ref()?.url.as_ref()?).ok()?)?;
            Some(Watched {
                object: object.name.clone(),
                source: (file.clone(), watch::stamps(&file)),
                make: Box::new(move || Ok(file.clone())),
            })
        };
        let watched = project.objects.iter().filter_map(local).collect();
        (project::draft(folder, &BuildOptions::default(), &home)?, watched)
    };
    Ok((Fetched::at(base, drafts::pack(shared, &draft)?.bundle), watched))
}
