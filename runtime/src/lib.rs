//! A participant in a Madake session, as a library: it fetches, approves, loads and serves the
//! session's modules, and runs them on the calling thread.
//!
//! Start with [`Session::host`], [`Session::open`] or [`Session::resume`]. A session makes progress only while its thread is
//! in [`Session::run_for`] or another method that waits. Between two such calls you read its
//! [objects](Session::objects) and [scene](Session::scene), and [act](Session::act) on them.
//!
//! ```no_run
#![doc = include_str!("../../examples/host_and_join.rs")]
//! ```
//!
//! The library owns nothing of the process: it prints nothing, handles no signal, reads no `MADAKE_`
//! environment variable and never exits. The caller gives it a [`Home`] folder, and a [`Frontend`] that
//! shows its notices and answers its questions. Diagnostics are [`tracing`] events.
//!
//! Errors are [`anyhow`]'s, with messages for the user. Two causes can be told apart: [`Interrupted`],
//! and those for which [`is_unavailable`] holds.

mod approval;
mod browser_site;
mod drafts;
mod execution_mode;
mod fallback;
mod frontend;
mod gateway_offers;
mod home;
mod hosted_scans;
mod hosting;
mod interrupt;
mod joining;
mod keeping;
mod kept_sessions;
mod key_renewal;
mod leaving;
mod loader;
mod loading;
mod locking;
mod lookup;
mod messenger;
mod model_session;
mod module_statuses;
pub mod network;
mod options;
mod platform;
mod pool;
mod progress;
mod rejection;
mod relay_announcements;
mod relay_choice;
mod relay_content;
mod relay_routes;
mod resuming;
mod revocation;
mod revocation_watch;
mod roaming;
mod runtime;
mod saving;
mod services;
mod session;
mod session_keys;
mod session_loading;
pub mod session_manifest;
mod settings;
mod shared;
mod sharing;
mod source;
pub mod standard;
mod store;
mod window;
mod window_questions;

pub use anyhow::{Error, Result};
pub use approval::{Untrusted, explain_question, new_key_warning};
pub use browser_site::page_site;
pub use drafts::draft_titled;
pub use frontend::{Frontend, ModuleState, Notice, Silent, printable};
pub use home::Home;
pub use hosting::{Content, HostOptions, MakeDraft};
pub use interrupt::{Interrupt, InterruptListener, Interrupted};
pub use kept_sessions::KeptSession;
pub use madake_contents::is_session;
pub use madake_world as world;
pub use messenger::Messenger;
pub use options::{Options, View};
pub use rejection::is_unavailable;
pub use runtime::Runtime;
pub use session::Session;
pub use source::read_link;
