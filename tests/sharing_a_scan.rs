//! Colleagues work on one scan: a ball of water, with a dense mark 25 mm to the patient's left.

use crate::support::browser::{Chromium, Device, Tab};
use crate::support::participant::{Participant, pose};
use crate::support::pictures::{self, find};
use crate::support::secrets::to_hex;
use crate::support::systems::{Lan, Tshark};
use crate::support::{User, data, eventually, screen::Screen};
use image::{RgbImage, imageops::crop_imm};
use madake_world::Pose;
use serde_json::json;
use std::io::{Cursor, Read};
use std::path::Path;

const MARK: [f64; 3] = [25.0, 0.0, 0.0];

fn with_phantom(user: User) -> User {
    user.scan_files(&["phantom"]);
    user
}

/// Whether a pixel is the mark's, in a slice or rendered as bone.
fn is_mark([red, green, blue]: [u8; 3]) -> bool {
    green > 150 && red >= blue
}

/// The middle of the pixels for which `is_wanted` holds, as fractions of the picture.
fn middle_of(picture: &RgbImage, is_wanted: impl Fn([u8; 3]) -> bool) -> Option<[f64; 2]> {
    let (share, [left, top, right, bottom]) = find(picture, is_wanted);
    (share > 0.001).then(|| [left.midpoint(right), top.midpoint(bottom)])
}

#[track_caller]
fn assert_is_near(session: &mut Participant, name: &str, position: [f64; 3]) {
    let object = session.object(name);
    assert!(pose(&object).distance_to(Pose::at(position)) < 2e-4, "{object}");
}

fn look_from(user: &User, session: &mut Participant, eye: [f64; 3]) -> RgbImage {
    session.tell(json!({ "do": "view", "eye": eye, "target": [0, 0, 0] }));
    pictures::take(user, session)
}

/// The middle of the mark in each of three panes, which lie at the bottom left of `picture`.
fn marks_in_panes(
    picture: &RgbImage,
    width: u32,
    [top, bottom]: [u32; 2],
) -> [Option<[f64; 2]>; 3] {
    let pane = |nth| crop_imm(picture, nth * width / 3, top, width / 3, bottom - top).to_image();
    [0, 1, 2].map(|nth| middle_of(&pane(nth), |pixel| pixel == [255; 3]))
}

#[test]
#[ignore = "needs pydicom, SimpleITK and nibabel"]
fn a_scan_and_how_it_is_shown_reach_a_guest_and_outlast_undo_resume_and_save() {
    let [surgeon, colleague, student] = [with_phantom(User::new()), User::new(), User::new()];
    let (mut host, link) = surgeon.host(&["phantom/1"]);
    let mut guest = colleague.join(&link);
    assert_eq!(guest.sample("CT", MARK), Some(2000.0));
    assert_eq!([host.names(), guest.names()], [["CT"]; 2]);
    guest.set("CT", "axial", 12);
    eventually("the host follows", || (host.control("CT", "axial") == 12.0).then_some(()));
    let mut viewer = student.join(&host.viewers_link());
    let scroll = json!({ "do": "set", "object": "CT", "control": "axial", "value": 0 });
    assert!(viewer.error_of(scroll).contains("you are a viewer"));

    host.tell(json!({ "do": "remove", "object": "CT" }));
    host.tell(json!({ "do": "undo" }));
    host.await_live(&["CT"]);
    host.tell(json!({ "do": "move", "object": "CT", "degrees": 180, "axis": [0, 1, 0] }));
    host.tell(json!({ "do": "move", "object": "CT", "by": [1, 0, 0] }));
    host.set("CT", "window", 80);
    host.tell(json!({ "do": "undo" }));
    assert_eq!(host.control("CT", "window"), 80.0);
    host.tell(json!({ "do": "add", "name": "second", "model": "phantom.nrrd" }));
    for step in ["undo", "redo"] {
        host.tell(json!({ "do": step }));
    }
    host.await_live(&["second"]);
    assert_eq!(host.sample("second", MARK), Some(2000.0));
    host.tell(json!({ "do": "save", "path": "case.bar" }));
    for member in [&mut guest, &mut viewer, &mut host] {
        member.quit();
    }
    std::fs::remove_dir_all(surgeon.path("phantom")).unwrap();
    for (mut later, _) in [surgeon.resume(&[]), surgeon.host(&["case.bar"])] {
        later.await_live(&["CT"]);
        assert_eq!(
            [MARK, [-25.0, 0.0, 0.0]].map(|point| later.sample("CT", point)),
            [Some(0.0), Some(2000.0)]
        );
        assert_eq!(later.control("CT", "axial"), 12.0);
    }
}

#[test]
#[ignore = "needs pydicom, SimpleITK and nibabel"]
fn a_surface_and_a_label_map_become_models_that_fit_the_scan() {
    let surgeon = with_phantom(User::new());
    let modality = |file| surgeon.report(&["models", "info", file])["modality"].take();
    assert_eq!(["phantom.nrrd", "phantom.seg.nrrd"].map(modality), [json!("CT"), json!(null)]);
    let (mut host, _) = surgeon.host(&["phantom.nrrd", "phantom.seg.nrrd"]);
    host.await_live(&["CT", "Ball", "Mark"]);
    assert_is_near(&mut host, "Mark", [0.025, 0.0, 0.0]);
    host.tell(json!({ "do": "add", "name": "labels", "model": "phantom.seg.nrrd" }));
    assert_is_near(&mut host, "Mark-2", [0.025, 0.0, 0.0]);
    host.tell(json!({ "do": "undo" }));
    assert_eq!(host.names(), ["Ball", "CT", "Mark"]);

    host.tell(json!({ "do": "move", "object": "CT", "by": [0, 0.01, 0] }));
    assert!(
        host.error_of(json!({ "do": "surface", "object": "CT", "level": 5000 }))
            .contains("no surface")
    );
    host.tell(json!({ "do": "surface", "object": "CT", "level": 1000, "name": "bone" }));
    assert_is_near(&mut host, "bone", [0.025, 0.01, 0.0]);
    let split =
        json!({ "do": "split", "object": "bone", "position": [0.0251, 0, 0], "normal": [1, 0, 0] });
    assert_eq!(host.tell(split)["closed"], true);
    host.tell(json!({ "do": "export", "object": "bone-2", "path": "half.stl" }));
    let half = surgeon.report(&["models", "info", "half.stl"]);
    let [left, top] = [0, 2].map(|axis| half["max"][axis].as_f64().unwrap());
    assert!(
        (left - 35.0).abs() <= 1.0 && (top - 20.0).abs() <= 1.0 && half["space"] == "LPS",
        "{half}"
    );
}

#[test]
#[ignore = "needs a Vulkan driver, pydicom, SimpleITK and nibabel"]
fn the_mark_is_on_the_patients_left_from_every_side_and_meshes_mix_with_it() {
    let surgeon = with_phantom(User::new());
    let (mut host, _) = surgeon.host(&["phantom/1", "--size", "400x300"]);
    for (rendering, planes, orthographic) in
        [("bone", false, false), ("bone", false, true), ("off", true, false)]
    {
        host.set("CT", "rendering", rendering);
        host.set("CT", "planes", planes);
        host.tell(json!({ "do": "view", "orthographic": orthographic }));
        for (eye, side) in [
            ([0.0, 0.0, 0.2], 1.0),
            ([0.0, 0.0, -0.2], -1.0),
            ([0.0, 0.2, 0.02], 1.0),
            ([0.0, -0.2, 0.02], 1.0),
        ] {
            let [x, y] = middle_of(&look_from(&surgeon, &mut host, eye), is_mark).unwrap();
            assert!(
                side * (x - 0.5) > 0.08 && (y - 0.5).abs() < 0.03,
                "{rendering} from {eye:?}: {x}, {y}"
            );
        }
    }

    host.set("CT", "rendering", "skin");
    let is_blue = |[red, _, blue]: [u8; 3]| blue > 100 && blue / 2 > red;
    for (name, opacity) in [("solid", 1.0), ("glass", 0.9)] {
        let config =
            json!({ "shape": { "sphere": { "radius": 0.015 } }, "colour": [0, 0, 1, opacity] });
        host.tell(json!({ "do": "add", "name": name, "module": "madake/rigid", "config": config, "position": [0, 0, 0.044] }));
        assert!(middle_of(&look_from(&surgeon, &mut host, [0.0, 0.0, 0.2]), is_blue).is_some());
        assert_eq!(middle_of(&look_from(&surgeon, &mut host, [0.0, 0.0, -0.2]), is_blue), None);
        host.tell(json!({ "do": "remove", "object": name }));
    }
    host.set("CT", "planes", false);
    assert_eq!(
        middle_of(&look_from(&surgeon, &mut host, [0.0, 0.0, 0.2]), |pixel| pixel == [255; 3]),
        None
    );
    host.mark("cut", json!({ "kind": "cut", "at": { "object": "CT", "normal": [0, 0, 1] } }));
    assert!(
        middle_of(&pictures::take(&surgeon, &mut host), |pixel| pixel == [255; 3]).unwrap()[0]
            > 0.58
    );
}

#[test]
#[ignore = "needs a Vulkan driver, pydicom, SimpleITK and nibabel"]
fn in_stereo_a_scan_has_the_parallax_of_a_mesh_and_a_small_device_gets_a_smaller_one() {
    let surgeon = with_phantom(User::new());
    let (mut host, _) = surgeon.host(&[
        "phantom/1",
        "--size",
        "800x300",
        "--stereo",
        "side-by-side",
        "--set",
        "viewer.max_voxels=20000",
    ]);
    let middles = |host: &mut Participant| {
        let picture = look_from(&surgeon, host, [0.12, 0.0, 0.08]);
        [0, 400].map(|left| {
            middle_of(&crop_imm(&picture, left, 0, 400, 300).to_image(), is_mark).unwrap()[0]
        })
    };
    let rendered = middles(&mut host);
    host.await_words("cannot hold the whole scan, so it shows one of 24 × 24 × 24");
    host.tell(json!({ "do": "surface", "object": "CT", "level": 1000 }));
    let meshed = middles(&mut host);
    let [rendered, meshed] = [rendered, meshed].map(|[left, right]| left - right);
    assert!(rendered > 0.02 && (rendered - meshed).abs() < 0.01, "{rendered} and {meshed}");
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb, xdotool, ffmpeg, zenity, pydicom, SimpleITK and nibabel"]
fn a_surgeon_opens_a_folder_chooses_a_series_and_measures_on_a_slice() {
    const PANE_ROWS: [u32; 2] = [440, 670];
    const HOME_FOLDER: [f64; 2] = [55.0, 60.0];
    let surgeon = with_phantom(User::new());
    let screen = Screen::start();
    std::fs::rename(surgeon.path("phantom"), surgeon.path("documents")).unwrap();
    let mut host = screen.show(&surgeon, &[]);
    let [x, y] = screen.await_dialog();
    screen.click([x + 140.0, y]);
    screen.await_file_dialog();
    eventually("the folder has been chosen", || {
        screen.click(HOME_FOLDER);
        screen.xdotool("sleep 0.5 key alt+o sleep 0.5");
        (!screen.focus_file_dialog()).then_some(())
    });
    eventually("a series is chosen", || {
        screen.xdotool("sleep 1");
        screen.click(screen.primary_button_centre()?);
        Some(())
    });
    host.link();
    let [axial, coronal] =
        eventually("the slices show", || match marks_in_panes(&screen.grab(), 992, PANE_ROWS) {
            [Some(axial), Some(coronal), None] => Some([axial, coronal]),
            _ => None,
        });
    assert!(axial[0] > 0.65 && coronal[0] > 0.65, "{axial:?} and {coronal:?}");

    screen.press("m");
    screen.click([166.0, 556.0]);
    screen.click([axial[0] * 992.0 / 3.0, 556.0]);
    let length =
        eventually("a ruler lies there", || host.measurement("ruler-1")["metres"].as_f64());
    assert!((length - 0.025).abs() < 0.001, "{length}");
    screen.xdotool("click 4");
    let height = eventually("the slice has moved", || {
        host.control("CT", "axial").as_f64().filter(|height| *height > 0.0)
    });
    assert_eq!(height % 2.0, 0.0);
}

#[test]
#[ignore = "needs root, Chromium, Rust's WebAssembly target, pydicom, SimpleITK and nibabel"]
fn a_browser_scrolls_through_slices_that_the_host_follows() {
    let lan = Lan::of(2, "slices");
    let [surgeon, guest] = [with_phantom(lan.user(0)), lan.user(1)];
    let chromium = Chromium::start(&guest, &[]);
    let (mut host, link) = surgeon.host(&["phantom/1", "--lan"]);
    let mut tab = chromium.join(&link, Device::with_mouse(600, 600));
    assert_eq!(tab.sample("CT", MARK), Some(2000.0));
    let marks = || marks_in_panes(&tab.picture(), 600, [360, 510]);
    assert!(eventually("the axial slice shows", || marks()[0])[0] > 0.65);
    let rendering = crop_imm(&tab.picture(), 0, 60, 600, 200).to_image();
    assert!(middle_of(&rendering, is_mark).unwrap()[0] > 0.5);

    tab.click([100.0, 436.0]);
    let wheel = json!({ "type": "mouseWheel", "x": 100, "y": 436, "deltaX": 0, "deltaY": -100 });
    eventually("the host has followed past the mark", || {
        tab.call("Input.dispatchMouseEvent", wheel.clone());
        (host.control("CT", "axial").as_f64()? > 12.0).then_some(())
    });
    eventually("the axial slice has lost the mark", || marks()[0].is_none().then_some(()));

    tab.tell(json!({ "do": "surface", "object": "CT", "level": 1000 }));
    tab.choose_files(&surgeon, &["phantom.seg.nrrd"]);
    tab.await_live(&["surface"]);
    open_chosen_scan(&mut tab, "Mark");
}

/// Presses the dialog's **Open**, until there is an object called `name`.
fn open_chosen_scan(tab: &mut Tab, name: &str) {
    eventually("the scan has been added", || {
        let (share, [left, top, right, bottom]) =
            find(&tab.picture(), |pixel| pixel == [38, 118, 222]);
        if share > 0.002 {
            tab.click([left.midpoint(right) * 600.0, top.midpoint(bottom) * 600.0]);
        }
        tab.names().contains(&name.into()).then_some(())
    });
}

#[test]
#[ignore = "needs root, Chromium, Rust's WebAssembly target, pydicom, SimpleITK and nibabel"]
fn a_browser_adds_dicom_from_a_folder_and_a_zip_and_refuses_a_missing_slice() {
    let lan = Lan::of(2, "dicom");
    let [surgeon, guest] = [lan.user(0), with_phantom(lan.user(1))];
    let chromium = Chromium::start(&guest, &[]);
    let (mut host, link) = surgeon.host_jaw(&["--lan"]);
    let mut tab = chromium.join(&link, Device::with_mouse(600, 600));
    guest.shell("python3 -m zipfile -c export.zip phantom");
    for path in ["phantom", "export.zip"] {
        match path {
            "phantom" => tab.choose_folder(&guest, path),
            _ => tab.choose_files(&guest, &[path]),
        }
        open_chosen_scan(&mut tab, "CT");
        host.await_live(&["CT"]);
        assert_eq!(host.sample("CT", MARK), Some(2000.0));
        tab.tell(json!({ "do": "undo" }));
        eventually("the scan has gone", || host.object("CT").is_null().then_some(()));
    }

    guest.shell("rm phantom/1/I20 && python3 -m zipfile -c gap.zip phantom");
    tab.choose_files(&guest, &["gap.zip"]);
    eventually("the gap is refused", || {
        let reply = tab.attempt(json!({ "do": "add", "name": "gap", "model": "gap.zip" }));
        reply["error"].as_str()?.contains("a slice is missing").then_some(())
    });
}

/// The names and the bytes of all the files under `path`, with every zip unpacked.
fn contents_of(path: &Path) -> Vec<u8> {
    let mut contents = path.file_name().unwrap().as_encoded_bytes().to_vec();
    if let Ok(entries) = path.read_dir() {
        contents.extend(entries.flat_map(|entry| contents_of(&entry.unwrap().path())));
    } else if path.extension().is_none_or(|extension| extension != "so") {
        let bytes = std::fs::read(path).unwrap();
        if let Ok(mut zip) = zip::ZipArchive::new(Cursor::new(&bytes)) {
            for index in 0..zip.len() {
                zip.by_index(index).unwrap().read_to_end(&mut contents).unwrap();
            }
        }
        contents.extend(bytes);
    }
    contents
}

#[test]
#[ignore = "needs root, tshark and the real CT series"]
fn no_header_text_or_file_name_leaves_the_host_even_in_a_public_session() {
    let lan = Lan::of(2, "header");
    let [surgeon, colleague, observer] = [0, 1, 1].map(|nth| lan.user(nth));
    surgeon.shell(&format!("ln -s '{}' Patientfolder", data("ct/head-ge")));
    let capture = Tshark::start(&observer, "tcp or udp", &["tcp.payload", "udp.payload"]);
    let start = |user: &User, arguments: &[&str]| {
        Participant::piped(
            user.command(arguments)
                .args(["--json", "--headless", "--lan"])
                .env("MADAKE_LOG", "trace"),
        )
    };
    let mut host = start(&surgeon, &["host", "Patientfolder", "--public"]);
    let link = host.link();
    host.tell(json!({ "do": "add", "name": "second", "model": data("ct/phantom-philips") }));
    let mut guest = start(&colleague, &["open", &link, "--untrusted", "once"]);
    guest.await_live(&["CT", "second"]);
    assert_eq!(guest.sample("CT", [40.5273, -66.1224, 42.6243]), Some(1067.0));
    assert_eq!(guest.sample("second", [11.5781, 175.1332, 718.513]), Some(731.0));
    guest.tell(json!({ "do": "save", "path": "case.bar" }));
    guest.quit();
    capture.await_packet("a bundle has passed", |fields| fields[0].contains("504b0304"));

    let kept = contents_of(&colleague.path(""));
    let hex = observer.read_text("decoded");
    let logs = host.said() + &guest.said();
    let kept = String::from_utf8_lossy(&kept);
    assert!(kept.contains(r#""modality":"CT""#) && hex.len() > 10_000_000);
    for text in [
        "QMNx85rKkkg",
        "PLASTIC",
        "STEREOTAXIS",
        "20150206",
        "1.2.840.",
        "1.3.46.",
        "atientfolder",
        "phantom-philips",
    ] {
        let in_hex = to_hex(text);
        assert!(!kept.contains(text) && !logs.contains(text) && !hex.contains(&in_hex), "{text}");
    }
}
