//! Encodes the emulator's replies to BX and TX, which [`crate::report`] parses.

use crate::report::{HANDLE_DISABLED, HANDLE_MISSING, HANDLE_VALID, TX_FIELDS, ToolRecord};
use crate::wire::{encode_binary, encode_text};
use madake_world::tracker::{Fix, Sighting};

// Bits of the port status.
pub(super) const OCCUPIED: u32 = 0x01;
pub(super) const INITIALISED: u32 = 0x10;
pub(super) const ENABLED: u32 = 0x20;
const OUT_OF_VOLUME: u32 = 0x40;

/// The numbers of a transformation in the order of a reply: q0, qx, qy, qz, then x, y, z and the
/// RMS error in millimetres.
fn transform_fields(fix: Fix) -> [f64; 8] {
    let [x, y, z] = fix.pose.position.map(|metres| metres * 1e3);
    let [i, j, k, w] = fix.pose.rotation;
    [w, i, j, k, x, y, z, fix.error.unwrap_or_default() * 1e3]
}

fn port_status(record: &ToolRecord) -> u32 {
    OCCUPIED
        | INITIALISED
        | ENABLED
        | if let Sighting::OutOfVolume(_) = record.sighting { OUT_OF_VOLUME } else { 0 }
}

pub(super) fn encode_bx(records: &[ToolRecord], system_status: u16) -> Vec<u8> {
    let mut body = vec![records.len() as u8];
    for record in records {
        let fix = record.sighting.fix();
        let handle_status = match (fix, record.frame) {
            (Some(_), _) => HANDLE_VALID,
            (None, Some(_)) => HANDLE_MISSING,
            (None, None) => HANDLE_DISABLED,
        };
        body.extend([record.handle.0, handle_status]);
        if let Some(fix) = fix {
            for field in transform_fields(fix) {
                body.extend((field as f32).to_le_bytes());
            }
        }
        if let Some(frame) = record.frame {
            body.extend(port_status(record).to_le_bytes());
            body.extend(frame.to_le_bytes());
        }
    }
    body.extend(system_status.to_le_bytes());
    encode_binary(&body)
}

pub(super) fn encode_tx(records: &[ToolRecord], system_status: u16) -> Vec<u8> {
    let field = |(value, (width, unit)): (f64, (usize, f64))| {
        let limit = 10_f64.powi(width as i32 - 1) - 1.0;
        format!("{:+0width$.0}", (value * unit).clamp(-limit, limit))
    };
    let line = |record: &ToolRecord| {
        let Some(frame) = record.frame else { return format!("{}DISABLED\n", record.handle) };
        let pose = record
            .sighting
            .fix()
            .map(|fix| transform_fields(fix).into_iter().zip(TX_FIELDS).map(field).collect());
        format!(
            "{}{}{:08X}{frame:08X}\n",
            record.handle,
            pose.unwrap_or("MISSING".to_owned()),
            port_status(record)
        )
    };
    encode_text(&format!(
        "{:02X}{}{system_status:04X}",
        records.len(),
        String::from_iter(records.iter().map(line))
    ))
}
