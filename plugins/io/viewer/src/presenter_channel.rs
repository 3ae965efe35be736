//! Sends and receives the claims of [`presenting`](crate::presenting), and tells the display who presents.

use crate::messages::{DisplayMessage, DisplaySender};
use crate::presenting::{CLAIM_INTERVAL, Claim, Presentations};
use madake_crypto::{KeyPair, verify};
use madake_module::{Host, NodeId, Result, Time};
use madake_world::channels::{ChannelId, Channels, Delivery};
use madake_world::{
    Batch, PeerId,
    environment::Environment,
    roles::{Role, Roles},
};

const PURPOSE: &str = "madake presenter";

pub(crate) struct PresenterChannel {
    channels: Channels,
    roles: Roles,
    me: PeerId,
    presentations: Presentations,
    /// The presenter of whom the display knows.
    shown: Option<PeerId>,
    /// The callback that calls [`Self::update`].
    timer: NodeId,
    next_claim: Time,
}

impl PresenterChannel {
    pub(crate) fn new(channels: Channels, roles: Roles, timer: NodeId) -> Result<Self> {
        channels.subscribe(ChannelId::PRESENTING, true)?;
        Ok(Self {
            me: channels.me()?.id,
            channels,
            roles,
            presentations: Presentations::default(),
            shown: None,
            timer,
            next_claim: Time::default(),
        })
    }

    /// In a session with an owner, an editor's signature follows the claim.
    fn send(&self, claim: Claim, delivery: Delivery) -> Result<()> {
        let mut message = madake_kit::encoded(&claim);
        if let Some(secret) = self.roles.rights()?.editing_secret.into_option() {
            message.extend(
                KeyPair::new(&secret).sign(PURPOSE, &madake_kit::encoded(&(self.me, claim))),
            );
        }
        self.channels.send(ChannelId::PRESENTING, delivery, message.as_slice().into())
    }

    fn read(&self, from: PeerId, message: &[u8]) -> Result<Option<Claim>> {
        let Ok((claim, signature)) = postcard::take_from_bytes::<Claim>(message) else {
            return Ok(None);
        };
        let is_signed =
            |key| verify(&key, PURPOSE, &madake_kit::encoded(&(from, claim)), signature);
        Ok(self.roles.rights()?.editing_key.into_option().is_none_or(is_signed).then_some(claim))
    }

    pub(crate) fn present<M: 'static>(
        &mut self,
        host: &Host<M>,
        environment: &Environment,
        is_presenting: bool,
    ) -> Result<()> {
        if is_presenting {
            self.roles.rights()?.role.expect_editor()?;
        }
        if is_presenting
            && !environment
                .objects()?
                .iter()
                .any(|object| object.avatar_of.into_option() == Some(self.me))
        {
            return Err("the others follow a presenter's avatar, and you have none; join with --avatar madake/avatar".into());
        }
        host.wake(self.timer);
        match self.presentations.present(host.now(), self.me, is_presenting) {
            Some(claim) => self.send(claim, Delivery::Reliable),
            None => Ok(()),
        }
    }

    /// While the user `is_dragging`, the display is not told, since a jump of the view would move the object.
    pub(crate) fn update<M: 'static>(
        &mut self,
        host: &Host<M>,
        is_dragging: bool,
        to_display: &DisplaySender,
    ) -> Result<()> {
        let now = host.now();
        let mut arrived = Batch::default();
        self.channels.receive(ChannelId::PRESENTING, &mut arrived)?;
        for (envelope, message) in arrived.iter() {
            if let Some(claim) = self.read(envelope.from, message)? {
                self.presentations.handle_claim(now, envelope.from, claim);
            }
        }
        if now >= self.next_claim {
            self.next_claim = now + CLAIM_INTERVAL;
            if self.roles.rights()?.role == Role::Viewer {
                self.presentations.present(now, self.me, false);
            }
            if let Some(claim) = self.presentations.renew(now, self.me) {
                self.send(claim, Delivery::Unreliable)?;
            }
        }
        let presenter = self.presentations.presenter(now);
        if presenter != self.shown && !is_dragging {
            self.shown = presenter;
            to_display
                .send(DisplayMessage::Presenter(presenter.map(|peer| (peer, peer == self.me))));
        }
        host.wake_at(self.timer, presenter.or(self.shown).map(|_| self.next_claim));
        Ok(())
    }
}
