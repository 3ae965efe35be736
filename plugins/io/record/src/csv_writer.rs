//! The recording's CSV file, and the thread that writes it.

use madake_files::{FileError, FileKind, keep_under_numbered_name, open_private_file};
use madake_kit::ClockReading;
use madake_kit::escape_formula;
use madake_module::Result;
use madake_world::{Motion, scene::PieceId};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

const HEADER: &str = "time,id,name,part,x,y,z,qx,qy,qz,qw,scale,vx,vy,vz,wx,wy,wz\n";
const RECORDING: FileKind = FileKind {
    name: "recording",
    matches: |path| FileKind::starts_with(path, HEADER.trim_end().as_bytes()),
};
/// The capacity of the queue to the writing thread, which holds a few seconds of batches. Further
/// batches are dropped.
const MAX_UNWRITTEN_BATCHES: usize = 256;

/// One part of an object, with its motion.
pub(crate) struct Row {
    pub(crate) id: PieceId,
    pub(crate) name: Arc<str>,
    pub(crate) motion: Motion,
}

/// The rows of one instant.
pub(crate) struct RowBatch {
    pub(crate) time: ClockReading,
    pub(crate) rows: Vec<Row>,
}

/// The kernel thread's end of the recording.
pub(crate) struct CsvWriter {
    path: String,
    /// The queue to the writing thread, and that thread, until the recording is closed.
    writer: Option<(mpsc::SyncSender<RowBatch>, JoinHandle<csv::Result<()>>)>,
    has_overflowed: bool,
}

impl CsvWriter {
    /// Creates the file and starts the writing thread. An earlier recording at `path` is renamed,
    /// and its new path is returned too.
    pub(crate) fn create(path: String) -> Result<(Self, Option<PathBuf>)> {
        let (file, earlier) =
            open(Path::new(&path)).map_err(|why| format!("--record cannot be used: {why}"))?;
        let (batches, unwritten) = mpsc::sync_channel(MAX_UNWRITTEN_BATCHES);
        let thread = std::thread::Builder::new().spawn(move || write_batches(file, &unwritten))?;
        Ok((Self { path, writer: Some((batches, thread)), has_overflowed: false }, earlier))
    }

    /// Queues a batch without blocking. Returns a warning for the user the first time that the
    /// queue overflows, and if writing has failed.
    pub(crate) fn append(&mut self, batch: RowBatch) -> Option<String> {
        let (batches, _) = self.writer.as_ref().filter(|_| !batch.rows.is_empty())?;
        match batches.try_send(batch).err()? {
            mpsc::TrySendError::Disconnected(_) => self.close(),
            mpsc::TrySendError::Full(_) if self.has_overflowed => None,
            mpsc::TrySendError::Full(_) => {
                self.has_overflowed = true;
                let advice = "use a faster disk, or --set record.rate=10";
                Some(format!("{} is written too slowly, and will lack rows; {advice}", self.path))
            }
        }
    }

    /// Waits until every queued batch is written. Returns a warning for the user if writing failed.
    pub(crate) fn close(&mut self) -> Option<String> {
        let (batches, thread) = self.writer.take()?;
        drop(batches);
        let error = thread.join().ok()?.err()?;
        Some(format!("the recording in {} has ended early: {error}", self.path))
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
    for RowBatch { time: ClockReading { now, unix }, rows } in batches {
        let time = format!("{}.{:06}", unix.as_secs(), unix.subsec_micros());
        for Row { id, name, motion } in rows {
            let pose = motion.at(now);
            let rates = (motion.velocity_at(now), motion.spin_at(now));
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
