//! Carries out what the user does to the session.

use crate::View;
use crate::bridge::{Order, Orders};
use crate::roster::{self, MARKS};
use crate::scenery::Hit;
use madake_module::abi::RNone;
use madake_module::{Host, NodeId, Result, Ticket};
use madake_world::environment::{Action, Addition, Environment, ObjectInfo, Source, Tenure};
use madake_world::tracking::{Calibration, Duty, Tracking};
use madake_world::{Colour, Motion, Part, Pose, directory::ObjectId, link::Link, units::Units};
use nalgebra::Vector3;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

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
    /// With the metres to a model's unit, if the user has chosen one.
    Add(PathBuf, Option<f64>),
    /// Finds out how large a model file would be.
    Preview(PathBuf),
    /// The metres to a model's unit.
    SetUnit(ObjectId, f64),
    Save(String),
    CopyLink,
    /// These two name a tool.
    Assign(String, Duty),
    Calibrate(String, Calibration),
    Capture,
    GiveUp,
    /// The registration of the object with this name.
    Confirm(String),
}

/// Gives its outcome once, with anything that is then to be said.
type Pending = Box<dyn Fn() -> Option<Result<Option<String>>>>;

pub(crate) struct Errands {
    node: NodeId,
    orders: Orders,
    pending: Vec<Pending>,
    /// The object that the user's pointer has taken hold of.
    grabbed: Option<ObjectId>,
    /// The rest of a drag that could not begin, or was lost to somebody else, is not worth a word each.
    is_drag_refused: bool,
}

impl Errands {
    /// `node` is woken when there is something to [`conclude`](Self::conclude).
    pub(crate) fn new(node: NodeId, orders: Orders) -> Self {
        Self { node, orders, pending: Vec::new(), grabbed: None, is_drag_refused: false }
    }

    pub(crate) fn run(&mut self, host: &Host<View>, environment: &Environment, errand: Errand) {
        match errand {
            Errand::Act(id, Action::Grab(..)) => self.grabbed = Some(id),
            Errand::Act(_, Action::Release) => self.grabbed = None,
            _ => {}
        }
        let is_of_drag = matches!(errand, Errand::Act(id, _) if self.grabbed == Some(id));
        let is_release = matches!(errand, Errand::Act(_, Action::Release));
        let is_step = matches!(errand, Errand::Act(_, Action::Move(..)));
        if self.is_drag_refused && (is_step || is_release) {
            self.is_drag_refused = !is_release;
        } else if let Err(why) = self.begin(host, environment, errand) {
            self.is_drag_refused |= is_of_drag;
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
        let spot = |Hit { piece, local, normal, model_scale, .. }| {
            let [position, normal] = [local.coords, normal].map(<[f64; 3]>::from);
            json!({ "object": piece.object.to_string(), "part": piece.part, "position": position, "normal": normal, "scale": model_scale })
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
            Errand::Preview(path) => {
                let (reply, ticket) = host.ticket(self.node);
                roster::service::<Units>(host)?.preview(as_text(&path)?.into(), reply)?;
                let orders = self.orders.clone();
                self.pending.push(Box::new(move || {
                    orders.send(Order::Preview(path.clone(), ticket.redeem()?));
                    Some(Ok(None))
                }));
                return Ok(());
            }
            Errand::SetUnit(object, metres) => {
                let (done, ticket) = host.ticket(self.node);
                roster::service::<Units>(host)?.set_unit(Some(object).into(), metres, done)?;
                self.await_end(ticket, None);
                return Ok(());
            }
            Errand::Confirm(object) => {
                let (done, ticket) = host.ticket(self.node);
                tracking()?.confirm(object.as_str().into(), done)?;
                self.await_end(ticket, None);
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
            Errand::Pin(at, text) => mark("pin", json!({ "at": spot(at), "text": text })),
            Errand::Ruler(at, to) => mark("ruler", json!({ "at": spot(at), "to": spot(to) })),
            Errand::Tint(id, colour) => {
                mark("tint", json!({ "at": { "object": id.to_string() }, "colour": colour }))
            }
            Errand::Cut(id, pose) => {
                let (object, normal) =
                    (id.to_string(), crate::geometry::isometry(pose) * Vector3::<f64>::y());
                mark(
                    "cut",
                    json!({ "at": { "object": object, "position": pose.position, "normal": normal.as_slice() } }),
                )
            }
            Errand::Add(path, unit) => {
                let text = as_text(&path)?.into();
                let name = unused_name(
                    &path.file_stem().unwrap_or_default().to_string_lossy(),
                    0,
                    &objects,
                );
                let source = if is_bundle(&path) {
                    Source::Module(text, "{}".into())
                } else {
                    Source::Model(text, unit.into())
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

pub(crate) fn is_bundle(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("bar"))
}

fn as_text(path: &Path) -> Result<&str> {
    Ok(path.to_str().ok_or("the file's path is not plain text; rename it")?)
}

/// `stem` with the least free number from `first` on, where 0 is no number.
fn unused_name(stem: &str, first: u32, objects: &[ObjectInfo]) -> String {
    let taken = HashSet::<_>::from_iter(objects.iter().map(|it| it.name.as_str()));
    let mut names =
        (first..).map(|nth| if nth == 0 { stem.to_owned() } else { format!("{stem}-{nth}") });
    names.find(|name| !taken.contains(name.as_str())).unwrap_or_default()
}
