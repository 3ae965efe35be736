//! How the two eyes' images are arranged on a render target.

use madake_kit::Stereo;
use madake_world::viewer::Size;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StereoLayout {
    SingleEye(u32),
    SideBySide,
    TopBottom,
    Anaglyph,
}

impl From<Stereo> for StereoLayout {
    fn from(stereo: Stereo) -> Self {
        match stereo {
            Stereo::Off | Stereo::Xr => Self::SingleEye(0),
            Stereo::SideBySide => Self::SideBySide,
            Stereo::TopBottom => Self::TopBottom,
            Stereo::Anaglyph => Self::Anaglyph,
        }
    }
}

impl StereoLayout {
    /// The size of one eye's viewport on a target of the given size.
    pub(crate) fn eye_viewport(self, Size { width, height }: Size) -> Size {
        match self {
            Self::SideBySide => Size { width: (width / 2).max(1), height },
            Self::TopBottom => Size { width, height: (height / 2).max(1) },
            Self::SingleEye(_) | Self::Anaglyph => Size { width, height },
        }
    }
}
