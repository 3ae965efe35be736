//! The `viewer.*` settings, which are local to this user.

use crate::camera::PhysicalScreen;
use crate::stereo_layout::StereoLayout;
use madake_kit::{Length, Page, Stereo};
use madake_module::{Host, Result};
use madake_world::viewer::Size;
use std::str::FromStr;
use std::time::Duration;

/// A browser does not say how much memory it has, and a phone's gives a page little.
const DEFAULT_MAX_VOXELS: usize = 512 * 512 * if cfg!(target_family = "wasm") { 256 } else { 2048 };

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Background {
    #[default]
    Studio,
    /// Plain black with no ground, which a see-through display shows as transparent.
    Black,
}

impl FromStr for Background {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "studio" => Ok(Self::Studio),
            "black" => Ok(Self::Black),
            _ => Err("it is studio or black"),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Settings {
    #[cfg_attr(target_family = "wasm", expect(dead_code, reason = "a page always has a canvas"))]
    pub(crate) window: bool,
    /// Whether the viewer is in a web page, which has its own dialogs for text and files.
    pub(crate) is_in_page: bool,
    /// Whether to go on without a warning if no window can be opened.
    #[cfg_attr(target_family = "wasm", expect(dead_code, reason = "a page always has a canvas"))]
    pub(crate) may_run_without_window: bool,
    pub(crate) size: Size,
    pub(crate) stereo: Stereo,
    pub(crate) screen: PhysicalScreen,
    pub(crate) background: Background,
    /// Whether to render both eyes in one pass if the adapter can. None means yes, except on a
    /// software adapter.
    pub(crate) multiview: Option<bool>,
    /// The most voxels of a scan that are shown. A larger one is reduced.
    pub(crate) max_voxels: usize,
    /// An extra delay in each of the window's frames, to simulate a slow machine.
    pub(crate) stall: Duration,
}

impl Settings {
    /// Whether the window and screenshots are in stereo. With a headset they show one eye.
    pub(crate) fn has_two_eyes(&self) -> bool {
        !matches!(self.stereo, Stereo::Off | Stereo::Xr)
    }

    pub(crate) fn eye_size(&self) -> Size {
        StereoLayout::from(self.stereo).eye_viewport(self.size)
    }

    pub(crate) fn read<M: 'static>(host: &Host<M>) -> Result<Self> {
        let metres =
            |key| host.setting::<Length>(key).map(|length| length.map(|length| length.metres));
        let default = PhysicalScreen::default();
        Ok(Self {
            window: host.setting("viewer.window")?.unwrap_or(false),
            is_in_page: host.find::<Page>().is_some(),
            may_run_without_window: host.setting("viewer.optional")?.unwrap_or(false),
            size: host.setting("viewer.size")?.unwrap_or_default(),
            stereo: host.setting("viewer.stereo")?.unwrap_or_default(),
            screen: PhysicalScreen {
                width: metres("viewer.screen_width")?,
                height: metres("viewer.screen_height")?,
                distance: metres("viewer.screen_distance")?.unwrap_or(default.distance),
                ipd: metres("viewer.ipd")?.unwrap_or(default.ipd),
            },
            background: host.setting("viewer.background")?.unwrap_or_default(),
            multiview: host.setting("viewer.multiview")?,
            max_voxels: host.setting("viewer.max_voxels")?.unwrap_or(DEFAULT_MAX_VOXELS),
            stall: Duration::from_millis(host.setting("viewer.stall_ms")?.unwrap_or(0)),
        })
    }
}
