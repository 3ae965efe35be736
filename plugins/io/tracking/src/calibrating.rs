//! Runs a calibration on the tools' readings, and saves what it finds.

use crate::TrackingModule;
use crate::procedure::{CalibrationProcedure, CalibrationResult, millimetres};
use crate::store::{Registration, TipCalibration};
use madake_module::Result;
use madake_world::tracking::{Calibration, Duty, Guidance};
use std::time::SystemTime;

impl TrackingModule {
    pub(crate) fn plan_calibration(
        &self,
        tool: &str,
        calibration: &Calibration,
    ) -> Result<CalibrationProcedure> {
        let reference = self.tools.with_duty(&Duty::Reference).filter(|it| *it != tool);
        let Calibration::Registration(object) = calibration else {
            return Ok(CalibrationProcedure::pivot(tool, reference.map(Into::into)));
        };
        let frame = self
            .tools
            .with_duty(&Duty::Object(object.clone()))
            .or(self.tools.with_duty(&Duty::Reference));
        if frame == Some(tool) {
            return Err(format!(
                "{tool} is taken to be fixed to {object}; touch the pins with another tool"
            )
            .into());
        }
        let session = self
            .session
            .as_ref()
            .ok_or("the pins are in a session; give its link or file with --session")?;
        let tip = self.tip(tool).unwrap_or_default();
        let fiducials = session.fiducials(object)?;
        let mut procedure = CalibrationProcedure::registration(
            tool,
            frame.map(Into::into),
            object,
            tip,
            fiducials,
        )?;
        procedure.edition = session.edition_of(object);
        Ok(procedure)
    }

    pub(crate) fn current_guidance(&self) -> Option<Guidance> {
        let (procedure, _) = self.calibration.as_ref()?;
        let mut needed = [&procedure.tool].into_iter().chain(&procedure.frame);
        let Some(lost) = needed.find(|it| self.tools.is_lost(it, self.host.now())) else {
            return Some(procedure.guidance());
        };
        let unknown_tool_hint =
            self.tools.unknown_tool_hint(lost).map(|it| format!(": {it}")).unwrap_or_default();
        Some(Guidance {
            text: format!("Bring {lost} into the tracker's view{unknown_tool_hint}").into(),
            awaits_capture: false,
        })
    }

    pub(crate) fn advance_calibration(&mut self) {
        let is_outdated = |(procedure, _): &mut (CalibrationProcedure, _)| {
            let now = self.session.as_ref().zip(procedure.object());
            now.is_some_and(|(session, object)| session.edition_of(object) != procedure.edition)
        };
        if let Some((_, done)) = self.calibration.take_if(is_outdated) {
            let why = "the object was removed or changed meanwhile, and nothing was saved; register it again";
            return done.send(Err(why.into()));
        }
        let object = self.calibration.as_ref().and_then(|(procedure, _)| procedure.object());
        if object.is_some_and(|object| self.fingerprint(object).is_none()) {
            return;
        }
        let Some((procedure, _)) = &mut self.calibration else { return };
        let has_new_reading =
            self.tools.0.get(&procedure.tool).is_some_and(|it| it.has_new_reading);
        let pose = self
            .tools
            .relative_pose(&procedure.tool, procedure.frame.as_deref())
            .filter(|_| has_new_reading);
        if let Some(outcome) = pose.and_then(|pose| procedure.take(pose))
            && let Some((procedure, done)) = self.calibration.take()
        {
            done.send(outcome.and_then(|result| self.save(procedure, result)));
        }
    }

    /// Returns the residual.
    fn save(
        &mut self,
        CalibrationProcedure { tool, frame, .. }: CalibrationProcedure,
        result: CalibrationResult,
    ) -> Result<f64> {
        let (news, residual) = match result {
            CalibrationResult::Tip(solution) => {
                let (tip, length) = (
                    TipCalibration {
                        position: solution.value.into(),
                        residual: solution.residual,
                        is_format_1: false,
                    },
                    solution.value.norm(),
                );
                self.store.change(|all| _ = all.tips.insert(tool.clone(), tip))?;
                (
                    format!("The tip of {tool} is {} from its origin", millimetres(length)),
                    solution.residual,
                )
            }
            CalibrationResult::Registration(object, solution) => {
                let (news, date) = (
                    format!("{object} is registered"),
                    humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
                );
                let model = self.fingerprint(&object).ok_or("the object has gone")??.clone();
                let new = Registration {
                    object,
                    frame,
                    residual: solution.residual,
                    date,
                    is_format_1: false,
                    pose: solution.value.then(model.file_on_body),
                    model: Some((&model).into()),
                };
                self.store.change(|all| {
                    all.registrations.retain(|it| {
                        (&it.object, &it.frame, &it.model) != (&new.object, &new.frame, &new.model)
                    });
                    all.registrations.insert(0, new);
                })?;
                (news, solution.residual)
            }
        };
        self.host.info(format!("{news}, with a residual of {}", millimetres(residual)));
        Ok(residual)
    }
}
