//! Bundle files and registries: packing, sealing (encrypting), caching, downloading, dependency
//! resolution, publishing and serving. Every function here may block on a disk or the network, so
//! none may be called on the kernel's thread.

mod archive;
mod bundle;
mod bundle_server;
mod cache;
mod connections;
mod credentials;
mod document_cache;
mod fetch_policy;
mod fetcher;
mod folder;
mod graph;
mod http;
mod index;
mod link;
mod loggable_url;
mod login;
mod pack;
mod pages;
mod project;
mod registry_server;
mod resolve_error;
mod resolver;
mod sealing;
mod solver;
#[cfg(test)]
mod testing;
mod uploads;

pub use bundle::{Bundle, BundleError};
pub use bundle_server::BundleHttpServer;
pub use cache::{Cache, CacheFile, FetchError, Fetched};
pub use credentials::{Credentials, without_login};
pub use document_cache::{DocumentCache, DocumentError};
pub use fetch_policy::FetchPolicy;
pub use folder::{PublishError, Registry};
pub use graph::{Graph, Node};
pub use http::{HttpAccess, Progress};
pub use index::{Index, Release};
pub use link::{Link, LinkError, SessionKey, TransportName, local_path, participant_path};
pub use login::Login;
pub use pack::{Content, Draft, PackError};
pub use project::{PackTable, read_project};
pub use registry_server::{UploadCheck, serve_registry};
pub use resolve_error::ResolveError;
pub use resolver::Resolver;
pub use uploads::{upload, upload_private};
