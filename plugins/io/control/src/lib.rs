//! Drives a session by JSON, one object a line: commands in, and replies and events out.

mod commands;
mod measurements;
mod reports;
mod requests;
mod stats;
mod tools;
mod viewing;

use commands::{CommandOutcome, PendingCommand};
use madake_module::abi::{RSome, RString};
use madake_module::{Host, Module, NodeId, Place, Result};
use madake_world::directory::{Directory, ObjectId};
use madake_world::{
    bundles::Lease, channels::Channels, console::Console, environment::Environment,
};
use measurements::ModelEdges;
use requests::Command;
use serde_json::{Value, json};
use std::collections::BTreeMap;

struct Control {
    host: Host<Self>,
    console: Console,
    environment: Environment,
    channels: Channels,
    directory: Directory,
    node: NodeId,
    /// The slow command that the later ones wait for, by its name.
    waiting: Option<(Value, PendingCommand)>,
    /// A command that has come before the session has its state.
    deferred_line: Option<String>,
    has_quit: bool,
    /// Keeps a viewer that was loaded for a command.
    viewer: Option<Lease>,
    /// The objects that a `grab` has taken hold of, with their names.
    held: BTreeMap<ObjectId, RString>,
    model_edges: ModelEdges,
}

impl Module for Control {
    fn start(host: Host<Self>) -> Result<Self> {
        let environment: Environment = host.service()?;
        host.add_callback("events", Place::After(environment.node()?), Self::report_events)?;
        let node = host.add_callback("commands", Place::Root, Self::take_command)?;
        host.wake(node);
        Ok(Self {
            console: host.service()?,
            channels: host.service()?,
            directory: host.service()?,
            host,
            environment,
            node,
            waiting: None,
            deferred_line: None,
            has_quit: false,
            viewer: None,
            held: BTreeMap::new(),
            model_edges: ModelEdges::new(),
        })
    }
}

impl Control {
    fn report_events(&mut self) -> Result<()> {
        let events = self.environment.events()?;
        if self.deferred_line.is_some() && !events.is_empty() {
            self.host.wake(self.node);
        }
        events.iter().try_for_each(|event| self.print(&reports::event(event)))?;
        self.report_lost_grabs()
    }

    /// Of several who grab at the same moment, each succeeds at first, and only one keeps hold.
    fn report_lost_grabs(&mut self) -> Result<()> {
        for (id, name) in std::mem::take(&mut self.held) {
            match self.directory.ownership(id)?.owner {
                RSome(owner) if owner == self.channels.me()?.id => _ = self.held.insert(id, name),
                RSome(winner) => self.print(&reports::lost_grab(id, &name, winner))?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes one command in a turn, so that its effects are out before the next one is read.
    fn take_command(&mut self) -> Result<()> {
        if let Some((name, wait)) = self.waiting.take() {
            let outcome = self.resume(wait);
            return self.finish_command(name, outcome);
        }
        let line = match self.deferred_line.take() {
            _ if self.has_quit => None,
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
            Ok(command @ Command::Quit {}) => self.run(command),
            Ok(command) if self.environment.has_joined()? => self.run(command),
            Ok(_) => {
                self.deferred_line = Some(line);
                return Ok(());
            }
            Err(why) => Err(why),
        };
        self.finish_command(name, outcome)
    }

    fn finish_command(&mut self, name: Value, outcome: Result<CommandOutcome>) -> Result<()> {
        let mut reply = json!({ "reply": name, "ok": outcome.is_ok() });
        match outcome {
            Ok(CommandOutcome::Done(Value::Object(fields))) => {
                fields.into_iter().for_each(|(field, value)| reply[field] = value);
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
