//! Bundles and registries: packing, sealing, caching, downloading, resolving, publishing and
//! serving. Everything here blocks, so it belongs on other threads than the kernel's.

mod archive;
mod bundle;
mod cache;
mod connections;
mod copies;
mod credentials;
mod folder;
mod graph;
mod http;
mod index;
mod leash;
mod link;
mod pack;
mod pages;
mod project;
mod resolver;
mod sealing;
mod server;
mod sharing;
mod solver;
#[cfg(test)]
mod testing;
mod uploads;

pub use bundle::{Bundle, BundleError};
pub use cache::{Cache, Cached, FetchError, Fetched};
pub use copies::{Copies, CopyError};
pub use credentials::{Credentials, Login, without_login};
pub use folder::{PublishError, Registry};
pub use graph::{Graph, Node};
pub use http::{Access, Progress};
pub use index::{Index, Release};
pub use leash::Leash;
pub use link::{Link, LinkError, SessionKey, TransportName, local_path, participant_path};
pub use pack::{Content, Draft, PackError};
pub use project::{Pack, read_project};
pub use resolver::{ResolveError, Resolver};
pub use server::{Judge, serve_registry};
pub use sharing::Server;
pub use uploads::{upload, upload_private};
