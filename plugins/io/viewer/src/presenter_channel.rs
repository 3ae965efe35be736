//! Sends and receives the claims of [`presenting`](crate::presenting), and tells the display who presents.

use crate::messages::{DisplayMessage, DisplaySender};
use crate::presenting::{CLAIM_INTERVAL, Claim, Presentations};
use madake_module::{Host, NodeId, Result, Time};
use madake_world::channels::{ChannelId, Channels, Delivery};
use madake_world::{Batch, PeerId, environment::Environment};

pub(crate) struct PresenterChannel {
    channels: Channels,
    me: PeerId,
    presentations: Presentations,
    /// The presenter of whom the display knows.
    shown: Option<PeerId>,
    /// The callback that calls [`Self::update`].
    timer: NodeId,
    next_claim: Time,
}

impl PresenterChannel {
    pub(crate) fn new(channels: Channels, timer: NodeId) -> Result<Self> {
        channels.subscribe(ChannelId::PRESENTING, true)?;
        Ok(Self {
            me: channels.me()?.id,
            channels,
            presentations: Presentations::default(),
            shown: None,
            timer,
            next_claim: Time::default(),
        })
    }

    fn send(&self, claim: Claim, delivery: Delivery) -> Result<()> {
        self.channels.send(
            ChannelId::PRESENTING,
            delivery,
            madake_kit::encoded(&claim).as_slice().into(),
        )
    }

    pub(crate) fn present<M: 'static>(
        &mut self,
        host: &Host<M>,
        environment: &Environment,
        is_presenting: bool,
    ) -> Result<()> {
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
            if let Ok(claim) = postcard::from_bytes(message) {
                self.presentations.handle_claim(now, envelope.from, claim);
            }
        }
        if now >= self.next_claim {
            self.next_claim = now + CLAIM_INTERVAL;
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
