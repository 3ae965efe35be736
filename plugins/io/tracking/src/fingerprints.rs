//! Which model each object shows. A registration holds only for the model that it was made on.

use madake_module::abi::{RArc, RSome};
use madake_module::{Host, NodeId, Result, Ticket};
use madake_world::directory::{Description, ObjectId};
use madake_world::models::{Model, Models};
use madake_world::scene::{ModelFile, Piece, Shape};
use madake_world::{Axes, Pose};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

/// What a registration needs to know of an object's body.
#[derive(Clone)]
pub(crate) struct ModelFingerprint {
    /// In hexadecimal: of its model's files, or else of its module's name and its config.
    pub(crate) digest: String,
    /// Metres to the model's unit, or 1.
    pub(crate) scale: f64,
    /// Turns the file's axes to the body's.
    pub(crate) file_on_body: Pose,
}

enum FingerprintState {
    Reading(RArc<ModelFile>, Ticket<RArc<Model>>),
    Done(Result<ModelFingerprint>),
}

/// By object, with the edition of the description that each was taken from.
#[derive(Default)]
pub(crate) struct ModelFingerprints(BTreeMap<ObjectId, (u32, FingerprintState)>);

impl ModelFingerprints {
    /// None until it is known.
    pub(crate) fn get(&self, id: ObjectId) -> Option<&Result<ModelFingerprint>> {
        match self.0.get(&id)? {
            (_, FingerprintState::Done(fingerprint)) => Some(fingerprint),
            (_, FingerprintState::Reading(..)) => None,
        }
    }

    pub(crate) fn forget(&mut self, id: ObjectId) {
        self.0.remove(&id);
    }

    /// Goes on towards the fingerprint of a running object. `body` is asked only if it is new or has been
    /// upgraded. `node` is woken when a model has been read.
    pub(crate) fn advance<M: 'static>(
        &mut self,
        host: &Host<M>,
        node: NodeId,
        id: ObjectId,
        description: &Description,
        body: impl FnOnce() -> Option<Piece>,
    ) {
        if self.0.get(&id).is_none_or(|(edition, _)| *edition != description.edition) {
            let state = match body().map(|piece| piece.shape) {
                Some(RSome(Shape::File(file))) => read(host, node, file),
                _ => FingerprintState::Done(Ok(module_fingerprint(description))),
            };
            self.0.insert(id, (description.edition, state));
        }
        if let Some((_, state)) = self.0.get_mut(&id)
            && let FingerprintState::Reading(file, ticket) = state
            && let Some(model) = ticket.redeem()
        {
            *state = FingerprintState::Done(model.map(|model| ModelFingerprint {
                digest: hex::encode(model.digest),
                scale: file.scale,
                file_on_body: file.axes.rotation(),
            }));
        }
    }
}

fn read<M: 'static>(host: &Host<M>, node: NodeId, file: RArc<ModelFile>) -> FingerprintState {
    let (reply, ticket) = host.ticket(node);
    let models = host.find::<Models>().ok_or("nothing here reads models".into());
    match models.and_then(|it| it.read(file.files.clone(), file.path.as_rstr(), reply)) {
        Ok(()) => FingerprintState::Reading(file, ticket),
        Err(why) => FingerprintState::Done(Err(why)),
    }
}

fn module_fingerprint(description: &Description) -> ModelFingerprint {
    // Saving a session may reorder a config.
    let mut config: serde_json::Value =
        serde_json::from_str(&description.config).unwrap_or_default();
    config.sort_all_objects();
    let digest = Sha256::digest(format!("{} {config}", description.module.name));
    ModelFingerprint { digest: hex::encode(digest), scale: 1.0, file_on_body: Axes::YUp.rotation() }
}
