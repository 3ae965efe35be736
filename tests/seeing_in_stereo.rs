//! Stereo rendering, checked against the geometry of a user in front of a screen.

use crate::support::participant::Participant;
use crate::support::{User, pictures};
use image::{GenericImageView, RgbImage};
use serde_json::json;

/// The screen's width, in metres. Each eye's picture has 400 by 300 pixels.
const WIDTH: f64 = 0.4;
/// The distance from the user's eyes to the screen, in metres.
const DISTANCE: f64 = 0.5;
/// The interpupillary distance, in metres.
const IPD: f64 = 0.06;
const PIXEL: f64 = WIDTH / 400.0;
/// The positions of three beads: in front of the screen, in its plane, and behind it. Each appears
/// in its own third of the picture's height.
const BEADS: [[f64; 3]; 3] = [[0.02, 0.06, 0.15], [-0.1, 0.0, 0.0], [0.15, -0.2, -0.5]];

/// Hosts the beads, as small squares that face the user. The view makes world coordinates the same
/// as room coordinates.
fn look_at_beads(user: &User, options: &[&str]) -> Participant {
    let square = |[x, y, z]: [f64; 3]| {
        let corners = [[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]];
        corners.map(|[i, j]| format!("v {} {} {z}\n", x + 0.008 * i, y + 0.008 * j)).concat()
            + "f -4 -3 -2 -1\n"
    };
    user.write("beads.obj", BEADS.map(square).concat());
    let room = [
        format!("viewer.screen_width={WIDTH}m"),
        format!("viewer.screen_distance={DISTANCE}m"),
        format!("{IPD}m"),
    ];
    let fixed = [
        "beads.obj",
        "--units",
        "m",
        "--set",
        "viewer.background=black",
        "--set",
        &room[0],
        "--set",
        &room[1],
        "--ipd",
        &room[2],
    ];
    let (mut host, _) = user.host(&[&fixed, options].concat());
    host.await_live(&["beads"]);
    host.tell(json!({ "do": "view", "eye": [0, 0, DISTANCE], "target": [0, 0, 0] }));
    host
}

/// The centroid of brightness in each third of one eye's picture, in pixels.
fn locate(picture: &RgbImage, [left, top]: [u32; 2], channel: usize) -> [[f64; 2]; 3] {
    [0, 100, 200].map(|band| {
        let mut total = 0.0;
        let mut sum = [0.0; 2];
        for (x, y, pixel) in picture.view(left, top + band, 400, 100).pixels() {
            let light = (f64::from(pixel[channel]) / 255.0).powf(2.2);
            total += light;
            sum = [
                sum[0] + light * (f64::from(x) + 0.5),
                sum[1] + light * (f64::from(y + band) + 0.5),
            ];
        }
        sum.map(|moment| moment / total)
    })
}

/// The pixel at which the line from `eye` through `bead` meets the screen.
fn expected(eye: [f64; 3], bead: [f64; 3]) -> [f64; 2] {
    let [x, y] =
        [0, 1].map(|axis| eye[axis] + (bead[axis] - eye[axis]) * eye[2] / (eye[2] - bead[2]));
    [200.0 + x / PIXEL, 150.0 - y / PIXEL]
}

#[track_caller]
fn check(head: [f64; 3], [left, right]: [[[f64; 2]; 3]; 2]) {
    for (nth, bead) in BEADS.into_iter().enumerate() {
        let left = left[nth];
        let right = right[nth];
        let disparity = right[0] - left[0];
        let wanted = IPD * -bead[2] / (head[2] - bead[2]) / PIXEL;
        println!(
            "at {:5} m: disparity {disparity:7.3}, of {wanted:7.3} pixels; vertical {:.3}",
            bead[2],
            right[1] - left[1]
        );
        assert!(
            (disparity - wanted).abs() < if bead[2] == 0.0 { 0.05 } else { 0.5 },
            "{disparity} for {wanted}"
        );
        assert!((right[1] - left[1]).abs() < 0.05, "{left:?} {right:?}");
        let [x, y] = expected([head[0] - IPD / 2.0, head[1], head[2]], bead);
        assert!((left[0] - x).hypot(left[1] - y) < 0.5, "{left:?} for {x}, {y}");
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn disparity_is_that_of_the_geometry_in_every_arrangement() {
    for (stereo, size, right_eye, channels, multiview) in [
        ("side-by-side", "800x300", [400, 0], [1, 1], "viewer.multiview=true"),
        ("side-by-side", "800x300", [400, 0], [1, 1], "viewer.multiview=false"),
        ("top-bottom", "400x600", [0, 300], [1, 1], "viewer.multiview=true"),
        ("anaglyph", "400x300", [0, 0], [0, 1], "viewer.multiview=true"),
    ] {
        let user = User::new();
        let picture = pictures::take(
            &user,
            &mut look_at_beads(&user, &["--stereo", stereo, "--size", size, "--set", multiview]),
        );
        assert_eq!(picture[(0, 0)].0, [0; 3], "black, for a see-through display");
        check(
            [0.0, 0.0, DISTANCE],
            [locate(&picture, [0, 0], channels[0]), locate(&picture, right_eye, channels[1])],
        );
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_tracked_head_looks_through_the_screen_as_through_a_window() {
    let user = User::new();
    let head = [-0.12, 0.02, 0.6];
    let mut host = look_at_beads(&user, &["--stereo", "side-by-side", "--size", "800x300"]);
    host.tell(json!({ "do": "head", "position": head }));
    let picture = pictures::take(&user, &mut host);
    check(head, [0, 400].map(|left| locate(&picture, [left, 0], 1)));
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn both_eyes_see_the_backdrop_and_the_ground() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, _) = user.host(&["jaw.stl", "--stereo", "side-by-side", "--size", "400x150"]);
    let picture = pictures::take(&user, &mut host);
    for y in [5, 145] {
        let [left, right] = [20, 220].map(|x| picture[(x, y)].0[2]);
        assert!(left > 20 && left.abs_diff(right) < 8, "{left} and {right}");
    }
}

#[test]
fn with_no_openxr_runtime_one_line_says_so_and_the_session_goes_on() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let mut command = user.command(&["host", "jaw.stl", "--json", "--headless", "--stereo", "xr"]);
    let mut host = Participant::piped(command.env("XR_RUNTIME_JSON", user.path("none.json")));
    host.await_words("goes on without a headset");
    assert!(
        ["such as Monado or SteamVR", madake_kit::remedies::OPENXR_LOADER]
            .iter()
            .any(|remedy| host.said().contains(remedy)),
        "{}",
        host.said()
    );
    host.await_live(&["jaw"]);
    host.quit();
}
