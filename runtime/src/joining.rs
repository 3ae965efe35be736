//! Joining a session from a link.

use crate::runtime::{Runtime, SessionContext};
use crate::services::link::LinkParameters;
use crate::session_loading::{SessionSources, session_runtime};
use crate::{
    keeping::SessionOrigin, messenger::Messenger, session::Session, session_keys::SessionKeys,
    source::Source, window,
};
use crate::{
    lookup::find_link, network::resolve_contacts, options::Options, relay_choice::RelayChoice,
};
use anyhow::Result;
use madake_registry::local_path;

impl Session {
    /// Joins a session. `link` is a link, the path of a `.bar` file, or the name of a public session.
    ///
    /// It returns once the session's own modules are downloaded, approved and started. The others'
    /// state comes as the session runs: see [`wait_until_joined`](Self::wait_until_joined).
    pub fn open(link: &str, options: &Options) -> Result<Self> {
        let (runtime, sources) = set_up(link, options)
            .inspect_err(|error| window::show_error_in_new_window(error, options))?;
        Self::start(runtime, sources, options)
    }
}

fn set_up(text: &str, options: &Options) -> Result<(Runtime, SessionSources)> {
    let mut link = find_link(text, options)?;
    let relay = if link.is_relayed { RelayChoice::Join(link.clone()) } else { RelayChoice::None };
    let messenger = Messenger::new(options.frontend.clone());
    link.via = resolve_contacts(&link, &messenger, &options.interrupt);
    let is_file = link.url.scheme() == "file";
    // A file that says nothing of other participants starts a private session.
    let is_new = is_file && link.key.is_none() && link.via.is_empty();
    let link_keys = SessionKeys::of_link(&link);
    let keys = match link.digest {
        _ if is_new => SessionKeys::generate()?,
        // A guest who has lost the newer keys can only be shut out, so the link's own are worth trying.
        Some(session) => link_keys.clone().with_kept(&options.home, session).unwrap_or(link_keys),
        None => link_keys,
    };
    let parameters = LinkParameters {
        keys: keys.clone(),
        via: link.via.clone(),
        transport: None,
        is_new,
        is_public: link.is_public && !is_file,
    };
    let runtime = session_runtime(
        options,
        &SessionContext { keys, link: Some(&link), preferred_ports: None },
    )?;
    let transport = Source::transport_of(&link)?;
    let origin = if is_new {
        SessionOrigin::Created(Vec::from_iter(local_path(&link.url)))
    } else {
        SessionOrigin::Joined
    };
    Ok((
        runtime,
        SessionSources { bundle: Source::Link(link), transport, parameters, origin, relay },
    ))
}
