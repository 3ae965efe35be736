//! Where the answer of the page's worker goes.

use crate::worker_job::Response;
use madake_module::abi::{RArc, ROption, RVec};
use madake_module::{Error, Reply};
use madake_world::ModelPiece;
use madake_world::models::{Model, SplitModel};
use madake_world::scans::{ScanImport, Series};

pub(crate) enum JobReply {
    Whole(Reply<RArc<Model>>),
    Split(Reply<SplitModel>),
    Series(Reply<RVec<Series>>),
    Scan(Reply<ScanImport>),
    Value(Reply<ROption<f64>>),
    Surface(Reply<ModelPiece>),
}

impl JobReply {
    pub(crate) fn answer(self, response: Response) {
        match (self, response) {
            (Self::Whole(reply), Response::Model(packed)) => {
                reply.send(Ok(RArc::new(packed.unpack())))
            }
            (Self::Split(reply), Response::Split(pieces)) => reply.send(Ok(*pieces)),
            (Self::Series(reply), Response::Series(series)) => reply.send(Ok(series.into())),
            (Self::Scan(reply), Response::Scan(import, _)) => reply.send(Ok(*import)),
            (Self::Value(reply), Response::Value(value)) => reply.send(Ok(value.into())),
            (Self::Surface(reply), Response::Surface(surface)) => reply.send(Ok(surface)),
            (reply, Response::Failure(why)) => reply.fail(why.into()),
            (reply, _) => reply.fail("the worker has answered another request".into()),
        }
    }

    pub(crate) fn fail(self, why: Error) {
        match self {
            Self::Whole(reply) => reply.send(Err(why)),
            Self::Split(reply) => reply.send(Err(why)),
            Self::Series(reply) => reply.send(Err(why)),
            Self::Scan(reply) => reply.send(Err(why)),
            Self::Value(reply) => reply.send(Err(why)),
            Self::Surface(reply) => reply.send(Err(why)),
        }
    }
}
