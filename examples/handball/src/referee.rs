//! Who simulates the ball. The player who is to hit it does, so that nobody ever plays against a
//! late picture, and ownership of the object is the token (Shaw and Green, section 4).

use crate::court::Ball;
use crate::game::{Game, News};
use crate::roll::Roll;
use madake_object::{Context, Message, PeerId, Pose, Time};
use std::time::Duration;

/// The next player takes over from an owner that has been silent for this long. Each after that
/// waits longer, by this and a round trip.
const PATIENCE: Duration = Duration::from_millis(1500);
const DEFERENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Role {
    Simulating,
    /// The session resends the offer until it is acknowledged, or else tells us that it has failed.
    HandingOver,
    Following {
        owner: PeerId,
        heard: Time,
        delay: Duration,
    },
}

pub(crate) struct Referee {
    pub(crate) game: Game,
    pub(crate) roll: Roll,
    role: Role,
    speed: f64,
    random: fastrand::Rng,
}

impl Referee {
    pub(crate) fn new(context: &Context, quorum: u8, speed: f64, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            game: Game::new(1, quorum, Ball::served(speed, &mut random)),
            roll: Roll::new(context.now()),
            role: unheard(context),
            speed,
            random: fastrand::Rng::with_seed(seed ^ context.me().0),
        }
    }

    /// Whether this copy's game is the one that counts.
    pub(crate) fn leads(&self) -> bool {
        !matches!(self.role, Role::Following { .. })
    }

    /// Whose game counts.
    pub(crate) fn leader(&self, me: PeerId) -> PeerId {
        match self.role {
            Role::Following { owner, .. } => owner,
            _ => me,
        }
    }

    /// The session delivers only the newest owner's word, which may come before it says who that is.
    pub(crate) fn follow(&mut self, now: Time, message: Message, game: Game) {
        self.role =
            Role::Following { owner: message.from, heard: now, delay: now.since(message.sent) };
        self.game = game;
    }

    pub(crate) fn ownership_changed(&mut self, context: &Context) {
        if context.is_owner() {
            self.role = Role::Simulating;
        } else if let Some(next) = self.game.turn.filter(|_| matches!(self.role, Role::HandingOver))
        {
            self.role =
                Role::Following { owner: next, heard: context.now(), delay: Duration::ZERO };
        } else if self.leads() {
            self.role = unheard(context);
        }
    }

    pub(crate) fn pass_failed(&mut self, context: &Context) {
        self.role = Role::Simulating;
        // It may have gone and come back while we heard nothing.
        if self.game.turn != Some(context.me()) {
            self.pass_turn(context);
        }
    }

    /// Begins the game after this one, unless somebody else has asked first.
    pub(crate) fn play_again(&mut self, finished: u32) {
        if self.leads() && self.game.is_over() && self.game.number == finished {
            self.game =
                Game::new(finished.wrapping_add(1), 1, Ball::served(self.speed, &mut self.random));
        }
    }

    pub(crate) fn advance(
        &mut self,
        context: &mut Context,
        seconds: f64,
        hand: Option<Pose>,
    ) -> News {
        match self.role {
            _ if self.game.is_over() => return News::None,
            Role::Simulating => return self.simulate(context, seconds, hand),
            Role::HandingOver => self.game.creep(seconds),
            Role::Following { owner, heard, delay } => self.watch(context, owner, heard, delay),
        }
        News::None
    }

    fn simulate(&mut self, context: &mut Context, seconds: f64, hand: Option<Pose>) -> News {
        let (me, before) = (context.me(), (self.game.turn, self.game.players.len()));
        self.call_roll(context);
        let mut news = News::None;
        if let Some(hand) = hand.filter(|_| self.game.turn == Some(me)) {
            news = self.game.play(seconds, hand, || Ball::served(self.speed, &mut self.random));
        }
        if news == News::TurnOver {
            self.pass_turn(context);
        }
        if let Some(next) = self.game.turn.filter(|next| *next != me && !self.game.is_over()) {
            self.role = Role::HandingOver;
            context.pass_to(next);
        }
        if (self.game.turn, self.game.players.len()) == before { news } else { News::TurnOver }
    }

    fn call_roll(&mut self, context: &Context) {
        let now = context.now();
        self.game.players.retain(|player| !self.roll.has_gone(player.id, now));
        let newcomers =
            Vec::from_iter(self.roll.ready(now).filter(|id| self.game.player(*id).is_none()));
        if !newcomers.is_empty() {
            let present = context.participants();
            present
                .iter()
                .filter(|it| newcomers.contains(&it.id))
                .for_each(|it| self.game.admit(it.id, &it.name));
        }
        if self.game.turn.is_none_or(|player| !self.roll.is_ready(player, now)) {
            self.pass_turn(context);
        }
    }

    fn pass_turn(&mut self, context: &Context) {
        let last = self.game.turn.unwrap_or(context.me());
        let next = self.game.players_after(last).find(|id| self.roll.is_ready(*id, context.now()));
        self.game.turn = next.filter(|_| self.game.quorum == 0);
    }

    /// An owner sends all the time while there are players, so silence means that it has died.
    fn watch(&mut self, context: &mut Context, owner: PeerId, heard: Time, delay: Duration) {
        let (now, me) = (context.now(), context.me());
        let heirs = self.game.players_after(owner).filter(|id| self.roll.is_ready(*id, now));
        let rank = heirs.enumerate().find(|(_, id)| *id == me).map(|(rank, _)| rank as u32);
        let Some(rank) = rank.or(context.is_owner().then_some(0)) else { return };
        if now.since(heard) > PATIENCE + (DEFERENCE + 2 * delay) * rank {
            context.take_over();
            self.role = if context.is_owner() {
                Role::Simulating
            } else {
                Role::Following { owner, heard: now, delay }
            };
        }
    }
}

fn unheard(context: &Context) -> Role {
    Role::Following { owner: context.me(), heard: context.now(), delay: Duration::ZERO }
}
