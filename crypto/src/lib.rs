//! HKDF-SHA256 and ChaCha20-Poly1305, and the keys that derive from a session's link.
//!
//! Natively these come from ring, which seals a short datagram eight times as fast as RustCrypto. In
//! WebAssembly they come from RustCrypto, because ring needs clang to build there.

#[cfg(target_family = "wasm")]
mod rust_crypto;
mod session_secret;
#[cfg(not(target_family = "wasm"))]
mod with_ring;

#[cfg(target_family = "wasm")]
pub use rust_crypto::{Cipher, Hkdf};
pub use session_secret::SessionSecret;
#[cfg(not(target_family = "wasm"))]
pub use with_ring::{Cipher, Hkdf};
