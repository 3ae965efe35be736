//! Token passing: decides which copy simulates the ball, and handles handoff and failover.
//!
//! The player who is to hit the ball simulates it, so that nobody plays against a delayed picture.
//! Ownership of the object is the token (Shaw and Green, section 4).

use crate::court::Ball;
use crate::game::{Game, PlayOutcome};
use crate::liveness::PlayerLiveness;
use madake_object::{Context, Message, PeerId, Pose, Time};
use std::time::Duration;

/// The next player takes over from an owner that has been silent for this long.
const OWNER_TIMEOUT: Duration = Duration::from_millis(1500);
/// Each later successor waits this much longer, plus a round trip, before taking over from a silent
/// owner.
const TAKEOVER_STAGGER: Duration = Duration::from_secs(1);

/// This copy's part in simulating the game.
#[derive(Clone, Copy)]
enum AuthorityState {
    Simulating,
    /// This copy has offered ownership to the next player. The session retransmits the offer until
    /// it is acknowledged, or else calls `pass_failed`.
    HandingOff,
    Following {
        owner: PeerId,
        last_heard: Time,
        delay: Duration,
    },
}

/// This copy's game state, and whether this copy simulates the game or follows the owner's updates.
pub(crate) struct Authority {
    pub(crate) game: Game,
    pub(crate) liveness: PlayerLiveness,
    state: AuthorityState,
    speed: f64,
    random: fastrand::Rng,
}

impl Authority {
    pub(crate) fn new(context: &Context, players_needed: u8, speed: f64, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            game: Game::new(1, players_needed, Ball::served(speed, &mut random)),
            liveness: PlayerLiveness::new(context.now()),
            state: following_nobody(context),
            speed,
            random: fastrand::Rng::with_seed(seed ^ context.me().0),
        }
    }

    /// Whether this copy's game state is the authoritative one, which it sends to the others.
    pub(crate) fn is_authoritative(&self) -> bool {
        !matches!(self.state, AuthorityState::Following { .. })
    }

    /// The participant whose copy has the authoritative game state.
    pub(crate) fn simulator(&self, me: PeerId) -> PeerId {
        match self.state {
            AuthorityState::Following { owner, .. } => owner,
            _ => me,
        }
    }

    /// Adopts a game state from another copy. The session delivers only the newest owner's
    /// messages, and one may arrive before `ownership_changed` does, so the sender is taken to be
    /// the owner.
    pub(crate) fn follow(&mut self, now: Time, message: Message, game: Game) {
        self.state = AuthorityState::Following {
            owner: message.from,
            last_heard: now,
            delay: now.since(message.sent),
        };
        self.game = game;
    }

    pub(crate) fn ownership_changed(&mut self, context: &Context) {
        if context.is_owner() {
            self.state = AuthorityState::Simulating;
        } else if let Some(next) =
            self.game.turn.filter(|_| matches!(self.state, AuthorityState::HandingOff))
        {
            self.state = AuthorityState::Following {
                owner: next,
                last_heard: context.now(),
                delay: Duration::ZERO,
            };
        } else if self.is_authoritative() {
            self.state = following_nobody(context);
        }
    }

    pub(crate) fn pass_failed(&mut self, context: &Context) {
        self.state = AuthorityState::Simulating;
        // Ownership may have left and come back unnoticed, in which case the turn is already this
        // player's.
        if self.game.turn != Some(context.me()) {
            self.pass_turn(context);
        }
    }

    /// Starts the game after the one numbered `finished`, unless an earlier request has already
    /// started it.
    pub(crate) fn play_again(&mut self, finished: u32) {
        if self.is_authoritative() && self.game.is_over() && self.game.number == finished {
            self.game =
                Game::new(finished.wrapping_add(1), 1, Ball::served(self.speed, &mut self.random));
        }
    }

    /// Runs one tick of `seconds`: simulates, waits for a handoff, or checks the owner's timeout.
    pub(crate) fn advance(
        &mut self,
        context: &mut Context,
        seconds: f64,
        hand: Option<Pose>,
    ) -> PlayOutcome {
        match self.state {
            _ if self.game.is_over() => return PlayOutcome::None,
            AuthorityState::Simulating => return self.simulate(context, seconds, hand),
            AuthorityState::HandingOff => self.game.advance_during_handoff(seconds),
            AuthorityState::Following { owner, last_heard, delay } => {
                self.take_over_if_owner_silent(context, owner, last_heard, delay)
            }
        }
        PlayOutcome::None
    }

    fn simulate(&mut self, context: &mut Context, seconds: f64, hand: Option<Pose>) -> PlayOutcome {
        let me = context.me();
        let before = (self.game.turn, self.game.players.len());
        self.update_players(context);
        let mut outcome = PlayOutcome::None;
        if let Some(hand) = hand.filter(|_| self.game.turn == Some(me)) {
            outcome = self.game.play(seconds, hand, || Ball::served(self.speed, &mut self.random));
        }
        if outcome == PlayOutcome::TurnOver {
            self.pass_turn(context);
        }
        if let Some(next) = self.game.turn.filter(|next| *next != me && !self.game.is_over()) {
            self.state = AuthorityState::HandingOff;
            context.pass_to(next);
        }
        if (self.game.turn, self.game.players.len()) == before {
            outcome
        } else {
            PlayOutcome::TurnOver
        }
    }

    fn update_players(&mut self, context: &Context) {
        let now = context.now();
        self.game.players.retain(|player| !self.liveness.has_timed_out(player.id, now));
        let newcomers = Vec::from_iter(
            self.liveness.active_players(now).filter(|id| self.game.player(*id).is_none()),
        );
        if !newcomers.is_empty() {
            for participant in context.participants() {
                if newcomers.contains(&participant.id) {
                    self.game.add_player(participant.id, &participant.name);
                }
            }
        }
        if self.game.turn.is_none_or(|player| !self.liveness.is_active(player, now)) {
            self.pass_turn(context);
        }
    }

    fn pass_turn(&mut self, context: &Context) {
        let last = self.game.turn.unwrap_or(context.me());
        let next =
            self.game.players_after(last).find(|id| self.liveness.is_active(*id, context.now()));
        self.game.turn = next.filter(|_| self.game.players_needed == 0);
    }

    /// Failover. An owner sends continuously while there are players, so silence means that it has
    /// died. Successors take over in turn order, with staggered timeouts.
    fn take_over_if_owner_silent(
        &mut self,
        context: &mut Context,
        owner: PeerId,
        last_heard: Time,
        delay: Duration,
    ) {
        let now = context.now();
        let me = context.me();
        let successors =
            self.game.players_after(owner).filter(|id| self.liveness.is_active(*id, now));
        let rank = successors.enumerate().find(|(_, id)| *id == me).map(|(rank, _)| rank as u32);
        let Some(rank) = rank.or(context.is_owner().then_some(0)) else { return };
        if now.since(last_heard) > OWNER_TIMEOUT + (TAKEOVER_STAGGER + 2 * delay) * rank {
            context.take_over();
            self.state = if context.is_owner() {
                AuthorityState::Simulating
            } else {
                AuthorityState::Following { owner, last_heard: now, delay }
            };
        }
    }
}

/// The state of a copy that has not yet heard from an owner.
fn following_nobody(context: &Context) -> AuthorityState {
    AuthorityState::Following {
        owner: context.me(),
        last_heard: context.now(),
        delay: Duration::ZERO,
    }
}
