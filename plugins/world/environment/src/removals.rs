//! Tells the user when somebody else removes an object.

use crate::{marks, model_config::model_config, object_table::ObjectTable, services::Services};
use madake_kit::PIECE_FILE;
use madake_module::Result;
use madake_world::directory::ObjectId;

/// Call this while the table still has the object. Marks come and go too often to be announced.
pub(crate) fn announce(services: &Services, table: &ObjectTable, id: ObjectId) -> Result<()> {
    let Ok(description) = table.description(id) else { return Ok(()) };
    if table.is_personal(id) || marks::is_mark(description) || services.channels.is_large()? {
        return Ok(());
    }
    let remover = services.directory.remover(id)?.into_option();
    let Some(peer) = services.channels.peers()?.into_iter().find(|peer| Some(peer.id) == remover)
    else {
        return Ok(());
    };
    let name = &description.name;
    let first_piece = services
        .names
        .find(&format!("{name}-1"))
        .and_then(|id| model_config(table.description(id).ok()?));
    let verb = if first_piece.is_some_and(|config| config.model == PIECE_FILE) {
        "split"
    } else {
        "removed"
    };
    services.host.info(format!("{} has {verb} {name}", peer.name));
    Ok(())
}
