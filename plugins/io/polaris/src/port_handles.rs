//! Sets up a device's port handles for tracking (PHSR, PHF, PHRQ, PVWR, PINIT, PENA), and names the
//! tool on each.

use crate::client::{DeviceError, DeviceResult, NdiClient};
use crate::wire::{NdiReply, parse_hex};
use crate::{codes, report::PortHandle, rom::ToolDefinition};
use std::collections::{BTreeMap, BTreeSet};

/// How many bytes of a tool definition one PVWR command writes.
const PVWR_BLOCK_SIZE: usize = 64;
/// The position of the tool's serial number in a reply to PHINF.
const SERIAL_NUMBER: std::ops::Range<usize> = 23..31;

/// The reply options of PHSR (port handle search), which lists the port handles in one state.
#[derive(Clone, Copy)]
enum PhsrOption {
    ToBeFreed = 1,
    NotInitialised = 2,
    NotEnabled = 3,
    Enabled = 4,
}

#[derive(Default)]
pub(crate) struct PortHandles {
    pub(crate) names: BTreeMap<PortHandle, String>,
    /// The handles of tools that the device has rejected. They stay disabled until they are plugged
    /// in again.
    pub(crate) faulty: BTreeSet<PortHandle>,
    /// Warnings about tools that have not been shown to the user yet.
    pub(crate) warnings: Vec<String>,
}

fn search_handles(device: &mut NdiClient, option: PhsrOption) -> DeviceResult<Vec<PortHandle>> {
    device.query(&format!("PHSR:{:02X}", option as u8), |text| {
        let handle = |nth: usize| parse_hex(text.get(2 + 5 * nth..4 + 5 * nth)?).map(PortHandle);
        (0..parse_hex(text.get(..2)?)?).map(handle).collect()
    })
}

impl PortHandles {
    /// Frees the port handles that an earlier run has left, loads the definitions of the passive
    /// tools, and enables all tools.
    pub(crate) fn load(device: &mut NdiClient, roms: &[ToolDefinition]) -> DeviceResult<Self> {
        let mut handles = Self::default();
        for option in [
            PhsrOption::ToBeFreed,
            PhsrOption::NotInitialised,
            PhsrOption::NotEnabled,
            PhsrOption::Enabled,
        ] {
            handles.free(device, option)?;
        }
        for rom in roms {
            let handle = PortHandle(device.query("PHRQ:*********1****", parse_hex)?);
            handles.names.insert(handle, rom.name.clone());
            for (nth, block) in rom.bytes.chunks(PVWR_BLOCK_SIZE).enumerate() {
                let command = format!(
                    "PVWR:{handle}{:04X}{}",
                    nth * PVWR_BLOCK_SIZE,
                    hex::encode_upper(block)
                );
                handles.send_for_tool(device, handle, &command)?;
            }
        }
        handles.enable(device)?;
        Ok(handles)
    }

    /// Frees the port handles of unplugged tools, and enables newly plugged-in tools.
    pub(crate) fn refresh(&mut self, device: &mut NdiClient) -> DeviceResult<()> {
        self.free(device, PhsrOption::ToBeFreed)?;
        self.enable(device)
    }

    fn free(&mut self, device: &mut NdiClient, option: PhsrOption) -> DeviceResult<()> {
        for handle in search_handles(device, option)? {
            device.send_with_retries(&format!("PHF:{handle}"))?;
            self.names.remove(&handle);
            self.faulty.remove(&handle);
        }
        Ok(())
    }

    fn enable(&mut self, device: &mut NdiClient) -> DeviceResult<()> {
        // Search again after each PINIT: a tool with two channels shows its second only once the
        // first is initialised.
        let mut tried = BTreeSet::new();
        while let Some(handle) = search_handles(device, PhsrOption::NotInitialised)?
            .into_iter()
            .find(|handle| tried.insert(*handle))
        {
            self.send_for_tool(device, handle, &format!("PINIT:{handle}"))?;
        }
        for handle in search_handles(device, PhsrOption::NotEnabled)? {
            if !self.names.contains_key(&handle) {
                let name = self.wired_tool_name(device, handle)?;
                self.names.insert(handle, name);
            }
            self.send_for_tool(device, handle, &format!("PENA:{handle}D"))?;
        }
        Ok(())
    }

    /// Names a wired tool by its serial number, if that is unique and not zero. The port handle is
    /// only the fallback, because it depends on the order in which tools were plugged in.
    fn wired_tool_name(&self, device: &mut NdiClient, handle: PortHandle) -> DeviceResult<String> {
        let serial = match device.send_with_retries(&format!("PHINF:{handle}0001")) {
            Ok(NdiReply::Text(text)) => {
                text.get(SERIAL_NUMBER).map(|serial| serial.trim().to_owned())
            }
            Ok(_) | Err(DeviceError::Rejected { .. }) => None,
            Err(error) => return Err(error),
        };
        let is_distinctive = |serial: &String| {
            serial.chars().any(|c| c != '0') && self.names.values().all(|name| name != serial)
        };
        Ok(serial.filter(is_distinctive).unwrap_or_else(|| self.name(handle)))
    }

    pub(crate) fn name(&self, handle: PortHandle) -> String {
        self.names.get(&handle).cloned().unwrap_or_else(|| handle.0.to_string())
    }

    /// Sends a set-up command for one tool. If the device rejects the command, the tool is marked
    /// as faulty, so that the other tools can still be tracked.
    fn send_for_tool(
        &mut self,
        device: &mut NdiClient,
        handle: PortHandle,
        command: &str,
    ) -> DeviceResult<()> {
        if self.faulty.contains(&handle) {
            return Ok(());
        }
        let name = self.name(handle);
        match device.send_with_retries(command) {
            Ok(NdiReply::Warning(code)) => self.warnings.push(format!(
                "the tool {name} works, with a warning: {}",
                codes::describe_warning(code)
            )),
            Err(DeviceError::Rejected { code, .. }) => {
                self.faulty.insert(handle);
                self.warnings
                    .push(format!("the tool {name} is left out: {}", codes::describe_error(code)));
            }
            Ok(_) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
