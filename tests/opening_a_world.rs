//! Hosting a VRML world or a glTF scene whose nodes name object modules.

use crate::support::{User, web::Web};
use serde_json::json;

const HEADER: &str = "#VRML V2.0 utf8\n";

#[test]
fn hosting_a_world_installs_its_modules_under_the_usual_trust() {
    let author = User::new();
    let curator = User::new();
    let visitor = User::new();
    let web = Web::start();
    author.make_drone();
    let url = web.put("drone.bar", &author.read("drone.bar"));
    let drone = |name| format!(r#"DEF {name} Anchor {{ url "{url}" parameter "radius=0" }}"#);
    let scout = drone("scout");
    let twin = drone("hall");
    curator.write("hall.wrl", format!("{HEADER}Inline {{ url \"parts/floor.wrl\" }} {twin} Transform {{ translation 300 0 0 children {scout} }}"));
    curator.write("parts/floor.wrl", format!("{HEADER}Shape {{ geometry Box {{}} }} Fog {{}}"));

    let (mut host, link) = curator.host(&["hall.wrl", "--units", "cm"]);
    host.expect(json!({ "event": "module", "name": "example/drone", "state": "refused" }));
    host.await_words("left out: Fog");
    let mut guest = visitor.join(&link);
    guest.await_live(&["hall", "hall-2", "scout"]);
    let scout = guest.object("scout");
    assert_eq!((&scout["module"], &scout["position"][0]), (&json!("example/drone"), &json!(3.0)));
}

#[test]
fn a_module_beside_a_gltf_scene_travels_with_the_session() {
    let (curator, visitor) = (User::new(), User::new());
    curator.make_drone();
    let node = json!({ "extras": { "madake_module": "drone.bar" } });
    let scene =
        json!({ "asset": { "version": "2.0" }, "scenes": [{ "nodes": [0] }], "nodes": [node] });
    curator.write("sky.gltf", scene.to_string());

    let (mut host, link) = curator.host(&["sky.gltf"]);
    std::fs::remove_file(curator.path("drone.bar")).unwrap();
    visitor.join(&link).await_live(&["drone"]);
    let error = host.error_of(json!({ "do": "add", "name": "sky", "model": "sky.gltf" }));
    assert!(error.contains("`madake host` installs those"), "{error}");
}

#[test]
fn a_world_that_names_a_missing_or_wrong_module_is_not_hosted() {
    let curator = User::new();
    let web = Web::start();
    curator.make_drone();
    let notes = curator.make_data("test/notes", "1.0.0", "");
    let other =
        format!("{}#digest={}", web.put("drone.bar", &curator.read("drone.bar")), "0".repeat(64));
    for (url, cause) in [
        (web.url("gone.bar"), "404"),
        (other, "not the bundle that its link names"),
        (notes, "no object module"),
        ("../drone.bar".into(), "drone.bar"),
    ] {
        let file = if url.starts_with("..") { "inner/a.wrl" } else { "a.wrl" };
        curator.write(file, format!("{HEADER}Inline {{ url {url:?} }}"));
        curator
            .run(&["host", file, "--headless"])
            .failed_saying(&["a.wrl names the module", cause]);
    }
}
