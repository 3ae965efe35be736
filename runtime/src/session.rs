//! A running session, as the embedding program sees it.

use crate::options::{Options, View};
use crate::session_loading::{self, LoadedSession, SessionSources};
use crate::{interrupt::Interrupted, runtime::Runtime, window};
use anyhow::{Result, anyhow};
use madake_module::{ModuleId, Place, Time};
use madake_world::directory::ObjectId;
use madake_world::environment::{Action, Addition, Environment, Event, ObjectInfo};
use madake_world::scene::{Piece, Scene};
use madake_world::{editing::Editing, link::Link, roles::Role, viewer::Viewer};
use std::{path::Path, sync::mpsc, time::Duration};

/// [`Session::wait_until_joined`] gives up waiting for the others' state after this long.
const JOIN_TIMEOUT: Duration = Duration::from_secs(5);

/// One participant in a session, made by [`Session::host`], [`Session::open`] or
/// [`Session::resume`].
///
/// It stays on the thread that made it, and makes progress only while that thread is in one of its
/// methods that wait. The others take a participant that has not run for some seconds to have gone.
/// Dropping it leaves the session.
///
/// Its methods block. In an async program, give it a thread of its own: inside a tokio task they panic.
pub struct Session {
    runtime: Runtime,
    name: String,
    root: ModuleId,
    began: Time,
    shows_errors_in_window: bool,
}

impl Session {
    /// Opens any window, so that it can take questions, and then loads the session.
    pub(crate) fn start(
        mut runtime: Runtime,
        sources: SessionSources,
        options: &Options,
    ) -> Result<Self> {
        if options.view != View::None {
            window::start_viewer(&mut runtime)?;
        }
        let shows_errors_in_window = options.shows_errors_in_window;
        match session_loading::load(&mut runtime, sources, options) {
            Ok(LoadedSession { name, root }) => {
                Ok(Self { began: runtime.now(), runtime, name, root, shows_errors_in_window })
            }
            Err(error) => {
                if shows_errors_in_window {
                    window::show_error(&mut runtime, &error);
                }
                Err(error)
            }
        }
    }

    /// The `owner/name` of the session's bundle.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How long this participant has been in the session.
    pub fn age(&self) -> Duration {
        self.runtime.now().since(self.began)
    }

    /// A link with which others can join. From now on this participant serves the session's bundle.
    /// Unless the session is public, the link holds its key: keep it secret.
    ///
    /// The link of a host that has not run yet is ready at once. Otherwise the session runs meanwhile.
    pub fn link(&mut self) -> Result<String> {
        self.share(None)
    }

    /// Like [`link`](Self::link), for an editor or for a viewer.
    pub fn link_for(&mut self, role: Role) -> Result<String> {
        self.share(Some(role))
    }

    fn share(&mut self, role: Option<Role>) -> Result<String> {
        let link: Link = self.runtime.service()?;
        Ok(self.runtime.wait_for(|reply| link.share(role.into(), reply))?.into())
    }

    /// Runs the session for `duration`, or with zero just runs what is due. It fails early if it is
    /// [`Interrupted`], if a module that the session needs has stopped, or if the owner has shut
    /// this participant out.
    pub fn run_for(&mut self, duration: Duration) -> Result<()> {
        let deadline = self.runtime.now() + duration;
        self.runtime.poll()?;
        self.run_until(Some(deadline))
    }

    /// Runs the session until the user leaves, by an [`Interrupt`](crate::Interrupt) or by closing the
    /// window, or until its [`age`](Self::age) reaches `max_age`.
    pub fn run_to_end(&mut self, max_age: Option<Duration>) -> Result<()> {
        match self.run_until(max_age.map(|age| self.began + age)) {
            Err(error) if error.is::<Interrupted>() => Ok(()),
            outcome => outcome,
        }
    }

    fn run_until(&mut self, deadline: Option<Time>) -> Result<()> {
        let root = self.root;
        let reason_for_end = |runtime: &Runtime| match runtime.shared.exclusion.get() {
            Some(reason) => Some(anyhow!("{reason}")),
            None if runtime.kernel.is_running(root) => None,
            None => {
                Some(anyhow!("the session has ended, because a module that it needs has stopped"))
            }
        };
        let outcome = self.runtime.run_until(deadline, |runtime| {
            let is_time_up = deadline.is_some_and(|deadline| runtime.now() >= deadline);
            (is_time_up || reason_for_end(runtime).is_some()).then_some(())
        });
        let Some(error) = reason_for_end(&self.runtime) else { return Ok(outcome?) };
        if self.shows_errors_in_window {
            window::show_error(&mut self.runtime, &error);
        }
        Err(error)
    }

    /// Whether this participant has the session's present state, or has found that it is alone.
    pub fn has_joined(&self) -> Result<bool> {
        Ok(self.environment()?.has_joined()?)
    }

    /// Runs the session until this participant [has joined](Self::has_joined), for five seconds at most.
    pub fn wait_until_joined(&mut self) -> Result<()> {
        let environment = self.environment()?;
        let deadline = self.runtime.now() + JOIN_TIMEOUT;
        Ok(self.runtime.run_until(Some(deadline), |runtime| {
            (environment.has_joined() != Ok(false) || runtime.now() >= deadline).then_some(())
        })?)
    }

    /// The session's events from now on: participants and objects that come and go, and what objects
    /// log. Subscribe before the session first runs to get them all.
    pub fn events(&self) -> Result<mpsc::Receiver<Event>> {
        let (sender, events) = mpsc::channel();
        let environment = self.environment()?;
        let place = Place::After(environment.node()?);
        self.runtime.host().add_callback("events", place, move |()| {
            for event in environment.events()? {
                // The subscriber may have lost interest.
                let _ = sender.send(event);
            }
            Ok(())
        })?;
        Ok(events)
    }

    /// Every object, with its owner and its motion.
    pub fn objects(&self) -> Result<Vec<ObjectInfo>> {
        Ok(self.environment()?.objects()?.into())
    }

    /// A snapshot of all that there is to draw, which may be sent to any thread. Each piece has a
    /// motion, to be evaluated at [`Runtime::now`] or any later instant.
    pub fn scene(&self) -> Result<Vec<Piece>> {
        Ok(self.runtime.service::<Scene>()?.snapshot()?.into())
    }

    /// Grabs, moves, paints or releases an object, for everyone.
    pub fn act(&self, object: ObjectId, action: Action) -> Result<()> {
        Ok(self.environment()?.act(object, action)?)
    }

    /// Adds an object for everyone. It runs the session until the object has loaded here.
    pub fn add(&mut self, addition: Addition) -> Result<ObjectId> {
        let environment = self.environment()?;
        self.runtime.wait_for(|reply| environment.add(addition, reply))
    }

    /// Removes an object for everyone.
    pub fn remove(&self, object: ObjectId) -> Result<()> {
        Ok(self.environment()?.remove(object)?)
    }

    /// The service for undo and redo, and for resetting and locking objects.
    pub fn editing(&self) -> Result<Editing> {
        self.runtime.service()
    }

    /// Writes the present state to a bundle that opens later. It runs the session meanwhile.
    pub fn save(&mut self, path: &Path) -> Result<()> {
        let environment = self.environment()?;
        self.runtime.wait_for(|reply| environment.save(path.to_string_lossy().into(), reply))
    }

    /// Draws the session into a PNG file. [`Options::view`] must not have been [`View::None`].
    pub fn screenshot(&mut self, path: &Path) -> Result<()> {
        // A session that has only just started has had no time to put its objects in place.
        self.wait_until_joined()?;
        let viewer: Viewer = self.runtime.service()?;
        let path = path.to_string_lossy();
        self.runtime.wait_for(|reply| viewer.screenshot(path.as_ref().into(), reply))
    }

    /// The kernel beneath the session, for the services that have no method here.
    pub fn runtime(&mut self) -> &mut Runtime {
        &mut self.runtime
    }

    /// Gives up the methods of a session, and keeps its kernel running.
    pub fn into_runtime(self) -> Runtime {
        self.runtime
    }

    /// Waits, for up to a minute, until another participant has this one's work. Then it tells the others, and stops every
    /// module. The wait is 5 s if the others are present but are not being run.
    pub fn leave(self) {}

    fn environment(&self) -> Result<Environment> {
        self.runtime.service()
    }
}
