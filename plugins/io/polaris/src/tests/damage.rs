//! Fuzzes the driver's parsers with damaged replies, and the emulator with damaged commands.

use crate::alerts::Alerts;
use crate::client::NdiClient;
use crate::driver::frame_interval;
use crate::emulator::device::{EmulatedDevice, Visibility};
use crate::emulator::motions::{DefaultMotion, ToolMotions};
use crate::line::{Baud, DeviceLine, Serial};
use crate::port_handles::PortHandles;
use crate::report::{PortHandle, TRANSFORMATION_DATA, TrackingReply};
use crate::rom::ToolDefinition;
use crate::wire::{NdiReply, encode_binary, encode_text};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// The reply options for transformations, tool and marker data, and the stray active marker.
const ALL_REPLY_OPTIONS: u16 = 0x0007;

fn device(wired: u8) -> EmulatedDevice {
    EmulatedDevice::new(
        ToolMotions::new(DefaultMotion::Wander, 0.0),
        Some(wired),
        frame_interval(None),
    )
}

/// Sends `command`, and asserts that the answer is exactly one intact reply, whatever the command
/// was.
fn ask(device: &mut EmulatedDevice, command: &[u8], uptime: Duration) -> NdiReply {
    let mut answer = device.answer(command, uptime);
    let reply = NdiReply::take(&mut answer).unwrap();
    assert!(reply != NdiReply::Corrupt && answer.is_empty());
    reply
}

/// The replies to BX and TX of a device with this uptime, which has one tool in each state.
fn polls(uptime: Duration) -> [NdiReply; 2] {
    let mut device = device(4);
    let visibilities = [Visibility::Hidden, Visibility::OutOfVolume, Visibility::Disabled];
    device.visibilities.extend((2..=4).map(PortHandle).zip(visibilities));
    let tools = (1..=4).flat_map(|handle| [format!("PINIT 0{handle}"), format!("PENA 0{handle}D")]);
    for command in ["INIT", "PHSR"].map(String::from).into_iter().chain(tools) {
        ask(&mut device, command.as_bytes(), uptime);
    }
    ask(&mut device, b"TSTART", uptime);
    ["BX 0801", "TX 0801"].map(|command| ask(&mut device, command.as_bytes(), uptime))
}

#[test]
fn the_emulators_frame_counter_wraps() {
    for reply in polls(frame_interval(None).mul_f64(2_f64.powi(32) + 0.5)) {
        assert_eq!(
            TrackingReply::parse(&reply, TRANSFORMATION_DATA).unwrap().records[0].frame,
            Some(1)
        );
    }
}

#[test]
fn a_damaged_reply_gives_only_valid_poses() {
    let [NdiReply::Binary(body), NdiReply::Text(text)] = polls(Duration::ZERO) else { panic!() };
    madake_fuzz::bytes(&[encode_binary(&body), body, text.into_bytes()], 3000, |bytes| {
        let mut has_report = false;
        // Try the bytes unchanged, and framed with a valid CRC as a binary and as a text reply.
        for mut input in
            [bytes.to_vec(), encode_binary(bytes), encode_text(&String::from_utf8_lossy(bytes))]
        {
            let Some(reply) = NdiReply::take(&mut input) else { continue };
            for report in [TRANSFORMATION_DATA, ALL_REPLY_OPTIONS]
                .into_iter()
                .filter_map(|options| TrackingReply::parse(&reply, options))
            {
                for fix in report.records.iter().filter_map(|record| record.sighting.fix()) {
                    let length: f64 =
                        fix.pose.rotation.iter().map(|component| component * component).sum();
                    assert!(fix.pose.is_valid() && (length - 1.0).abs() < 1e-9);
                    assert!(fix.error.unwrap().is_finite());
                }
                has_report = true;
            }
        }
        has_report
    });
}

#[test]
fn the_emulator_answers_each_damaged_command_with_one_readable_reply() {
    let script = format!(
        "COMM:50000\rINIT:\rPHRQ:*********1****\rPVWR:010000{:0128}\rPHSR:02\rPINIT:01\rPENA:01D\r\
         PINIT 02\rPENA 02D\rPHINF:020001\rTSTART:\rBX:0801\rTX:0001\rTSTOP:\rPDIS:01\rPHF:01\rRESET 0",
        0
    );
    madake_fuzz::text(&[script], 1000, |script| {
        let mut device = device(1);
        let mut is_accepted = true;
        for line in script.split('\r').take(40) {
            let mut command = if line.contains(':') { encode_text(line) } else { line.into() };
            command.pop_if(|last| *last == b'\r');
            match ask(&mut device, &command, Duration::ZERO) {
                NdiReply::Error(_) => is_accepted = false,
                reply if line.starts_with("BX:") || line.starts_with("TX:") => {
                    assert!(TrackingReply::parse(&reply, TRANSFORMATION_DATA).is_some());
                }
                _ => {}
            }
        }
        is_accepted
    });
}

/// A line whose device gives prepared replies, whatever the commands are, and then hangs up.
#[derive(Clone, Default)]
struct ScriptedLine(Rc<RefCell<VecDeque<u8>>>);

impl ScriptedLine {
    /// Prepares the replies, which `script` separates by carriage returns.
    fn prepare(&self, script: &str) {
        self.0.replace(script.split('\r').take(60).flat_map(encode_text).collect());
    }
}

impl Read for ScriptedLine {
    /// Reads no further than the end of a reply, so that the client keeps none for the next script.
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let mut replies = self.0.borrow_mut();
        let end = replies.iter().take(bytes.len()).position(|byte| *byte == b'\r');
        let length = end.map_or(bytes.len(), |end| end + 1);
        replies.read(&mut bytes[..length])
    }
}

impl Write for ScriptedLine {
    fn write(&mut self, command: &[u8]) -> io::Result<usize> {
        Ok(command.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl DeviceLine for ScriptedLine {
    fn serial(&mut self) -> Option<&mut dyn Serial> {
        None
    }
}

#[test]
fn damaged_replies_to_the_set_up_give_an_error_or_named_tools() {
    let freeing = "0103000\rOKAY\r00\r00\r00\r";
    let loading = format!("01\r{}", "OKAY\r".repeat(16));
    let initialising = "020100102001\rOKAY\r0102001\rWARNING02\r00\r";
    let enabling = "020101102011\rOKAY\r02000000Madake      001E000000131\rERROR13\r";
    let alerts = "Info.Status.Alerts=0\rInfo.Status.New Alerts=0\rInfo.Status.Alerts=0x200000";
    let script = format!("{freeing}{loading}{initialising}{enabling}{alerts}");

    let roms = [ToolDefinition { name: "probe".into(), bytes: [0; 1024] }];
    let is_stopped = AtomicBool::new(false);
    let line = ScriptedLine::default();
    line.prepare("OKAY");
    let mut client =
        NdiClient::initialise(Box::new(line.clone()), Baud::DEFAULT, &is_stopped).unwrap();
    madake_fuzz::text(&[script], 500, |script| {
        line.prepare(script);
        let Ok(ports) = PortHandles::load(&mut client, &roms) else { return false };
        assert!(ports.names.values().all(|name| !name.is_empty()));
        Alerts::default().refresh(&mut client).is_ok()
    });
}
