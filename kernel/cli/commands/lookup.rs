//! From what the user gave `open` to a link. A name is looked up on the global tier.

use crate::runtime::{Options, Runtime};
use crate::{MainThread, arguments::LocalOptions, source::read_link, terminal::Terminal};
use anyhow::{Result, bail};
use madake_registry::{Link, LinkError};
use madake_signing::ModuleName;
use madake_world::discovery::Discovery;
use std::sync::Arc;

pub(super) fn link(
    text: &str,
    options: &LocalOptions,
    terminal: &Arc<Terminal>,
    main_thread: MainThread,
) -> Result<Link> {
    let is_name = !text.ends_with(".bar")
        && [text, &format!("owner/{text}")].iter().any(|it| it.parse::<ModuleName>().is_ok());
    match Link::typed(&read_link(text)) {
        Err(LinkError::NoSuchFile(_)) if is_name => {}
        typed => return Ok(typed?),
    }
    let mut runtime =
        Runtime::new(Options::local(options, &[], Default::default())?, terminal, main_thread)?;
    runtime.load_standard("madake/discovery")?;
    let discovery: Discovery = runtime.service()?;
    let mut sessions = runtime.wait_for(|reply| discovery.list(reply))?;
    sessions.retain(|it| {
        it.name == text || it.name.split_once('/').is_some_and(|(_, short)| short == text)
    });
    match sessions.as_slice() {
        [session] => Ok(session.link.parse()?),
        [] if options.stays_on_this_machine() => bail!(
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
