//! Repair of a core-based tree of real processes, which loses a forwarder and then its core.

use crate::support::{User, eventually, modules::prebuilt, participant::Participant};
use serde_json::{Value, json};

/// Waits until the peers form one tree, and returns the index of each peer's parent.
fn await_parents(peers: &mut [Participant]) -> Vec<Option<usize>> {
    let ids: Vec<_> = peers.iter_mut().map(|peer| peer.id()).collect();
    eventually("they form one tree", || {
        let stats: Vec<_> = peers.iter_mut().map(|peer| peer.stats()).collect();
        let number = |id: &Value| ids.iter().position(|known| known == id);
        let parents: Vec<_> = stats.iter().map(|stats| number(&stats["parent"])).collect();
        let core = number(&stats[0]["core"])?;
        let is_placed = |nth: usize| {
            stats[nth]["core"] == ids[core] && (parents[nth].is_none() == (nth == core))
        };
        (0..ids.len()).all(is_placed).then_some(parents)
    })
}

struct CounterObject {
    object: Value,
    owner: Value,
}

/// Asserts that each peer but the counter's owner receives `numbers` next, each once and in order.
/// Returns the longest latency of a message, in seconds.
fn expect_numbers(
    peers: &mut [Participant],
    count: &CounterObject,
    numbers: std::ops::Range<u64>,
) -> f64 {
    let mut longest = 0_f64;
    for peer in peers.iter_mut() {
        if peer.id() == count.owner {
            continue;
        }
        for expected in numbers.clone() {
            let line = peer.expect(json!({ "event": "object-log", "id": count.object }));
            let (number, seconds) = line["text"].as_str().unwrap().split_once(' ').unwrap();
            assert_eq!(number.parse(), Ok(expected));
            longest = longest.max(seconds.parse().unwrap());
        }
    }
    longest
}

#[test]
fn twelve_lose_no_reliable_message_with_a_forwarder_or_the_core() {
    /// How many numbers each phase of the test checks: five seconds of counting.
    const NUMBERS_PER_PHASE: u64 = 100;
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    std::fs::copy(prebuilt("counter"), user.path("counter.bar")).unwrap();
    user.succeed(&["sign", "counter.bar"]);
    let narrow = ["--set", "cbt.children=2", "--set", "cbt.depth=3"];
    let (mut host, link) = user.host(&[&["jaw.stl", "--transport", "cbt"], &narrow[..]].concat());
    host.tell(json!({ "do": "spin", "object": "jaw", "axis": [0, 1, 0], "degrees_per_second": 9 }));
    let mut peers = vec![host];
    for _ in 1..12 {
        peers.push(user.start(&[&["open", &link], &narrow[..]].concat()));
        await_parents(&mut peers);
    }

    // Run a counter on the deepest peer below each child of the core.
    let parents = await_parents(&mut peers);
    let mut ways: Vec<Vec<_>> = (0..12)
        .map(|nth| std::iter::successors(Some(nth), |child| parents[*child]).collect())
        .collect();
    ways.sort_by_key(|way| std::cmp::Reverse(way.len()));
    let [deepest, _, forwarder, core] = ways[0][..] else { panic!("not three deep: {parents:?}") };
    let other = ways.iter().find(|way| !way.contains(&forwarder)).unwrap()[0];
    let counts = [deepest, other].map(|nth| {
        let name = nth.to_string();
        let added = peers[nth].tell(json!({ "do": "add", "name": name, "module": "counter.bar" }));
        for peer in peers.iter_mut() {
            peer.await_live(&[&name]);
        }
        CounterObject { object: added["id"].clone(), owner: peers[nth].id() }
    });
    for (nth, count) in [deepest, other].into_iter().zip(&counts) {
        peers[nth].tell(json!({ "do": "grab", "object": count.object }));
    }

    let victims = [("a forwarder", peers[forwarder].id()), ("the core", peers[core].id())];
    let mut phases = (0..).map(|nth| nth * NUMBERS_PER_PHASE..(nth + 1) * NUMBERS_PER_PHASE);
    let mut listen = |peers: &mut [Participant]| {
        let numbers = phases.next().unwrap();
        counts.iter().map(|count| expect_numbers(peers, count, numbers.clone())).fold(0.0, f64::max)
    };
    println!("at first, the slowest message took {:.2} s", listen(&mut peers));
    for (what, victim) in victims {
        peers.retain_mut(|peer| peer.id() != victim);
        println!("after killing {what}, it took {:.2} s", listen(&mut peers));
        await_parents(&mut peers);
    }
}
