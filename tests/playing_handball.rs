//! The handball example, played by bots and people who download its untrusted module by URL.

use crate::support::participant::{Participant, pose};
use crate::support::{User, eventually, screen::Screen};
use serde_json::json;

const BALL: u32 = 1;
const OWN_HAND: u32 = 2;
const APPROVE_UNTRUSTED: [&str; 2] = ["--untrusted", "once"];

fn sees_it_blue(player: &mut Participant) -> bool {
    let colour = &player.part("handball", BALL)["colour"];
    colour[2].as_f64().unwrap() > 2.0 * colour[0].as_f64().unwrap()
}

/// The sum of the numbers that follow each occurrence of `word` in `result`.
fn total(result: &str, word: &str) -> u32 {
    let number = |rest: &str| rest.split([' ', ';']).next().unwrap().parse::<u32>().unwrap();
    result.split(word).skip(1).map(number).sum()
}

#[test]
fn four_bots_finish_on_a_bad_network_though_the_owner_is_killed() {
    let users = [(); 4].map(|()| User::new());
    users[0].write_session_of("handball", "players = 4, speed = 8");
    let options = |name| {
        let bot = ["--name", name, "--set", "example/handball.bot=true"];
        [&bot[..], &APPROVE_UNTRUSTED, &["--impair", "delay=150ms,loss=10%"]].concat()
    };
    let (host, link) = users[0].host(&[&["handball"], &options("A")[..]].concat());
    let mut bots = vec![host];
    for (user, name) in users[1..].iter().zip(["B", "C", "D"]) {
        bots.push(user.start(&[&["open", &link], &options(name)[..]].concat()));
    }
    for bot in bots.iter_mut() {
        bot.await_live(&["handball"]);
    }

    let first = eventually("it begins", || bots.iter_mut().position(sees_it_blue));
    let owner = eventually("it is passed on", || {
        bots.iter_mut().position(sees_it_blue).filter(|owner| *owner != first)
    });
    bots.remove(owner);

    let end = || json!({ "event": "object-log" });
    while !bots[0].has_seen(end()) {
        let place = bots[0].part("handball", BALL)["position"].clone();
        eventually("the ball moves", || {
            (bots[0].part("handball", BALL)["position"] != place || bots[0].has_seen(end()))
                .then_some(())
        });
    }
    let results = Vec::from_iter(bots.iter_mut().map(|bot| bot.expect(end())["text"].clone()));
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
    let result = results[0].as_str().unwrap();
    assert!(result.starts_with("game over") && result.contains(" 0 of "), "{result}");
    assert!((1..=64 - total(result, "with ")).contains(&total(result, "scored ")), "{result}");
}

#[test]
fn in_the_simulator_the_ball_is_never_stuck_or_doubled() {
    // A ball rests for a second before it is served, and a dead owner times out after a second and
    // a half.
    for (faults, games) in [("delay=150ms,loss=10%", "2"), ("delay=2s", "1")] {
        let report = User::new()
            .simulate(&["handball", "--games", games, "--speed", "6", "--impair", faults]);
        assert_eq!((&report["failures"], &report["doubled"]), (&json!([]), &json!(0.0)));
        assert!(report["longest_wait"].as_f64().unwrap() < 5.0, "{report}");
    }
}

#[test]
fn players_come_and_go_and_a_watcher_is_not_waited_for() {
    let user = User::new();
    user.write_session_of("handball", "speed = 4");
    let (mut watcher, link) = user.host(&[&["handball"], &APPROVE_UNTRUSTED[..]].concat());
    for name in ["First", "Second"] {
        let guest = User::new();
        let mut player =
            guest.start(&[&["open", &link, "--name", name], &APPROVE_UNTRUSTED[..]].concat());
        player.await_live(&["handball"]);
        player.await_text("handball", "Drag here to play");
        player.tell(json!({ "do": "place", "object": "handball", "position": [0, 0, 0.8] }));
        watcher.await_text("handball", name);
        eventually("it is their turn", || sees_it_blue(&mut player).then_some(()));
        player.quit();
        eventually("they are struck off", || {
            watcher.parts("handball").iter().all(|part| part["text"] != name).then_some(())
        });
    }
}

#[test]
#[ignore = "needs a Vulkan driver, Xvfb and xdotool"]
fn the_mouse_moves_a_hand_and_not_the_court() {
    let user = User::new();
    let screen = Screen::start();
    let mut demo = screen.show(&user, &["demo", "handball", "--bots", "0", "--size", "400x300"]);
    demo.await_live(&["handball"]);
    // A drag through an empty window would turn the view away.
    eventually("the court is drawn", || {
        (demo.tell(json!({ "do": "view" }))["triangles"].as_u64()? > 0).then_some(())
    });
    let rest = pose(&demo.part("handball", OWN_HAND)).position;
    let [_, y, z] = eventually("the hand has risen", || {
        screen
            .xdotool("mousemove 200 150 mousedown 1 mousemove 200 120 mousemove 200 100 mouseup 1");
        Some(pose(&demo.part("handball", OWN_HAND)).position).filter(|position| position[1] > 0.0)
    });
    assert!(y > rest[1] && (z - rest[2]).abs() < 1e-6);
    assert_eq!(pose(&demo.object("handball")), Default::default());
}
