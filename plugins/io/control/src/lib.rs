//! The `control` module: drives a session by JSON Lines. It reads commands from standard input, and
//! writes replies and events to standard output. `docs/control.md` describes the stream.

mod commands;
mod inviting;
mod lookup;
mod reports;
mod requests;
mod scans;
mod stats;
mod talking;
mod tools;

use commands::{CommandOutcome, CommandRunner, PendingCommand};
use madake_module::{Host, Module, NodeId, Place, Result, abi::RSome};
use madake_world::roles::{Role, Roles};
use madake_world::voice::VoiceStatus;
use madake_world::{
    channels::Channels, console::Console, directory::Directory, environment::Environment,
};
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
    /// The asynchronous command in progress, with the name for its reply. Later commands wait for
    /// it.
    waiting: Option<(Value, PendingCommand)>,
    /// A command that arrived before this participant had joined the session. It runs after the
    /// join.
    deferred_line: Option<String>,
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
        host.wake(node);
        Ok(Self {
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
        self.report_lost_grabs()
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
        if let Some((name, wait)) = self.waiting.take() {
            let outcome = self.runner.resume(wait);
            return self.finish_command(name, outcome);
        }
        let line = match self.deferred_line.take() {
            _ if self.runner.has_quit => None,
            None => self.console.read_line(self.node)?.into_option().map(String::from),
            deferred_line => deferred_line,
        };
        let Some(line) = line else { return Ok(()) };
        if line.trim().is_empty() {
            self.host.wake(self.node);
            return Ok(());
        }
        let (name, command) = requests::parse(&line);
        let outcome = match command {
            Ok(command @ Command::Quit {}) => self.runner.run(command),
            Ok(command) if self.environment.has_joined()? => self.runner.run(command),
            Ok(_) => {
                self.deferred_line = Some(line);
                return Ok(());
            }
            Err(why) => Err(why),
        };
        self.finish_command(name, outcome)
    }

    /// Prints a command's reply, or stores the command if it is still pending.
    fn finish_command(&mut self, name: Value, outcome: Result<CommandOutcome>) -> Result<()> {
        let mut reply = json!({ "reply": name, "ok": outcome.is_ok() });
        match outcome {
            Ok(CommandOutcome::Done(Value::Object(fields))) => {
                for (field, value) in fields {
                    reply[field] = value;
                }
            }
            Ok(CommandOutcome::Done(_)) => {}
            Ok(CommandOutcome::Waiting(wait)) => {
                self.waiting = Some((name, wait));
                return Ok(());
            }
            Err(error) => reply["error"] = error.to_string().into(),
        }
        self.host.wake(self.node);
        self.print(&reply)
    }

    fn print(&self, value: &Value) -> Result<()> {
        self.console.print(value.to_string().as_str().into())
    }
}

madake_module::export_module!(Control);
