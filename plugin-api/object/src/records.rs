//! What passes between a session and an object module. Authors need none of it.
//!
//! A record is its length in four little-endian bytes, then one of the enums below in postcard's
//! encoding, which starts with the variant's index: the tag. A reader skips the tags that it does
//! not know, so variants may be appended. None is ever changed or reordered, nor is a type that one holds.

use crate::{
    Colour, Fidelity, Input, Message, Motion, Part, PeerId, Pose, Setup, Shape, Time, Timer,
};
use serde::{Deserialize, Serialize};
use std::io::Write;

/// From the session to an object.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "a box would cost each update an allocation")]
pub enum Event<'a> {
    /// The first event of a copy, with the participant whose copy it is.
    Create(PeerId, #[serde(borrow)] Setup<'a>),
    /// The last event of a copy.
    Destroy,
    /// Whether this copy is now the owner.
    Ownership(bool),
    /// Somebody has come or gone.
    Presence,
    /// The local user acted.
    Input(Input),
    /// Another copy sent bytes.
    Receive(Message<'a>),
    /// A timer is due.
    Timer(Timer),
    /// Asks for [`Effect::Saved`].
    Save,
    /// An owner's saved state.
    Restore(Message<'a>),
    /// Nobody has accepted an [`Effect::Pass`].
    PassFailed,
}

/// From an object to the session. [`Context`](crate::Context) has the contracts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "a box would cost each update an allocation")]
pub enum Effect<'a> {
    /// The copy could not be created, for this reason.
    Failed(&'a str),
    /// Send these bytes, which may be lost.
    Send(Fidelity, #[serde(with = "serde_bytes")] &'a [u8]),
    /// Send these bytes, once and in order.
    SendReliably(#[serde(with = "serde_bytes")] &'a [u8]),
    /// The answer to [`Event::Save`].
    Saved(#[serde(with = "serde_bytes")] &'a [u8]),
    /// Set a part's shape.
    Shape(Part, Shape),
    /// Set a part's colour.
    Colour(Part, Colour),
    /// Set a part's label.
    Label(Part, &'a str),
    /// Set a part's motion.
    Motion(Part, Motion),
    /// Take a part out of the scene.
    Remove(Part),
    /// Set or clear a timer.
    Timer(Timer, Option<Time>),
    /// Tell the local user something.
    Log(&'a str),
    /// Offer ownership to this participant.
    Pass(PeerId),
    /// Set a part's morph weights.
    Weights(Part, [f32; crate::MAX_WEIGHTS]),
    /// Attach a part to a part of the object with this name.
    Attach(Part, &'a str, Part),
    /// Become the owner.
    TakeOver,
    /// Have users move this part, and take no ownership.
    Handle(Part),
    /// Put a part at rest: a fifth of the bytes of the same `Motion`.
    Rest(Part, Pose),
}

/// From an object to the session, answered at once with one record, or none if the tag is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Query<'a> {
    /// The body's motion of the object with this name: an `Option<Motion>`.
    Motion(&'a str),
    /// Who is present: a `Vec<Participant>`.
    Participants,
    /// A call to the library of this name: a `Result<Vec<u8>, String>`.
    Call(&'a str, #[serde(with = "serde_bytes")] &'a [u8]),
    /// The module's local setting with this key: an `Option<String>`.
    Setting(&'a str),
}

/// Why a [`Query::Call`] fails that names no dependency.
#[doc(hidden)]
pub fn unknown_library(name: &str) -> String {
    format!("{name} is no library of this module; list it under [dependencies]")
}

/// Appends one record. Nothing is appended of a value that is too long for the length field.
pub fn write(records: &mut impl Write, value: &impl Serialize) {
    // Most are short, and take one pass and one write. Records go to memory, which cannot fail.
    let mut short = [0; 384];
    if let Ok(length) = postcard::to_slice(value, &mut short[4..]).map(|body| body.len()) {
        short[..4].copy_from_slice(&(length as u32).to_le_bytes());
        let _ = records.write_all(&short[..4 + length]);
        return;
    }
    let length = postcard::serialize_with_flavor(value, postcard::ser_flavors::Size::default());
    if let Some(length) = length.ok().and_then(|length| u32::try_from(length).ok()) {
        let _ = records.write_all(&length.to_le_bytes());
        let _ = postcard::to_io(value, records);
    }
}

/// One record by itself.
pub fn one(value: &impl Serialize) -> Vec<u8> {
    let mut record = Vec::new();
    write(&mut record, value);
    record
}

/// The records that this build understands.
pub fn read<'a, T: Deserialize<'a>>(records: &'a [u8]) -> impl Iterator<Item = T> {
    split(records).filter_map(|record| postcard::from_bytes(&record[4..]).ok())
}

/// Likewise, but each stays where it was decoded: events and effects are large, and moving them would
/// be a tenth of an update's cost. Returns how many were not understood.
#[inline]
pub fn visit<'a, T: Deserialize<'a>>(records: &'a [u8], mut visitor: impl FnMut(&mut T)) -> usize {
    let mut skipped = 0;
    for record in split(records) {
        match &mut T::deserialize(&mut postcard::Deserializer::from_bytes(&record[4..])) {
            Ok(value) => visitor(value),
            Err(_) => skipped += 1,
        }
    }
    skipped
}

/// Each whole record, with its length.
pub fn split(mut records: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = u32::from_le_bytes(*records.first_chunk()?) as usize;
        records.split_off(..length.checked_add(4)?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_tags_and_a_torn_end_are_skipped() {
        let mut records = vec![3, 0, 0, 0, 99, 1, 2];
        write(&mut records, &Effect::Log("hi"));
        assert_eq!(records[7..], [4, 0, 0, 0, 10, 2, b'h', b'i']);
        records.extend([200, 0, 0, 0, 10]);
        assert_eq!(read::<Effect>(&records).collect::<Vec<_>>(), [Effect::Log("hi")]);
    }
}
