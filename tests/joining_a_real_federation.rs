//! The HLA bridge with its C++ shim, against OpenRTI. `RTI_HOME` is where that is installed, and `RPR_FOM` is
//! the XML file of RPR FOM 2. CI has neither, so these are run by hand.

use crate::support::bridges::{self, HLA};
use crate::support::participant::{Participant, pose};
use crate::support::systems::{Daemon, Lan};
use crate::support::{FinishedCommand, REPOSITORY, User, build_alone, eventually};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const ADDRESS: &str = "127.0.0.1:14321";
/// At this origin, east is geocentric -X, up is Y, and south is -Z.
const ORIGIN: &str = "0,90,100";
const ORIGIN_RADIUS: f64 = 6_378_237.0;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("set {name}"))
}

/// A user in the namespace of the RTI, with the bridge that `madake pack` makes.
fn user_on(lan: &Lan, settings: &str) -> User {
    static BUNDLE: LazyLock<PathBuf> = LazyLock::new(|| {
        let _building = build_alone();
        let bundle = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hla.bar");
        User::new().succeed(&[
            "pack",
            &format!("{REPOSITORY}/plugins/io/hla"),
            "-o",
            bundle.to_str().unwrap(),
        ]);
        bundle
    });
    let user = lan.user(0);
    user.set_up_hla(&BUNDLE, &format!("rti = 'rti://{ADDRESS}'\norigin = '{ORIGIN}'\n{settings}"));
    user
}

fn start_rti(operator: &User) -> Daemon {
    let node = Daemon::start(
        &mut operator.program(&format!("{}/bin/rtinode", variable("RTI_HOME")), &["-i", ADDRESS]),
    );
    eventually("the RTI listens", || operator.shell("ss -ltn").contains(ADDRESS).then_some(()));
    node
}

fn with_rpr_fom() -> String {
    format!("federation = 'Drill'\nfom = '{}'", variable("RPR_FOM"))
}

#[test]
#[ignore = "needs root, RTI_HOME and RPR_FOM"]
fn sessions_joined_only_by_the_rti_see_each_other_and_load_a_new_kind_of_entity() {
    for settings in [with_rpr_fom(), String::new()] {
        let lan = Lan::of(1, "hla-new");
        let users = [(); 3].map(|()| user_on(&lan, &settings));
        let _rti = start_rti(&users[0]);
        bridges::share_objects_and_a_new_kind_of_entity(&users);
    }
}

#[test]
#[ignore = "needs root, RTI_HOME and RPR_FOM"]
fn two_bridges_of_one_session_make_no_loop_and_one_takes_over() {
    let lan = Lan::of(1, "hla-two");
    let users = [(); 3].map(|()| user_on(&lan, &with_rpr_fom()));
    let _rti = start_rti(&users[0]);
    bridges::send_each_object_once(&users);
}

/// Starts the C++ federate, whose aircraft has this geocentric location and velocity.
fn start_federate(user: &User, fom: &str, numbers: [f64; 6]) -> Participant {
    let home = variable("RTI_HOME");
    let compile = format!(
        "-w -std=c++14 {REPOSITORY}/tests/clients/rpr_federate.cpp -o federate -I{home}/include/rti1516e \
         -L{home}/lib -Wl,-rpath,{home}/lib,--no-as-needed -lrti1516e -lfedtime1516e"
    );
    FinishedCommand::of(&mut user.program("g++", &Vec::from_iter(compile.split(' ')))).success();
    let mut command = user.program("./federate", &[&format!("rti://{ADDRESS}"), fom]);
    let mut federate = Participant::piped(command.args(numbers.map(|number| number.to_string())));
    federate.expect(json!({ "event": "joined" }));
    federate
}

fn distance(reported: &Value, wanted: [f64; 3]) -> f64 {
    (0..3).map(|axis| (reported[axis].as_f64().unwrap() - wanted[axis]).powi(2)).sum::<f64>().sqrt()
}

#[test]
#[ignore = "needs root, RTI_HOME, RPR_FOM and g++"]
fn a_federate_in_cpp_reads_our_positions_and_we_read_its() {
    let lan = Lan::of(1, "hla-cpp");
    let user = user_on(&lan, "federation = 'Drill'");
    let _rti = start_rti(&user);
    let (mut host, _) = user.host_with_hla("jaw", &[]);
    host.await_words("the RTI has no federation Drill");
    let mut federate = start_federate(
        &user,
        &variable("RPR_FOM"),
        [-1234.567, ORIGIN_RADIUS + 89.012, 345.678, 0.0, 0.0, 2.0],
    );

    host.await_live(&["Eagle 1"]);
    let [east, up, south] = pose(&host.object("Eagle 1")).position;
    let ours = (east - 1234.567).hypot(up - 89.012);
    assert!(ours < 0.01 && south <= -345.678);
    eventually("it flies north", || {
        (pose(&host.object("Eagle 1")).position[2] < south - 2.0).then_some(())
    });

    federate.expect(json!({ "marking": "jaw" }));
    host.tell(json!({ "do": "place", "object": "jaw", "position": [120.125, 30.5, -2500.75] }));
    let theirs = eventually("it reads the position", || {
        let update = federate.expect(json!({ "algorithm": 1 }));
        Some(distance(&update["location"], [-120.125, ORIGIN_RADIUS + 30.5, 2500.75]))
            .filter(|error| *error < 0.01)
    });
    println!("we read it to {ours:.1e} m, and it reads us to {theirs:.1e} m");
    host.tell(json!({ "do": "slide", "object": "jaw", "velocity": [3, 0, 0] }));
    assert!(
        distance(&federate.expect(json!({ "algorithm": 4 }))["velocity"], [-3.0, 0.0, 0.0]) < 1e-5
    );
    federate.kill();
    host.await_names(&["jaw"]);
}

#[test]
#[ignore = "needs root and RTI_HOME"]
fn a_missing_rti_a_lost_one_and_another_fom_are_explained_and_survived() {
    let lan = Lan::of(1, "hla-bad");
    let users = [(); 2].map(|()| user_on(&lan, "federation = 'Drill'\nfom = 'other.xml'"));
    for user in &users {
        user.write("other.xml", "not XML");
    }
    let (mut host, _) = users[0].host_with_hla("jaw", &[]);
    host.await_words("start the RTI, or check hla.rti");
    let rti = start_rti(&users[0]);
    host.await_words("cannot create the federation Drill");
    for user in &users {
        user.write("other.xml", include_str!("../plugins/io/federate/fom/madake-switches.xml"));
    }
    host.await_words("It has no RPR FOM 2");
    let (mut other, _) = users[1].host_with_hla("skull", &[]);
    host.await_names(&["jaw", "skull"]);

    drop(rti);
    host.await_counter(HLA, "joined", 0);
    host.await_names(&["jaw"]);
    let _rti = start_rti(&users[0]);
    host.await_names(&["jaw", "skull"]);
    other.await_names(&["jaw", "skull"]);
    println!("{}", host.said());
    host.quit();
}
