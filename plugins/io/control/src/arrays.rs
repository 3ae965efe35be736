//! The arrays of `add`, `update` and `arrays`. Each is base64 of little-endian numbers, or a list of lists.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use madake_kit::{GeometryArrays, Indices, Positions};
use madake_module::{Result, abi::RSome};
use madake_world::scene::{Piece, PieceId, Shape};
use madake_world::{Part, directory::ObjectId, models::Elements};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The fields of a command that hold arrays.
pub(crate) struct ArrayFields {
    pub(crate) vertices: Option<Value>,
    pub(crate) colours: Option<Value>,
    pub(crate) triangles: Option<Value>,
    pub(crate) lines: Option<Value>,
}

pub(crate) fn decode_base64(field: &str, text: &str) -> Result<Vec<u8>> {
    Ok(BASE64.decode(text).map_err(|why| format!("{field:?} is no base64: {why}"))?)
}

/// Reads rows of `N` numbers, each of which takes `BYTES` in base64.
fn rows<T, const N: usize, const BYTES: usize>(
    field: &str,
    array: Value,
    read: impl Fn([u8; BYTES]) -> T,
) -> Result<Vec<[T; N]>>
where
    [T; N]: DeserializeOwned,
{
    let Value::String(text) = array else {
        return serde_json::from_value(array)
            .map_err(|why| format!("{field:?} must have rows of {N} numbers: {why}").into());
    };
    let bytes = decode_base64(field, &text)?;
    if !bytes.len().is_multiple_of(N * BYTES) {
        return Err(
            format!("{field:?} must have rows of {N} numbers, each of {BYTES} bytes").into()
        );
    }
    Ok(bytes.as_chunks().0.as_chunks().0.iter().map(|row| row.map(&read)).collect())
}

impl ArrayFields {
    /// `None` if the command has no array.
    pub(crate) fn read(self) -> Result<Option<GeometryArrays>> {
        let indices = match (self.triangles, self.lines) {
            (Some(_), Some(_)) => return Err(r#"give "triangles" or "lines", and not both"#.into()),
            (Some(array), None) => {
                Some(Indices::triangles(&rows("triangles", array, u32::from_le_bytes)?)?)
            }
            (None, Some(array)) => {
                Some(Indices::lines(&rows("lines", array, u32::from_le_bytes)?)?)
            }
            (None, None) => None,
        };
        let positions = match self.vertices {
            Some(array) => Some(Positions::of(&rows("vertices", array, f32::from_le_bytes)?)?),
            None => None,
        };
        let colours = match self.colours {
            Some(array) => {
                Some(rows::<_, 3, _>("colours", array, u8::from_le_bytes)?.into_flattened().into())
            }
            None => None,
        };
        let is_given = positions.is_some() || colours.is_some() || indices.is_some();
        Ok(is_given.then_some(GeometryArrays { positions, colours, indices }))
    }
}

fn to_base64<T: Copy, const BYTES: usize>(
    numbers: &[T],
    write: impl Fn(T) -> [u8; BYTES],
) -> String {
    BASE64.encode(Vec::from_iter(numbers.iter().copied().map(write)).as_flattened())
}

/// The arrays that an object's body shows.
pub(crate) fn report(object: ObjectId, pieces: &[Piece]) -> Result<Value> {
    let body = pieces.iter().find(|piece| piece.id() == PieceId { object, part: Part::BODY });
    let Some(RSome(Shape::Geometry(geometry))) = body.map(|body| &body.shape) else {
        return Err(r#"it shows no arrays of its own; "export" writes a model"#.into());
    };
    let mut report = json!({
        "vertices": to_base64(geometry.positions.as_flattened(), f32::to_le_bytes),
        "colours": BASE64.encode(geometry.colours.as_flattened()),
    });
    match &*geometry.elements {
        Elements::Triangles(all) => {
            report["triangles"] = to_base64(all.as_flattened(), u32::to_le_bytes).into()
        }
        Elements::Lines(all) => {
            report["lines"] = to_base64(all.as_flattened(), u32::to_le_bytes).into()
        }
        Elements::Points => {}
    }
    Ok(report)
}
