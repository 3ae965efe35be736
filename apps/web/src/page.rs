//! The `page` service, through which modules use the page's dialogs and its web workers.

use crate::{chosen_files::ChosenFiles, dom, model_worker::ModelWorker, prompt::Prompt};
use js_sys::{Array, Uint8Array};
use madake_kit::PageProvider;
use madake_module::abi::{RSlice, RStr, RString, RVec};
use madake_module::{Host, NodeId, Reply, Result};
use std::rc::Rc;
use wasm_bindgen::JsCast;
use web_sys::{Blob, HtmlAnchorElement, HtmlDocument, HtmlElement, HtmlInputElement, Url};

pub(crate) struct PageService {
    pub(crate) host: Host<Self>,
    pub(crate) files: Rc<ChosenFiles>,
    pub(crate) worker: ModelWorker,
}

impl PageProvider for PageService {
    fn ask_text(
        &mut self,
        title: RStr<'_>,
        help: RStr<'_>,
        verb: RStr<'_>,
        initial_text: RStr<'_>,
        reply: Reply<RString>,
    ) -> Result<()> {
        let prompt =
            Prompt { title: &title, help: &help, verb: &verb, initial_text: &initial_text };
        prompt.show(|text| reply.send(Ok(text.into())));
        Ok(())
    }

    /// Only a secure page has `navigator.clipboard`, so this copies from a text field.
    fn copy_text(&mut self, text: RStr<'_>) -> Result<()> {
        let field: HtmlInputElement = dom::element("clipboard");
        field.set_value(&text);
        field.select();
        let is_copied = dom::document().unchecked_into::<HtmlDocument>().exec_command("copy");
        let _ = dom::element::<HtmlElement>("scene").focus();
        if is_copied != Ok(true) {
            return Err(
                "the browser has refused the clipboard; copy the link from its address bar".into(),
            );
        }
        Ok(())
    }

    fn choose_files(&mut self) -> Result<()> {
        dom::element::<HtmlElement>("files").click();
        Ok(())
    }

    fn choose_folder(&mut self) -> Result<()> {
        dom::element::<HtmlElement>("folder").click();
        Ok(())
    }

    fn take_chosen_files(&mut self, reader: NodeId) -> Result<RVec<RString>> {
        Ok(self.files.take(self.host.waker(reader)).into_iter().map(RString::from).collect())
    }

    fn download(&mut self, name: RStr<'_>, contents: RSlice<'_, u8>) -> Result<()> {
        let parts = Array::of1(&Uint8Array::from(contents.as_slice()));
        let url = Blob::new_with_u8_array_sequence(&parts)
            .and_then(|blob| Url::create_object_url_with_blob(&blob));
        let url = url.or(Err("the browser has no room for the file"))?;
        let anchor: HtmlAnchorElement = dom::element("download");
        // That frees the file of the last download.
        let _ = Url::revoke_object_url(&anchor.href());
        anchor.set_href(&url);
        anchor.set_download(&name);
        anchor.click();
        Ok(())
    }

    fn run_model_worker(&mut self, request: RSlice<'_, u8>, reply: Reply<RVec<u8>>) -> Result<()> {
        self.worker.submit(&request, reply)
    }

    fn run_scan_worker(&mut self, request: RSlice<'_, u8>, reply: Reply<RVec<u8>>) -> Result<()> {
        self.worker.submit_scan(&request, reply)
    }
}
