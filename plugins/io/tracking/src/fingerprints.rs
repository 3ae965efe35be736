//! Identifies the model that each object shows, because a registration is valid only for the model
//! that it was made on.

use madake_module::abi::{RArc, RSome};
use madake_module::{Host, NodeId, Result, Ticket};
use madake_world::directory::{Description, ObjectId};
use madake_world::models::{Model, Models};
use madake_world::scene::{ModelFile, Piece, Shape};
use madake_world::{Axes, Pose};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

/// What identifies an object's model, and how that model sits on the object's body.
#[derive(Clone)]
pub(crate) struct ModelFingerprint {
    /// A digest in hexadecimal: of the model's files or, for an object with no model file, of its
    /// module's name and its config.
    pub(crate) digest: String,
    /// Metres per unit of the model's file. It is 1 for an object with no model file.
    pub(crate) scale: f64,
    /// The rotation from the file's axes to the body's axes.
    pub(crate) file_on_body: Pose,
}

enum FingerprintState {
    Reading(RArc<ModelFile>, Ticket<RArc<Model>>),
    Done(Result<ModelFingerprint>),
}

/// A cache of the objects' model fingerprints.
#[derive(Default)]
pub(crate) struct ModelFingerprints {
    /// Each object's fingerprint, with the edition of the object's description that it belongs to.
    by_object: BTreeMap<ObjectId, (u32, FingerprintState)>,
}

impl ModelFingerprints {
    /// The fingerprint of the object `id`. None until it has been computed.
    pub(crate) fn get(&self, id: ObjectId) -> Option<&Result<ModelFingerprint>> {
        match self.by_object.get(&id)? {
            (_, FingerprintState::Done(fingerprint)) => Some(fingerprint),
            (_, FingerprintState::Reading(..)) => None,
        }
    }

    pub(crate) fn forget(&mut self, id: ObjectId) {
        self.by_object.remove(&id);
    }

    /// Starts or continues to compute the fingerprint of a live object. `body` is called only if
    /// the object is new or has been upgraded. `node` is woken when a model has been read.
    pub(crate) fn advance<M: 'static>(
        &mut self,
        host: &Host<M>,
        node: NodeId,
        id: ObjectId,
        description: &Description,
        body: impl FnOnce() -> Option<Piece>,
    ) {
        if self.by_object.get(&id).is_none_or(|(edition, _)| *edition != description.edition) {
            let state = match body().map(|piece| piece.shape) {
                Some(RSome(Shape::File(file))) => read(host, node, file),
                _ => FingerprintState::Done(Ok(module_fingerprint(description))),
            };
            self.by_object.insert(id, (description.edition, state));
        }
        if let Some((_, state)) = self.by_object.get_mut(&id)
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
    match models.and_then(|models| models.read(file.files.clone(), file.path.as_rstr(), reply)) {
        Ok(()) => FingerprintState::Reading(file, ticket),
        Err(why) => FingerprintState::Done(Err(why)),
    }
}

fn module_fingerprint(description: &Description) -> ModelFingerprint {
    // Sort the config's keys, because saving a session may reorder them.
    let mut config: serde_json::Value =
        serde_json::from_str(&description.config).unwrap_or_default();
    config.sort_all_objects();
    let digest = Sha256::digest(format!("{} {config}", description.module.name));
    ModelFingerprint { digest: hex::encode(digest), scale: 1.0, file_on_body: Axes::YUp.rotation() }
}
