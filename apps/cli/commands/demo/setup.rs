//! What all demos do: pack examples, host a session, and end it if there is nothing to look at.

use crate::commands::host::{self, HostedSession};
use crate::commands::session::RunningSession;
use crate::compile::describe_sandboxed;
use crate::session_options::{HostOptions, SessionOptions};
use crate::terminal::Terminal;
use anyhow::Result;
use madake_registry::{Content, Draft};
use madake_runtime::Home;
use madake_runtime::standard::{self, EmbeddedModule};
use madake_signing::Digest;
use madake_world::environment::Event;
use std::path::{Path, PathBuf};
use std::{sync::Arc, time::Duration};

/// How long a demo that [ends by itself](Demo::is_unwatched) keeps running after its final event.
const UNWATCHED_END_DELAY: Duration = Duration::from_secs(2);

pub(super) struct Demo<'a> {
    pub(super) home: Home,
    /// A temporary folder, which is deleted when the demo ends.
    pub(super) folder: &'a Path,
    pub(super) terminal: &'a Arc<Terminal>,
}

pub(super) struct DemoSession {
    pub(super) running: RunningSession,
    pub(super) link: String,
    pub(super) has_window: bool,
}

impl Demo<'_> {
    /// Writes an example's bundle, with WebAssembly for browsers if this build has that, and signs it.
    pub(super) fn pack(
        &self,
        example: &EmbeddedModule,
        files: &[(&str, &[u8])],
        signer: &Home,
    ) -> Result<(PathBuf, Digest)> {
        let (manifest, library) = standard::describe(example);
        let path = self.folder.join(manifest.module.name.short()).with_extension("bar");
        let mut draft = Draft::new(manifest);
        draft.add_library(library, Content::Bytes(example.library.into()))?;
        if let Some(code) = madake_page::sandboxed_example(example.crate_name) {
            draft.add_library(describe_sandboxed(), Content::Bytes(code.into()))?;
        }
        for (name, bytes) in files {
            draft.add_file(name, Content::Bytes(bytes.to_vec()))?;
        }
        let digest = draft.write(&path, Some(&signer.key()?))?.signed().digest();
        Ok((path, digest))
    }

    /// Hosts one object of an example that has been packed. `config` is a TOML table.
    pub(super) fn host_object(
        &self,
        name: &str,
        config: &str,
        options: SessionOptions,
    ) -> Result<DemoSession> {
        let project = format!(
            "[module]\nname = 'demo/{name}'\nversion = '1.0.0'\n[[objects]]\nname = '{name}'\n\
             module = 'example/{name}'\nfrom = {{ url = '{name}.bar' }}\nconfig = {config}"
        );
        std::fs::write(self.folder.join("madake.toml"), project)?;
        self.host(self.folder.into(), options)
    }

    pub(super) fn host(&self, source: PathBuf, mut options: SessionOptions) -> Result<DemoSession> {
        // A demo must not take the place of the last session that the user hosted.
        options.local.settings.insert(0, ("store.keep".into(), "false".into()));
        let HostedSession { mut running, link } =
            host::start(&[source], &HostOptions::default(), options, self.terminal)?;
        let has_window = running.session.runtime().has_window()?;
        Ok(DemoSession { running, link, has_window })
    }

    /// Whether the demo has no window, headset, `--json` or time limit. Such a demo says what there would
    /// be to see, and ends by itself.
    pub(super) fn is_unwatched(&self, hosted: &DemoSession) -> bool {
        let arguments = &hosted.running.arguments;
        !hosted.has_window
            && !self.terminal.json
            && !arguments.uses_headset()
            && arguments.duration.is_none()
    }

    pub(super) fn end_soon(&self, running: &mut RunningSession) {
        self.terminal.say("With no window to watch, the demo ends; --screenshot demo.png shows it, and --for 10m keeps it.");
        running.arguments.duration = Some(running.session.age() + UNWATCHED_END_DELAY);
    }

    /// Runs the demo to its end. If it is unwatched, that comes soon after an object has logged a line
    /// that starts with `final_log_prefix`.
    pub(super) fn finish(&self, mut hosted: DemoSession, final_log_prefix: &str) -> Result<()> {
        if self.is_unwatched(&hosted) {
            let events = hosted.running.session.events()?;
            let is_last =
                |event| matches!(event, Event::Log(_, text) if text.starts_with(final_log_prefix));
            let runtime = hosted.running.session.runtime();
            if runtime.run_until(None, |_| events.try_iter().any(is_last).then_some(())).is_err() {
                // The user has left.
                hosted.running.arguments.duration = Some(Duration::ZERO);
            } else {
                self.end_soon(&mut hosted.running);
            }
        }
        hosted.running.finish()
    }
}
