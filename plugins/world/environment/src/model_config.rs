//! Recognises the objects that are a single model file, and reads their unit and axes.

use madake_kit::ModelConfig;
use madake_world::directory::Description;
use serde_json::Value;

/// The name of the standard module that shows model files.
pub(crate) const RIGID: &str = "madake/rigid";
/// The name of the standard module that shows scans.
pub(crate) const SCAN: &str = "madake/scan";

/// The file, unit and axes of an object that is a single model file, as `host` and `add` create it.
/// Returns `None` for any other object, including a `rigid` with jointed parts.
pub(crate) fn model_config(description: &Description) -> Option<ModelConfig> {
    if description.module.name != RIGID {
        return None;
    }
    let config: Value = serde_json::from_str(&description.config).ok()?;
    if !config.is_object() || config["parts"].as_array().is_some_and(|parts| !parts.is_empty()) {
        return None;
    }
    serde_json::from_value(config).ok()
}
