//! Rendering, checked by screenshots, and what happens without a display or a graphics adapter.

use crate::support::participant::{Participant, pose};
use crate::support::pictures::{self, find, is_bone};
use crate::support::{User, data};
use image::RgbImage;
use madake_world::Pose;
use serde_json::json;

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a system that can have no display")]
fn with_no_display_one_line_says_so_and_the_session_goes_on() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let mut host = Participant::piped(&mut user.command(&["host", "jaw.stl", "--json"]));
    host.await_words("goes on in the terminal");
    assert_eq!(host.object("jaw")["state"], "live");
    host.quit();
    assert_eq!(
        host.said()
            .lines()
            .filter(|line| line.contains("no display") && line.contains("install"))
            .count(),
        1
    );
}

#[test]
fn with_no_adapter_a_screenshot_names_the_package_and_the_session_goes_on() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let mut command = user.command(&["host", "jaw.stl", "--json", "--headless"]);
    let mut host = Participant::piped(command.env("WGPU_BACKEND", "noop"));
    assert!(
        host.error_of(json!({ "do": "screenshot", "path": "a.png" }))
            .contains(madake_kit::remedies::GRAPHICS)
    );
    host.quit();
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_model_of_any_size_and_offset_gives_the_same_picture() {
    let user = User::new();
    let shots = [([0.0; 3], 80.0), ([0.0; 3], 1e-3), ([4e6, 0.0, -4e6], 64.0), ([0.0; 3], 1e9)]
        .map(|(corner, size)| {
            user.write_model("jaw.stl", corner, size);
            user.succeed(&[
                "host",
                "jaw.stl",
                "--headless",
                "--for",
                "0s",
                "--size",
                "320x200",
                "--screenshot",
                "a.png",
            ]);
            pictures::open(&user, "a.png")
        });
    let (share, [left, top, right, bottom]) = find(&shots[0], is_bone);
    assert!(share > 0.05 && left > 0.0 && top > 0.0 && right < 0.99 && bottom < 0.99, "{share}");
    for shot in &shots[1..] {
        let unlike = shot.iter().zip(shots[0].iter()).filter(|(a, b)| a.abs_diff(**b) > 8).count();
        assert!(unlike < 200, "{unlike} channels differ");
    }
}

#[test]
#[ignore = "needs a Vulkan driver and MADAKE_TEST_DATA"]
fn the_joiner_sees_a_lit_skull_with_its_jaw_in_place() {
    let (surgeon, colleague) = (User::new(), User::new());
    let (_host, link) = surgeon.host(&[
        &data("anatomy/hat_jaw.stl"),
        &data("anatomy/hat_skull.stl"),
        "--units",
        "m",
    ]);
    let mut guest = colleague.join(&link);
    guest.tell(json!({ "do": "screenshot", "path": "skull.png" }));
    let picture = pictures::open(&colleague, "skull.png");
    let (share, [_, top, _, bottom]) = find(&picture, is_bone);
    assert!(
        share > 0.1 && top > 0.02 && bottom < 0.98 && bottom - top > 0.6,
        "{share} {top} {bottom}"
    );
    let (highlights, _) = find(&picture, |[red, ..]| red > 200);
    assert!(
        (0.1..0.8).contains(&(highlights / share)),
        "both light and shade: {highlights} of {share}"
    );

    let jaw = pose(&guest.object("hat_jaw"));
    let skull = pose(&guest.object("hat_skull"));
    assert!(jaw.distance_to(Pose::at([0.0446, 0.5001, 0.0004])) < 1e-4);
    assert!(skull.distance_to(Pose::at([0.0033, 0.5698, 0.0])) < 1e-4);
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn the_joiner_sees_a_texture_the_right_way_up() {
    let (surgeon, colleague) = (User::new(), User::new());
    surgeon.write(
        "card.obj",
        "mtllib card.mtl\nusemtl card\nv 0 0 0\nv 9 0 0\nv 9 9 0\nv 0 9 0\n\
        vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nf 1/1 2/2 3/3 4/4\n",
    );
    surgeon.write("card.mtl", "newmtl card\nmap_Kd card.png\n");
    let red_over_green = RgbImage::from_fn(64, 64, |_, y| {
        image::Rgb(if y < 32 { [255, 0, 0] } else { [0, 255, 0] })
    });
    red_over_green.save(surgeon.path("card.png")).unwrap();
    let (_host, link) = surgeon.host(&["card.obj"]);
    colleague.join(&link).tell(json!({ "do": "screenshot", "path": "card.png" }));

    let picture = pictures::open(&colleague, "card.png");
    let (red, [_, red_top, ..]) = find(&picture, |[red, green, _]| red > 120 && green < 70);
    let (green, [_, green_top, ..]) = find(&picture, |[red, green, _]| green > 120 && red < 70);
    assert!(
        red > 0.03 && green > 0.03 && red_top + 0.15 < green_top,
        "{red} {green} {red_top} {green_top}"
    );
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn triangles_with_no_area_or_no_numbers_change_nothing() {
    let user = User::new();
    let sound = "v 0 0 0\nv 8 0 0\nv 0 8 0\nf 1 2 3\n";
    let flawed =
        format!("{sound}v 4 0 0\nv NaN 0 0\nv 0 inf 0\nf 1 1 1\nf 1 4 2\nf 1 2 5\nf 1 6 3\n");
    let [sound, flawed] = [sound, &flawed].map(|text| {
        user.write("card.obj", text);
        pictures::take(&user, &mut user.host(&["card.obj", "--size", "320x200"]).0)
    });
    // Three collinear vertices are rounded to the raster, and may then cover a sample on that edge.
    let changed = sound.pixels().zip(flawed.pixels()).filter(|(a, b)| a != b).count();
    assert!(find(&sound, is_bone).0 > 0.02 && changed < 5, "{changed}");
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn what_is_out_of_view_is_not_drawn() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, _) = user.host(&["jaw.stl", "--size", "64x64"]);
    for (ahead, triangles) in [(0.0, 4), (2.0, 0)] {
        host.tell(json!({ "do": "view", "eye": [0, 0, 1], "target": [0, 0, ahead] }));
        pictures::take(&user, &mut host);
        assert_eq!(host.tell(json!({ "do": "view" }))["triangles"], triangles);
    }
    assert!(
        host.error_of(json!({ "do": "view", "eye": [1, 1, 1], "target": [1, 1, 1] }))
            .contains("two finite points")
    );
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn the_bench_names_the_adapter_and_times_each_scene() {
    let arguments = "lab bench render --eye 64x64 --frames 1 --triangles 200 --objects 30";
    let report = &User::new().report(&Vec::from_iter(arguments.split(' ')))["render"];
    assert_ne!(report["adapter"], "");
    let cases = report["cases"].as_array().unwrap();
    let names = Vec::from_iter(cases.iter().map(|case| json!([case["scene"], case["eyes"]])));
    assert_eq!(
        json!(names),
        json!([
            ["200 triangles", "mono"],
            ["200 triangles", "stereo"],
            ["30 objects", "mono"],
            ["30 objects", "stereo"]
        ])
    );
    assert!(cases.iter().all(|case| case["frame_ms"].as_f64() > case["preparing_ms"].as_f64()));
}
