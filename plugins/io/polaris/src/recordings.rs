//! Tests the parsers against recordings of real Polaris units, and against ndicapi, the usual
//! client library.

use crate::report::TrackingReply;
use crate::wire::{NdiReply, decode_text, encode_text, parse_hex};
use serde_json::Value;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

const FILES: [&str; 3] = [
    "polaris_stream_03_31_2005_1.txt",
    "polaris_stream_08_31_2005_NDICommandInterpreter.txt",
    "polaris_stream_11_04_2005.txt",
];

/// A recorded command without its CRC, and the bytes of its reply. The command is empty for an
/// unsolicited RESET.
type RecordedExchange = (String, Vec<u8>);

fn unescape(text: &str) -> Vec<u8> {
    let text = text.replace(r"\\", r"\x5C");
    let mut pieces = text.split(r"\x");
    let first = pieces.next().unwrap().bytes();
    first
        .chain(
            pieces.flat_map(|piece| parse_hex(&piece[..2]).into_iter().chain(piece[2..].bytes())),
        )
        .collect()
}

fn exchanges(file: &str) -> Vec<RecordedExchange> {
    let folder = std::env::var("MADAKE_TEST_DATA").expect("set MADAKE_TEST_DATA");
    let log = std::fs::read_to_string(Path::new(&folder).join("polaris").join(file)).unwrap();
    let entries: Vec<(bool, Vec<u8>)> = if log.starts_with("recv:") {
        let log = log.replace("\nsent:", "\r\0sent:").replace("\nrecv:", "\r\0recv:");
        log.split('\0')
            .map(|entry| (entry.starts_with("sent"), entry.split_once("= ").unwrap().1.into()))
            .collect()
    } else {
        let entries = log.lines().filter_map(|line| line.split_once("] "));
        entries.map(|(head, bytes)| (head.contains("command["), unescape(bytes))).collect()
    };
    let mut all = Vec::<RecordedExchange>::new();
    for (is_command, bytes) in entries
        .into_iter()
        .filter(|(is_command, bytes)| !is_command || !bytes.trim_ascii().is_empty())
    {
        match is_command {
            true => all
                .push((decode_text(bytes.trim_ascii_end()).expect("its CRC is right"), Vec::new())),
            false if bytes == encode_text("RESET") => all.push((String::new(), bytes)),
            false => all.last_mut().unwrap().1.extend(bytes),
        }
    }
    all
}

fn report((command, bytes): &RecordedExchange) -> Option<TrackingReply> {
    let options = command.strip_prefix("BX:").or(command.strip_prefix("TX:"))?;
    let reply = NdiReply::take(&mut bytes.clone()).unwrap();
    Some(
        TrackingReply::parse(&reply, parse_hex(options).unwrap())
            .unwrap_or_else(|| panic!("{reply:?}")),
    )
}

#[test]
#[ignore = "needs MADAKE_TEST_DATA"]
fn every_recorded_reply_parses() {
    let all = FILES.map(exchanges).concat();
    let mut replies = Vec::new();
    for (command, mut bytes) in all.clone() {
        replies.extend(std::iter::from_fn(|| NdiReply::take(&mut bytes)));
        assert!(bytes.is_empty() && !replies.ends_with(&[NdiReply::Corrupt]), "{command}");
    }
    let binary = replies.iter().filter(|reply| matches!(reply, NdiReply::Binary(_))).count();
    let reports = all.iter().filter_map(report).count();
    println!("{} replies, {binary} of them binary; {reports} reports", replies.len());
    assert_eq!((binary, reports), (151, 1313));
}

#[test]
#[ignore = "needs root, MADAKE_TEST_DATA and MADAKE_TEST_PYTHON"]
fn recorded_poses_are_those_that_ndicapi_decodes() {
    let mut polls = FILES.map(exchanges).concat();
    polls.retain(|poll| report(poll).is_some_and(|report| !report.records.is_empty()));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../tests/clients/ndicapi_decode.py");
    let mut oracle = Command::new("unshare")
        .args([
            "--net",
            "sh",
            "-ec",
            r#"ip link set lo up; exec "$MADAKE_TEST_PYTHON" "$0""#,
            script,
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = polls.iter().map(|(command, bytes)| format!("{command} {}\n", hex::encode(bytes)));
    oracle.stdin.take().unwrap().write_all(String::from_iter(lines).as_bytes()).unwrap();
    let decoded: Vec<Value> =
        serde_json::from_slice(&oracle.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(decoded.len(), polls.len());

    let mut poses = 0;
    let mut worst = 0.0_f64;
    for (poll, theirs) in polls.iter().zip(decoded) {
        for record in report(poll).unwrap().records {
            let theirs = &theirs[record.handle.0.to_string()];
            assert_eq!(theirs["frame"], record.frame.unwrap(), "{poll:?}");
            assert_eq!(theirs["status"], record.sighting.to_string(), "{poll:?}");
            let Some(fix) = record.sighting.fix() else { continue };
            let theirs: [f64; 8] = serde_json::from_value(theirs["numbers"].clone()).unwrap();
            let length =
                theirs[..4].iter().map(|component| component * component).sum::<f64>().sqrt();
            let [i, j, k, w] = fix.pose.rotation.map(|component| component * length);
            let [x, y, z] = fix.pose.position.map(|metres| metres * 1e3);
            let ours = [w, i, j, k, x, y, z, fix.error.unwrap() * 1e3];
            worst = ours.iter().zip(theirs).map(|(a, b)| (a - b).abs()).fold(worst, f64::max);
            poses += 1;
        }
    }
    println!("{poses} poses differ by at most {worst:.1e}");
    assert!(poses > 500 && worst < 1e-9);
}
