//! `demo`: hosts a built-in session, and starts other processes that open its link as strangers would.

mod guest;
mod handball;
mod jaw;
mod lung;

use super::{host, session::Session};
use crate::arguments::{HostOptions, SessionOptions};
use crate::{MainThread, home::Home, standard::EmbeddedModule, terminal::Terminal};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use madake_module::Place;
use madake_registry::{Content, Draft};
use madake_signing::Digest;
use madake_world::environment::{Environment, Event};
use madake_world::viewer::Viewer;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{cell::Cell, rc::Rc, sync::Arc};

/// How long a demo with nothing to look at goes on after its guests have done their part.
const ENCORE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Name {
    /// A guest turns a mandible and brings a drone
    Jaw,
    /// Knock out 64 bricks, in turns with bots and whoever joins
    Handball,
    /// A trainee puts a tube into breathing lungs
    Lung,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(value_enum, value_name = "NAME", default_value = "jaw")]
    demo: Name,
    /// How many bots play handball, each in a process of its own [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=10))]
    bots: Option<u8>,
    #[command(flatten)]
    session: SessionOptions,
}

pub(super) fn run(
    options: Options,
    terminal: &Arc<Terminal>,
    main_thread: MainThread,
) -> Result<()> {
    let Options { demo, bots, session } = options;
    ensure!(bots.is_none() || demo == Name::Handball, "--bots is for `madake demo handball`");
    let home = Home::find()?;
    let scratch = home.scratch()?;
    let stage = Stage { home, folder: scratch.path(), terminal, main_thread };
    match demo {
        Name::Jaw => jaw::run(&stage, session),
        Name::Handball => handball::run(&stage, session, bots.unwrap_or(1)),
        Name::Lung => lung::run(&stage, session),
    }
}

struct Stage<'a> {
    home: Home,
    /// It goes when the demo ends.
    folder: &'a Path,
    terminal: &'a Arc<Terminal>,
    main_thread: MainThread,
}

struct Hosted {
    session: Session,
    link: String,
    has_window: bool,
}

impl Stage<'_> {
    /// Writes an example's bundle, and signs it.
    fn pack(&self, example: &EmbeddedModule, signer: &Home) -> Result<(PathBuf, Digest)> {
        let (manifest, library) = crate::standard::describe(example);
        let path = self.folder.join(manifest.module.name.short()).with_extension("bar");
        let mut draft = Draft::new(manifest);
        draft.add_library(library, Content::Bytes(example.library.into()))?;
        let digest = draft.write(&path, Some(&signer.key()?))?.signed().digest();
        Ok((path, digest))
    }

    /// Hosts one object of an example that has been packed. `config` is a TOML table.
    fn host_object(&self, name: &str, config: &str, options: SessionOptions) -> Result<Hosted> {
        let project = format!(
            "[module]\nname = 'demo/{name}'\nversion = '1.0.0'\n[[objects]]\nname = '{name}'\n\
             module = 'example/{name}'\nfrom = {{ url = '{name}.bar' }}\nconfig = {config}"
        );
        std::fs::write(self.folder.join("madake.toml"), project)?;
        self.host(self.folder.into(), options)
    }

    fn host(&self, source: PathBuf, options: SessionOptions) -> Result<Hosted> {
        let (mut session, link) = host::start(
            &[source],
            &HostOptions::default(),
            options,
            self.terminal,
            self.main_thread.clone(),
        )?;
        let has_window = match session.runtime.service::<Viewer>() {
            Ok(viewer) => session.runtime.wait_for(|reply| viewer.has_window(reply))?,
            Err(_) => false,
        };
        Ok(Hosted { session, link, has_window })
    }

    /// With no window, no script and no time limit, a demo says what there would be to see, and ends.
    fn is_only_told(&self, hosted: &Hosted) -> bool {
        !hosted.has_window
            && !self.terminal.json
            && !hosted.session.options.is_immersed()
            && hosted.session.options.duration.is_none()
    }

    fn end_soon(&self, session: &mut Session) {
        self.terminal.say("With no window to watch, the demo ends; --screenshot demo.png shows it, and --for 10m keeps it.");
        session.options.duration = Some(session.age() + ENCORE);
    }

    /// Runs until an object's log begins so, if the demo is only told, and then to its end.
    fn run_until_logged(&self, mut hosted: Hosted, words: &'static str) -> Result<()> {
        if self.is_only_told(&hosted) && await_log(&mut hosted.session, words)? {
            self.end_soon(&mut hosted.session);
        }
        hosted.session.run()
    }
}

/// Returns false if the user has left first.
fn await_log(session: &mut Session, words: &'static str) -> Result<bool> {
    let (runtime, is_logged) = (&mut session.runtime, Rc::new(Cell::new(false)));
    let (environment, flag) = (runtime.service::<Environment>()?, is_logged.clone());
    runtime.host.add_callback("demo", Place::After(environment.node()?), move |_| {
        let is_it = |event: &Event| matches!(event, Event::Log(_, text) if text.starts_with(words));
        flag.set(flag.get() || environment.events()?.iter().any(is_it));
        Ok(())
    })?;
    Ok(runtime.run_until(None, |_| is_logged.get().then_some(())).is_ok())
}
