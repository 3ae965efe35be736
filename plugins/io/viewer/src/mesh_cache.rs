//! Caches the [`RenderModel`] of each shape in the scene, and loads model files and scans in the
//! background.

use crate::messages::{DisplayMessage, DisplaySender, KernelMessage, KernelSender};
use crate::primitives::{self, Primitives};
use crate::render_model::RenderModel;
use crate::{text_raster, volume::Volume};
use futures_channel::mpsc;
use madake_module::abi::{RArc, RString};
use madake_world::bundles::Digest;
use madake_world::scene::{Geometry, ModelFile};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) enum LoadStatus<T> {
    Loading,
    Loaded(T),
    Unreadable,
}

enum LoadRequest {
    Model(RArc<ModelFile>),
    Volume(RArc<ModelFile>),
}

#[derive(Default)]
struct CacheGeneration {
    files: HashMap<(Digest, RString), LoadStatus<Arc<RenderModel>>>,
    volumes: HashMap<(Digest, RString), LoadStatus<Arc<Volume>>>,
    /// Keyed by the mesh's address, which cannot be reused while the entry holds the mesh's `RArc`.
    meshes: HashMap<*const Geometry, (RArc<Geometry>, Arc<RenderModel>)>,
    texts: HashMap<String, (Arc<RenderModel>, [f64; 2])>,
}

pub(crate) struct MeshCache {
    pub(crate) primitives: Primitives,
    /// The entries requested since the last call to [`Self::evict_unused`].
    current: CacheGeneration,
    /// The entries that the last eviction kept. A request moves an entry from here to `current`.
    previous: CacheGeneration,
    to_read: mpsc::UnboundedSender<LoadRequest>,
}

impl MeshCache {
    /// Starts the loader, which delivers each file as a [`DisplayMessage`].
    pub(crate) fn new(
        to_kernel: KernelSender,
        to_display: DisplaySender,
        max_voxels: usize,
    ) -> Self {
        let (to_read, mut queue) = mpsc::unbounded();
        let loader = async move {
            while let Ok(request) = queue.recv().await {
                to_display.send(match request {
                    LoadRequest::Model(file) => {
                        let model = load(&file, &to_kernel).await;
                        DisplayMessage::ModelLoaded(file, model)
                    }
                    LoadRequest::Volume(file) => {
                        let volume = load_volume(&file, max_voxels, &to_kernel).await;
                        DisplayMessage::VolumeLoaded(file, volume)
                    }
                });
            }
        };
        #[cfg(not(target_family = "wasm"))]
        std::thread::spawn(move || pollster::block_on(loader));
        #[cfg(target_family = "wasm")]
        wasm_bindgen_futures::spawn_local(loader);
        Self {
            primitives: Primitives::default(),
            current: CacheGeneration::default(),
            previous: CacheGeneration::default(),
            to_read,
        }
    }

    pub(crate) fn is_loading(&self) -> bool {
        self.previous.files.values().any(|file| matches!(file, LoadStatus::Loading))
            || self.previous.volumes.values().any(|volume| matches!(volume, LoadStatus::Loading))
    }

    pub(crate) fn finish_loading(&mut self, file: &ModelFile, model: Option<Arc<RenderModel>>) {
        if let Some(status) = self.previous.files.get_mut(&(file.bundle, file.path.clone())) {
            *status = model.map_or(LoadStatus::Unreadable, LoadStatus::Loaded);
        }
    }

    pub(crate) fn finish_loading_volume(&mut self, file: &ModelFile, volume: Option<Arc<Volume>>) {
        if let Some(status) = self.previous.volumes.get_mut(&(file.bundle, file.path.clone())) {
            *status = volume.map_or(LoadStatus::Unreadable, LoadStatus::Loaded);
        }
    }

    pub(crate) fn geometry(&mut self, mesh: &RArc<Geometry>) -> Arc<RenderModel> {
        let convert = || (mesh.clone(), RenderModel::new(madake_kit::model_of_geometry(mesh)));
        let entry = self.current.meshes.entry(&**mesh);
        entry
            .or_insert_with_key(|key| self.previous.meshes.remove(key).unwrap_or_else(convert))
            .1
            .clone()
    }

    /// A quad with one line of white text, and the quad's width and height, at one unit to a texel.
    pub(crate) fn text(&mut self, text: &str) -> (Arc<RenderModel>, [f64; 2]) {
        let write = || {
            let texture = text_raster::rasterise_white(text);
            let size = [texture.width, texture.height].map(f64::from);
            (primitives::textured_quad(texture), size)
        };
        let entry = self.current.texts.entry(text.into());
        entry
            .or_insert_with_key(|key| self.previous.texts.remove(key).unwrap_or_else(write))
            .clone()
    }

    pub(crate) fn file(&mut self, file: &RArc<ModelFile>) -> LoadStatus<Arc<RenderModel>> {
        let ask = || request(&self.to_read, LoadRequest::Model(file.clone()));
        let entry = self.current.files.entry((file.bundle, file.path.clone()));
        entry.or_insert_with_key(|key| self.previous.files.remove(key).unwrap_or_else(ask)).clone()
    }

    pub(crate) fn volume(&mut self, file: &RArc<ModelFile>) -> LoadStatus<Arc<Volume>> {
        let ask = || request(&self.to_read, LoadRequest::Volume(file.clone()));
        let entry = self.current.volumes.entry((file.bundle, file.path.clone()));
        entry
            .or_insert_with_key(|key| self.previous.volumes.remove(key).unwrap_or_else(ask))
            .clone()
    }

    /// Evicts every entry that has not been requested since the previous call.
    pub(crate) fn evict_unused(&mut self) {
        self.previous = std::mem::take(&mut self.current);
    }
}

async fn load(file: &RArc<ModelFile>, to_kernel: &KernelSender) -> Option<Arc<RenderModel>> {
    let (reply, answer) = madake_kit::reply_future();
    to_kernel.send(KernelMessage::ReadModel(file.clone(), reply));
    let model = match answer.await {
        Ok(model) => model,
        Err(why) => {
            to_kernel.warn(why);
            return None;
        }
    };
    Some(RenderModel::new(model))
}

async fn load_volume(
    file: &ModelFile,
    max_voxels: usize,
    to_kernel: &KernelSender,
) -> Option<Arc<Volume>> {
    let loaded = Volume::load(file, max_voxels).await;
    let volume =
        loaded.inspect_err(|why| to_kernel.warn(format!("cannot show a scan: {why}"))).ok()?;
    if volume.is_reduced {
        let [columns, rows, slices] = volume.scan.geometry.size();
        to_kernel.warn(format!("this device cannot hold the whole scan, so it shows one of {columns} × {rows} × {slices} voxels"));
    }
    Some(volume.into())
}

fn request<T>(to_read: &mpsc::UnboundedSender<LoadRequest>, request: LoadRequest) -> LoadStatus<T> {
    to_read.unbounded_send(request).map_or(LoadStatus::Unreadable, |()| LoadStatus::Loading)
}
