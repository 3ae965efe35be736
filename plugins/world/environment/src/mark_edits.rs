//! Adds marks at once, and edits them. An edit replaces the mark, so if two people edit one at the same
//! time, both versions stay.

use crate::{editing::Editor, marks, object_table::ObjectTable, services::Services};
use madake_module::abi::{RString, RVec};
use madake_module::{Error, Result};
use madake_world::directory::{Description, MAX_NAME_BYTES, ObjectId};
use madake_world::{
    Part,
    scene::{Piece, PieceId},
};
use madake_world::{bundles::Reference, editing::NewMark, link::Listing};
use serde_json::{Map, Value, json};

/// The fields of a config that a mark's saved state overrides.
const FIELDS_IN_STATE: [&str; 2] = ["at", "colour"];

/// The description of a mark, with the names in its config replaced by ids.
fn bound(
    services: &Services,
    table: &ObjectTable,
    name: &str,
    config: &str,
) -> Result<Description> {
    let mut description = Description {
        config: config.into(),
        ..Description::new(name, Reference::standard(marks::MODULE))
    };
    marks::bind(services, &mut description, |name| table.find_anchor(name))?;
    Ok(description)
}

pub(crate) fn add(
    services: &mut Services,
    table: &mut ObjectTable,
    editor: &mut Editor,
    mark: NewMark,
) -> Result<()> {
    let mut description = bound(services, table, &mark.name, &mark.config)?;
    description.name = services.names.unused(&mark.name).into();
    let id = services.directory.add(description)?;
    table.refresh(services, id)?;
    editor.note_added(services, table, id);
    Ok(())
}

fn fields_of(description: &Description) -> Result<Map<String, Value>> {
    serde_json::from_str(&description.config).map_err(Error::new)
}

/// Writes a mark's present place and colour into its config.
fn copy_state_to_config(
    services: &Services,
    id: ObjectId,
    config: &mut Map<String, Value>,
) -> Result<()> {
    let scene = services.scene.snapshot()?;
    let is_body = |piece: &&Piece| piece.id() == PieceId { object: id, part: Part::BODY };
    let Some(body) = scene.iter().find(is_body) else { return Ok(()) };
    let pose = body.motion.at(services.host.now());
    config.insert("colour".into(), json!(body.colour.into_option()));
    config.insert("at".into(), marks::spot(services, body.anchor.into_option(), pose));
    Ok(())
}

pub(crate) fn edit(
    services: &mut Services,
    table: &mut ObjectTable,
    editor: &mut Editor,
    id: ObjectId,
    name: Option<RString>,
    changes: &str,
) -> Result<ObjectId> {
    if !marks::is_mark(table.description(id)?) || table.is_personal(id) {
        return Err("only a mark can be edited".into());
    }
    table.expect_live(id)?;
    let (cell, Listing { mut description, mut state, .. }) =
        table.listing_to_add_again(services, id)?;
    let label = format!("editing {}", description.name);
    if let Some(name) = name {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(format!("an object's name must have 1 to {MAX_NAME_BYTES} bytes").into());
        } else if services.names.find(&name).is_some_and(|other| other != id) {
            return Err(
                format!("there is an object named {name:?} already; choose another name").into()
            );
        }
        description.name = name;
    }
    let changes = fields_of(&bound(services, table, &description.name, changes)?)?;
    marks::rebind(services, &mut description, Some);
    let mut config = fields_of(&description)?;
    if FIELDS_IN_STATE.iter().any(|field| changes.contains_key(*field)) {
        copy_state_to_config(services, id, &mut config)?;
        state = RVec::new();
    }
    config.extend(changes);
    description.config = Value::Object(config).to_string().into();
    table.check_description(services, id, &description)?;

    editor.in_one_step(label, |editor| {
        editor.remove(services, table, id)?;
        // If the directory refuses the new mark, undo brings back the old one.
        let new =
            table.add_again(services, cell, Listing { description, state, is_locked: false })?;
        editor.note_added(services, table, new);
        Ok(new)
    })
}
