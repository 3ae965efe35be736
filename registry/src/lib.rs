//! Caching, downloading, resolving, publishing and serving bundles. Every function here may block on a
//! disk or the network, so none may be called on the kernel's thread.

mod bundle_server;
mod cache;
mod connections;
mod document_cache;
mod fetch_policy;
mod fetcher;
mod folder;
mod graph;
mod http;
mod index;
mod loggable_url;
mod pages;
mod project;
mod registry_server;
mod resolve_error;
mod resolver;
mod solver;
#[cfg(test)]
mod testing;
mod uploads;

pub use bundle_server::{BrowserSite, BundleHttpServer, receive_file, send_bundle};
pub use cache::{Cache, CacheFile, FetchError, Fetched};
pub use connections::{ConnectionLimits, serve};
pub use document_cache::{DocumentCache, DocumentError};
pub use fetch_policy::{FetchPolicy, is_allowed_contact};
pub use folder::{PublishError, Registry};
pub use graph::{Graph, Node};
pub use http::{HttpAccess, Progress, UpgradeError, open_websocket, put};
pub use index::{Index, PICTURE_FILE, Release};
pub use madake_bundle::{
    Bundle, BundleError, Content, Credentials, Draft, Link, LinkError, Login, PackError,
    SessionKey, TransportName, local_path, participant_path, strip_desktop_scheme, without_login,
};
pub use project::{PackTable, read_project};
pub use registry_server::{UploadCheck, serve_registry};
pub use resolve_error::ResolveError;
pub use resolver::Resolver;
pub use uploads::{upload, upload_private};
