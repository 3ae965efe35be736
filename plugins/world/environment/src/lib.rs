//! The `environment` module: runs a local instance of each object in the directory. It loads the
//! objects' modules, and carries their events and effects between the network, the user and the
//! scene.
//!
//! `docs/protocols/objects.md` specifies what it sends.

mod additions;
mod avatar;
mod bundle_loads;
mod consistency;
mod controls;
mod deadlines;
mod dry_run;
mod editing;
mod frames;
mod groups;
mod headers;
mod history;
mod host;
mod instance;
mod interest;
mod latency;
mod listed;
mod lost_work;
mod mark_edits;
mod marks;
mod message_tags;
mod model_config;
mod module;
mod object_archives;
mod object_channels;
mod object_table;
mod presenter;
mod queries;
mod reconfiguring;
mod removals;
mod scan_objects;
mod scan_requests;
mod services;
mod shapes;
mod solitude;
mod sounds;
mod splitting;
mod units;

madake_module::export_module!(module::EnvironmentModule);
