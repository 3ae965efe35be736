//! Makes a device's tools ready to be tracked, and knows them by name.

use crate::dialogue::{Dialogue, Outcome, Trouble};
use crate::wire::{Reply, number};
use crate::{codes, report::Handle, rom::Rom};
use std::collections::{BTreeMap, BTreeSet};

const BLOCK: usize = 64;
/// Where `PHINF` has a tool's serial number.
const SERIAL_NUMBER: std::ops::Range<usize> = 23..31;

/// The handles that `PHSR` can list.
#[derive(Clone, Copy)]
enum Stage {
    Unplugged = 1,
    Uninitialised = 2,
    Initialised = 3,
    Enabled = 4,
}

#[derive(Default)]
pub(crate) struct Ports {
    pub(crate) names: BTreeMap<Handle, String>,
    /// They stay disabled until they are plugged in again.
    pub(crate) faulty: BTreeSet<Handle>,
    pub(crate) warnings: Vec<String>,
}

fn list(device: &mut Dialogue, stage: Stage) -> Outcome<Vec<Handle>> {
    device.query(&format!("PHSR:{:02X}", stage as u8), |text| {
        let handle = |nth: usize| number(text.get(2 + 5 * nth..4 + 5 * nth)?).map(Handle);
        (0..number(text.get(..2)?)?).map(handle).collect()
    })
}

impl Ports {
    /// Frees what an earlier run has left, and loads the passive tools.
    pub(crate) fn load(device: &mut Dialogue, roms: &[Rom]) -> Outcome<Self> {
        let mut ports = Self::default();
        for stage in [Stage::Unplugged, Stage::Initialised, Stage::Enabled] {
            ports.free(device, stage)?;
        }
        for rom in roms {
            let handle = Handle(device.query("PHRQ:*********1****", number)?);
            ports.names.insert(handle, rom.name.clone());
            for (nth, block) in rom.bytes.chunks(BLOCK).enumerate() {
                let command =
                    format!("PVWR:{handle}{:04X}{}", nth * BLOCK, hex::encode_upper(block));
                ports.attempt(device, handle, &command)?;
            }
        }
        ports.enable(device).map(|()| ports)
    }

    /// After a tool has been plugged in or out.
    pub(crate) fn renew(&mut self, device: &mut Dialogue) -> Outcome<()> {
        self.free(device, Stage::Unplugged).and_then(|()| self.enable(device))
    }

    fn free(&mut self, device: &mut Dialogue, stage: Stage) -> Outcome<()> {
        for handle in list(device, stage)? {
            device.ask(&format!("PHF:{handle}"))?;
            self.names.remove(&handle);
            self.faulty.remove(&handle);
        }
        Ok(())
    }

    fn enable(&mut self, device: &mut Dialogue) -> Outcome<()> {
        // A tool with two channels shows its second only after the first is initialised.
        let mut tried = BTreeSet::new();
        while let Some(handle) =
            list(device, Stage::Uninitialised)?.into_iter().find(|it| tried.insert(*it))
        {
            self.attempt(device, handle, &format!("PINIT:{handle}"))?;
        }
        for handle in list(device, Stage::Initialised)? {
            if !self.names.contains_key(&handle) {
                let name = self.name_wired(device, handle)?;
                self.names.insert(handle, name);
            }
            self.attempt(device, handle, &format!("PENA:{handle}D"))?;
        }
        Ok(())
    }

    /// By its serial number where that will do: its handle depends on the order of plugging in.
    fn name_wired(&self, device: &mut Dialogue, handle: Handle) -> Outcome<String> {
        let serial = match device.ask(&format!("PHINF:{handle}0001")) {
            Ok(Reply::Text(text)) => text.get(SERIAL_NUMBER).map(|it| it.trim().to_owned()),
            Ok(_) | Err(Trouble::Refused { .. }) => None,
            Err(trouble) => return Err(trouble),
        };
        let is_telling = |it: &String| {
            it.chars().any(|c| c != '0') && self.names.values().all(|name| name != it)
        };
        Ok(serial.filter(is_telling).unwrap_or_else(|| self.name(handle)))
    }

    pub(crate) fn name(&self, handle: Handle) -> String {
        self.names.get(&handle).cloned().unwrap_or_else(|| handle.0.to_string())
    }

    /// One bad tool does not keep the others from being tracked.
    fn attempt(&mut self, device: &mut Dialogue, handle: Handle, command: &str) -> Outcome<()> {
        if self.faulty.contains(&handle) {
            return Ok(());
        }
        let name = self.name(handle);
        match device.ask(command) {
            Ok(Reply::Warning(code)) => self
                .warnings
                .push(format!("the tool {name} works, with a warning: {}", codes::warning(code))),
            Err(Trouble::Refused { code, .. }) => {
                self.faulty.insert(handle);
                self.warnings.push(format!("the tool {name} is left out: {}", codes::error(code)));
            }
            outcome => _ = outcome?,
        }
        Ok(())
    }
}
