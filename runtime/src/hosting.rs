//! Starting a new session: pack, sign, serve and open. After that the host is a participant like any
//! other.

use crate::runtime::{Runtime, SessionContext};
use crate::services::link::LinkParameters;
use crate::session_loading::{SessionSources, session_runtime};
use crate::{drafts, home::Home, model_session::ModelSession, options::Options};
use crate::{
    keeping::SessionOrigin, session::Session, session_keys::SessionKeys, source::Source, window,
};
use crate::{network::lan_interface, relay_choice::RelayChoice};
use anyhow::{Context, Result};
use madake_kit::UnitAndAxes;
use madake_module::abi::RVec;
use madake_registry::{Bundle, Draft, Fetched, Link};
use madake_world::scans::{Scans, StoredFile};
use madake_world::{Axes, cells::Grid};
use std::path::PathBuf;
use url::Url;

/// Makes a session's bundle, on a worker thread. It also returns the base of the bundle's relative URLs.
pub type MakeDraft = Box<dyn FnOnce(&Home) -> Result<(Draft, Url)> + Send>;

/// What a new session starts with.
pub enum Content {
    /// Model files (STL, OBJ, PLY, glTF, VRML, VTK or 3MF). Each becomes a rigid object named after its file.
    /// Any other path is read as a scan: a DICOM folder, zip or file, or a NIfTI or NRRD file.
    Models(Vec<PathBuf>),
    /// A session's `.bar` file, such as a saved session.
    Bundle(PathBuf),
    /// A bundle that the caller makes. It is signed with the user's key.
    Draft(MakeDraft),
}

/// The options that only a host has.
#[derive(Clone, Default)]
pub struct HostOptions {
    /// Whether the link has no key, and the session is listed for anyone on the network to join.
    pub is_public: bool,
    /// The transport, by a standard name, a URL or the path of a bundle. The default is `auto`.
    pub transport: Option<String>,
    /// The address of a relay to host through. The default is the setting `relay.url`, if there is one.
    pub relay: Option<String>,
    /// For models: how many metres their unit is, if not as usual for their formats.
    pub metres_per_unit: Option<f64>,
    /// For models: their axes, if the files do not say and Y is not up.
    pub axes: Option<Axes>,
    /// For models: the cells to cut the world into, so that each participant has only what is near.
    pub cells: Option<Grid>,
    /// For DICOM: the number of the series to take, from 1 for the largest.
    pub series: Option<u32>,
    /// Whether the window opens first, and asks which of several DICOM series to take. It also does that
    /// if it [shows errors](Options::shows_errors_in_window).
    pub offers_series: bool,
}

impl Session {
    /// Starts a new session. Others join it by its [`link`](Self::link).
    pub fn host(content: Content, hosting: &HostOptions, options: &Options) -> Result<Self> {
        let keys =
            if hosting.is_public { SessionKeys::default() } else { SessionKeys::generate()? };
        let parameters = LinkParameters {
            keys: keys.clone(),
            via: Vec::new(),
            transport: None,
            is_new: !hosting.is_public,
            is_public: hosting.is_public,
        };
        let transport = hosting.transport.as_deref().map(Source::typed_transport).transpose()?;
        let relay = RelayChoice::of_host(hosting.relay.as_deref(), hosting.is_public, options)?;
        let mut options = options.clone();
        // Colleagues on the local network need not go through the relay.
        options.network.lan |= relay.leaves_this_machine()
            && options.network.interface.is_none()
            && lan_interface().is_ok();
        let options = &options;
        let mut runtime =
            session_runtime(options, &SessionContext { keys, ..SessionContext::default() })?;
        let origin = SessionOrigin::Created(match &content {
            Content::Models(paths) => paths.clone(),
            Content::Bundle(path) => vec![path.clone()],
            Content::Draft(_) => Vec::new(),
        });
        if options.shows_errors_in_window || hosting.offers_series {
            // With no terminal, only the window can show that a large model is being read, or cannot be.
            window::start_viewer(&mut runtime)?;
        }
        let PackedSession { packed, notes, voxels } = pack(&mut runtime, content, hosting)
            .inspect_err(|error| window::show_error(&mut runtime, error))?;
        let sources =
            SessionSources { bundle: Source::Packed(packed), transport, parameters, origin, relay };
        let mut session = Self::start(runtime, sources, options)?;
        for (name, files) in voxels {
            session.runtime().service::<Scans>()?.add_voxels(name.as_str().into(), files)?;
        }
        for note in notes {
            session.runtime().messenger().info(note);
        }
        Ok(session)
    }
}

struct PackedSession {
    packed: Fetched,
    /// What the user is told once the session has begun.
    notes: Vec<String>,
    /// The whole of each scan, with its object's name.
    voxels: Vec<(String, RVec<StoredFile>)>,
}

/// Puts the session's bundle in the cache.
fn pack(runtime: &mut Runtime, content: Content, hosting: &HostOptions) -> Result<PackedSession> {
    let mut voxels = Vec::new();
    let mut notes = Vec::new();
    let packed = match content {
        Content::Models(paths) => {
            let chosen = UnitAndAxes { scale: hosting.metres_per_unit, axes: hosting.axes };
            let mut models =
                ModelSession::of(runtime, &paths, chosen, hosting.series)?.in_cells(hosting.cells);
            notes = std::mem::take(&mut models.notes);
            voxels = std::mem::take(&mut models.voxels);
            runtime.in_background(move |shared| models.pack(shared))?
        }
        Content::Bundle(file) => runtime.in_background(move |shared| {
            let url = Link::typed(&file.to_string_lossy())?.url;
            let bundle =
                Bundle::open(&file, None).with_context(|| format!("refused {}", file.display()))?;
            shared.loader.home.cache_for(shared.loader.key).keep(&bundle)?;
            Ok(Fetched::at(url, bundle))
        })?,
        Content::Draft(make) => runtime.in_background(move |shared| {
            let (draft, base) = make(&shared.loader.home)?;
            let packed = drafts::pack(&draft, &shared.loader.home, shared.loader.key)?;
            Ok(Fetched::at(base, packed.bundle))
        })?,
    };
    Ok(PackedSession { packed, notes, voxels })
}
