use porpoise_engine::Engine;
use tokio_util::sync::CancellationToken;

use crate::auth::{Authenticator, Caller, Revocations, Revoked, WorkerScope};
use crate::{
    audit::RefusalLimits, channels::Sender, clock::Clock, dispatcher::Dispatcher, random::Random,
    webhooks::RateLimits,
};

/// What one gateway's loops, sessions and handlers share.
pub(crate) struct Context {
    pub engine: Engine,
    pub clock: Clock,
    pub random: Random,
    pub dispatcher: Dispatcher,
    pub auth: Authenticator,
    pub revocations: Revocations,
    pub worker_scope: WorkerScope,
    pub webhook_limits: RateLimits,
    pub refusal_limits: RefusalLimits,
    pub sender: Sender,
    /// Cancelled when workers' streams and long requests must end.
    pub stopping: CancellationToken,
}

impl Context {
    /// Ends when the caller's access does.
    pub fn revoked(&self, caller: &Caller) -> Revoked {
        self.revocations.watch(caller, &self.clock, &self.random)
    }
}
