//! The files that the user has chosen or dropped on the page. A page sees no folders, so a model
//! must be chosen together with its textures.

use crate::console::Messenger;
use crate::dom::{self, element, listen};
use crate::download::{MAX_FILE_BYTES, TOO_LARGE, copy_in};
use bytes::Bytes;
use js_sys::Uint8Array;
use madake_kit::{has_extension, is_scan, is_volume_file};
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
    /// The files of the latest choice, by their names in lower case.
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
        let input: HtmlInputElement = element("files");
        listen(&input.clone(), "change", move |_| {
            receive(input.files());
            // Otherwise choosing the same file again would be no change.
            input.set_value("");
        });
        this
    }

    pub(crate) fn open_dialog(&self) {
        element::<HtmlInputElement>("files").click();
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
            let found = contents.get(&path.rsplit('/').next().unwrap_or(path).to_lowercase());
            Ok(found.ok_or("it was not chosen together with the model")?.to_vec())
        };
        Ok(LocalFile { files: Files::new(read), path: name.into() })
    }

    async fn read_all(self: Rc<Self>, files: Vec<File>, messenger: Rc<Messenger>) {
        let mut contents = BTreeMap::new();
        for file in &files {
            match read(file).await {
                Ok(bytes) => _ = contents.insert(file.name().to_lowercase(), bytes),
                Err(why) => {
                    let text = format!("cannot read {}: {why}", file.name());
                    return messenger.warn(&text);
                }
            }
        }
        let mut names = Vec::from_iter(files.iter().map(File::name));
        let can_be_added = |name: &String| {
            !is_scan(name) || is_volume_file(name) || has_extension(name, &[".bar", ".mrk.json"])
        };
        if names.iter().any(can_be_added) {
            names.retain(can_be_added);
        } else {
            // Adding it fails, with a message that lists the formats.
            names.truncate(1);
        }
        self.contents.replace(contents.into());
        self.to_add.replace(names);
        if let Some(reader) = &*self.reader.borrow() {
            reader.wake();
        }
    }
}

async fn read(file: &File) -> Result<Bytes> {
    // Running out of memory later would stop the whole page.
    let size = file.size() as usize;
    let mut probe = Vec::<u8>::new();
    if size > MAX_FILE_BYTES
        || probe.try_reserve_exact(size.saturating_mul(COPIES_WHILE_ADDING)).is_err()
    {
        return Err(TOO_LARGE.into());
    }
    drop(std::hint::black_box(probe));
    let buffer =
        JsFuture::from(file.array_buffer()).await.or(Err("it is a folder, or has gone"))?;
    Ok(copy_in(&Uint8Array::new(&buffer))?.into())
}
