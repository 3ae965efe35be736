//! The commands that change an object in place, and the `add` of a script's geometry.

use crate::requests::{GEOMETRY, MARKS};
use madake_kit::{GeometryArrays, encoded};
use madake_module::abi::{RNone, RSome, RVec};
use madake_module::{Host, NodeId, Result, Ticket};
use madake_world::editing::Editing;
use madake_world::environment::{Action, Addition, Environment, ObjectInfo, Source, Tenure};
use madake_world::scene::{Piece, Scene, Shape};
use madake_world::{Colour, controls::Controls, directory::ObjectId};
use serde_json::json;
use std::collections::BTreeSet;

/// Colours an object for everyone. As in the window, that takes a tint, unless the object has a colour of
/// its own to change. Returns the tint to add, if the object needs one and has none.
pub(crate) fn set_colour<M: 'static>(
    host: &Host<M>,
    object: &ObjectInfo,
    colour: Colour,
) -> Result<Option<Addition>> {
    let is_its_tint = |piece: &Piece| {
        matches!(piece.shape, RSome(Shape::Tint))
            && piece.anchor.map(|anchor| anchor.object) == RSome(object.id)
    };
    let environment = host.service::<Environment>()?;
    // Of several tints, the one with the highest id is shown.
    let tint = host.service::<Scene>()?.snapshot()?.into_iter().rfind(is_its_tint);
    let mark = if object.module == MARKS { Some(object.id) } else { tint.map(|tint| tint.object) };
    if let Some(mark) = mark {
        environment.act(mark, Action::Paint(colour))?;
    }
    if object.module == GEOMETRY {
        let config = json!({ "colour": colour }).to_string();
        host.service::<Editing>()?.reconfigure(object.id, config.as_str().into())?;
    }
    if mark.is_some() || object.module == GEOMETRY {
        return Ok(None);
    }
    let taken =
        BTreeSet::from_iter(environment.objects()?.into_iter().map(|it| it.name.into_string()));
    let mut names = (1..).map(|number| format!("tint-{number}"));
    let config =
        json!({ "kind": "tint", "at": { "object": object.id.to_string() }, "colour": colour });
    Ok(Some(Addition {
        name: names.find(|name| !taken.contains(name)).unwrap_or_default().into(),
        source: Source::Module(MARKS.into(), config.to_string().into()),
        pose: RNone,
        tenure: Tenure::Shared,
    }))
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
