//! Carries out what the user does to the session.

use crate::View;
use crate::bridge::{Order, Orders};
use crate::roster::{self, MARKS};
use crate::scenery::Hit;
use madake_module::abi::RNone;
use madake_module::{Host, NodeId, Result, Ticket};
use madake_world::environment::{Action, Addition, Environment, ObjectInfo, Source, Tenure};
use madake_world::tracking::{Calibration, Duty, Tracking};
use madake_world::{Colour, Motion, Part, Pose, directory::ObjectId, link::Link};
use nalgebra::Vector3;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::PathBuf;

pub(crate) enum Errand {
    Act(ObjectId, Action),
    /// An axis, with radians a second as its length.
    Spin(ObjectId, [f64; 3]),
    Pin(Hit, String),
    Ruler(Hit, Hit),
    /// Relative to the object.
    Cut(ObjectId, Pose),
    Tint(ObjectId, Colour),
    Remove(ObjectId),
    Add(PathBuf),
    Save(String),
    CopyLink,
    /// These two name a tool.
    Assign(String, Duty),
    Calibrate(String, Calibration),
    Capture,
    GiveUp,
}

/// Gives its outcome once, with anything that is then to be said.
type Pending = Box<dyn Fn() -> Option<Result<Option<String>>>>;

pub(crate) struct Errands {
    node: NodeId,
    orders: Orders,
    pending: Vec<Pending>,
    /// The rest of a drag that could not begin is not worth a word each.
    is_drag_refused: bool,
}

impl Errands {
    /// `node` is woken when there is something to [`conclude`](Self::conclude).
    pub(crate) fn new(node: NodeId, orders: Orders) -> Self {
        Self { node, orders, pending: Vec::new(), is_drag_refused: false }
    }

    pub(crate) fn run(&mut self, host: &Host<View>, environment: &Environment, errand: Errand) {
        let is_grab = matches!(errand, Errand::Act(_, Action::Grab(..)));
        let is_release = matches!(errand, Errand::Act(_, Action::Release));
        let is_step = matches!(errand, Errand::Act(_, Action::Move(..)));
        if self.is_drag_refused && (is_step || is_release) {
            self.is_drag_refused = !is_release;
        } else if let Err(why) = self.begin(host, environment, errand) {
            self.is_drag_refused |= is_grab;
            host.warn(format!("that cannot be done: {why}"));
        }
    }

    pub(crate) fn conclude(&mut self, host: &Host<View>) {
        self.pending.retain(|pending| {
            let Some(outcome) = pending() else { return true };
            match outcome {
                Ok(news) => news.into_iter().for_each(|news| host.info(news)),
                Err(why) => host.warn(why),
            }
            false
        });
    }

    fn begin(
        &mut self,
        host: &Host<View>,
        environment: &Environment,
        errand: Errand,
    ) -> Result<()> {
        let objects = std::cell::LazyCell::new(|| environment.objects().unwrap_or_default());
        let name_of = |id| {
            let found = objects.iter().find(|it| it.id == id);
            found.map(|it| it.name.as_str()).ok_or("the object has been removed")
        };
        let spot = |Hit { piece, local, normal, .. }| -> Result<Value> {
            let [position, normal] = [local.coords, normal].map(<[f64; 3]>::from);
            Ok(
                json!({ "object": name_of(piece.object)?, "part": piece.part, "position": position, "normal": normal }),
            )
        };
        let mark = |kind: &str, mut config: Value| {
            config["kind"] = kind.into();
            (
                unused_name(kind, 1, &objects),
                Source::Module(MARKS.into(), config.to_string().into()),
                None,
            )
        };
        let tracking = || roster::service::<Tracking>(host);
        let (name, source, news) = match errand {
            Errand::Act(id, action) => return environment.act(id, action),
            Errand::Spin(id, spin) => {
                let motion = Motion { spin, ..environment.onward(id, Part::BODY)? };
                return environment.act(id, Action::Move(Part::BODY, motion));
            }
            Errand::Remove(id) => return environment.remove(id),
            Errand::CopyLink => {
                self.orders.send(Order::Copy(roster::service::<Link>(host)?.share()?.into()));
                return Ok(());
            }
            Errand::Save(path) => {
                let (done, ticket) = host.ticket(self.node);
                environment.save(path.as_str().into(), done)?;
                self.await_end(ticket, Some(format!("Saved {path}")));
                return Ok(());
            }
            Errand::Assign(tool, duty) => return tracking()?.assign(tool.as_str().into(), duty),
            Errand::Capture => return tracking()?.capture(),
            Errand::GiveUp => return tracking()?.cancel(),
            Errand::Calibrate(tool, calibration) => {
                let (done, ticket) = host.ticket(self.node);
                tracking()?.calibrate(tool.as_str().into(), calibration, done)?;
                self.await_end(ticket, None);
                return Ok(());
            }
            Errand::Pin(at, text) => mark("pin", json!({ "at": spot(at)?, "text": text })),
            Errand::Ruler(at, to) => mark("ruler", json!({ "at": spot(at)?, "to": spot(to)? })),
            Errand::Tint(id, colour) => {
                mark("tint", json!({ "at": { "object": name_of(id)? }, "colour": colour }))
            }
            Errand::Cut(id, pose) => {
                let (object, normal) =
                    (name_of(id)?, crate::geometry::isometry(pose) * Vector3::<f64>::y());
                mark(
                    "cut",
                    json!({ "at": { "object": object, "position": pose.position, "normal": normal.as_slice() } }),
                )
            }
            Errand::Add(path) => {
                let text =
                    path.to_str().ok_or("the file's path is not plain text; rename it")?.into();
                let name = unused_name(
                    &path.file_stem().unwrap_or_default().to_string_lossy(),
                    0,
                    &objects,
                );
                let is_bundle = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("bar"));
                let source = if is_bundle {
                    Source::Module(text, "{}".into())
                } else {
                    Source::Model(text, RNone)
                };
                host.info(format!("Adding {name}…"));
                (name.clone(), source, Some(format!("Added {name}")))
            }
        };
        let (reply, ticket) = host.ticket(self.node);
        environment.add(
            Addition { name: name.into(), source, pose: RNone, tenure: Tenure::Shared },
            reply,
        )?;
        self.await_end(ticket, news);
        Ok(())
    }

    fn await_end<T: 'static>(&mut self, ticket: Ticket<T>, news: Option<String>) {
        self.pending.push(Box::new(move || Some(ticket.redeem()?.map(|_| news.clone()))));
    }
}

/// `stem` with the least free number from `first` on, where 0 is no number.
fn unused_name(stem: &str, first: u32, objects: &[ObjectInfo]) -> String {
    let taken = HashSet::<_>::from_iter(objects.iter().map(|it| it.name.as_str()));
    let mut names =
        (first..).map(|nth| if nth == 0 { stem.to_owned() } else { format!("{stem}-{nth}") });
    names.find(|name| !taken.contains(name.as_str())).unwrap_or_default()
}
