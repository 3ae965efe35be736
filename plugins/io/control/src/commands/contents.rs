//! Commands that add an object, or change what it holds: its arrays, colour, config and controls.

use super::CommandRunner;
use crate::outcome::{CommandOutcome, DONE, PendingCommand, identify};
use crate::requests::{Add, Update};
use crate::{arrays, controls, scans, updating};
use madake_kit::GeometryArrays;
use madake_module::{Result, abi::RSome};
use madake_world::{directory::ObjectId, environment::ObjectInfo, scene::Scene};
use serde_json::{Value, json};

const SCAN: &str = "madake/scan";

impl<M: 'static> CommandRunner<M> {
    pub(super) fn add(&self, mut add: Add) -> Result<CommandOutcome> {
        if let Some(arrays) = add.take_arrays()? {
            let addition = add.try_into()?;
            return self.wait(
                |ticket| PendingCommand::Geometry(ticket, arrays),
                |reply| self.environment.add(addition, reply),
            );
        }
        if let Some((name, source)) = add.series()? {
            return self.wait(PendingCommand::Addition, |reply| {
                self.scans.add(source, RSome(name.into()), reply)
            });
        }
        let addition = add.try_into()?;
        self.wait(PendingCommand::Addition, |reply| self.environment.add(addition, reply))
    }

    pub(super) fn update(&self, mut update: Update) -> Result<CommandOutcome> {
        let object = self.find(&update.object)?;
        let arrays = update.take_arrays()?;
        if arrays.is_some() {
            updating::expect_geometry(&object)?;
        }
        if let Some(changes) = update.config {
            self.editing
                .reconfigure(object.id, Value::Object(changes).to_string().as_str().into())?;
        }
        if let Some(colour) = update.colour
            && let Some(tint) = updating::set_colour(&self.host, &object, colour)?
        {
            // The next command must find this tint, or it would add another.
            return self.wait(
                |ticket| PendingCommand::Tint(ticket, object.id),
                |reply| self.environment.add(tint, reply),
            );
        }
        match arrays {
            Some(arrays) => self.send_arrays(object.id, &arrays),
            None => Ok(identify(object.id)),
        }
    }

    pub(super) fn send_arrays(
        &self,
        id: ObjectId,
        arrays: &GeometryArrays,
    ) -> Result<CommandOutcome> {
        let ticket = updating::send_arrays(&self.host, self.node, id, arrays)?;
        Ok(CommandOutcome::Waiting(PendingCommand::Arrays(ticket, id)))
    }

    pub(super) fn list_controls(&self, object: &str) -> Result<Value> {
        let ObjectInfo { id, module, .. } = self.find(object)?;
        Ok(if module == SCAN {
            scans::controls(scans::view_of(id, &self.host.service::<Scene>()?.snapshot()?))
        } else {
            let all = self.controls.list()?;
            let own = all.iter().filter(|control| control.object == id);
            json!({ "controls": Value::from_iter(own.map(controls::describe)) })
        })
    }

    pub(super) fn set_control(
        &self,
        object: &str,
        control: &str,
        value: Value,
    ) -> Result<CommandOutcome> {
        let ObjectInfo { id, module, .. } = self.find(object)?;
        if module == SCAN {
            return self.scans.adjust(id, scans::adjustment(control, value)?).map(|()| DONE);
        }
        self.controls.set(id, control.into(), controls::value(value)?)?;
        self.outcome_of_action(id)
    }

    /// Sends an object a message, and waits for its answer.
    pub(super) fn send(
        &self,
        object: &str,
        text: Option<String>,
        data: Option<String>,
    ) -> Result<CommandOutcome> {
        let id = self.find(object)?.id;
        let request = match (text, data) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(data)) => arrays::decode_base64("data", &data)?,
            _ => return Err(r#"give either "text", or "data" in base64"#.into()),
        };
        self.wait(PendingCommand::Answer, |reply| {
            self.controls.request(id, request.as_slice().into(), reply)
        })
    }
}
