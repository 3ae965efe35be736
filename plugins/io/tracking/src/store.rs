//! Reads and saves the user's calibrations, in `calibrations.toml`.

use crate::display_alignments::DisplayCalibration;
use crate::fingerprints::ModelFingerprint;
use madake_module::{Error, Reply, Result};
use madake_world::{Axes, Pose};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

const FILE_FORMAT: i64 = 2;

/// The result of a tool's pivot calibration.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TipCalibration {
    /// The tip's position, in metres in the tool's own frame.
    pub(crate) position: [f64; 3],
    pub(crate) residual: f64,
    /// Whether the tip comes from a file of format 1, and so may be in other axes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_format_1: bool,
}

/// The model that a registration was made on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RegisteredModel {
    digest: String,
    /// Metres per unit of the model's file.
    scale: f64,
}

impl From<&ModelFingerprint> for RegisteredModel {
    fn from(fingerprint: &ModelFingerprint) -> Self {
        Self { digest: fingerprint.digest.clone(), scale: fingerprint.scale }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Registration {
    pub(crate) object: String,
    /// The tool that was fixed to the real object. None if the real object stood still in front of
    /// the tracker.
    pub(crate) frame: Option<String>,
    pub(crate) residual: f64,
    pub(crate) date: String,
    /// Whether the registration comes from a file of format 1, and so may be in other axes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_format_1: bool,
    /// The pose of the object's body in `frame`, with the axes of the model's file.
    pub(crate) pose: Pose,
    /// The model that the registration was made on. Format 1 does not record the model, so the user
    /// must confirm such a registration.
    pub(crate) model: Option<RegisteredModel>,
}

impl Registration {
    pub(crate) fn was_made_on(&self, fingerprint: &ModelFingerprint) -> bool {
        self.model.as_ref().is_some_and(|model| {
            model.digest == fingerprint.digest && model.scale == fingerprint.scale
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Calibrations {
    format: i64,
    #[serde(default)]
    pub(crate) tips: BTreeMap<String, TipCalibration>,
    /// The registrations, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) registrations: Vec<Registration>,
    /// The see-through displays, by the tool that each carries.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) displays: BTreeMap<String, DisplayCalibration>,
}

fn describe_damage(why: impl std::fmt::Display) -> String {
    format!("{why}; mend it, or move it away and calibrate again")
}

impl Calibrations {
    fn parse(text: &str) -> Result<Self, String> {
        let table: toml::Table =
            toml::from_str(text).map_err(|why| describe_damage(why.message()))?;
        if let Some(newer) = table
            .get("format")
            .and_then(toml::Value::as_integer)
            .filter(|format| *format > FILE_FORMAT)
        {
            return Err(format!(
                "it has format {newer}, and this Madake reads format {FILE_FORMAT}; upgrade Madake"
            ));
        }
        let mut all: Self = table.try_into().map_err(|why| describe_damage(why.message()))?;
        if all.format == 1 {
            for tip in all.tips.values_mut() {
                tip.is_format_1 = true;
            }
            for registration in &mut all.registrations {
                registration.is_format_1 = true;
            }
        }
        let tips = all.tips.values().map(|tip| Pose::at(tip.position));
        let registered = all.registrations.iter().map(|registration| registration.pose);
        if !tips.chain(registered).all(Pose::is_valid) {
            return Err(describe_damage("a number is not finite, or a rotation is zero"));
        }
        if let Some((head, _)) = all.displays.iter().find(|(_, display)| !display.is_valid()) {
            return Err(describe_damage(format!(
                "the display on {head:?} lacks an eye, or has an impossible one"
            )));
        }
        Ok(all)
    }

    /// Reads the file at `path`. A missing file holds no calibrations.
    fn read(path: &Path) -> Result<Self> {
        Ok(match madake_files::read_text(path) {
            Err(error) if error.is_missing() => Self::default(),
            text => Self::parse(&text.map_err(describe_damage)?)
                .map_err(|why| format!("cannot read {}: {why}", path.display()))?,
        })
    }

    /// Adds `new` in place of any registration with the same object, frame and model.
    pub(crate) fn add_registration(&mut self, new: Registration) {
        self.registrations.retain(|old| {
            (&old.object, &old.frame, &old.model) != (&new.object, &new.frame, &new.model)
        });
        self.registrations.insert(0, new);
    }

    /// Records `model` in each registration of `object` that names no model.
    pub(crate) fn confirm(&mut self, object: &str, model: &RegisteredModel) {
        for registration in &mut self.registrations {
            if registration.object == object && registration.model.is_none() {
                registration.model = Some(model.clone());
            }
        }
    }

    /// Converts the tip of `tool` from `axes` to the world's axes, if the tip is still of format 1.
    pub(crate) fn migrate_tip(&mut self, tool: &str, axes: Axes) {
        if let Some(tip) = self.tips.get_mut(tool)
            && tip.is_format_1
        {
            tip.position = axes.rotation().place(tip.position);
            tip.is_format_1 = false;
        }
    }
}

/// The calibration file, and a copy of its contents.
pub(crate) struct CalibrationStore {
    pub(crate) path: PathBuf,
    /// The calibrations in effect: the file's contents when it was last read or saved.
    pub(crate) calibrations: Calibrations,
    /// The thread of the latest save.
    writer: Option<JoinHandle<()>>,
}

impl CalibrationStore {
    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        Ok(Self { calibrations: Calibrations::read(&path)?, path, writer: None })
    }

    /// Applies `change` to the file on another thread, so that the session does not wait for the disk.
    /// Saves happen in the order of the calls. `done` gets the new contents, which the caller should
    /// put in [`Self::calibrations`].
    pub(crate) fn save(
        &mut self,
        change: impl FnOnce(&mut Calibrations) + Send + 'static,
        done: Reply<Calibrations>,
    ) -> Result<()> {
        let path = self.path.clone();
        let previous = self.writer.take();
        let write = move || {
            if let Some(previous) = previous {
                let _ = previous.join();
            }
            done.send(update_file(&path, change));
        };
        self.writer = Some(std::thread::Builder::new().name("calibrations".into()).spawn(write)?);
        Ok(())
    }

    /// Blocks until every save has finished, so that none is lost when the program ends.
    pub(crate) fn wait_for_saves(&mut self) {
        if let Some(writer) = self.writer.take() {
            let _ = writer.join();
        }
    }
}

/// Applies `change` to the file at `path`, and returns the new contents. The file is read again
/// first, to keep what other runs of Madake have saved meanwhile.
fn update_file(path: &Path, change: impl FnOnce(&mut Calibrations)) -> Result<Calibrations> {
    let _lock = madake_files::lock(&path.with_extension("lock")).map_err(Error::new)?;
    let mut calibrations = Calibrations::read(path)?;
    calibrations.format = FILE_FORMAT;
    change(&mut calibrations);
    let text = toml::to_string(&calibrations).map_err(Error::new)?;
    madake_files::write_private_file(path, text.as_bytes()).map_err(Error::new)?;
    Ok(calibrations)
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_module::{Ticket, Waker, ticket};
    use std::sync::mpsc;

    const SAMPLE: &str = r#"format = 1
        [tips.probe]
        position = [-0.018, 0.001, -0.158]
        residual = 0.0002
        [[registrations]]
        object = "jaw"
        frame = "reference"
        residual = 0.0003
        date = "2026-01-02T03:04:05Z"
        pose = { position = [0.1, 0.2, 0.3], rotation = [0.0, 0.0, 0.0, 1.0] }
        [displays.glasses]
        layout = { is_stereo = false, pixels = [1280, 720] }
        [[displays.glasses.eyes]]
        residual = 0.001
        residual_pixels = 2.5
        eye.pose = { position = [0.0, -0.1, 0.0], rotation = [0.0, 0.0, 0.0, 1.0] }
        eye.fov_tangents = [-0.4, 0.4, -0.2, 0.2]
        eye.distortion = 0.05"#;

    #[test]
    fn damaged_calibrations_are_refused_or_valid_and_can_be_saved_again() {
        madake_fuzz::text(&[SAMPLE], 3000, |text| {
            let Ok(all) = Calibrations::parse(text) else { return false };
            assert!(all.tips.values().flat_map(|tip| tip.position).all(f64::is_finite));
            assert!(all.registrations.iter().all(|registration| registration.pose.is_valid()));
            assert!(all.displays.values().all(DisplayCalibration::is_valid));
            let again = Calibrations::parse(&toml::to_string(&all).unwrap()).unwrap();
            assert!(again.tips.keys().eq(all.tips.keys()));
            true
        });
    }

    #[test]
    fn calibrations_of_the_first_release_are_read_whole() {
        let text = include_str!("../../../../tests/samples/home/calibrations.toml");
        let all = Calibrations::parse(text).unwrap();
        assert_eq!(all.tips["probe"].position, [0.0, 0.0, 0.15]);
        assert_eq!(all.registrations[0].pose, Pose::at([0.0, 0.1, 0.0]));
    }

    #[test]
    fn calibrations_of_release_0_2_are_read_whole() {
        let text = include_str!("../../../../tests/samples/release-0.2/calibrations.toml");
        let all = Calibrations::parse(text).unwrap();
        assert_eq!(all.registrations[0].model.as_ref().unwrap().scale, 0.001);
        assert_eq!(all.displays["glasses"].eyes[0].eye.distortion, 0.05);
    }

    fn save(
        store: &mut CalibrationStore,
        change: impl FnOnce(&mut Calibrations) + Send + 'static,
    ) -> Ticket<Calibrations> {
        let (reply, ticket) = ticket(Waker::new(|| ()));
        store.save(change, reply).unwrap();
        ticket
    }

    #[test]
    fn saves_do_not_block_stay_in_order_and_keep_what_another_run_saved() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("calibrations.toml");
        let mut store = CalibrationStore::open(path.clone()).unwrap();
        std::fs::write(&path, SAMPLE).unwrap();

        let tip = |residual| TipCalibration { position: [0.0; 3], residual, is_format_1: false };
        let (unblock, blocked) = mpsc::channel();
        let first = save(&mut store, move |stored| {
            blocked.recv().unwrap();
            stored.tips.insert("needle".into(), tip(1.0));
        });
        let second = save(&mut store, move |stored| {
            stored.tips.insert("needle".into(), tip(2.0));
        });
        assert!(first.redeem().is_none() && second.redeem().is_none());
        unblock.send(()).unwrap();
        store.wait_for_saves();

        assert_eq!(first.redeem().unwrap().unwrap().tips["needle"].residual, 1.0);
        for stored in [second.redeem().unwrap().unwrap(), Calibrations::read(&path).unwrap()] {
            assert_eq!(stored.tips["needle"].residual, 2.0);
            assert!(stored.tips.contains_key("probe") && stored.registrations.len() == 1);
        }
    }

    #[test]
    fn a_save_reports_a_damaged_file_and_leaves_it_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("calibrations.toml");
        let mut store = CalibrationStore::open(path.clone()).unwrap();
        std::fs::write(&path, "format = 3").unwrap();
        let saved = save(&mut store, |_| ());
        store.wait_for_saves();
        assert!(saved.redeem().unwrap().is_err());
        assert_eq!(std::fs::read_to_string(path).unwrap(), "format = 3");
    }

    #[test]
    fn a_tip_of_format_1_is_migrated_only_once() {
        let mut stored = Calibrations::parse(SAMPLE).unwrap();
        let expected = Axes::Ras.rotation().place(stored.tips["probe"].position);
        for _ in 0..2 {
            stored.migrate_tip("probe", Axes::Ras);
            assert_eq!(stored.tips["probe"].position, expected);
        }
    }
}
