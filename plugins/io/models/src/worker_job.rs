//! Reads a model or a scan in a web worker. A panic or a lack of memory ends a WebAssembly instance, so in the
//! page's own instance it would end the session.
//!
//! A worker cannot wait for a file. So it names the files that it lacked, and is asked again with those.
//!
//! Only [`answer_scan_request`] refers to the readers of scans. So they are linked into a WebAssembly module
//! of their own, which a guest downloads only to add a scan.

use crate::{formats, resources::Purpose, scan_surface::surface_of_stored, splitting::split};
use madake_kit::encoded;
use madake_module::Error;
use madake_module::abi::{RArc, RString, RVec};
use madake_scans::Storage;
use madake_voxels::StoredScan;
use madake_world::ModelPiece;
use madake_world::bundles::Files;
use madake_world::models::{Model, SplitModel, SplitPlane, Texture};
use madake_world::scans::{ScanImport, ScanSource, Series, Threshold};
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Task {
    Read(Purpose),
    Split(SplitPlane),
    Sample([f64; 3]),
    Surface(Threshold),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) path: String,
    pub(crate) task: Task,
    /// The contents of each file that has been asked for, or why it cannot be read.
    pub(crate) files: BTreeMap<String, Result<ByteBuf, String>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum ScanTask {
    ListSeries,
    /// With the number of a DICOM series.
    Import(Option<u32>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ScanRequest<'a> {
    pub(crate) task: ScanTask,
    /// The path and the contents of each of the scan's files.
    #[serde(borrow)]
    pub(crate) files: Vec<(&'a str, &'a Bytes)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Response {
    MissingFiles(BTreeSet<String>),
    Failure(String),
    Model(Box<PackedModel>),
    Split(Box<SplitModel>),
    Series(Vec<Series>),
    /// With the warnings of its reader.
    Scan(Box<ScanImport>, Vec<String>),
    Value(Option<f64>),
    Surface(ModelPiece),
}

/// A model in which each texture stands once, however many meshes share it.
#[derive(Serialize, Deserialize)]
pub(crate) struct PackedModel {
    /// Its maps have empty textures.
    pub(crate) model: Model,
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

/// Answers one request of the `models` module to read a scan's files. Call this in a web worker.
pub fn answer_scan_request(request: &[u8]) -> Vec<u8> {
    let response = postcard::from_bytes(request).map_err(Error::new).and_then(read_scan);
    encoded(&response.unwrap_or_else(|why| Response::Failure(why.to_string())))
}

fn read_scan(ScanRequest { task, files }: ScanRequest) -> madake_module::Result<Response> {
    let paths: RVec<RString> = files.iter().map(|(path, _)| (*path).into()).collect();
    let files = files.into_iter().map(|(path, contents)| (Path::new(path), &contents[..]));
    let storage = Storage::Memory(files.collect());
    Ok(match task {
        ScanTask::ListSeries => Response::Series(madake_scans::list_series(&storage, &paths)?),
        ScanTask::Import(series) => {
            let source = ScanSource { paths, series: series.into() };
            let image = madake_scans::read_source(&storage, &source)?;
            Response::Scan(image.import()?.into(), image.warnings)
        }
    })
}

fn read(Request { path, task, files }: Request) -> Response {
    let missing = Arc::<Mutex<BTreeSet<String>>>::default();
    let noted = missing.clone();
    let files = Files::new(move |path| match files.get(path) {
        Some(contents) => Ok(contents.clone()?.into_vec()),
        None => {
            noted.lock().unwrap_or_else(PoisonError::into_inner).insert(path.into());
            Err("it has not come".into())
        }
    });
    let response = perform(task, &files, &path);
    let missing = std::mem::take(&mut *missing.lock().unwrap_or_else(PoisonError::into_inner));
    if !missing.is_empty() {
        return Response::MissingFiles(missing);
    }
    response.unwrap_or_else(|why| Response::Failure(why.to_string()))
}

fn perform(task: Task, files: &Files, path: &str) -> madake_module::Result<Response> {
    let read_model = |purpose| formats::read_catching_panics(files, path, purpose);
    Ok(match task {
        Task::Read(purpose) => Response::Model(PackedModel::new(read_model(purpose)?).into()),
        Task::Split(plane) => Response::Split(split(&read_model(Purpose::Display)?, plane)?.into()),
        Task::Sample(point) => {
            Response::Value(StoredScan::open(files, path)?.value_at(point.into())?)
        }
        Task::Surface(threshold) => {
            let scan = StoredScan::open(files, path)?;
            // Trying every slab has them all named in one response.
            let tried = Vec::from_iter(
                (0..scan.slabs()).map(|slab| files.read(&scan.path_of(slab)).map(drop)),
            );
            tried.into_iter().collect::<madake_module::Result<()>>()?;
            Response::Surface(surface_of_stored(files, path, threshold)?)
        }
    })
}
