//! Bundles: packing, caching, downloading, resolving and serving them. Everything here blocks, so
//! it belongs on other threads than the kernel's.

mod bundle;
mod cache;
mod download;
mod link;
mod pack;
mod project;
mod resolve;
mod server;

pub use bundle::{Bundle, BundleError};
pub use cache::{Cache, FetchError, Fetched};
pub use link::{Link, LinkError, SessionKey};
pub use pack::{Content, Draft, PackError};
pub use project::{ProjectError, read_project};
pub use resolve::{Graph, Node, Pins, ResolveError, Resolver};
pub use server::Server;
