//! Sessions that are bridged to a simulation, and what must hold with any RTI.

use super::participant::{Participant, pose};
use super::{User, eventually};
use madake_world::Pose;
use serde_json::json;

/// The bridges' module names, under which `stats` has their counters.
pub(crate) const DIS: &str = "madake/dis";
pub(crate) const HLA: &str = "bridges/hla";

#[track_caller]
pub(crate) fn await_pose(participant: &mut Participant, name: &str, wanted: Pose) {
    eventually(&format!("{name} is at {wanted:?}"), || {
        let found = pose(&Some(participant.object(name)).filter(|it| it["state"] == "live")?);
        (found.distance_to(wanted) < 0.001 && found.angle_to(wanted) < 0.001).then_some(())
    });
}

/// Takes two participants of a session with one object, who both run the bridge `module`. Waits until
/// only the one with the lower peer id sends that object, and returns that participant first.
#[track_caller]
pub(crate) fn await_active_and_standby<'a>(
    pair: &'a mut [Participant; 2],
    module: &str,
) -> [&'a mut Participant; 2] {
    for participant in pair.iter_mut() {
        eventually("they meet", || participant.stats()["peers"].get(0).cloned());
    }
    let ids = pair.each_mut().map(|participant| participant.id().to_string());
    if ids[1] < ids[0] {
        pair.reverse();
    }
    pair[0].await_counter(module, "entities_out", 1);
    pair[1].await_counter(module, "entities_out", 0);
    pair.each_mut()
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
        session.await_names(&["a", "b", "c"]);
        await_pose(session, "a", there);
        assert_eq!(session.counter(HLA, "entities_out"), 1, "what has come in does not go out");
        assert_eq!(session.peer_count(), 0);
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
    veteran.await_names(&["a", "b"]);
    wary.quit();
    veteran.await_names(&["a"]);
}

/// Two participants of one session join the federation, and so does an outsider.
pub(crate) fn send_each_object_once([first, second, outsider]: &[User; 3]) {
    let (host, link) = first.host_with_hla("jaw", &[]);
    let mut pair = [host, second.join_with(&link, &["--with", "hla.bar"])];
    let (mut outsider, _) = outsider.host_with_hla("skull", &[]);
    for participant in &mut pair {
        participant.await_counter(HLA, "joined", 1);
    }
    let [active, standby] = await_active_and_standby(&mut pair, HLA);
    for participant in [&mut *active, standby, &mut outsider] {
        participant.await_names(&["jaw", "skull"]);
    }

    active.quit();
    let successor = standby.id();
    standby.await_object("skull", "owner", successor);
    standby.tell(json!({ "do": "place", "object": "jaw", "position": [7, 0, 0] }));
    await_pose(&mut outsider, "jaw", Pose::at([7.0, 0.0, 0.0]));
    outsider.await_names(&["jaw", "skull"]);
    standby.await_names(&["jaw", "skull"]);
}
