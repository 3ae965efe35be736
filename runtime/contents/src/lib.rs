//! What a verified bundle holds, in the types that modules use: its files, its WebAssembly, and the
//! objects that a session lists. It also turns a link's keys into a keyring, and back. The runtime and
//! the browser's page share this.

mod archive;
mod keyrings;
mod listings;
mod program;
mod session;

pub use archive::archive_of;
pub use keyrings::{key_chain_of, keyring_of_link, keyring_of_owner, with_role};
pub use listings::read_listings;
pub use program::{check_fits_sandbox, read_program, sandboxed_library};
pub use session::{ENVIRONMENT, is_session};
