//! Finds the figure for each shape in the scene, and has model files read.

use crate::bridge::{Order, Orders, Request, Requests};
use crate::figure::Figure;
use crate::lettering;
use crate::primitives::{self, Primitives};
use madake_module::Waker;
use madake_module::abi::{RArc, RString};
use madake_world::bundles::Digest;
use madake_world::scene::{ModelFile, Triangles};
use std::collections::HashMap;
use std::sync::{Arc, mpsc};

#[derive(Clone)]
pub(crate) enum File {
    Reading,
    Read(Arc<Figure>),
    Unreadable,
}

#[derive(Default)]
struct Stock {
    files: HashMap<(Digest, RString), File>,
    /// By address, which stays unique while the mesh is held here.
    meshes: HashMap<*const Triangles, (RArc<Triangles>, Arc<Figure>)>,
    texts: HashMap<String, (Arc<Figure>, [f64; 2])>,
}

pub(crate) struct Wardrobe {
    pub(crate) primitives: Primitives,
    /// What has been asked for since the last [`tidy`](Self::tidy), and what before.
    in_use: Stock,
    spare: Stock,
    to_read: mpsc::Sender<RArc<ModelFile>>,
}

impl Wardrobe {
    /// Each file comes back as an [`Order::Figure`].
    pub(crate) fn new(requests: Requests, orders: Orders) -> Self {
        let (to_read, queue) = mpsc::channel();
        std::thread::spawn(move || {
            for file in queue {
                let figure = read(&file, &requests).map_or(File::Unreadable, File::Read);
                orders.send(Order::Figure(file, figure));
            }
        });
        let (primitives, in_use, spare) = Default::default();
        Self { primitives, in_use, spare, to_read }
    }

    pub(crate) fn is_reading(&self) -> bool {
        self.spare.files.values().any(|file| matches!(file, File::Reading))
    }

    pub(crate) fn take_in(&mut self, file: &ModelFile, figure: File) {
        self.spare.files.entry((file.bundle, file.path.clone())).and_modify(|it| *it = figure);
    }

    pub(crate) fn mesh(&mut self, mesh: &RArc<Triangles>) -> Arc<Figure> {
        let convert = || (mesh.clone(), primitives::smooth(mesh));
        let entry = self.in_use.meshes.entry(&**mesh);
        entry
            .or_insert_with_key(|key| self.spare.meshes.remove(key).unwrap_or_else(convert))
            .1
            .clone()
    }

    /// A line in white, and its width and height in its own units.
    pub(crate) fn text(&mut self, text: &str) -> (Arc<Figure>, [f64; 2]) {
        let write = || {
            let texture = lettering::in_white(text);
            let size = [texture.width, texture.height].map(f64::from);
            (primitives::card(texture), size)
        };
        let entry = self.in_use.texts.entry(text.into());
        entry.or_insert_with_key(|key| self.spare.texts.remove(key).unwrap_or_else(write)).clone()
    }

    pub(crate) fn file(&mut self, file: &RArc<ModelFile>) -> File {
        let ask = || self.to_read.send(file.clone()).map_or(File::Unreadable, |()| File::Reading);
        let entry = self.in_use.files.entry((file.bundle, file.path.clone()));
        entry.or_insert_with_key(|key| self.spare.files.remove(key).unwrap_or_else(ask)).clone()
    }

    /// Drops whatever has not been asked for since the last call.
    pub(crate) fn tidy(&mut self) {
        self.spare = std::mem::take(&mut self.in_use);
    }
}

fn read(file: &RArc<ModelFile>, requests: &Requests) -> Option<Arc<Figure>> {
    let (wake, woken) = mpsc::channel();
    let (reply, ticket) = madake_module::ticket(Waker::new(move || _ = wake.send(())));
    requests.send(Request::Read(file.clone(), reply));
    woken.recv().ok()?;
    let model = ticket.redeem()?.inspect_err(|why| requests.warn(why)).ok()?;
    model.warnings.iter().for_each(|warning| requests.warn(warning));
    Some(Figure::new(model))
}
