//! The `control` module: drives a session by JSON Lines. It reads commands from standard input, and
//! writes replies and events to standard output. `docs/control.md` describes the stream.

mod arrays;
mod commands;
mod controls;
mod inviting;
mod lookup;
mod outcome;
mod reports;
mod requests;
mod scans;
mod stats;
mod talking;
mod tools;
mod updating;
mod watching;

use commands::CommandRunner;
use madake_module::{Host, Module, NodeId, Place, Result, Time, abi::RSome};
use madake_world::roles::{Role, Roles};
use madake_world::voice::VoiceStatus;
use madake_world::{
    channels::Channels, console::Console, directory::Directory, environment::Environment,
    scene::Scene,
};
use outcome::{CommandOutcome, PendingCommand};
use requests::Command;
use serde_json::{Value, json};
use std::rc::Rc;

struct Control {
    host: Rc<Host<Self>>,
    runner: CommandRunner<Self>,
    console: Console,
    environment: Environment,
    channels: Channels,
    directory: Directory,
    /// The local participant's role, as the stream last knew it.
    role: Role,
    /// The status of voice, as the stream last knew it.
    voice_status: VoiceStatus,
    /// The callback that runs `take_command`.
    node: NodeId,
    /// The asynchronous command in progress, with the first fields of its reply. Later commands wait for
    /// it.
    waiting: Option<(Value, PendingCommand)>,
    /// A command that arrived before this participant had joined the session. It runs after the
    /// join.
    deferred_line: Option<String>,
    /// Whether to leave when the input has ended.
    leaves_at_end: bool,
    /// The callback that runs `report_steady_motions`, and when that last ran.
    motion_timer: NodeId,
    last_motion_report: Time,
}

impl Module for Control {
    fn start(host: Host<Self>) -> Result<Self> {
        let host = Rc::new(host);
        let environment: Environment = host.service()?;
        host.add_callback("events", Place::After(environment.node()?), Self::report_events)?;
        let node = host.add_callback("commands", Place::Root, Self::take_command)?;
        let roles: Roles = host.service()?;
        host.add_callback("role", Place::After(roles.node()?), Self::report_role)?;
        let runner = CommandRunner::new(host.clone(), node)?;
        host.add_callback("chat", Place::After(runner.chat.node()?), Self::report_chat)?;
        host.add_callback("voice", Place::After(runner.voice.node()?), Self::report_voice)?;
        host.add_callback(
            "moves",
            Place::After(host.service::<Scene>()?.node()?),
            Self::report_moves,
        )?;
        host.wake(node);
        Ok(Self {
            leaves_at_end: host.setting("control.until_eof")?.unwrap_or(false),
            motion_timer: host.add_callback("motions", Place::Root, Self::report_steady_motions)?,
            last_motion_report: host.now(),
            role: roles.rights()?.role,
            console: host.service()?,
            channels: host.service()?,
            directory: host.service()?,
            voice_status: VoiceStatus::default(),
            runner,
            host,
            environment,
            node,
            waiting: None,
            deferred_line: None,
        })
    }
}

impl Control {
    fn report_events(&mut self) -> Result<()> {
        let events = self.environment.events()?;
        if self.deferred_line.is_some() && !events.is_empty() {
            self.host.wake(self.node);
        }
        for event in &events {
            self.print(&reports::event(event))?;
        }
        for object in self.runner.editing.overruled()? {
            self.print(&reports::overruled(&object))?;
        }
        if let Some(watcher) = &mut self.runner.watcher {
            for event in &events {
                watcher.handle_event(event);
            }
            for control in &self.runner.controls.changes()? {
                self.console.print(watcher.control_event(control)?.to_string().as_str().into())?;
            }
        }
        self.report_lost_grabs()
    }

    fn report_moves(&mut self) -> Result<()> {
        let Some(watcher) = &mut self.runner.watcher else { return Ok(()) };
        let events = watcher.after_scene(self.host.now())?;
        self.print_moves(&events)
    }

    fn report_steady_motions(&mut self) -> Result<()> {
        let Some(watcher) = &mut self.runner.watcher else { return Ok(()) };
        self.last_motion_report = self.host.now();
        let events = watcher.handle_deadline(self.last_motion_report)?;
        self.print_moves(&events)
    }

    /// Prints `events`, and schedules the next report of the objects that go on moving.
    fn print_moves(&self, events: &[Value]) -> Result<()> {
        let deadline = self
            .runner
            .watcher
            .as_ref()
            .and_then(|watcher| watcher.deadline(self.last_motion_report));
        self.host.wake_at(self.motion_timer, deadline);
        events.iter().try_for_each(|event| self.print(event))
    }

    fn report_role(&mut self) -> Result<()> {
        let role = self.runner.roles.rights()?.role;
        if std::mem::replace(&mut self.role, role) == role {
            return Ok(());
        }
        self.print(&json!({ "event": "role", "role": role }))
    }

    fn report_chat(&mut self) -> Result<()> {
        for event in &self.runner.chat.events()? {
            self.print(&talking::chat_event(event))?;
        }
        Ok(())
    }

    fn report_voice(&mut self) -> Result<()> {
        let old = std::mem::replace(&mut self.voice_status, self.runner.voice.status()?);
        for event in talking::voice_events(&old, &self.voice_status) {
            self.print(&event)?;
        }
        Ok(())
    }

    /// Reports each held object that a peer has won. Concurrent grabs all succeed at first, and
    /// then only one participant keeps the object.
    fn report_lost_grabs(&mut self) -> Result<()> {
        for (id, name) in std::mem::take(&mut self.runner.held) {
            match self.directory.ownership(id)?.owner {
                RSome(owner) if owner == self.channels.me()?.id => {
                    self.runner.held.insert(id, name);
                }
                RSome(winner) => self.print(&reports::lost_grab(id, &name, winner))?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Runs or resumes one command. Only one runs in each turn, so that its effects are sent before
    /// the next command is read.
    fn take_command(&mut self) -> Result<()> {
        if let Some((reply, wait)) = self.waiting.take() {
            let outcome = self.runner.resume(wait);
            return self.finish_command(reply, outcome);
        }
        // This is read first, so that no line can come between the last read and the end.
        let is_input_over = self.leaves_at_end && self.console.has_input_ended()?;
        let line = match self.deferred_line.take() {
            _ if self.runner.has_quit => None,
            None => self.console.read_line(self.node)?.into_option().map(String::from),
            deferred_line => deferred_line,
        };
        let Some(line) = line else {
            return if is_input_over { self.console.quit() } else { Ok(()) };
        };
        if line.trim().is_empty() {
            self.host.wake(self.node);
            return Ok(());
        }
        let (reply, command) = requests::parse(&line);
        let outcome = match command {
            Ok(command @ Command::Quit {}) => self.runner.run(command),
            Ok(command) if self.environment.has_joined()? => self.runner.run(command),
            Ok(_) => {
                self.deferred_line = Some(line);
                return Ok(());
            }
            Err(why) => Err(why),
        };
        self.finish_command(reply, outcome)
    }

    /// Prints a command's reply, or stores the command if it is still pending.
    fn finish_command(&mut self, mut reply: Value, outcome: Result<CommandOutcome>) -> Result<()> {
        reply["ok"] = outcome.is_ok().into();
        match outcome {
            Ok(CommandOutcome::Done(Value::Object(fields))) => {
                for (field, value) in fields {
                    reply[field] = value;
                }
            }
            Ok(CommandOutcome::Done(_)) => {}
            Ok(CommandOutcome::Waiting(wait)) => {
                self.waiting = Some((reply, wait));
                return Ok(());
            }
            Err(error) => reply["error"] = error.to_string().into(),
        }
        self.host.wake(self.node);
        self.print(&reply)?;
        self.print_moves(&[])
    }

    fn print(&self, value: &Value) -> Result<()> {
        self.console.print(value.to_string().as_str().into())
    }
}

madake_module::export_module!(Control);
