//! Decides which of the stored tip calibrations and registrations apply to the present tools and
//! models.

use crate::fingerprints::ModelFingerprint;
use crate::session::SessionObjects;
use crate::store::{CalibrationStore, Registration};
use crate::tools::ToolTable;
use madake_module::{Host, NodeId, Result, abi::RString};
use madake_world::{Axes, Pose};

/// The tools, the stored calibrations and the session: all that duties and calibrations work on.
pub(crate) struct TrackingState {
    /// None when a calibration runs outside any session.
    pub(crate) session: Option<SessionObjects>,
    pub(crate) tools: ToolTable,
    pub(crate) store: CalibrationStore,
    /// The axes in which a calibration file of format 1 holds the measurements of an OpenIGTLink tool.
    pub(crate) format_1_axes: Axes,
}

impl TrackingState {
    /// Brings up to date the model fingerprint of each object that has a registration, and of the
    /// object `being_registered`. `node` is woken when a model has been read.
    pub(crate) fn refresh_fingerprints<M: 'static>(
        &mut self,
        host: &Host<M>,
        node: NodeId,
        being_registered: Option<&str>,
    ) {
        let Some(session) = &mut self.session else { return };
        for registration in &self.store.calibrations.registrations {
            session.refresh_fingerprint(host, node, &registration.object);
        }
        if let Some(object) = being_registered {
            session.refresh_fingerprint(host, node, object);
        }
    }

    /// The fingerprint of the model that `object` shows. None while the model is being read, or if
    /// there is no such object.
    pub(crate) fn fingerprint(&self, object: &str) -> Option<Result<&ModelFingerprint>> {
        let session = self.session.as_ref()?;
        let found = session.fingerprints.get(*session.ids.get(object)?)?;
        Some(found.as_ref().map_err(Clone::clone))
    }

    /// Whether the model of a registered object is still being read, so that it is not known yet
    /// which registrations apply.
    pub(crate) fn awaits_fingerprints(&self) -> bool {
        let Some(session) = &self.session else { return false };
        self.store.calibrations.registrations.iter().any(|registration| {
            let id = session.ids.get(&registration.object);
            id.is_some_and(|id| {
                session.motion(*id).is_some() && session.fingerprints.get(*id).is_none()
            })
        })
    }

    /// The pose of the object's body in the registration's frame. None unless the registration was
    /// made on the object's present model. `tool` must belong to the tracker with which the
    /// registration was made.
    pub(crate) fn registered_pose(&self, registration: &Registration, tool: &str) -> Option<Pose> {
        let fingerprint = self.fingerprint(&registration.object)?.ok()?;
        let pose = self.in_present_axes(tool, registration.is_format_1).then(registration.pose);
        registration.was_made_on(fingerprint).then(|| pose.then(fingerprint.file_on_body.inverse()))
    }

    /// A warning for the user, if `object` has registrations and none of them applies.
    pub(crate) fn why_unregistered(&self, object: &str) -> Option<String> {
        let fingerprint = self.fingerprint(object)?.ok()?;
        let mut registrations = self
            .store
            .calibrations
            .registrations
            .iter()
            .filter(|registration| registration.object == object);
        if registrations.clone().any(|registration| registration.was_made_on(fingerprint)) {
            return None;
        }
        Some(match registrations.clone().find(|registration| registration.model.is_none()) {
            Some(Registration { date, .. }) => format!(
                "the registration of {object} of {date} does not say which model it was made on, and is not applied; if it was this one, confirm it in a tool's menu or with `madake tracking confirm`"
            ),
            None => format!(
                "the registration of {object} of {} was made on another model, and is not applied; register this one",
                registrations.next()?.date
            ),
        })
    }

    pub(crate) fn list_unconfirmed(&self) -> impl Iterator<Item = RString> {
        let names = self.session.iter().flat_map(|session| session.ids.keys());
        names.filter(|name| self.is_unconfirmed(name)).map(|name| name.as_str().into())
    }

    /// Whether `object` has a registration that does not say which model it was made on.
    pub(crate) fn is_unconfirmed(&self, object: &str) -> bool {
        self.store
            .calibrations
            .registrations
            .iter()
            .any(|registration| registration.object == object && registration.model.is_none())
    }

    /// The calibrated tip of `tool`, in metres in the tool's own frame.
    pub(crate) fn tip(&self, tool: &str) -> Option<[f64; 3]> {
        let tip = self.store.calibrations.tips.get(tool)?;
        Some(self.in_present_axes(tool, tip.is_format_1).place(tip.position))
    }

    /// The rotation that converts a stored measurement of `tool` to the tool's present axes. It is
    /// the identity except for an OpenIGTLink tool in format 1, which was stored in the axes of the
    /// wire, or in LPS with `openigtlink.ras = true`.
    fn in_present_axes(&self, tool: &str, is_format_1: bool) -> Pose {
        let is_converted =
            self.tools.by_name.get(tool).is_some_and(|tool| tool.is_behind_openigtlink);
        if is_format_1 && is_converted { self.format_1_axes.rotation() } else { Pose::default() }
    }
}
