//! The user's calibrations, in `calibrations.toml`.

use madake_module::Result;
use madake_world::Pose;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const FORMAT: i64 = 1;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tip {
    pub(crate) position: [f64; 3],
    pub(crate) residual: f64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Registration {
    pub(crate) object: String,
    /// The tool that was fixed to the real object. With none, that stood still before the tracker.
    pub(crate) frame: Option<String>,
    pub(crate) residual: f64,
    pub(crate) date: String,
    /// Of the object's body, in that frame.
    pub(crate) pose: Pose,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Calibrations {
    format: i64,
    #[serde(default)]
    pub(crate) tips: BTreeMap<String, Tip>,
    /// The newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) registrations: Vec<Registration>,
}

fn damaged(why: impl std::fmt::Display) -> String {
    format!("{why}; mend it, or move it away and calibrate again")
}

impl Calibrations {
    fn parse(text: &str) -> Result<Self, String> {
        let table: toml::Table = toml::from_str(text).map_err(|why| damaged(why.message()))?;
        if let Some(newer) =
            table.get("format").and_then(toml::Value::as_integer).filter(|it| *it > FORMAT)
        {
            return Err(format!(
                "it has format {newer}, and this Madake reads format {FORMAT}; upgrade Madake"
            ));
        }
        let all: Self = table.try_into().map_err(|why| damaged(why.message()))?;
        let tips = all.tips.values().map(|it| Pose::at(it.position));
        let is_valid = tips.chain(all.registrations.iter().map(|it| it.pose)).all(Pose::is_valid);
        is_valid
            .then_some(all)
            .ok_or_else(|| damaged("a number is not finite, or a rotation is zero"))
    }

    pub(crate) fn tip(&self, tool: &str) -> Option<[f64; 3]> {
        self.tips.get(tool).map(|it| it.position)
    }
}

pub(crate) struct Store {
    pub(crate) path: PathBuf,
    pub(crate) all: Calibrations,
}

impl Store {
    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        let all = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Calibrations::default()),
            text => text.map_err(damaged).and_then(|it| Calibrations::parse(&it)),
        };
        let all = all.map_err(|why| format!("cannot read {}: {why}", path.display()))?;
        Ok(Self { path, all })
    }

    /// Keeps what other runs have saved meanwhile.
    pub(crate) fn change(&mut self, change: impl FnOnce(&mut Calibrations)) -> Result<()> {
        *self = Self::open(self.path.clone())?;
        self.all.format = FORMAT;
        change(&mut self.all);
        self.write().map_err(|why| format!("cannot save {}: {why}", self.path.display()).into())
    }

    fn write(&self) -> io::Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(toml::to_string(&self.all).map_err(io::Error::other)?.as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file.persist(&self.path).map(drop)?)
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
    fn those_of_the_first_release_are_read_whole() {
        let text = include_str!("../../../../tests/samples/home/calibrations.toml");
        let all = Calibrations::parse(text).unwrap();
        assert_eq!(all.tips["probe"].position, [0.0, 0.0, 0.15]);
        assert_eq!(all.registrations[0].pose, Pose::at([0.0, 0.1, 0.0]));
    }
}
