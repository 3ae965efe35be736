//! The service `page/1`: what a web page does for the modules that run in it. Only a browser has it.

use madake_module::abi::{RSlice, RStr, RString, RVec};
use madake_module::{NodeId, Reply, interface};

interface! {
    /// The browser's own dialogs, which bring up the on-screen keyboard and reach the device's files.
    pub struct Page = "page/1";
    pub trait PageProvider {
        /// Asks the user for a line of text. `verb` names the button. If they cancel, `reply` is dropped.
        fn ask_text(&mut self, title: RStr<'_>, help: RStr<'_>, verb: RStr<'_>, initial_text: RStr<'_>, reply: Reply<RString>) -> Result<()>;
        /// Puts text on the clipboard. It fails unless the user has just clicked.
        fn copy_text(&mut self, text: RStr<'_>) -> Result<()>;
        /// Opens the dialog for choosing files.
        fn choose_files(&mut self) -> Result<()>;
        /// Opens the dialog for choosing a folder of DICOM files.
        fn choose_folder(&mut self) -> Result<()>;
        /// Takes the paths of the models, scans, bundles and markups that the user has chosen or dropped.
        /// `reader` is woken when there are more.
        fn take_chosen_files(&mut self, reader: NodeId) -> Result<RVec<RString>>;
        /// Gives the user a file, as a download.
        fn download(&mut self, name: RStr<'_>, contents: RSlice<'_, u8>) -> Result<()>;
        /// Has a web worker answer a request of the `models` module. It takes one request at a time, and
        /// fails if the worker dies.
        fn run_model_worker(&mut self, request: RSlice<'_, u8>, reply: Reply<RVec<u8>>) -> Result<()>;
        /// Has a new web worker answer a request of the `models` module to read a scan's files.
        fn run_scan_worker(&mut self, request: RSlice<'_, u8>, reply: Reply<RVec<u8>>) -> Result<()>;
    }
}
