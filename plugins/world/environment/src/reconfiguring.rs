//! Changes an object's config in place.

use crate::{marks, object_table::ObjectTable, services::Services};
use madake_module::{Error, Result};
use madake_world::{directory::ObjectId, environment::Condition};
use serde_json::{Map, Value};

fn fields_of(config: &str) -> Result<Map<String, Value>> {
    serde_json::from_str(config).map_err(Error::new)
}

/// Replaces the fields that `changes` has, and removes those that are null in it.
pub(crate) fn reconfigure(
    services: &mut Services,
    table: &mut ObjectTable,
    id: ObjectId,
    changes: &str,
) -> Result<()> {
    let mut description = table.description(id)?.clone();
    if marks::is_mark(&description) {
        return Err(r#"change a mark's config with "edit""#.into());
    } else if description.belongs_to.into_option().is_some_and(|peer| peer != services.me.id) {
        return Err("it belongs to somebody else".into());
    }
    table.expect_unlocked(services, id)?;
    let mut config = fields_of(&description.config)?;
    for (field, value) in fields_of(changes)? {
        if value.is_null() {
            config.remove(&field);
        } else {
            config.insert(field, value);
        }
    }
    description.config = Value::Object(config).to_string().into();
    // An object that has failed may have failed on its config, so that is left open to repair.
    if !matches!(table.condition(id)?, Condition::Failed(_)) {
        table.expect_live(id)?;
        table.check_description(services, id, &description)?;
    }
    table.reconfigure(services, id, description)
}
