//! Code that the standard modules and the command line share. It is not part of the plugin API, so
//! it may change freely.

mod ages;
mod background;
mod chat_store;
mod clock_reading;
mod geometry;
mod geometry_model;
mod impairment;
mod lag;
mod leaky_bucket;
mod lengths;
mod log;
mod memory;
mod names;
mod page;
mod page_audio;
mod placement;
mod plain_text;
mod reach;
mod registries;
mod relay_locator;
mod relay_path;
pub mod remedies;
mod replay_window;
mod reply_future;
mod router;
mod rulers;
mod scans;
mod see_through;
mod sizes;
mod stereo;
mod stopwatch;
mod subscriptions;
mod trickle;
mod viewer_ui;

pub use ages::describe_age;
pub use background::in_background;
pub use chat_store::{ChatStore, ChatStoreProvider};
pub use clock_reading::ClockReading;
pub use geometry::{GeometryArrays, Indices, Positions};
pub use geometry_model::model_of_geometry;
pub use impairment::Impairment;
pub use lag::LagChoice;
pub use leaky_bucket::LeakyBucket;
pub use lengths::{Length, Unit, length};
pub use log::{Log, LogProvider, LogSink, forward_tracing};
pub use memory::{check_room, check_room_for_elements};
pub use names::{escape_formula, name_order, number_namesakes};
pub use page::{Page, PageProvider};
pub use page_audio::{AudioMessage, PageAudio, PageAudioProvider};
pub use placement::{
    MODEL_EXTENSIONS, ModelConfig, PIECE_FILE, UnitAndAxes, has_extension, has_own_conventions,
};
pub use plain_text::is_control;
pub use reach::{LanAccess, LanAccessProvider, Reach, role_of_link};
pub use registries::{OfferedObject, Registries, RegistriesProvider};
pub use relay_locator::{MAX_RELAYS, RELAY_PREFIX, RelayLocator};
pub use relay_path::{RelayPath, RelayPathProvider};
pub use replay_window::ReplayWindow;
pub use reply_future::reply_future;
pub use router::{Router, RouterProvider};
pub use rulers::{NoLength, RulerEnd, angle_degrees, polyline_length, ruler_length};
pub use scans::{
    FACE_NOTE, SURFACE_FILE, ScanConfig, SurfaceConfig, group_scans, is_scan, is_volume_file,
    patient_to_world,
};
pub use see_through::{
    CalibratedEye, Cross, DisplayLayout, Prompt, SeeThroughDisplay, SeeThroughDisplayProvider,
    SeeThroughView, TrackedEyes,
};
pub use sizes::{describe_model, describe_size, follows_example, has_known_unit, is_plausible};
pub use stereo::Stereo;
pub use stopwatch::{Stopwatch, StopwatchProvider, Timing};
pub use subscriptions::Subscriptions;
pub use trickle::Trickle;
pub use viewer_ui::{RecentSession, StartChoice, ViewerUi, ViewerUiProvider};

use serde::Serialize;

/// Appends a value's wire encoding, in postcard, to `onto`.
pub fn encode(value: &impl Serialize, onto: &mut Vec<u8>) {
    postcard::to_io(value, onto).expect("our types serialise, and a vector takes any length");
}

/// Returns a value's wire encoding, in postcard.
pub fn encoded(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes);
    bytes
}

/// Converts one channel of an sRGB colour to linear light.
pub fn to_linear(srgb: f32) -> f32 {
    if srgb <= 0.04045 { srgb / 12.92 } else { ((srgb + 0.055) / 1.055).powf(2.4) }
}
