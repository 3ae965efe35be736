//! Parses the replies to BX (binary) and TX (text), which carry each tool's transformation.

use crate::wire::{NdiReply, parse_hex};
use madake_module::abi::RSome;
use madake_world::Pose;
use madake_world::tracker::{Fix, Sighting};

// Bits of the reply option of BX and TX.
pub(crate) const TRANSFORMATION_DATA: u16 = 0x0001;
const TOOL_AND_MARKER_DATA: u16 = 0x0002;
const STRAY_ACTIVE_MARKER: u16 = 0x0004;
pub(crate) const REPORT_OUT_OF_VOLUME: u16 = 0x0800;

/// The bits of the port status that say that a tool is wholly or partly outside the measurement
/// volume.
const PORT_OUT_OF_VOLUME: u32 = 0xC0;
/// The bit of the system status that says that a tool has been plugged in.
pub(crate) const PORT_OCCUPIED: u16 = 0x40;
/// The bit of the system status that says that a tool has been unplugged.
pub(crate) const PORT_UNOCCUPIED: u16 = 0x80;

// The values of the handle status in a BX reply.
pub(crate) const HANDLE_VALID: u8 = 1;
pub(crate) const HANDLE_MISSING: u8 = 2;
pub(crate) const HANDLE_DISABLED: u8 = 4;

/// The fixed-point fields of a transformation in a TX reply: q0, qx, qy, qz, x, y, z and the RMS
/// error. Each has its width in characters and its divisor.
pub(crate) const TX_FIELDS: [(usize, f64); 8] =
    [(6, 1e4), (6, 1e4), (6, 1e4), (6, 1e4), (7, 1e2), (7, 1e2), (7, 1e2), (6, 1e4)];

/// The number by which the device identifies a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PortHandle(pub(crate) u8);

impl std::fmt::Display for PortHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:02X}", self.0)
    }
}

/// What one reply says about one tool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ToolRecord {
    pub(crate) handle: PortHandle,
    /// The device's frame number. None for a disabled tool, and for a tool that the driver itself
    /// reports as missing.
    pub(crate) frame: Option<u32>,
    /// The tool's status and pose, in the tracker's own axes.
    pub(crate) sighting: Sighting,
}

#[derive(Debug)]
pub(crate) struct TrackingReply {
    pub(crate) records: Vec<ToolRecord>,
    pub(crate) system_status: u16,
}

impl ToolRecord {
    pub(crate) fn disabled(handle: PortHandle) -> Self {
        Self { handle, frame: None, sighting: Sighting::Disabled }
    }

    /// Turns a valid pose into [`Sighting::OutOfVolume`], which is the one state that `tracker/1`
    /// has for a pose of doubtful accuracy, whatever the reason.
    pub(crate) fn mark_inaccurate(&mut self) {
        if let Sighting::Valid(fix) = self.sighting {
            self.sighting = Sighting::OutOfVolume(fix);
        }
    }

    fn new(handle: PortHandle, numbers: Option<[f64; 8]>, [status, frame]: [u32; 2]) -> Self {
        let sighting = match numbers.and_then(to_fix) {
            None => Sighting::Missing,
            Some(fix) if status & PORT_OUT_OF_VOLUME != 0 => Sighting::OutOfVolume(fix),
            Some(fix) => Sighting::Valid(fix),
        };
        Self { handle, frame: Some(frame), sighting }
    }
}

/// Converts a transformation from millimetres to metres. None if its numbers are no valid pose,
/// whatever status the device gave.
fn to_fix([w, x, y, z, position @ .., error]: [f64; 8]) -> Option<Fix> {
    let length = w.hypot(x).hypot(y).hypot(z);
    let position = position.map(|millimetres| millimetres / 1e3);
    let rotation = [x, y, z, w].map(|component| component / length);
    let is_plausible = (length - 1.0).abs() < 0.01 && error.is_finite();
    Some(Fix { pose: Pose { position, rotation }, error: RSome(error / 1e3) })
        .filter(|fix| is_plausible && fix.pose.is_valid())
}

impl TrackingReply {
    /// Parses a reply to BX or TX that was requested with the reply options `options`. Data about
    /// single markers is skipped.
    pub(crate) fn parse(reply: &NdiReply, options: u16) -> Option<Self> {
        match reply {
            NdiReply::Binary(body) => parse_bx(body, options),
            NdiReply::Text(text) => parse_tx(text, options),
            _ => None,
        }
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// Takes `N` little-endian 32-bit words from the front of `bytes`.
fn take_words<const N: usize>(bytes: &mut &[u8]) -> Option<[u32; N]> {
    let (words, _) = bytes.split_off(..4 * N)?.as_chunks();
    Some(std::array::from_fn(|nth| u32::from_le_bytes(words[nth])))
}

fn parse_bx(body: &[u8], options: u16) -> Option<TrackingReply> {
    let (mut rest, system_status) = body.split_last_chunk()?;
    let [count] = take(&mut rest)?;
    let mut records = Vec::new();
    for _ in 0..count {
        let [handle, handle_status] = take(&mut rest)?;
        let handle = PortHandle(handle);
        match handle_status {
            HANDLE_DISABLED => {
                records.push(ToolRecord::disabled(handle));
                continue;
            }
            HANDLE_VALID | HANDLE_MISSING if options & TRANSFORMATION_DATA == 0 => {}
            HANDLE_VALID => {
                let numbers = take_words(&mut rest)?.map(|bits| f32::from_bits(bits).into());
                records.push(ToolRecord::new(handle, Some(numbers), take_words(&mut rest)?));
            }
            HANDLE_MISSING => records.push(ToolRecord::new(handle, None, take_words(&mut rest)?)),
            _ => return None,
        }
        if options & TOOL_AND_MARKER_DATA != 0 {
            take::<11>(&mut rest)?;
        }
        if options & STRAY_ACTIVE_MARKER != 0 && take::<1>(&mut rest)?[0] & 1 != 0 {
            take_words::<3>(&mut rest)?;
        }
    }
    Some(TrackingReply { records, system_status: u16::from_le_bytes(*system_status) })
}

fn parse_tx(text: &str, options: u16) -> Option<TrackingReply> {
    let (count, rest) = text.split_at_checked(2)?;
    let mut lines = Vec::from_iter(rest.split('\n'));
    let last = lines.pop().filter(|_| parse_hex(count) == Some(lines.len()))?;
    let system_status = parse_hex(last.get(last.len().checked_sub(4)?..)?)?;
    let records =
        lines.into_iter().filter(|_| options & TRANSFORMATION_DATA != 0).map(parse_tx_line);
    Some(TrackingReply { records: records.collect::<Option<_>>()?, system_status })
}

fn parse_tx_line(line: &str) -> Option<ToolRecord> {
    let (handle, mut rest) = line.split_at_checked(2)?;
    let handle = PortHandle(parse_hex(handle)?);
    if rest.starts_with("DISABLED") || rest.starts_with("UNOCCUPIED") {
        return Some(ToolRecord::disabled(handle));
    }
    let is_missing = rest.starts_with("MISSING");
    let mut field = |width| {
        let (taken, after) = rest.split_at_checked(width)?;
        rest = after;
        Some(taken)
    };
    let numbers = if is_missing {
        field("MISSING".len())?;
        None
    } else {
        let values = TX_FIELDS
            .map(|(width, unit)| Some(f64::from(field(width)?.parse::<i32>().ok()?) / unit));
        Some(values.into_iter().collect::<Option<Vec<_>>>()?.try_into().ok()?)
    };
    Some(ToolRecord::new(handle, numbers, [parse_hex(field(8)?)?, parse_hex(field(8)?)?]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sightings(text: &str) -> Option<Vec<String>> {
        let report = parse_tx(text, TRANSFORMATION_DATA)?;
        Some(report.records.iter().map(|record| record.sighting.to_string()).collect())
    }

    #[test]
    fn the_four_states_stay_apart_and_a_zero_rotation_is_no_pose() {
        let pose = |q0| format!("{q0}+00000+00000+00000+000100+000200-150000+01000");
        let sound = pose("+10000");
        let zero = pose("+00000");
        let text = format!(
            "0501{sound}0000003100000001\n02{sound}000000B100000001\n03MISSING0000003100000001\n\
             04DISABLED\n05{zero}0000003100000001\n0000"
        );
        assert_eq!(
            sightings(&text).unwrap(),
            ["valid", "out-of-volume", "missing", "disabled", "missing"]
        );
        assert!((0..text.len()).all(|end| sightings(&text[..end]).is_none()));
    }
}
