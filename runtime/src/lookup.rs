//! Turns what the user gave to open into a link. A session's name is looked up by discovery.

use crate::{frontend::WarningsOnly, network::Network, options::Options, runtime::Runtime};
use anyhow::{Result, bail};
use madake_registry::{Link, LinkError};
use madake_signing::ModuleName;
use madake_world::discovery::Discovery;
use std::sync::Arc;

/// `text` is a link, the path of a bundle, or the name of a public session, with or without its owner.
pub(crate) fn find_link(text: &str, options: &Options) -> Result<Link> {
    let is_name = !text.ends_with(".bar")
        && [text, &format!("owner/{text}")].iter().any(|name| name.parse::<ModuleName>().is_ok());
    match Link::typed(text) {
        Err(LinkError::NoSuchFile(_)) if is_name => {}
        typed => return Ok(typed?),
    }
    let network = Network { port: None, advertise: None, ..options.network.clone() };
    let frontend = Arc::new(WarningsOnly(options.frontend.clone()));
    let options = Options { network, frontend, modules: Vec::new(), ..options.clone() };
    let mut runtime = Runtime::start(&options)?;
    runtime.load_standard("madake/discovery")?;
    let discovery: Discovery = runtime.service()?;
    let mut sessions = runtime.wait_for(|reply| discovery.list(None.into(), reply))?;
    sessions.retain(|session| {
        session.name == text || session.name.split_once('/').is_some_and(|(_, short)| short == text)
    });
    match sessions.as_slice() {
        [session] => Ok(session.link.parse()?),
        [] if options.network.stays_on_this_machine() => bail!(
            "there is no file {text:?}, and no public session of that name on this machine; --lan looks further"
        ),
        [] => bail!(
            "there is no file {text:?}, and no public session of that name; `madake sessions` lists them"
        ),
        _ => bail!(
            "{} public sessions are named {text:?}; open one of the links that `madake sessions` lists",
            sessions.len()
        ),
    }
}
