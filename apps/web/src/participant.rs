//! Starts the participant: gets the session's bundle, and starts the kernel with its modules.

use crate::audio::AudioService;
use crate::bundles::{BundleService, LinkedModules, Loader};
use crate::console::{ConsoleService, Messenger};
use crate::download::{describe_progress, download};
use crate::event_loop::{self, BrowserPlatform, KernelSlot};
use crate::leaving::{Departure, Exit};
use crate::library::{self, Library};
use crate::{chosen_files::ChosenFiles, control_stream::ControlStream, link::LinkService};
use crate::{discovery::GatewayDiscovery, gateway_list::GatewayList, transport::GatewayTransport};
use crate::{dom, model_worker::ModelWorker, page::PageService, status::StatusCard, user_name};
use js_sys::Function;
use madake_bundle::{Bundle, Link};
use madake_kernel::Kernel;
use madake_kit::{Page, PageAudio};
use madake_module::{Clock, Error, Host, Level, Result, Time, kernel::Entry};
use madake_world::console::{Console, Word};
use madake_world::{blobs::Blobs, bundles::Bundles, directory::Directory};
use std::cell::{OnceCell, RefCell};
use std::{collections::BTreeMap, rc::Rc};
use wasm_bindgen_futures::spawn_local;

const OBJECT_MODULES: [(&str, &Entry); 6] = [
    ("madake/avatar", &madake_avatar::ENTRY),
    ("madake/geometry", &madake_geometry::ENTRY),
    ("madake/marks", &madake_marks::ENTRY),
    ("madake/panel", &madake_panel::ENTRY),
    ("madake/rigid", &madake_rigid::ENTRY),
    ("madake/scan", &madake_scan::ENTRY),
];

/// Each comes after the modules that it needs.
const SESSION_MODULES: [(&str, &Entry); 11] = [
    ("madake/channels", &madake_channels::ENTRY),
    ("madake/asa", &madake_asa::ENTRY),
    ("madake/blobs", &madake_blobs::ENTRY),
    ("madake/models", &madake_models::ENTRY),
    ("madake/scene", &madake_scene::ENTRY),
    ("madake/directory", &madake_directory::ENTRY),
    ("madake/environment", &madake_environment::ENTRY),
    ("madake/chat", &madake_chat::ENTRY),
    ("madake/voice", &madake_voice::ENTRY),
    ("madake/viewer", &madake_viewer::ENTRY),
    ("madake/control", &madake_control::ENTRY),
];

/// Returns once the modules have started. They then run in the browser's event loop.
pub(crate) async fn start(
    stream: Rc<ControlStream>,
    worker: ModelWorker,
    status: StatusCard,
    create_audio: Function,
) -> Result<()> {
    let address = dom::window().location().href().or(Err("the page has no address"))?;
    let link: Link = address.parse().map_err(Error::new)?;
    let session = fetch_session(&link, &status)
        .await
        .map_err(|why| format!("cannot open the session: {why}"))?;
    let messenger = Rc::new(Messenger::new(status));
    mention_native_modules(&session, &messenger);
    let user_name = user_name::read();
    let files = ChosenFiles::start(&messenger);
    let loader = Rc::new(Loader {
        library: Library::new(link.clone(), session.clone(), messenger.clone())?,
        files: files.clone(),
        stream: stream.clone(),
        user_name: user_name.clone(),
        linked: OnceCell::new(),
        statuses: RefCell::default(),
    });
    let gateways = Rc::new(RefCell::new(GatewayList::new(&link, session.signed().digest())));
    let exit = Exit {
        kernel: KernelSlot::default(),
        messenger: messenger.clone(),
        stream: stream.clone(),
    };
    let link = LinkService::new(link, session, gateways.clone(), loader.clone(), exit.clone())?;

    let mut kernel = new_kernel(&user_name, messenger.clone());
    let mut quit = None;
    kernel.adopt("leaving", |host| {
        Departure::start(host, exit.clone()).inspect(|departure| quit = Some(departure.waker()))
    })?;
    let quit = quit.ok_or("the kernel did not start")?;
    kernel.adopt("console", |host| {
        host.offer::<Console>().map(|()| ConsoleService { host, messenger, stream, quit })
    })?;
    kernel
        .adopt("page", |host| host.offer::<Page>().map(|()| PageService { host, files, worker }))?;
    kernel.adopt("page-audio", |host| {
        host.offer::<PageAudio>()?;
        AudioService::new(host, &create_audio)
    })?;
    kernel
        .adopt("bundles", |host| host.offer::<Bundles>().map(|()| BundleService(loader.clone())))?;
    kernel.adopt("link", |host| host.offer::<madake_world::link::Link>().map(|()| link))?;
    kernel.adopt("gateway", |host| GatewayTransport::start(host, gateways.clone()))?;
    let linked = start_linked_modules(&mut kernel)?;
    loader.linked.get_or_init(|| linked);
    kernel.adopt("gateways", |host| GatewayDiscovery::start(host, gateways))?;
    let waker = kernel.waker();
    kernel.adopt("madake", |host: Host<()>| {
        let blobs: Blobs = host.service()?;
        loader.library.peers.get_or_init(|| (blobs, waker));
        let directory: Directory = host.service()?;
        user_name::offer_change(user_name, directory.clone(), exit.messenger.clone());
        exit.clone().watch_page(directory);
        Ok(())
    })?;

    // A panic stops the whole page, and the start script then tells the user. This says where it was.
    std::panic::set_hook(Box::new(|panic| web_sys::console::error_1(&panic.to_string().into())));
    exit.kernel.replace(Some(kernel));
    spawn_local(event_loop::run(exit.kernel));
    Ok(())
}

async fn fetch_session(link: &Link, status: &StatusCard) -> Result<Bundle> {
    let progress = |received, total| {
        let text = format!("Getting the session: {}", describe_progress(received, total));
        status.show_progress(&text, received as f64 / total.max(1) as f64);
    };
    let mut url = link.url.clone();
    url.set_query(Some("download"));
    let session =
        library::verify(download(url.as_str(), progress).await?, link.key_chain(), link.digest)?;
    if !madake_contents::is_session(session.signed().manifest()) {
        let name = session.signed().name();
        return Err(
            format!("{name} is a module and not a session; ask for the session's link").into()
        );
    }
    Ok(session)
}

/// Tells the user of the services that the session would start in the native program, and not here.
fn mention_native_modules(session: &Bundle, messenger: &Messenger) {
    let dependencies = session.signed().manifest().dependencies.keys();
    let names =
        Vec::from_iter(dependencies.filter(|name| !name.is_standard()).map(|name| name.as_str()));
    if !names.is_empty() {
        let text = format!(
            "This page goes on without {}, which only Madake itself can run.",
            names.join(", ")
        );
        messenger.show(Word::Note(Level::Info, text.into()));
    }
}

fn new_kernel(user_name: &str, messenger: Rc<Messenger>) -> Kernel {
    let settings = [
        ("channels.name", user_name),
        ("directory.successor", "false"),
        ("environment.avatar", "madake/avatar"),
    ];
    let settings = settings.map(|(key, value)| (key.to_owned(), value.to_owned()));
    let platform = BrowserPlatform(Clock::starting_at(Time::default()));
    Kernel::new(platform, settings.into(), move |module, report| {
        messenger.handle_report(module, report)
    })
}

fn start_linked_modules(kernel: &mut Kernel) -> Result<LinkedModules> {
    let mut objects = BTreeMap::new();
    for (name, entry) in OBJECT_MODULES {
        objects.insert(name, kernel.adopt_linked(name, entry)?);
    }
    let sandbox = kernel.adopt_linked("madake/sandbox", &madake_sandbox::ENTRY)?;
    for (name, entry) in SESSION_MODULES {
        kernel.adopt_linked(name, entry)?;
    }
    Ok(LinkedModules { objects, sandbox })
}
