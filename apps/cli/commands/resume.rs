//! `resume`: bringing back, listing and deleting the sessions that a home keeps.

use super::{cache::megabytes, host::print_link, session::RunningSession};
use crate::session_options::{HostOptions, SessionOptions};
use crate::terminal::Terminal;
use anyhow::Result;
use madake_kit::RelayPath;
use madake_runtime::{Home, KeptSession, Session};
use serde_json::json;
use std::sync::Arc;
use std::time::SystemTime;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A name from --list [default: the last session that you hosted]
    #[arg(id = "session_name", value_name = "NAME")]
    name: Option<String>,
    /// Show the sessions that are kept here
    #[arg(long, conflicts_with_all = ["session_name", "forget"])]
    list: bool,
    /// Delete a kept session, with all its work
    #[arg(long, value_name = "NAME", conflicts_with = "session_name")]
    forget: Option<String>,
    #[command(flatten)]
    session: SessionOptions,
    #[command(
        flatten,
        next_help_heading = "Options of `host`, of which only --relay changes a kept session"
    )]
    hosting: HostOptions,
}

pub(super) fn run(options: Options, home: &Home, terminal: &Arc<Terminal>) -> Result<()> {
    if options.list {
        list(&home.kept_sessions(), terminal);
        return Ok(());
    }
    if let Some(name) = &options.forget {
        home.forget_session(name)?;
        terminal.report(json!({ "forgotten": name }), format!("deleted {name}"));
        return Ok(());
    }
    let HostOptions { units, up, series, public, relay, transport, cell, watch, .. } =
        &options.hosting;
    if units.is_some()
        || up.is_some()
        || series.is_some()
        || *public
        || transport.is_some()
        || cell.is_some()
        || *watch
    {
        terminal.warn("--units, --up, --series, --public, --transport, --cell and --watch have no effect here; a resumed session stays as it was hosted");
    }
    let resume = |runtime_options: &_| Session::resume(options.name.as_deref(), runtime_options);
    let mut running = RunningSession::start(options.session, terminal, resume)?;
    if let Some(url) = relay {
        let runtime = running.session.runtime();
        let path: RelayPath = runtime.service()?;
        runtime.wait_for(|done| path.host(url.as_str().into(), done))?;
    }
    print_link(&mut running, terminal)?;
    running.finish()
}

fn list(sessions: &[KeptSession], terminal: &Terminal) {
    let width = sessions.iter().map(|session| session.name.chars().count()).max().unwrap_or(0);
    let mut lines = Vec::new();
    let mut entries = Vec::new();
    for session in sessions {
        let time = session.modified.max(SystemTime::UNIX_EPOCH);
        let date = humantime::format_rfc3339_seconds(time).to_string();
        let notes = [
            (session.is_open, ", open now"),
            (!session.is_hosted, ", opens by its link"),
            (!session.is_hosted && session.has_unshared_work, ", has work that nobody else has"),
        ];
        let notes =
            String::from_iter(notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note));
        lines.push(format!(
            "{:width$}  {:>10}  {date:.10} ({}){notes}",
            session.name,
            megabytes(session.bytes),
            session.age()
        ));
        entries.push(json!({
            "name": session.name,
            "date": date,
            "bytes": session.bytes,
            "hosted": session.is_hosted,
            "open": session.is_open,
            "unshared": session.has_unshared_work,
        }));
    }
    if sessions.is_empty() {
        terminal.say("No session is kept here.");
    }
    terminal.report_lines(json!({ "sessions": entries }), lines);
}
