//! The files that the user has chosen or dropped on the page. A page sees nothing else of their
//! folder, so a model must be chosen together with its textures.

use crate::console::Messenger;
use crate::dom::{self, element, listen};
use crate::download::{MAX_FILE_BYTES, TOO_LARGE, copy_in};
use bytes::Bytes;
use js_sys::{Reflect, Uint8Array};
use madake_kit::{check_room, has_extension, is_scan, is_volume_file};
use madake_module::{Result, Waker};
use madake_world::bundles::{Files, LocalFile};
use std::{cell::RefCell, collections::BTreeMap, rc::Rc, sync::Arc};
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{DragEvent, File, FileList, HtmlElement, HtmlInputElement};

/// Reading, packing and sealing a file takes up to this many times its size in memory.
const COPIES_WHILE_ADDING: usize = 5;

#[derive(Default)]
pub(crate) struct ChosenFiles {
    /// The files of the latest choice, by their [paths](path_of) in lower case.
    contents: RefCell<Arc<BTreeMap<String, Bytes>>>,
    /// The names of the models, scans, bundles and markups among them, until they are taken.
    to_add: RefCell<Vec<String>>,
    reader: RefCell<Option<Waker>>,
}

impl ChosenFiles {
    pub(crate) fn start(messenger: &Rc<Messenger>) -> Rc<Self> {
        let this = Rc::<Self>::default();
        let chosen = this.clone();
        let messenger = messenger.clone();
        let receive = move |list: Option<FileList>| {
            let files =
                list.iter().flat_map(|list| (0..list.length()).filter_map(|nth| list.get(nth)));
            spawn_local(chosen.clone().read_all(files.collect(), messenger.clone()));
        };
        let on_drop = receive.clone();
        listen(&dom::window(), "dragover", web_sys::Event::prevent_default);
        listen(&dom::window(), "drop", move |event| {
            event.prevent_default();
            on_drop(
                event.unchecked_ref::<DragEvent>().data_transfer().and_then(|data| data.files()),
            );
        });
        element::<HtmlElement>("add").set_hidden(false);
        for id in ["files", "folder"] {
            let input: HtmlInputElement = element(id);
            let receive = receive.clone();
            listen(&input.clone(), "change", move |_| {
                receive(input.files());
                // Otherwise choosing the same file again would be no change.
                input.set_value("");
            });
        }
        this
    }

    /// Takes the names of the files to add. `reader` is woken when there are more.
    pub(crate) fn take(&self, reader: Waker) -> Vec<String> {
        self.reader.replace(Some(reader));
        self.to_add.take()
    }

    pub(crate) fn contents_of(&self, name: &str) -> Result<Bytes> {
        let contents = self.contents.borrow().get(&name.to_lowercase()).cloned();
        Ok(contents.ok_or(format!(
            "a page cannot open {name:?} by its name; choose it with Add, or drop it here"
        ))?)
    }

    pub(crate) fn local_file(&self, name: &str) -> Result<LocalFile> {
        self.contents_of(name)?;
        let contents = self.contents.borrow().clone();
        let read = move |path: &str| {
            let path = path.to_lowercase();
            let found = contents.get(&path).or_else(|| contents.get(path.rsplit('/').next()?));
            Ok(found.ok_or("it was not chosen together with the model")?.to_vec())
        };
        Ok(LocalFile { files: Files::new(read), path: name.into() })
    }

    async fn read_all(self: Rc<Self>, files: Vec<File>, messenger: Rc<Messenger>) {
        match contents_of_all(&files).await {
            Ok(contents) => self.contents.replace(contents.into()),
            Err(why) => return messenger.warn(&why),
        };
        self.to_add.replace(paths_to_add(files.iter().map(path_of).collect()));
        if let Some(reader) = &*self.reader.borrow() {
            reader.wake();
        }
    }
}

/// A file's name, or its path if a folder was chosen.
fn path_of(file: &File) -> String {
    let path = Reflect::get(file, &"webkitRelativePath".into()).unwrap_or_default().as_string();
    path.filter(|path| !path.is_empty()).unwrap_or_else(|| file.name())
}

/// Of a folder, all that may be DICOM is added. Of loose files, those whose names tell their format are, and
/// the rest are taken for textures and the like. If there are none of those, all may be DICOM.
fn paths_to_add(paths: Vec<String>) -> Vec<String> {
    let is_folder = paths.iter().any(|path| path.contains('/'));
    let (known, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| {
        !is_scan(path)
            || is_volume_file(path)
            || has_extension(path, &[".bar", ".mrk.json", ".zip"])
    });
    if known.is_empty() || is_folder && !others.is_empty() { others } else { known }
}

async fn contents_of_all(files: &[File]) -> Result<BTreeMap<String, Bytes>, String> {
    // Running out of memory later would stop the whole page.
    let size = files.iter().map(|file| file.size()).sum::<f64>() as usize;
    if size > MAX_FILE_BYTES || check_room(size.saturating_mul(COPIES_WHILE_ADDING)).is_err() {
        return Err(match files {
            [file] => format!("cannot read {}: {TOO_LARGE}", file.name()),
            _ => format!("cannot read your choice of {} files: {TOO_LARGE}", files.len()),
        });
    }
    let mut contents = BTreeMap::new();
    for file in files {
        let bytes =
            read(file).await.map_err(|why| format!("cannot read {}: {why}", file.name()))?;
        contents.insert(path_of(file).to_lowercase(), bytes);
    }
    Ok(contents)
}

async fn read(file: &File) -> Result<Bytes> {
    let buffer = JsFuture::from(file.array_buffer())
        .await
        .or(Err("it has gone, or is a folder; choose a DICOM folder with Add, in the panel"))?;
    Ok(copy_in(&Uint8Array::new(&buffer))?.into())
}
