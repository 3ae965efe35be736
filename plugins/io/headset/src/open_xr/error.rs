//! Turns an OpenXR or Vulkan failure into an error that tells the user what to do.

use madake_module::Error;

pub(crate) fn headset_error(why: impl std::fmt::Display) -> Error {
    format!("the headset has failed ({why}); restart its OpenXR runtime").into()
}
