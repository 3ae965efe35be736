//! The server behind the stand-in for the HLA shim: an RTI with one federation, and with faults on demand.

use madake_federate::{Kind, Message};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) const PHYSICAL_ENTITY: &str = "HLAobjectRoot.BaseEntity.PhysicalEntity";
const HUMAN: &str = "HLAobjectRoot.BaseEntity.PhysicalEntity.Lifeform.Human";

#[derive(Default)]
struct Member {
    subscribed: BTreeSet<String>,
    known: BTreeSet<String>,
    callbacks: Vec<Message>,
}

#[derive(Default)]
pub(crate) struct RtiState {
    /// The federation's name, if it exists.
    pub(crate) federation: Option<String>,
    classes: BTreeSet<String>,
    members: BTreeMap<usize, Member>,
    /// Each instance's owner and class.
    pub(crate) instances: BTreeMap<String, (usize, String)>,
    registered: usize,
    /// While this holds, every connection is closed at its next call.
    pub(crate) is_down: bool,
    /// While this holds, no call is answered.
    pub(crate) is_stuck: bool,
    pub(crate) refuses_modules: bool,
    /// The next call of this kind throws.
    pub(crate) throws_at: Option<Kind>,
    pub(crate) achieved: Vec<String>,
}

fn exception(name: &str) -> Vec<Message> {
    vec![Message::new(Kind::Exception, name, &[&format!("the stand-in's {name}")])]
}

impl RtiState {
    pub(crate) fn add_rpr_fom(&mut self) {
        self.classes.extend([PHYSICAL_ENTITY, HUMAN].map(String::from));
    }

    pub(crate) fn announce(&mut self, label: &str) {
        for member in self.members.values_mut() {
            member.callbacks.push(Message::new(Kind::Announced, label, &[]));
        }
    }

    fn add_modules(&mut self, call: &Message) {
        for (path, _) in &call.items {
            let module = std::fs::read_to_string(path).unwrap();
            if module.contains("<name>MadakeEntity</name>") {
                self.classes.insert("HLAobjectRoot.MadakeEntity".into());
            } else if module.contains("<name>PhysicalEntity</name>") {
                self.add_rpr_fom();
            }
        }
    }

    fn delete(&mut self, name: &str) {
        self.instances.remove(name);
        for member in self.members.values_mut() {
            if member.known.remove(name) {
                member.callbacks.push(Message::new(Kind::Removed, name, &[]));
            }
        }
    }

    fn resign(&mut self, federate: usize) {
        self.members.remove(&federate);
        for (name, (owner, _)) in self.instances.clone() {
            if owner == federate {
                self.delete(&name);
            }
        }
    }

    fn answer(&mut self, federate: usize, call: Message) -> Vec<Message> {
        if self.throws_at.take_if(|kind| *kind == call.kind).is_some() {
            return exception("RTIinternalError");
        }
        match call.kind {
            Kind::Create if self.federation.is_some() => {
                return exception("FederationExecutionAlreadyExists");
            }
            Kind::Create => {
                self.add_modules(&call);
                self.federation = Some(call.name);
            }
            Kind::Join if self.federation.as_ref() != Some(&call.name) => {
                return exception("FederationExecutionDoesNotExist");
            }
            Kind::Join if self.refuses_modules && !call.items.is_empty() => {
                return exception("InconsistentFDD");
            }
            Kind::Join => {
                self.add_modules(&call);
                self.members.insert(federate, Member::default());
            }
            Kind::Resign => self.resign(federate),
            Kind::Destroy if self.members.is_empty() => *self = Self::default(),
            Kind::Publish | Kind::Subscribe if !self.classes.contains(&call.name) => {
                return exception("NameNotFound");
            }
            Kind::Subscribe => {
                _ = self.members.get_mut(&federate).unwrap().subscribed.insert(call.name)
            }
            Kind::Register => {
                self.registered += 1;
                let name = format!("HLAinstance{}", self.registered);
                self.instances.insert(name.clone(), (federate, call.name));
                return vec![Message::new(Kind::Registered, &name, &[])];
            }
            Kind::Update => {
                for member in
                    self.members.values_mut().filter(|member| member.known.contains(&call.name))
                {
                    member.callbacks.push(Message { kind: Kind::Reflected, ..call.clone() });
                }
            }
            Kind::Delete => self.delete(&call.name),
            Kind::Request => {
                let Some((owner, _)) = self.instances.get(&call.name) else {
                    return exception("ObjectInstanceNotKnown");
                };
                self.members.get_mut(owner).unwrap().callbacks.push(Message::new(
                    Kind::Provide,
                    &call.name,
                    &[],
                ));
            }
            Kind::Achieve => self.achieved.push(call.name),
            Kind::Evoke => {
                let member = self.members.get_mut(&federate).unwrap();
                for (name, (owner, class)) in &self.instances {
                    let is_wanted =
                        member.subscribed.iter().any(|wanted| class.starts_with(wanted));
                    if *owner != federate && is_wanted && member.known.insert(name.clone()) {
                        member.callbacks.push(Message::new(Kind::Discovered, name, &[]));
                    }
                }
                return std::mem::take(&mut member.callbacks);
            }
            _ => {}
        }
        Vec::new()
    }
}

pub(crate) struct RtiServer {
    pub(crate) address: String,
    state: Arc<Mutex<RtiState>>,
}

impl RtiServer {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let state = server.state.clone();
        std::thread::spawn(move || {
            for (federate, stream) in listener.incoming().flatten().enumerate() {
                let state = state.clone();
                std::thread::spawn(move || serve(&stream, federate, &state));
            }
        });
        server
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, RtiState> {
        self.state.lock().unwrap()
    }
}

fn serve(mut stream: &TcpStream, federate: usize, state: &Mutex<RtiState>) {
    for line in BufReader::new(stream).lines().map_while(Result::ok) {
        let mut state = state.lock().unwrap();
        if state.is_down {
            break;
        }
        if !state.is_stuck {
            let replies = state.answer(federate, serde_json::from_str(&line).unwrap());
            drop(state);
            let _ = stream.write_all((serde_json::to_string(&replies).unwrap() + "\n").as_bytes());
        }
    }
    state.lock().unwrap().resign(federate);
    // Under Wine, closing is not enough: a process that was started meanwhile may have inherited the socket.
    let _ = stream.shutdown(Shutdown::Both);
}
