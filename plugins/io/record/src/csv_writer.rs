//! The CSV file, and the thread that writes it.

use madake_files::{FileError, FileKind, keep_under_numbered_name, open_private_file};
use madake_module::{Result, Time};
use madake_world::{Motion, scene::PieceId};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::{thread::JoinHandle, time::Duration};

const HEADER: &str = "time,id,name,part,x,y,z,qx,qy,qz,qw,scale,vx,vy,vz,wx,wy,wz\n";
const RECORDING: FileKind = FileKind {
    name: "recording",
    matches: |path| FileKind::starts_with(path, HEADER.trim_end().as_bytes()),
};
/// Some seconds' worth.
const MAX_UNWRITTEN_BATCHES: usize = 256;

/// Rows of one instant.
pub(crate) struct RowBatch {
    pub(crate) now: Time,
    pub(crate) unix: Duration,
    pub(crate) pieces: Vec<(PieceId, Arc<str>, Motion)>,
}

pub(crate) struct CsvWriter {
    path: String,
    writer: Option<(mpsc::SyncSender<RowBatch>, JoinHandle<csv::Result<()>>)>,
    has_overflowed: bool,
}

impl CsvWriter {
    /// An earlier recording at `path` is kept under another name, which is also returned.
    pub(crate) fn create(path: String) -> Result<(Self, Option<PathBuf>)> {
        let (file, earlier) =
            open(Path::new(&path)).map_err(|why| format!("--record cannot be used: {why}"))?;
        let (batches, unwritten) = mpsc::sync_channel(MAX_UNWRITTEN_BATCHES);
        let thread = std::thread::Builder::new().spawn(move || write_batches(file, &unwritten))?;
        Ok((Self { path, writer: Some((batches, thread)), has_overflowed: false }, earlier))
    }

    /// Never waits. Returns what the user should be told, each thing once.
    pub(crate) fn append(&mut self, batch: RowBatch) -> Option<String> {
        let (batches, _) = self.writer.as_ref().filter(|_| !batch.pieces.is_empty())?;
        match batches.try_send(batch).err()? {
            mpsc::TrySendError::Disconnected(_) => self.close(),
            mpsc::TrySendError::Full(_) => (!std::mem::replace(&mut self.has_overflowed, true))
                .then(|| format!("{} is written too slowly, and will lack rows; use a faster disk, or --set record.rate=10", self.path)),
        }
    }

    /// Waits until all is written. Returns what the user should be told.
    pub(crate) fn close(&mut self) -> Option<String> {
        let (batches, thread) = self.writer.take()?;
        drop(batches);
        Some(format!(
            "the recording in {} has ended early: {}",
            self.path,
            thread.join().ok()?.err()?
        ))
    }
}

fn open(path: &Path) -> Result<(File, Option<PathBuf>), FileError> {
    RECORDING.check(path)?;
    let earlier = keep_under_numbered_name(path)?;
    let mut file = open_private_file(path)?;
    file.write_all(HEADER.as_bytes()).map_err(FileError::of("write", path))?;
    Ok((file, earlier))
}

fn write_batches(file: File, batches: &mpsc::Receiver<RowBatch>) -> csv::Result<()> {
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(file);
    for RowBatch { now, unix, pieces } in batches {
        let time = format!("{}.{:06}", unix.as_secs(), unix.subsec_micros());
        for (id, name, motion) in pieces {
            let (pose, rates) = (motion.at(now), (motion.velocity_at(now), motion.spin_at(now)));
            writer.serialize((
                &time,
                id.object.to_string(),
                escape_formula(&name),
                id.part,
                pose.position,
                pose.rotation,
                motion.scale_at(now),
                rates,
            ))?;
        }
        writer.flush()?;
    }
    Ok(())
}

/// Any participant can name an object, and a spreadsheet would run a name that looks like a formula.
fn escape_formula(name: &str) -> String {
    let name = name.replace(char::is_control, " ");
    if name.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name }
}
