//! `host`: starts a session of models and scans, of a bundle or of an author's folder, and prints its link.

use super::session::RunningSession;
use crate::session_options::{HostOptions, SessionOptions};
use crate::watch::{self, WatchedObject};
use crate::{compile::BuildOptions, project, terminal::Terminal};
use anyhow::{Result, bail};
use madake_kit::{Reach, has_extension, remedies::SHELL_QUOTE};
use madake_registry::{Draft, local_path};
use madake_runtime::session_manifest::{make_session, pin_modules};
use madake_runtime::{Content, Home, Session, draft_titled};
use madake_signing::{Dependency, ListedObject, Manifest};
use madake_world::relays::Relays;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use url::Url;

/// The bundle of an object whose folder is hosted. It lies in that folder, so that its relative URLs
/// hold.
const HOSTED_BUNDLE: &str = ".hosted.bar";

pub(super) struct HostedSession {
    pub(super) running: RunningSession,
    pub(super) link: String,
}

/// Starts the session and prints its link.
pub(super) fn start(
    sources: &[PathBuf],
    hosting: &HostOptions,
    arguments: SessionOptions,
    terminal: &Arc<Terminal>,
) -> Result<HostedSession> {
    let (watch_sender, watched) = mpsc::channel();
    let content = content_of(sources, hosting, watch_sender, terminal)?;
    let host_options = madake_runtime::HostOptions {
        is_public: hosting.public,
        transport: hosting.transport.clone(),
        relay: hosting.relay.clone(),
        metres_per_unit: hosting.units.map(|unit| unit.metres),
        axes: hosting.up,
        cells: hosting.cell,
        series: hosting.series,
        offers_series: hosting.offers_series,
    };
    let mut running = RunningSession::start(arguments, terminal, |options| {
        Session::host(content, &host_options, options)
    })?;
    if hosting.watch {
        watch::start(running.session.runtime(), watched.try_iter().collect())?;
    }
    let link = print_link(&mut running, terminal)?;
    Ok(HostedSession { running, link })
}

/// Prints a host's link, with how to use it, and returns it.
pub(super) fn print_link(running: &mut RunningSession, terminal: &Terminal) -> Result<String> {
    let link = running.session.link()?;
    terminal.show_qr_code(&link);
    terminal.report(serde_json::json!({ "event": "link", "url": link }), &link);
    let host = running.session.runtime().host();
    let is_on_loopback = host.setting::<IpAddr>("udp.interface")?.is_none_or(|ip| ip.is_loopback());
    let is_local =
        is_on_loopback && host.find::<Relays>().is_none() && Reach::of(&link) != Reach::WebRelay;
    let reach = if is_local { " on this machine (--lan reaches others)" } else { "" };
    // A Zenoh router carries no page, so there a browser must reach this machine itself.
    let has_own_page = madake_page::IS_BUILT && (is_local || !is_on_loopback);
    let suits_browsers = has_own_page || Reach::of(&link) == Reach::WebRelay;
    let browser = if suits_browsers { "in a browser, or " } else { "" };
    terminal.say(format!("Join{reach} {browser}with: madake open {SHELL_QUOTE}LINK{SHELL_QUOTE}. Press Ctrl-C to leave."));
    if !madake_page::IS_BUILT && !suits_browsers {
        terminal.say(madake_page::HOW_TO_BUILD);
    }
    Ok(link)
}

/// What `sources` stand for. As a folder is packed, its objects that can be watched go to `watched`.
fn content_of(
    sources: &[PathBuf],
    hosting: &HostOptions,
    watched: mpsc::Sender<WatchedObject>,
    terminal: &Terminal,
) -> Result<Content> {
    let is_bundle = |path: &Path| has_extension(&path.to_string_lossy(), &[".bar"]);
    let is_project = |path: &Path| path.join("madake.toml").exists();
    let is_session = matches!(sources, [one] if is_project(one) || is_bundle(one));
    if is_session && (hosting.units.is_some() || hosting.up.is_some()) {
        terminal.warn("--units and --up have no effect on a session, which has its own; the command `units` changes a model's");
    }
    Ok(match sources {
        _ if is_session && hosting.cell.is_some() => {
            bail!("--cell goes with model files; give a session its `[world] cell` in madake.toml")
        }
        [folder] if is_project(folder) => {
            let folder = dunce::canonicalize(folder)?;
            Content::Draft(Box::new(move |home| draft_folder(&folder, home, &watched)))
        }
        _ if hosting.watch => {
            bail!("--watch takes an object's or a session's folder; `madake new` starts one")
        }
        [file] if is_bundle(file) => Content::Bundle(file.clone()),
        models => Content::Models(models.into()),
    })
}

/// Drafts a session's folder as it is, or an object's folder as a session of that one object.
fn draft_folder(
    folder: &Path,
    home: &Home,
    watched: &mpsc::Sender<WatchedObject>,
) -> Result<(Draft, Url)> {
    let base = project::url_of(folder)?;
    let (manifest, _) = project::read(folder)?;
    if manifest.is_object() {
        let (mut draft, object) = draft_session_of_object(folder, manifest, home)?;
        pin_modules(&mut draft, &base, home)?;
        let _ = watched.send(object);
        return Ok((draft, base));
    }
    for object in &manifest.objects {
        if let Some(file) = local_bundle(object, &base) {
            let bundle = file.clone();
            let _ =
                watched.send(WatchedObject::new(&object.name, &file, move || Ok(bundle.clone())));
        }
    }
    Ok((project::draft(folder, &BuildOptions::default(), home)?, base))
}

/// The file that a listed object's module comes from, if it is on this machine.
fn local_bundle(object: &ListedObject, base: &Url) -> Option<PathBuf> {
    local_path(&base.join(object.from.as_ref()?.url.as_ref()?).ok()?)
}

/// Builds the object module in `folder`, and drafts a session of one such object.
fn draft_session_of_object(
    folder: &Path,
    module: Manifest,
    home: &Home,
) -> Result<(Draft, WatchedObject)> {
    let name = module.module.name.short().to_owned();
    let (source, author) = (folder.to_owned(), home.clone());
    let watched = WatchedObject::new(&name, folder, move || {
        let file = source.join(HOSTED_BUNDLE);
        let draft = project::draft(&source, &BuildOptions::default(), &author)?;
        draft.write(&file, Some(&author.key()?))?;
        Ok(file)
    });
    watched.build()?;
    let mut draft = draft_titled(&format!("{name} session"));
    let from = Dependency { url: Some(HOSTED_BUNDLE.into()), ..Dependency::default() };
    let object = ListedObject { from: Some(from), ..ListedObject::new(&name, module.module.name) };
    draft.manifest.objects.push(object);
    make_session(&mut draft.manifest)?;
    Ok((draft, watched))
}
