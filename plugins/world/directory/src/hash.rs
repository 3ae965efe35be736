//! The hash from which object ids and the anti-entropy hashes are made.

use serde::Serialize;
use siphasher::sip::SipHasher13;

/// SipHash-1-3, with a zero key, of a value's postcard encoding. It is the same in every build. It
/// need not resist attack, since no permission rests on it.
pub(crate) fn stable_hash(value: &impl Serialize) -> u64 {
    SipHasher13::new().hash(&madake_kit::encoded(value))
}
