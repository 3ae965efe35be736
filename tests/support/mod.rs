//! Helpers that the situation tests and the benchmarks share.

pub(crate) mod browser;
pub(crate) mod browser_session;
pub(crate) mod bundles;
pub(crate) mod cheater;
pub(crate) mod clinic;
pub(crate) mod control_stream;
mod devtools;
mod examples;
mod finished_command;
pub(crate) mod guests;
pub(crate) mod home_network;
pub(crate) mod keeping;
mod model_files;
pub(crate) mod modules;
pub(crate) mod participant;
mod paths;
pub(crate) mod patients;
pub(crate) mod pictures;
pub(crate) mod reader;
pub(crate) mod relays;
mod scans;
pub(crate) mod screen;
pub(crate) mod sound;
pub(crate) mod systems;
pub(crate) mod trackers;
mod transports;
mod user;
mod waiting;
pub(crate) mod web;
pub(crate) mod web_port;

pub(crate) use finished_command::FinishedCommand;
pub(crate) use paths::{REPOSITORY, data};
pub(crate) use transports::{on_every_transport, on_every_udp_transport};
pub(crate) use user::{User, build_alone};
pub(crate) use waiting::{WAIT_TIMEOUT, eventually};
