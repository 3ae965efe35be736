//! Sessions that are bridged to a simulation, and what must hold with any RTI.

use super::participant::{Participant, pose};
use super::{User, eventually};
use madake_world::Pose;
use serde_json::json;

#[track_caller]
pub(crate) fn await_names(participant: &mut Participant, wanted: &[&str]) {
    eventually(&format!("the objects are {wanted:?}"), || {
        let reply = participant.tell(json!({ "do": "objects" }));
        let objects = reply["objects"].as_array().unwrap().iter();
        let mut names = Vec::from_iter(objects.map(|object| object["name"].as_str().unwrap()));
        names.sort();
        (names == wanted).then_some(())
    });
}

#[track_caller]
pub(crate) fn await_pose(participant: &mut Participant, name: &str, wanted: Pose) {
    eventually(&format!("{name} is at {wanted:?}"), || {
        let found = pose(&Some(participant.object(name)).filter(|it| it["state"] == "live")?);
        (found.distance_to(wanted) < 0.001 && found.angle_to(wanted) < 0.001).then_some(())
    });
}

pub(crate) fn hla_count(bridge: &mut Participant, what: &str) -> u64 {
    bridge.stats()["counters"]["bridges/hla"][what].as_u64().unwrap()
}

#[track_caller]
pub(crate) fn await_hla_count(bridge: &mut Participant, what: &str, wanted: u64) {
    eventually(&format!("{what} is {wanted}"), || {
        (hla_count(bridge, what) == wanted).then_some(())
    });
}

impl User {
    /// Signs the HLA bridge's `bundle` as `hla.bar`, and writes the `[hla]` table of the settings.
    pub(crate) fn set_up_hla(&self, bundle: &std::path::Path, settings: &str) {
        std::fs::copy(bundle, self.path("hla.bar")).unwrap();
        self.succeed(&["sign", "hla.bar"]);
        self.write("home/settings.toml", format!("[hla]\n{settings}"));
    }

    /// Hosts a model called `name`, with the HLA bridge loaded.
    pub(crate) fn host_with_hla(&self, name: &str, options: &[&str]) -> (Participant, String) {
        let file = format!("{name}.stl");
        self.write_model(&file, [0.0; 3], 80.0);
        let (mut host, link) = self.host(&[&[&file, "--with", "hla.bar"], options].concat());
        host.await_live(&[name]);
        (host, link)
    }
}

/// The Bamboo paper's experiment, among users whose bridges are set up. They share nothing but the RTI.
pub(crate) fn share_objects_and_a_new_kind_of_entity([veteran, wary, newcomer]: &[User; 3]) {
    newcomer.make_drone();
    veteran.trust(newcomer);
    let (mut veteran, _) = veteran.host_with_hla("a", &[]);
    let (mut wary, _) = wary.host_with_hla("b", &[]);
    let (mut newcomer, _) = newcomer.host_with_hla("c", &["--public"]);
    let there = Pose::at([40.0, 5.0, -3.0]).turned([0.3, -2.0, 0.5]);
    veteran.tell(json!({ "do": "place", "object": "a", "position": there.position, "rotation": there.rotation }));
    for session in [&mut veteran, &mut wary, &mut newcomer] {
        await_names(session, &["a", "b", "c"]);
        await_pose(session, "a", there);
        assert_eq!(hla_count(session, "entities_out"), 1, "what has come in does not go out");
        assert_eq!(session.tell(json!({ "do": "peers" }))["peers"], json!([]));
    }

    newcomer.tell(
        json!({ "do": "add", "name": "scout", "module": "drone.bar", "config": { "radius": 0 } }),
    );
    veteran.expect(json!({ "event": "module", "name": "example/drone", "state": "loaded" }));
    veteran.await_object("scout", "module", "example/drone");
    wary.await_words("Its HLA entities are shown plain");
    wary.await_object("scout", "module", "madake/rigid");

    newcomer.tell(json!({ "do": "remove", "object": "scout" }));
    veteran.expect(json!({ "event": "module", "name": "example/drone", "state": "unloaded" }));
    newcomer.kill();
    await_names(&mut veteran, &["a", "b"]);
    wary.quit();
    await_names(&mut veteran, &["a"]);
}

/// Two participants of one session join the federation, and so does an outsider.
pub(crate) fn send_each_object_once([first, second, outsider]: &[User; 3]) {
    let (host, link) = first.host_with_hla("jaw", &[]);
    let mut pair = [host, second.join_with(&link, &["--with", "hla.bar"])];
    let (mut outsider, _) = outsider.host_with_hla("skull", &[]);
    for participant in pair.iter_mut() {
        eventually("they meet", || participant.stats()["peers"].get(0).cloned());
        await_hla_count(participant, "joined", 1);
    }
    let ids = pair.each_mut().map(|participant| participant.id().to_string());
    pair.rotate_left(usize::from(ids[1] < ids[0]));
    let [active, standby] = &mut pair;
    await_hla_count(active, "entities_out", 1);
    await_hla_count(standby, "entities_out", 0);
    for participant in [&mut *active, standby, &mut outsider] {
        await_names(participant, &["jaw", "skull"]);
    }

    active.quit();
    let successor = standby.id();
    standby.await_object("skull", "owner", successor);
    standby.tell(json!({ "do": "place", "object": "jaw", "position": [7, 0, 0] }));
    await_pose(&mut outsider, "jaw", Pose::at([7.0, 0.0, 0.0]));
    await_names(&mut outsider, &["jaw", "skull"]);
    await_names(standby, &["jaw", "skull"]);
}
