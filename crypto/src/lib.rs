//! HKDF-SHA256, ChaCha20-Poly1305 and Ed25519, and the keys that derive from a session's link.
//!
//! Natively the first two come from ring, which seals a short datagram eight times as fast as RustCrypto. In
//! WebAssembly they come from RustCrypto, because ring needs clang to build there.

mod key_chain;
mod key_pair;
mod role_secrets;
#[cfg(target_family = "wasm")]
mod rust_crypto;
mod session_secret;
#[cfg(not(target_family = "wasm"))]
mod with_ring;

pub use key_chain::KeyChain;
pub use key_pair::{KeyPair, SIGNATURE_BYTES, verify};
pub use role_secrets::{Capability, OwnerSecret};
#[cfg(target_family = "wasm")]
pub use rust_crypto::{Cipher, Hkdf};
pub use session_secret::SessionSecret;
#[cfg(not(target_family = "wasm"))]
pub use with_ring::{Cipher, Hkdf};
