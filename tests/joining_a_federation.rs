//! The HLA bridge, with a stand-in for its shim and for the RTI.

use crate::support::bridges::{self, HLA, await_pose};
use crate::support::participant::{Participant, pose};
use crate::support::rti_server::{PHYSICAL_ENTITY, RtiServer};
use crate::support::{User, eventually, modules::prebuilt};
use madake_federate::{Kind, Message};
use madake_world::Pose;
use serde_json::json;

const EARTH_RADIUS: f64 = 6_378_137.0;

/// A user whose bridge sends no heartbeats, so that only the protocol's own requests bring a description.
fn user_of(server: &RtiServer, settings: &str) -> User {
    let user = User::new();
    user.set_up_hla(
        &prebuilt("rti"),
        &format!("rti = '{}'\nheartbeat = '1h'\n{settings}", server.address),
    );
    user
}

fn rpr_federation() -> RtiServer {
    let server = RtiServer::start();
    server.state().federation = Some("Madake".into());
    server.state().add_rpr_fom();
    server
}

/// Another program's federate, with one instance.
struct Simulator {
    client: rti::Client,
    instance: String,
}

impl Simulator {
    /// Joins, and waits until a bridge has discovered the instance.
    fn join(server: &RtiServer) -> Self {
        let mut client = rti::Client::default();
        client.call(&Message::new(Kind::Connect, &server.address, &[]));
        client.call(&Message::new(Kind::Join, "Madake", &[]));
        let instance =
            client.call(&Message::new(Kind::Register, PHYSICAL_ENTITY, &[])).remove(0).name;
        let mut simulator = Self { client, instance };
        simulator.await_callback(|callback| callback.kind == Kind::Provide);
        simulator
    }

    fn await_callback(&mut self, is_wanted: impl Fn(&Message) -> bool) -> Message {
        eventually("a callback comes", || {
            self.client.call(&Message::new(Kind::Evoke, "", &[])).into_iter().find(&is_wanted)
        })
    }

    fn update(&mut self, values: &[(&str, &[u8])], tag: &str) {
        let items = values.iter().map(|(name, value)| ((*name).into(), value.to_vec())).collect();
        self.client.call(&Message {
            kind: Kind::Update,
            name: self.instance.clone(),
            items,
            tag: tag.into(),
        });
    }
}

/// The attribute `Spatial` of an entity that is `east` metres from the origin, and moves east at `speed`.
fn spatial(east: f64, speed: f32) -> Vec<u8> {
    let mut bytes = vec![0; 60];
    bytes[0] = 2;
    bytes[8..24].copy_from_slice([EARTH_RADIUS, east].map(f64::to_be_bytes).as_flattened());
    bytes[52..56].copy_from_slice(&speed.to_be_bytes());
    bytes
}

fn east_of(session: &mut Participant, name: &str) -> f64 {
    pose(&session.object(name)).position[0]
}

#[test]
fn sessions_joined_only_by_the_rti_see_each_other_and_load_a_new_kind_of_entity() {
    for server in [rpr_federation(), RtiServer::start()] {
        bridges::share_objects_and_a_new_kind_of_entity(&[(); 3].map(|()| user_of(&server, "")));
    }
}

#[test]
fn two_bridges_of_one_session_make_no_loop_and_one_takes_over() {
    let server = rpr_federation();
    bridges::send_each_object_once(&[(); 3].map(|()| user_of(&server, "")));
}

#[test]
fn an_entity_is_dead_reckoned_and_keeps_its_state_when_an_update_is_malformed() {
    let server = rpr_federation();
    let user = user_of(&server, "");
    let (mut host, _) = user.host_with_hla("jaw", &[]);
    let mut simulator = Simulator::join(&server);
    simulator.update(&[("Spatial", &spatial(10.0, 5.0))], "another program's tag");
    host.await_live(&[&simulator.instance]);
    simulator.update(&[("Marking", b"\x01T-72\0\0\0\0\0\0\0"), ("EntityType", &[1; 8])], "");
    host.await_names(&["T-72", "jaw"]);
    host.await_live(&["T-72"]);
    eventually("it drives on", || (east_of(&mut host, "T-72") > 15.0).then_some(()));

    let tag = r#"00000000{"format":1,"bundles":7}"#;
    simulator.update(&[("Spatial", &spatial(-5.0, 0.0))], "");
    simulator.update(&[("Spatial", &spatial(f64::NAN, 0.0)), ("Marking", b"\x01")], tag);
    simulator.update(&[("Spatial", &spatial(99.0, 0.0)[..59]), ("EntityType", b"")], "");
    host.await_counter(HLA, "malformed", 5);
    host.await_words("has a malformed Spatial");
    eventually("it stands", || ((east_of(&mut host, "T-72") + 5.0).abs() < 1e-6).then_some(()));
    assert_eq!(host.counter(HLA, "joins"), 1);
    drop(simulator);
    host.await_names(&["jaw"]);
}

#[test]
fn a_late_federate_gets_our_attributes_on_request_and_is_not_kept_at_a_synchronisation_point() {
    let server = rpr_federation();
    let user = user_of(&server, "site = 258");
    let (mut host, _) = user.host_with_hla("jaw", &["--set", "hla.application=3"]);
    host.tell(json!({ "do": "place", "object": "jaw", "position": [12, 0, 0] }));
    let mut simulator = Simulator::join(&server);
    simulator.client.call(&Message::new(Kind::Subscribe, PHYSICAL_ENTITY, &[]));
    let description = eventually("the jaw is described in its place", || {
        let ours = server
            .state()
            .instances
            .iter()
            .find(|(name, (_, class))| class == PHYSICAL_ENTITY && **name != simulator.instance)?
            .0
            .clone();
        simulator.client.call(&Message::new(Kind::Evoke, "", &[]));
        simulator.client.call(&Message::new(Kind::Request, &ours, &[]));
        let update =
            simulator.await_callback(|update| update.name == ours && update.items.len() == 5);
        (update.items[4].1[16..24] == 12_f64.to_be_bytes()).then_some(update)
    });
    assert!(description.items[0].1.starts_with(&[1, 2, 0, 3]));
    assert_eq!(description.items[3].1, b"\x01jaw\0\0\0\0\0\0\0\0");
    assert!(description.tag.len() == 8 && description.tag.iter().all(u8::is_ascii_hexdigit));

    server.state().announce("ReadyToRun");
    eventually("it is achieved", || (server.state().achieved == ["ReadyToRun"]).then_some(()));
}

#[test]
fn each_failure_is_explained_while_the_session_goes_on_and_the_bridge_rejoins() {
    let server = RtiServer::start();
    server.state().is_down = true;
    let users = [(); 2].map(|()| user_of(&server, "federation = 'Drill'"));
    let (mut host, _) = users[0].host_with_hla("jaw", &[]);
    host.await_words("start the RTI, or check hla.rti");
    server.state().is_down = false;
    host.await_words("the RTI has no federation Drill");
    assert_eq!(server.state().federation, None);
    server.state().refuses_modules = true;
    server.state().federation = Some("Drill".into());
    host.await_words(
        "has no RPR FOM 2, and refuses Madake's FOM module (the stand-in's InconsistentFDD)",
    );
    server.state().refuses_modules = false;
    host.await_words("Joined the HLA federation Drill. It has no RPR FOM 2");

    server.state().add_rpr_fom();
    host.await_counter(HLA, "joins", 2);
    let (mut other, _) = users[1].host_with_hla("skull", &[]);
    other.await_names(&["jaw", "skull"]);
    host.await_names(&["jaw", "skull"]);

    server.state().is_down = true;
    host.await_words("the connection to the RTI is lost");
    host.await_names(&["jaw"]);
    other.await_names(&["skull"]);
    host.tell(json!({ "do": "place", "object": "jaw", "position": [1, 0, 0] }));
    server.state().is_down = false;
    await_pose(&mut other, "jaw", Pose::at([1.0, 0.0, 0.0]));

    other.quit();
    let joins = host.counter(HLA, "joins");
    for (nth, kind) in (1..).zip([Kind::Evoke, Kind::Update]) {
        server.state().throws_at = Some(kind);
        host.tell(json!({ "do": "place", "object": "jaw", "position": [1 + nth, 0, 0] }));
        host.await_counter(HLA, "joins", joins + nth);
    }
    host.await_words("the RTI has failed (the stand-in's RTIinternalError)");
    eventually("the jaw has one instance", || (server.state().instances.len() == 1).then_some(()));
}

#[test]
fn an_rti_that_never_answers_stops_neither_the_session_nor_leaving() {
    let server = rpr_federation();
    let user = user_of(&server, "");
    let (mut host, _) = user.host_with_hla("jaw", &[]);
    host.await_counter(HLA, "entities_out", 1);
    server.state().is_stuck = true;
    host.place("jaw", 1.0);
    host.await_place("jaw", 1.0);
    host.quit();
}

#[test]
fn a_federation_is_created_with_the_users_fom_and_destroyed_at_the_end() {
    let server = RtiServer::start();
    let user = user_of(&server, "federation = 'Drill'\nfom = ['rpr.xml']");
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    user.run(&["host", "jaw.stl", "--headless", "--with", "hla.bar"])
        .failed_saying(&["hla.fom", "rpr.xml"]);
    user.write("rpr.xml", "<name>PhysicalEntity</name>");
    let (mut host, _) = user.host_with_hla("jaw", &[]);
    host.await_words("Created and joined the HLA federation Drill\n");
    host.quit();
    eventually("it is destroyed", || server.state().federation.is_none().then_some(()));
}
