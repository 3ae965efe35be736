//! The viewer's half on the main thread, with or without a window.

mod shoots;

use crate::bridge::{Order, Orders, Request, Requests, Shoot};
use crate::camera::Camera;
use crate::geometry::resting;
use crate::gpu::Gpu;
use crate::guide::{Course, Guide};
use crate::immersion::Immersion;
use crate::labels::Cards;
use crate::notices::Notices;
use crate::picture::{Highlights, Picture};
use crate::settings::Settings;
use crate::shot::{Shot, Vantage};
use crate::{roster::Roster, scenery, scenery::Scenery, wardrobe::Wardrobe, window};
use madake_kit::Stereo;
use madake_module::abi::RVec;
use madake_module::{Clock, Result, Time, Waker};
use madake_world::viewer::{Aim, Outlook};
use madake_world::{environment::Posture, scene::Piece};
use nalgebra::{Point3, Similarity3};
use std::sync::OnceLock;
use std::sync::mpsc::Receiver;

pub(crate) struct Display {
    /// With the size that the window has now.
    pub(crate) settings: Settings,
    pub(crate) clock: Clock,
    pub(crate) requests: Requests,
    pub(crate) scenery: Scenery,
    pub(crate) roster: Roster,
    pub(crate) guide: Guide,
    pub(crate) highlights: Highlights,
    pub(crate) notices: Notices,
    pub(crate) gpu: Option<Gpu>,
    pub(crate) frames: u64,
    pub(crate) has_stopped: bool,
    inbox: Receiver<Order>,
    pieces: RVec<Piece>,
    wardrobe: Wardrobe,
    cards: Cards,
    /// What the adapter's pictures show, so that the panel can change without them.
    drawn: Option<(u64, Vantage, Highlights)>,
    triangles: u64,
    shoots: Vec<Shoot>,
    posture: Option<Posture>,
    is_watched: bool,
}

impl Display {
    pub(crate) fn new(
        settings: Settings,
        clock: Clock,
        orders: &Orders,
        inbox: Receiver<Order>,
        requests: Requests,
    ) -> Self {
        Self {
            wardrobe: Wardrobe::new(requests.clone(), orders.clone()),
            guide: Guide::new(Camera::new(settings.eye_size(), settings.screen)),
            settings,
            clock,
            requests,
            scenery: Scenery::default(),
            roster: Roster::default(),
            highlights: Highlights::default(),
            notices: Notices::default(),
            gpu: None,
            frames: 0,
            has_stopped: false,
            inbox,
            pieces: RVec::new(),
            cards: Cards::default(),
            drawn: None,
            triangles: 0,
            shoots: Vec::new(),
            posture: None,
            is_watched: true,
        }
    }

    pub(crate) fn run(mut self, nudge: &OnceLock<Waker>) {
        let mut immersion =
            (self.settings.stereo == Stereo::Xr).then(|| Immersion::begin(&mut self)).flatten();
        if self.settings.window
            && let Err(why) = window::run(&mut self, &mut immersion, nudge)
            && !self.settings.is_optional
        {
            self.requests.warn(format!("{why}; the session goes on in the terminal"));
        }
        self.requests.send(Request::Window(false));
        while !self.has_stopped && immersion.is_some() {
            self.obey_waiting();
            self.notices = Notices::default();
            Immersion::step(&mut immersion, &mut self);
        }
        drop(immersion);
        self.is_watched = false;
        while !self.has_stopped {
            self.notices = Notices::default();
            let Ok(order) = self.inbox.recv() else { return };
            self.obey(order);
        }
    }

    /// Returns whether there is anything new to show.
    pub(crate) fn obey_waiting(&mut self) -> bool {
        let orders = Vec::from_iter(self.inbox.try_iter());
        orders.into_iter().map(|order| self.obey(order)).fold(false, std::ops::BitOr::bitor)
    }

    fn obey(&mut self, order: Order) -> bool {
        match order {
            Order::Show(pieces) if scenery::are_alike(&pieces, &self.pieces) => {
                if self.is_watched {
                    self.requests.send(Request::Snapshot);
                }
                return false;
            }
            Order::Show(pieces) => {
                if self.scenery.set(&pieces, &mut self.wardrobe) {
                    // The view would be a thousand times too near, or too far.
                    self.frame_all();
                }
                self.pieces = pieces;
            }
            Order::Figure(file, figure) => {
                self.wardrobe.take_in(&file, figure);
                self.scenery.set(&self.pieces, &mut self.wardrobe);
            }
            Order::Roster(roster) => (self.roster, self.drawn) = (roster, None),
            Order::Head(head) => self.guide.head = head.map(|it| *it),
            Order::Word(word) => self.notices.take_in(word),
            Order::Copy(link) => self.notices.to_copy = Some(link),
            Order::Preview(path, size) => self.notices.preview = Some((path, size)),
            Order::Look(aim, reply) => {
                reply.send(self.look(aim));
                return aim.is_some();
            }
            Order::Shoot(shoot) => self.shoots.push(shoot),
            Order::Stop => self.has_stopped = true,
        }
        if !self.wardrobe.is_reading() {
            std::mem::take(&mut self.shoots).into_iter().for_each(|shoot| self.shoot(shoot));
        }
        true
    }

    fn look(&mut self, aim: Option<Aim>) -> Result<Outlook> {
        if let Some(aim) = aim {
            self.advance(self.clock.now());
            self.guide.aim(aim, &self.scenery)?;
        }
        if aim.is_some() || !self.is_watched {
            self.advance(self.clock.now());
        }
        if aim.is_some() {
            self.appear(self.guide.camera.presence(), None);
        }
        let [eye, target] = self.guide.camera.line_of_sight().map(Into::into);
        Ok(Outlook { eye, target, frames: self.frames, triangles: self.triangles })
    }

    pub(crate) fn advance(&mut self, time: Time) {
        if !self.is_watched {
            // Nobody has seen the scene move, so each picture is framed afresh.
            self.scenery.forget_extent();
        }
        self.scenery.advance(time);
        self.guide.advance(&self.scenery, time);
    }

    pub(crate) fn frame_all(&mut self) {
        self.scenery.forget_extent();
        self.guide.course = Course::Framing;
    }

    /// Shows the others where the user is. A follower stays behind, or two could chase each other.
    pub(crate) fn appear(&mut self, head: Similarity3<f64>, pointer: Option<[Point3<f64>; 2]>) {
        let last = self.posture.filter(|_| matches!(self.guide.course, Course::Following(_)));
        let pointer = pointer.map(|ends| ends.map(Into::into)).into();
        let posture = Posture { head: last.map_or(resting(head), |it| it.head), pointer };
        if posture.head.is_valid() && self.posture.replace(posture) != Some(posture) {
            self.requests.send(Request::Posture(posture.into()));
        }
    }

    /// Brings the adapter's pictures up to date. `covered` is as the camera's.
    pub(crate) fn render(&mut self, vantage: Vantage, covered: f64) -> Result<&mut Gpu> {
        let find = || Gpu::find(Gpu::instance(), None);
        let gpu = Gpu::get_or_find(&mut self.gpu, &self.settings, &self.requests, find)?;
        let wanted = (self.scenery.epoch, vantage, self.highlights);
        if self.drawn.as_ref() != Some(&wanted) {
            let (scenery, roster, primitives, vantage) =
                (&self.scenery, &self.roster, &self.wardrobe.primitives, &wanted.1);
            let mut picture = Picture {
                scenery,
                roster,
                primitives,
                vantage,
                drawings: Vec::new(),
                labels: Vec::new(),
            };
            picture.paint(&self.highlights);
            let Picture { mut drawings, labels, .. } = picture;
            drawings.extend(self.cards.draw(labels, vantage, covered));
            let (background, extent, epoch) =
                (self.settings.background, scenery.extent, scenery.epoch);
            self.triangles = gpu.render(&Shot { vantage, drawings, background, extent, epoch });
            self.drawn = Some(wanted);
        }
        Ok(gpu)
    }
}
