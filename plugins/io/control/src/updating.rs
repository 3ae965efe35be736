//! The commands that change an object in place, and the `add` of a script's geometry.

use crate::requests::{GEOMETRY, MARKS};
use madake_kit::{GeometryArrays, encoded};
use madake_module::abi::{RSome, RVec};
use madake_module::{Host, NodeId, Result, Ticket};
use madake_world::editing::{Editing, NewMark};
use madake_world::environment::{Action, Environment, ObjectInfo};
use madake_world::scene::{Piece, Scene, Shape};
use madake_world::{Colour, controls::Controls, directory::ObjectId};
use serde_json::json;

/// Colours an object for everyone as the window does: with a tint, unless it is a mark itself.
pub(crate) fn set_colour<M: 'static>(
    host: &Host<M>,
    object: &ObjectInfo,
    colour: Colour,
) -> Result<()> {
    let is_its_tint = |piece: &Piece| {
        matches!(piece.shape, RSome(Shape::Tint))
            && piece.anchor.map(|anchor| anchor.object) == RSome(object.id)
    };
    let mark = if object.module == MARKS {
        Some(object.id)
    } else {
        // Of several tints, the one with the highest id is shown.
        host.service::<Scene>()?.snapshot()?.into_iter().rfind(is_its_tint).map(|tint| tint.object)
    };
    if let Some(mark) = mark {
        return host.service::<Environment>()?.act(mark, Action::Paint(colour));
    }
    let config =
        json!({ "kind": "tint", "at": { "object": object.id.to_string() }, "colour": colour });
    let tint = NewMark { name: "tint".into(), config: config.to_string().into() };
    host.service::<Editing>()?.add_marks(vec![tint].into())
}

pub(crate) fn expect_geometry(object: &ObjectInfo) -> Result<()> {
    if object.module == GEOMETRY {
        return Ok(());
    }
    Err(format!(r#"{} was not added with "vertices", so its shape cannot change; remove it, and add the new one"#, object.name).into())
}

/// Gives geometry new arrays. `node` is woken with the outcome.
pub(crate) fn send_arrays<M: 'static>(
    host: &Host<M>,
    node: NodeId,
    id: ObjectId,
    arrays: &GeometryArrays,
) -> Result<Ticket<RVec<u8>>> {
    let (reply, ticket) = host.ticket(node);
    host.service::<Controls>()?.request(id, encoded(arrays).as_slice().into(), reply)?;
    Ok(ticket)
}
