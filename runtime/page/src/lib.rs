//! The web page that a participant serves, as bytes. Its source is `apps/web`, which `build.rs`
//! compiles if Rust's WebAssembly target is installed.

/// One of the files that the page loads.
pub struct PageFile {
    /// Its name. It is served at `page/VERSION/NAME`.
    pub name: &'static str,
    /// Its `Content-Type`.
    pub media_type: &'static str,
    /// Whether `bytes` are compressed with gzip.
    pub is_gzipped: bool,
    /// Its contents.
    pub bytes: &'static [u8],
}

/// The page itself. Unless [`IS_BUILT`], it only offers to open the link in the native program.
pub const HTML: &str = include_str!(concat!(env!("OUT_DIR"), "/index.html"));
/// The files that [`HTML`] loads.
pub static FILES: &[PageFile] = &include!(concat!(env!("OUT_DIR"), "/files.rs"));
/// Changes whenever any of the [`FILES`] does.
pub const VERSION: &str = env!("PAGE_VERSION");
/// Whether the page has its WebAssembly, and so can join a session.
pub const IS_BUILT: bool = cfg!(page_is_built);
/// What to tell the user unless [`IS_BUILT`].
pub const HOW_TO_BUILD: &str = env!("HOW_TO_BUILD");

static EXAMPLES: &[(&str, &[u8])] = &include!(concat!(env!("OUT_DIR"), "/examples.rs"));

/// The WebAssembly of the example with this crate name, by which a browser can run a demo.
pub fn sandboxed_example(crate_name: &str) -> Option<&'static [u8]> {
    EXAMPLES.iter().find(|(name, _)| *name == crate_name).map(|(_, code)| *code)
}
