//! Takes screenshots of a session, and finds pixels in them by colour.

use super::{User, participant::Participant};
use image::RgbImage;

/// The colour of the toolbar's selected tool.
pub(crate) const SELECTED: [u8; 3] = [44, 84, 140];

pub(crate) fn open(user: &User, name: &str) -> RgbImage {
    image::open(user.path(name)).unwrap().into_rgb8()
}

pub(crate) fn take(user: &User, session: &mut Participant) -> RgbImage {
    session.tell(serde_json::json!({ "do": "screenshot", "path": "screenshot.png" }));
    open(user, "screenshot.png")
}

/// Finds the pixels for which `is_wanted` holds. Returns their fraction of the image, and their
/// bounding box (left, top, right, bottom) as fractions of its width and height.
pub(crate) fn find(picture: &RgbImage, is_wanted: impl Fn([u8; 3]) -> bool) -> (f64, [f64; 4]) {
    let (width, height) = (f64::from(picture.width()), f64::from(picture.height()));
    let (mut count, mut bounds) = (0.0, [1.0, 1.0, 0.0, 0.0_f64]);
    for (x, y, _) in picture.enumerate_pixels().filter(|(.., pixel)| is_wanted(pixel.0)) {
        let (x, y) = (f64::from(x) / width, f64::from(y) / height);
        bounds = [bounds[0].min(x), bounds[1].min(y), bounds[2].max(x), bounds[3].max(y)];
        count += 1.0;
    }
    (count / (width * height), bounds)
}

/// Whether a pixel has the colour of an untinted model, as opposed to the dark, bluish backdrop.
pub(crate) fn is_bone([red, _, blue]: [u8; 3]) -> bool {
    red > 80 && red >= blue
}

/// The text of the QR code in a picture file, as zbar reads it.
pub(crate) fn scan(user: &User, file: &str) -> Option<String> {
    let scanned =
        super::FinishedCommand::of(&mut user.program("zbarimg", &["--quiet", "--raw", file]));
    (scanned.code == Some(0)).then(|| scanned.stdout.trim().into())
}
