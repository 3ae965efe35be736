//! What a caller of the `models` service wants done with the model that is read for it.

use madake_module::{Error, Reply, abi::RArc};
use madake_world::models::{Model, SplitModel, SplitPlane};

pub(crate) enum JobReply {
    Whole(Reply<RArc<Model>>),
    Split(SplitPlane, Reply<SplitModel>),
}

impl JobReply {
    pub(crate) fn fail(self, why: Error) {
        match self {
            Self::Whole(reply) => reply.send(Err(why)),
            Self::Split(_, reply) => reply.send(Err(why)),
        }
    }
}
