//! Bundles and the links that lead to them: packing, signing, sealing (encrypting) and verifying.
//! A bundle is read from a file or from memory, so this crate also serves a browser.

mod archive;
mod bundle;
mod credentials;
mod link;
#[cfg(not(target_family = "wasm"))]
mod local_link;
mod login;
mod pack;
mod sealing;

pub use archive::MAX_BUNDLE_BYTES;
pub use bundle::{Bundle, BundleError, Proof, check_magic};
pub use credentials::{Credentials, without_login};
pub use link::{
    Link, LinkError, LinkRole, RoleKey, SessionKey, TransportName, is_participant_url,
    participant_path, resolve_source, strip_desktop_scheme,
};
#[cfg(not(target_family = "wasm"))]
pub use local_link::local_path;
pub use login::Login;
pub use pack::{Content, Draft, PackError};
