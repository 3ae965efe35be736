//! Which of the stored registrations hold for the session's objects, and confirming those that do not say.

use crate::TrackingModule;
use crate::fingerprints::ModelFingerprint;
use crate::store::{Registration, TipCalibration};
use madake_module::{Result, abi::RString};
use madake_world::Pose;

impl TrackingModule {
    /// Finds out the model of each object that has a registration, or is getting one.
    pub(crate) fn refresh_fingerprints(&mut self) {
        let Some(session) = &mut self.session else { return };
        let stored = self.store.calibrations.registrations.iter().map(|it| it.object.as_str());
        let under_way = self.calibration.iter().filter_map(|(procedure, _)| procedure.object());
        for object in stored.chain(under_way) {
            session.refresh_fingerprint(&self.host, self.node, object);
        }
    }

    /// None while it is being found out, or if there is no such object.
    pub(crate) fn fingerprint(&self, object: &str) -> Option<Result<&ModelFingerprint>> {
        let session = self.session.as_ref()?;
        let found = session.fingerprints.get(*session.ids.get(object)?)?;
        Some(found.as_ref().map_err(Clone::clone))
    }

    /// Whether it is not known yet which registrations hold.
    pub(crate) fn awaits_fingerprints(&self) -> bool {
        let Some(session) = &self.session else { return false };
        self.store.calibrations.registrations.iter().any(|registration| {
            let id = session.ids.get(&registration.object);
            id.is_some_and(|id| {
                session.motion(*id).is_some() && session.fingerprints.get(*id).is_none()
            })
        })
    }

    /// Where the object's body is in the registration's frame, if it was made on the present model.
    /// `tool` is one of the tracker that it was made with.
    pub(crate) fn registered_pose(&self, registration: &Registration, tool: &str) -> Option<Pose> {
        let fingerprint = self.fingerprint(&registration.object)?.ok()?;
        let pose = self.in_present_axes(tool, registration.is_format_1).then(registration.pose);
        registration.was_made_on(fingerprint).then(|| pose.then(fingerprint.file_on_body.inverse()))
    }

    /// Why an object's registrations are not applied, if it has some and none holds.
    pub(crate) fn why_unregistered(&self, object: &str) -> Option<String> {
        let fingerprint = self.fingerprint(object)?.ok()?;
        let mut its = self.store.calibrations.registrations.iter().filter(|it| it.object == object);
        if its.clone().any(|it| it.was_made_on(fingerprint)) {
            return None;
        }
        Some(match its.clone().find(|it| it.model.is_none()) {
            Some(Registration { date, .. }) => format!(
                "the registration of {object} of {date} does not say which model it was made on, and is not applied; if it was this one, confirm it in a tool's menu or with `madake tracking confirm`"
            ),
            None => format!(
                "the registration of {object} of {} was made on another model, and is not applied; register this one",
                its.next()?.date
            ),
        })
    }

    pub(crate) fn list_unconfirmed(&self) -> impl Iterator<Item = RString> {
        let names = self.session.iter().flat_map(|session| session.ids.keys());
        names.filter(|name| self.is_unconfirmed(name)).map(|name| name.as_str().into())
    }

    pub(crate) fn is_unconfirmed(&self, object: &str) -> bool {
        self.store
            .calibrations
            .registrations
            .iter()
            .any(|it| it.object == object && it.model.is_none())
    }

    /// Ties each registration that the user has confirmed to its object's model, once that is known.
    pub(crate) fn advance_confirmations(&mut self) {
        for (object, done) in std::mem::take(&mut self.confirmations) {
            match self.fingerprint(&object).map(Result::<&ModelFingerprint>::cloned) {
                Some(fingerprint) => {
                    done.send(fingerprint.and_then(|it| self.record_model(&object, &it)))
                }
                None if self.session.as_ref().is_some_and(|it| it.is_live_or_loading(&object)) => {
                    self.confirmations.push((object, done));
                }
                None => done.send(Err(format!("the session shows no object {object:?}").into())),
            }
        }
    }

    fn record_model(&mut self, object: &str, fingerprint: &ModelFingerprint) -> Result<()> {
        self.store.change(|all| {
            for registration in &mut all.registrations {
                if registration.object == object && registration.model.is_none() {
                    registration.model = Some(fingerprint.into());
                }
            }
        })?;
        self.host.info(format!("The registration of {object} is confirmed for this model"));
        Ok(())
    }

    /// In the tool's own frame.
    pub(crate) fn tip(&self, tool: &str) -> Option<[f64; 3]> {
        let tip = self.store.calibrations.tips.get(tool)?;
        Some(self.in_present_axes(tool, tip.is_format_1).place(tip.position))
    }

    /// Stores a tip of format 1 in its tool's present axes once the tool has been seen, so that it no
    /// longer depends on a setting.
    pub(crate) fn migrate_tips(&mut self) -> Result<()> {
        let mut converted = Vec::new();
        for (tool, tip) in &self.store.calibrations.tips {
            if tip.is_format_1 && self.tools.0.get(tool).is_some_and(|it| it.is_behind_openigtlink)
            {
                let position = self.in_present_axes(tool, true).place(tip.position);
                converted
                    .push((tool.clone(), TipCalibration { position, is_format_1: false, ..*tip }));
            }
        }
        if converted.is_empty() {
            Ok(())
        } else {
            self.store.change(|all| all.tips.extend(converted))
        }
    }

    /// Turns what was measured with `tool` to the axes that it has now. Format 1 holds a tool behind
    /// OpenIGTLink in the axes of the wire, or with `openigtlink.ras = true` in LPS.
    fn in_present_axes(&self, tool: &str, is_format_1: bool) -> Pose {
        let is_converted = self.tools.0.get(tool).is_some_and(|it| it.is_behind_openigtlink);
        if is_format_1 && is_converted { self.format_1_axes.rotation() } else { Pose::default() }
    }
}
