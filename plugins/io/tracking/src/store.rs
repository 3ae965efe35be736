//! The user's calibrations, in `calibrations.toml`.

use crate::fingerprints::ModelFingerprint;
use madake_module::{Error, Result};
use madake_world::Pose;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

const FILE_FORMAT: i64 = 2;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TipCalibration {
    pub(crate) position: [f64; 3],
    pub(crate) residual: f64,
    /// Whether it has come from a file of format 1, and so may be in other axes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_format_1: bool,
}

/// The model that a registration was made on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RegisteredModel {
    digest: String,
    /// Metres to its unit.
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
    /// The tool that was fixed to the real object. With none, that stood still before the tracker.
    pub(crate) frame: Option<String>,
    pub(crate) residual: f64,
    pub(crate) date: String,
    /// Whether it has come from a file of format 1, and so may be in other axes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_format_1: bool,
    /// Of the object's body with its file's axes, in that frame.
    pub(crate) pose: Pose,
    /// Format 1 has none. The user must then confirm it.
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
    /// The newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) registrations: Vec<Registration>,
}

fn describe_damage(why: impl std::fmt::Display) -> String {
    format!("{why}; mend it, or move it away and calibrate again")
}

impl Calibrations {
    fn parse(text: &str) -> Result<Self, String> {
        let table: toml::Table =
            toml::from_str(text).map_err(|why| describe_damage(why.message()))?;
        if let Some(newer) =
            table.get("format").and_then(toml::Value::as_integer).filter(|it| *it > FILE_FORMAT)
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
        let tips = all.tips.values().map(|it| Pose::at(it.position));
        let is_valid = tips.chain(all.registrations.iter().map(|it| it.pose)).all(Pose::is_valid);
        is_valid
            .then_some(all)
            .ok_or_else(|| describe_damage("a number is not finite, or a rotation is zero"))
    }
}

pub(crate) struct CalibrationStore {
    pub(crate) path: PathBuf,
    pub(crate) calibrations: Calibrations,
}

impl CalibrationStore {
    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        let all = match madake_files::read_text(&path) {
            Err(error) if error.is_missing() => Calibrations::default(),
            text => Calibrations::parse(&text.map_err(describe_damage)?)
                .map_err(|why| format!("cannot read {}: {why}", path.display()))?,
        };
        Ok(Self { path, calibrations: all })
    }

    /// Keeps what other runs have saved meanwhile.
    pub(crate) fn change(&mut self, change: impl FnOnce(&mut Calibrations)) -> Result<()> {
        *self = Self::open(self.path.clone())?;
        self.calibrations.format = FILE_FORMAT;
        change(&mut self.calibrations);
        let text = toml::to_string(&self.calibrations).map_err(Error::new)?;
        madake_files::write_private_file(&self.path, text.as_bytes()).map_err(Error::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"format = 1
        [tips.probe]
        position = [-0.018, 0.001, -0.158]
        residual = 0.0002
        [[registrations]]
        object = "jaw"
        frame = "reference"
        residual = 0.0003
        date = "2026-01-02T03:04:05Z"
        pose = { position = [0.1, 0.2, 0.3], rotation = [0.0, 0.0, 0.0, 1.0] }"#;

    #[test]
    fn damaged_calibrations_are_refused_or_valid_and_can_be_saved_again() {
        madake_fuzz::text(&[SAMPLE], 3000, |text| {
            let Ok(all) = Calibrations::parse(text) else { return false };
            assert!(all.tips.values().flat_map(|it| it.position).all(f64::is_finite));
            assert!(all.registrations.iter().all(|it| it.pose.is_valid()));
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
}
