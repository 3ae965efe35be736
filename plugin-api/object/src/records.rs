//! The serialised events, effects and queries that pass between a session and an object module.
//! Authors need none of this.
//!
//! A record is its length in four little-endian bytes, followed by one of the enums below in
//! postcard's encoding, which starts with the variant's index: the tag. A reader skips tags that it
//! does not know, so variants may be appended. Never change or reorder a variant, or a type that a
//! variant holds.

use crate::{
    Colour, Control, ControlValue, Fidelity, FrameKind, Input, Message, Motion, Part, PeerId, Pose,
    Setup, Shape, Time, Timer,
};
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use std::io::Write;

/// An event that the session delivers to a copy of an object.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "a box would cost each update an allocation")]
pub enum Event<'a> {
    /// Creates the copy, for the given local participant. This is always a copy's first event.
    Create(PeerId, #[serde(borrow)] Setup<'a>),
    /// Drops the copy. This is always a copy's last event.
    Destroy,
    /// The copy has become the owner (`true`), or has ceased to be.
    Ownership(bool),
    /// A participant has joined or left.
    Presence,
    /// The local user has acted on the object.
    Input(Input),
    /// Another copy has sent a message.
    Receive(Message<'a>),
    /// A timer is due.
    Timer(Timer),
    /// Asks the copy for its state, which it returns as [`Effect::Saved`].
    Save,
    /// Gives the copy a state that an owner saved.
    Restore(Message<'a>),
    /// The handoff that [`Effect::Pass`] started was not accepted.
    PassFailed,
    /// The local user has used the control with this name.
    Control(&'a str, ControlValue<'a>),
    /// A local script has sent these bytes. The copy replies with [`Effect::Answer`].
    Request(#[serde(with = "serde_bytes")] &'a [u8]),
    /// The message of the [`Receive`](Self::Receive) that follows has come reliably.
    Reliable,
    /// The state of the [`Restore`](Self::Restore) that follows must replace the copy's own.
    Revert,
}

/// An action that a copy of an object asks of the session. [`Context`](crate::Context) documents
/// each contract.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "a box would cost each update an allocation")]
pub enum Effect<'a> {
    /// The copy could not be created, for this reason.
    Failed(&'a str),
    /// Send an unreliable message to the participants at this fidelity or a higher one.
    Send(Fidelity, #[serde(with = "serde_bytes")] &'a [u8]),
    /// Send a reliable message, to be delivered once and in order.
    SendReliably(#[serde(with = "serde_bytes")] &'a [u8]),
    /// The copy's state, in answer to [`Event::Save`].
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
    /// Log a message for the local user.
    Log(&'a str),
    /// Offer ownership to this participant.
    Pass(PeerId),
    /// Set a part's morph weights.
    Weights(Part, [f32; crate::MAX_WEIGHTS]),
    /// Attach a part to a part of the object with this name.
    Attach(Part, &'a str, Part),
    /// Make this copy the owner.
    TakeOver,
    /// Make this part the object's handle, which users move without taking ownership.
    Handle(Part),
    /// Put a part at rest in a pose. The record is a fifth of the size of the equivalent `Motion`.
    Rest(Part, Pose),
    /// Play the sound in this file at a part, at this volume.
    Sound(Part, &'a str, f32),
    /// Set or remove the control with this name.
    Control(&'a str, Option<Control>),
    /// Tell local scripts that the button with this name has been pressed.
    Pressed(&'a str),
    /// The answer to [`Event::Request`], or why it has failed.
    Answer(#[serde(borrow)] Result<&'a Bytes, &'a str>),
    /// Send a frame, which a later frame may replace on its way.
    Frame(FrameKind, #[serde(with = "serde_bytes")] &'a [u8]),
    /// Move the vertices of a part's shape. Each takes three little-endian `f32`.
    Positions(Part, #[serde(with = "serde_bytes")] &'a [u8]),
    /// Colour the vertices of a part's shape. Each takes three bytes.
    VertexColours(Part, #[serde(with = "serde_bytes")] &'a [u8]),
}

/// A question from an object to the session. It is answered at once with one record, or with no
/// record if the tag is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Query<'a> {
    /// Asks for the motion of the named object's body. The answer is an `Option<Motion>`.
    Motion(&'a str),
    /// Asks who is in the session. The answer is a `Vec<Participant>`.
    Participants,
    /// Calls the named library with a request. The answer is a `Result<Vec<u8>, String>`.
    Call(&'a str, #[serde(with = "serde_bytes")] &'a [u8]),
    /// Asks for the module's local setting with this key. The answer is an `Option<String>`.
    Setting(&'a str),
}

/// The error message for a [`Query::Call`] that names a library outside the module's dependencies.
#[doc(hidden)]
pub fn unknown_library(name: &str) -> String {
    format!("{name} is no library of this module; list it under [dependencies]")
}

/// Appends `value` as one record. Appends nothing if the value is too long for the length field.
pub fn write(records: &mut impl Write, value: &impl Serialize) {
    // Most records are short, and take one pass and one write. They go to memory, so writes cannot
    // fail.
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

/// Encodes `value` as a single record in a new buffer.
pub fn one(value: &impl Serialize) -> Vec<u8> {
    let mut record = Vec::new();
    write(&mut record, value);
    record
}

/// Decodes each record, and skips the records that this build does not understand.
pub fn read<'a, T: Deserialize<'a>>(records: &'a [u8]) -> impl Iterator<Item = T> {
    split(records).filter_map(|record| postcard::from_bytes(&record[4..]).ok())
}

/// Decodes each record and lends it to `visitor` in place. Events and effects are large, and moving
/// them as [`read`] does would be a tenth of an update's cost. Returns how many records were not
/// understood.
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

/// Splits a buffer into its records, each with its length prefix. A truncated last record is
/// dropped.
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
