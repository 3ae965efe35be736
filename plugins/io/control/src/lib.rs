//! The `control` module: drives a session by JSON Lines. It reads commands from standard input, and
//! writes replies and events to standard output. `docs/control.md` describes the stream.

mod commands;
mod lookup;
mod reports;
mod requests;
mod stats;
mod tools;

use commands::{CommandOutcome, CommandRunner, PendingCommand};
use madake_module::{Host, Module, NodeId, Place, Result, abi::RSome};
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
        host.wake(node);
        Ok(Self {
            console: host.service()?,
            channels: host.service()?,
            directory: host.service()?,
            runner: CommandRunner::new(host.clone(), node)?,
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
