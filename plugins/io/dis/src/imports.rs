//! The exercise's entities, as objects that belong to this participant.

use crate::loans::{Availability, Loans};
use crate::pdu::{Id, Identity, News, Report, Stamp};
use crate::settings::{Modules, Settings};
use crate::{MAX_ENTITIES, kind::Kind, likeness, session::Session};
use madake_module::{Ticket, Time};
use madake_world::environment::{Action, Addition, Source, Tenure};
use madake_world::{Motion, Part, Pose, directory::ObjectId};
use std::collections::{BTreeMap, btree_map::Entry};
use std::{rc::Rc, time::Duration};

/// Each addition takes a thread.
const MAX_ADDITIONS: usize = 16;
/// An entity that has gone is remembered for so long, in case an earlier state is still on its way.
const MEMORY: Duration = Duration::from_secs(1);
/// In metres: how far an object may stray from a curved track before it is put back.
const STRAY: f64 = 0.005;
/// In metres. An entity that is further off suggests that the origin is wrong.
const FAR: f64 = 200e3;

/// All that an entity's object is made of. When that changes, so does the object.
#[derive(Clone, PartialEq)]
struct Guise(Identity, Option<Rc<Kind>>);

#[derive(Default)]
enum Body {
    #[default]
    None,
    Coming(Guise, Ticket<ObjectId>),
    /// With the motion that it was last given.
    Here(Guise, ObjectId, Box<Motion>),
}

#[derive(Default)]
struct Entity {
    /// None while only its Dynamic Protocol PDU has come, and after it has gone.
    report: Option<Box<Report>>,
    kind: Option<Rc<Kind>>,
    heard: Time,
    /// Of its newest state, or its end.
    stamp: Option<Stamp>,
    body: Body,
    /// What could not be made of it: plain, and with a module.
    failures: [Option<Guise>; 2],
}

#[derive(Default)]
pub(crate) struct Imports {
    entities: BTreeMap<Id, Entity>,
    loans: Loans,
    has_checked_origin: bool,
}

pub(crate) fn foreign_id(settings: &Settings, id: Id) -> String {
    format!("DIS {} {id}", settings.exercise.number)
}

impl Imports {
    pub(crate) fn count(&self) -> usize {
        self.entities.values().filter(|entity| entity.report.is_some()).count()
    }

    pub(crate) fn hear(&mut self, session: &Session, settings: &Settings, id: Id, news: News) {
        if matches!(news, News::Update(_)) && !self.entities.contains_key(&id) {
            return;
        }
        let is_full = self.entities.len() >= MAX_ENTITIES;
        let entity = match self.entities.entry(id) {
            Entry::Vacant(_) if is_full => {
                return session.complain(format!(
                    "DIS has over {MAX_ENTITIES} entities; the rest are left out"
                ));
            }
            entry => entry.or_default(),
        };
        let now = session.host.now();
        match news {
            News::State(new) if entity.stamp.is_some_and(|old| new.stamp.is_just_before(old)) => {}
            News::State(report) => {
                if !std::mem::replace(&mut self.has_checked_origin, true) {
                    check_origin(
                        session,
                        settings,
                        &report.identity,
                        report.track.motion(now).pose,
                    );
                }
                entity.follow(session, report);
            }
            News::Update(new) if entity.stamp.is_some_and(|old| new.stamp.is_just_before(old)) => {}
            News::Update(update) => {
                let origin = &settings.exercise.origin;
                if let Some(report) =
                    entity.report.as_ref().and_then(|it| it.updated(*update, origin, now))
                {
                    entity.follow(session, Box::new(report));
                }
            }
            News::Gone(stamp) => {
                (entity.stamp, entity.report, entity.kind, entity.heard) =
                    (Some(stamp), None, None, now)
            }
            News::Protocol(kind) if settings.modules != Modules::Ignored => {
                entity.kind = Some(kind.into());
                if entity.report.is_none() {
                    entity.heard = now;
                }
            }
            News::Protocol(_) => {}
        }
    }

    /// For what has turned out to be the session's own. It would come back when its bridge leaves.
    pub(crate) fn disown(&mut self, is_echo: impl Fn(Id) -> bool) {
        for (_, entity) in self.entities.iter_mut().filter(|(id, _)| is_echo(**id)) {
            (entity.report, entity.kind) = (None, None);
        }
    }

    /// Gives each entity the object that it should have now. Those that are `is_covered` get none.
    pub(crate) fn tend(
        &mut self,
        session: &Session,
        settings: &Settings,
        is_covered: impl Fn(Id) -> bool,
    ) {
        let now = session.host.now();
        let kinds = self.entities.iter().filter_map(|(id, it)| Some((*id, it.kind.as_ref()?)));
        self.loans.update(
            session,
            kinds.filter(|(id, _)| !is_covered(*id)).map(|(_, it)| &it.module).collect(),
        );
        let mut additions =
            self.entities.values().filter(|it| matches!(it.body, Body::Coming(..))).count();
        self.entities.retain(|id, entity| {
            if now >= entity.heard + entity.timeout(settings) {
                (entity.report, entity.kind) = (None, None);
            }
            let wanted = entity.guise(&self.loans, now).filter(|_| !is_covered(*id));
            entity.tend(session, wanted.as_ref());
            if let (Body::None, Some(guise), ..MAX_ADDITIONS) = (&entity.body, wanted, additions) {
                additions += 1;
                entity.embody(session, guise, foreign_id(settings, *id));
            }
            let is_known = entity.report.is_some() || entity.kind.is_some();
            is_known || now < entity.heard + MEMORY || !matches!(entity.body, Body::None)
        });
    }

    pub(crate) fn end(&mut self, session: &Session) {
        self.entities.values_mut().for_each(|entity| entity.tend(session, None));
    }
}

fn check_origin(session: &Session, settings: &Settings, identity: &Identity, pose: Pose) {
    let distance = pose.distance_to(Pose::default());
    if distance > FAR {
        let (name, there) =
            (&identity.marking, settings.exercise.origin.setting_for(pose.position));
        let kilometres = distance / 1e3;
        session.complain(format!(
            "the DIS entity {name:?} is {kilometres:.0} km away; to be near it, use --set dis.origin={there}"
        ));
    }
}

impl Entity {
    fn follow(&mut self, session: &Session, report: Box<Report>) {
        self.heard = session.host.now();
        self.stamp = Some(report.stamp);
        let motion = report.track.motion(self.heard);
        self.report = Some(report);
        self.steer(session, motion);
    }

    fn timeout(&self, settings: &Settings) -> Duration {
        match &self.report {
            Some(report) if report.has_stationary_heartbeat() => settings.stationary_timeout,
            _ => settings.timeout,
        }
    }

    fn guise(&self, loans: &Loans, now: Time) -> Option<Guise> {
        let identity = &self.report.as_ref()?.identity;
        let availability = self.kind.as_ref().map(|kind| loans.availability(&kind.module, now));
        let own = match availability {
            Some(Availability::Imminent) if matches!(self.body, Body::None) => return None,
            Some(Availability::Ready) => self.kind.clone(),
            _ => None,
        };
        let mut guises = [own, None].into_iter().map(|kind| Guise(identity.clone(), kind));
        guises.find(|guise| self.failures.iter().flatten().all(|failure| failure != guise))
    }

    fn embody(&mut self, session: &Session, guise: Guise, foreign_id: String) {
        let Guise(identity, kind) = &guise;
        let addition = Addition {
            name: identity.marking.as_str().into(),
            source: match kind {
                Some(kind) => Source::Announced(kind.module.clone(), kind.config.clone()),
                None => Source::Module("madake/rigid".into(), likeness::config(identity).into()),
            },
            pose: self.motion(session).map(|it| it.at(session.host.now())).into(),
            tenure: Tenure::Foreign(foreign_id.into()),
        };
        match session.request(|reply| session.environment.add(addition, reply)) {
            Ok(ticket) => self.body = Body::Coming(guise, ticket),
            Err(why) => self.fail(session, guise, &why),
        }
    }

    fn motion(&self, session: &Session) -> Option<Motion> {
        Some(self.report.as_ref()?.track.motion(session.host.now()))
    }

    fn tend(&mut self, session: &Session, wanted: Option<&Guise>) {
        if let Body::Coming(guise, ticket) = &self.body {
            match (ticket.redeem(), guise.clone()) {
                (Some(Ok(object)), guise) => {
                    self.body = Body::Here(guise, object, Box::default());
                    self.motion(session).into_iter().for_each(|it| self.steer(session, it));
                }
                (Some(Err(why)), guise) => self.fail(session, guise, &why),
                (None, _) => {}
            }
        }
        let Body::Here(guise, _, given) = &self.body else { return };
        if Some(guise) != wanted {
            return self.disembody(session);
        }
        let (now, track) = (session.host.now(), self.report.as_ref().map(|it| &it.track));
        let motion = track.filter(|it| it.is_curved).map(|it| it.motion(now));
        if let Some(motion) = motion.filter(|it| it.pose.distance_to(given.at(now)) > STRAY) {
            self.steer(session, motion);
        }
    }

    fn steer(&mut self, session: &Session, motion: Motion) {
        let Body::Here(guise, object, given) = &mut self.body else { return };
        **given = motion;
        let is_there = |object| session.directory.description(object).map(|it| it.is_some());
        match (session.environment.act(*object, Action::Move(Part::BODY, motion)), guise.clone()) {
            (Ok(()), _) => {}
            (Err(why), guise) if is_there(*object) == Ok(true) => self.fail(session, guise, &why),
            // Somebody has removed it, but the entity lives on.
            (Err(_), _) => self.body = Body::None,
        }
    }

    fn fail(&mut self, session: &Session, guise: Guise, why: &madake_module::Error) {
        let (module, nth) = guise.1.as_ref().map_or(("madake/rigid", 0), |it| (&it.module.name, 1));
        session.complain(format!("a DIS entity cannot be shown by {module}: {why}"));
        self.failures[nth] = Some(guise);
        self.disembody(session);
    }

    fn disembody(&mut self, session: &Session) {
        if let Body::Here(_, object, _) = std::mem::take(&mut self.body) {
            // It fails if somebody else has removed it first.
            let _ = session.environment.remove(object);
        }
    }
}
