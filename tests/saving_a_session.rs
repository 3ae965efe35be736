//! Saving a session's state to a bundle, and opening that bundle after all participants have left.

use crate::support::participant::pose;
use crate::support::{User, eventually, guests::greeter, web::Web};
use madake_world::Pose;
use serde_json::json;

#[test]
fn a_saved_session_opens_elsewhere_with_all_that_was_brought_to_it() {
    let [surgeon, colleague, student] = [(); 3].map(|()| User::new());
    for model in ["jaw.stl", "skull.stl", "implant.stl"] {
        surgeon.write_model(model, [0.0; 3], 80.0);
    }
    surgeon.make_drone();
    let (mut host, link) = surgeon.host(&["jaw.stl", "skull.stl"]);
    host.tell(json!({ "do": "remove", "object": "skull" }));
    host.tell(json!({ "do": "add", "name": "implant", "model": "implant.stl" }));
    host.tell(
        json!({ "do": "add", "name": "drone", "module": "drone.bar", "config": { "size": 0.03 } }),
    );
    host.tell(
        json!({ "do": "place", "object": "jaw", "position": [1, 2, 3], "rotation": [0, 1, 0, 0] }),
    );
    host.tell(
        json!({ "do": "spin", "object": "implant", "axis": [0, 1, 0], "degrees_per_second": 90 }),
    );
    let mut guest = colleague.join(&link);
    guest.await_live(&["implant", "drone"]);
    assert!(
        guest
            .error_of(json!({ "do": "save", "path": "/proc/saved.bar" }))
            .contains("cannot save /proc/saved.bar")
    );
    guest.tell(json!({ "do": "save", "path": "saved.bar" }));
    drop((host, guest));

    // Saving a second time, over the file that is open, loses nothing either.
    student.write("saved.bar", colleague.read("saved.bar"));
    for _ in 0..2 {
        student.succeed(&["cache", "clean"]);
        let mut later = student.join("saved.bar");
        later.await_live(&["jaw", "implant", "drone"]);
        assert!(later.object("skull").is_null());
        assert_eq!(
            pose(&later.object("jaw")),
            Pose { position: [1.0, 2.0, 3.0], rotation: [0.0, 1.0, 0.0, 0.0] }
        );
        let first = pose(&later.object("implant"));
        eventually("the implant turns", || {
            (pose(&later.object("implant")).angle_to(first) > 0.1).then_some(())
        });
        later.tell(json!({ "do": "save", "path": "saved.bar" }));
        assert!(!later.said().contains("warning"), "{}", later.said());
    }
    let files = student.report(&["inspect", "saved.bar"])["manifest"]["files"].to_string();
    assert_eq!(
        ["jaw.stl", "implant.stl", "skull.stl", "bundles/"].map(|name| files.matches(name).count()),
        [1, 1, 0, 1],
        "{files}"
    );
}

#[test]
fn a_model_that_the_user_refused_is_not_signed_by_saving_and_its_absence_is_said() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = surgeon.host(&["jaw.stl"]);
    colleague.write_model("skull.stl", [0.0; 3], 160.0);
    let mut guest = colleague.join(&link);
    guest.tell(json!({ "do": "add", "name": "skull", "model": "skull.stl" }));
    host.await_object("skull", "state", "failed");
    guest.mark("pin", json!({ "kind": "pin", "at": { "object": "skull" } }));
    host.await_live(&["pin"]);
    host.tell(json!({ "do": "save", "path": "saved.bar" }));
    host.await_words("the file leaves out what you have not loaded: skull");

    let (mut later, _) = surgeon.host(&["saved.bar"]);
    later.await_live(&["jaw"]);
    assert!(later.object("skull").is_null() && later.object("pin").is_null());
    assert_eq!(guest.object("skull")["state"], "live");
}

#[test]
fn saving_names_a_module_that_it_does_not_enclose() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let web = Web::start();
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let url = web.put("tool.bar", &colleague.read(&colleague.make_guest("tool", greeter("hi"))));
    let (mut host, link) = surgeon.host(&["jaw.stl"]);
    let mut guest = colleague.join(&link);
    guest.tell(json!({ "do": "add", "name": "tool", "module": url }));
    host.await_object("tool", "state", "failed");
    for participant in [&mut host, &mut guest] {
        participant.tell(json!({ "do": "save", "path": "saved.bar" }));
    }
    assert!(host.has_seen(json!({ "event": "not-enclosed", "name": "test/tool", "url": url })));
    host.await_words("saved.bar does not enclose");
    host.await_words(&format!("test/tool from {url}"));
    guest.quit();
    assert!(!guest.said().contains("does not enclose"), "{}", guest.said());
}

#[test]
fn a_removed_model_is_left_out_though_it_shared_a_folder() {
    let user = User::new();
    let object = |name: &str| {
        user.write_model(&format!("ward/models/{name}.stl"), [0.0; 3], 80.0);
        format!(
            "[[objects]]\nname = '{name}'\nmodule = 'madake/rigid'\nconfig.model = 'models/{name}.stl'\n"
        )
    };
    let head = "[module]\nname = 'ward/rounds'\nversion = '1.0.0'\n[pack]\ninclude = ['models']\n";
    user.write("ward/madake.toml", format!("{head}{}{}", object("first"), object("second")));
    let (mut host, _) = user.host(&["ward"]);
    host.tell(json!({ "do": "remove", "object": "first" }));
    host.tell(json!({ "do": "save", "path": "saved.bar" }));
    let files = user.report(&["inspect", "saved.bar"])["manifest"]["files"].to_string();
    assert!(!files.contains("first.stl") && files.contains("models/second.stl"), "{files}");
}
