//! Reads a model in a web worker. A panic or a lack of memory ends a WebAssembly instance, so in the
//! page's own instance it would end the session.
//!
//! A worker cannot wait for a file. So it names the files that it lacked, and is asked again with those.

use crate::{formats, resources::Purpose, splitting::split};
use madake_kit::encoded;
use madake_module::abi::{RArc, RVec};
use madake_world::bundles::Files;
use madake_world::models::{Model, SplitModel, SplitPlane, Texture};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) path: String,
    pub(crate) purpose: Purpose,
    /// Where to split the model, if its pieces are wanted.
    pub(crate) plane: Option<SplitPlane>,
    /// The contents of each file that has been asked for, or why it cannot be read.
    pub(crate) files: BTreeMap<String, Result<ByteBuf, String>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Response {
    MissingFiles(BTreeSet<String>),
    Failure(String),
    Model(Box<PackedModel>),
    Split(Box<SplitModel>),
}

/// A model in which each texture stands once, however many meshes share it.
#[derive(Serialize, Deserialize)]
pub(crate) struct PackedModel {
    /// Its maps have empty textures.
    model: Model,
    textures: Vec<RArc<Texture>>,
    /// For each map of each mesh in turn, the index of its texture.
    indices: Vec<usize>,
}

fn textures_of(model: &mut Model) -> impl Iterator<Item = &mut RArc<Texture>> {
    model.meshes.iter_mut().flat_map(|mesh| &mut mesh.material.maps).map(|map| &mut map.texture)
}

impl PackedModel {
    fn new(mut model: Model) -> Self {
        let empty =
            RArc::new(Texture { width: 0, height: 0, pixels: RVec::new(), has_alpha: false });
        let mut textures = Vec::new();
        let mut indices = Vec::new();
        let mut by_address = HashMap::new();
        for slot in textures_of(&mut model) {
            let texture = std::mem::replace(slot, empty.clone());
            let index = by_address.entry(&raw const *texture).or_insert_with(|| {
                textures.push(texture);
                textures.len() - 1
            });
            indices.push(*index);
        }
        Self { model, textures, indices }
    }

    pub(crate) fn unpack(mut self) -> Model {
        for (slot, index) in textures_of(&mut self.model).zip(self.indices) {
            *slot = self.textures[index].clone();
        }
        self.model
    }
}

/// Answers one request of the `models` module. Call this in a web worker.
pub fn answer_request(request: Vec<u8>) -> Vec<u8> {
    let decoded = postcard::from_bytes(&request);
    drop(request);
    encoded(&decoded.map_or_else(|why| Response::Failure(why.to_string()), read))
}

fn read(Request { path, purpose, plane, files }: Request) -> Response {
    let missing = Arc::<Mutex<BTreeSet<String>>>::default();
    let noted = missing.clone();
    let files = Files::new(move |path| match files.get(path) {
        Some(contents) => Ok(contents.clone()?.into_vec()),
        None => {
            noted.lock().unwrap_or_else(PoisonError::into_inner).insert(path.into());
            Err("it has not come".into())
        }
    });
    let model = formats::read_catching_panics(&files, &path, purpose);
    let missing = std::mem::take(&mut *missing.lock().unwrap_or_else(PoisonError::into_inner));
    let response = match (model, plane) {
        _ if !missing.is_empty() => Ok(Response::MissingFiles(missing)),
        (Ok(model), Some(plane)) => {
            split(&model, plane).map(|pieces| Response::Split(pieces.into()))
        }
        (model, _) => model.map(|model| Response::Model(PackedModel::new(model).into())),
    };
    response.unwrap_or_else(|why| Response::Failure(why.to_string()))
}
