//! The paths and names of public items that an earlier release had, kept for code written against it.

use std::{sync::Arc, time::Duration};

use futures::Stream;
use porpoise_schema::api::{self, NewBackfill, Page, Restored};
use porpoise_schema::record::{self, Held, SpanRecord, SpanResult, Status, Trace, Worker};
use porpoise_schema::workflow::{Script, Workflow};
use porpoise_schema::{
    Actor, AttemptId, Digest, Project, RunId, RunState, SessionId, expr::Event, keys::Key,
};
use porpoise_store::{KeyRange, Store};
use tokio::io::{AsyncRead, AsyncSeek};

use crate::backup::{Backup, BackupWatch};
use crate::runs::{ExpectedEnd, Prepared, StartRequest};
use crate::scheduler::{Batch, Claim, Dispatched, Start};
use crate::storage::{TimerIndex, logs::LogPiece};
use crate::telemetry::{Notification, SpanBatchId, SpanCursor};
use crate::triggers::{Hook, Receipt};
use crate::workers::{Launch, LogRead, SessionEnd};
use crate::{
    catalog::Applied, engine::Engine, error::Result, retention::Retention, rules::shards::Shards, time::Now,
};
pub use crate::{
    rules::shards::RemoteHeads as Sightings, telemetry::Notification as Note, workers::SessionEnd as Ending,
};

/// Methods of [`Engine`] that one of its services has under another name.
macro_rules! forward {
    ($($($keyword:ident)+ ($($arg:ident: $type:ty),*) $(-> $result:ty)? = $service:ident.$method:ident $(.$await:tt)?;)*) => {
        impl Engine {$(
            #[deprecated = concat!("use `engine.", stringify!($service), ".", stringify!($method), "`")]
            pub $($keyword)+ (&self, $($arg: $type),*) $(-> $result)? {
                self.$service.$method($($arg),*)$(.$await)?
            }
        )*}
    };
}

forward! {
    fn admit_file(size: u64) -> Result<()> = blobs.check_size;
    async fn blob_size(digest: Digest) -> Result<u64> = blobs.size.await;
    async fn stream_blob(digest: Digest) -> Result<impl Stream<Item = Result<Vec<u8>>> + use<>>
        = blobs.stream.await;
    async fn read_blob(digest: Digest) -> Result<Vec<u8>> = blobs.read.await;
    async fn hold_blob(digest: Digest, now: Now) -> Result<Option<u64>> = blobs.hold.await;
    async fn dispatch(batch: &Batch, now: Now) -> Result<Dispatched> = scheduler.dispatch.await;
    async fn fire_timers(now: Now) -> Result<Option<Duration>> = scheduler.fire_timers.await;
    fn shards() -> Arc<Shards> = scheduler.shards;
    fn set_shards(shards: Shards) = scheduler.set_shards;
    async fn shards_with_spans() -> Result<Vec<u32>> = spans.shards.await;
    async fn unsent_bytes() -> Result<i64> = spans.unsent_bytes.await;
    async fn shed_spans(now: Now) -> Result<usize> = spans.shed.await;
    async fn fire_schedules(now: Now) -> Result<bool> = schedules.fire.await;
    async fn schedule(workflow: &str, count: usize) -> Result<api::Schedule> = schedules.get.await;
    async fn hook(workflow: &str) -> Result<Hook> = webhooks.get.await;
    async fn hook_secret(hook: &Hook) -> Result<String> = webhooks.secret.await;
    async fn first_delivery(hook: &Hook, receipt: &Receipt) -> Result<Option<RunId>>
        = webhooks.first_delivery.await;
    async fn prepare_delivery(hook: &Hook, receipt: &Receipt, event: &Event) -> Result<Result<Start, String>>
        = webhooks.prepare.await;
    async fn note_delivery(hook: &Hook, receipt: &Receipt, outcome: &str, reason: Option<String>, run: Option<RunId>) -> Result<()>
        = webhooks.record.await;
    async fn trim_deliveries(workflow: &str) -> Result<()> = webhooks.trim.await;
    async fn deliveries(workflow: &str, before: Option<RunId>, limit: usize) -> Result<Page<api::Delivery>>
        = webhooks.deliveries.await;
    async fn preview_backfill(workflow: &str, request: &NewBackfill, now: Now) -> Result<api::BackfillPreview>
        = backfills.preview.await;
    async fn backfill(id: RunId) -> Result<api::Backfill> = backfills.get.await;
    async fn workflow(name: &str, number: Option<u32>) -> Result<api::Workflow> = workflows.get.await;
    async fn pool(name: &str) -> Result<api::Pool> = pools.get.await;
    async fn attach(session: SessionId, worker: &Worker, resume: bool) -> Result<()> = sessions.attach.await;
    async fn renew(session: SessionId, epoch: u64, status: &Status) -> Result<()> = sessions.renew.await;
    async fn holdings(session: SessionId, epoch: u64) -> Result<Vec<(AttemptId, Held)>> = sessions.held.await;
    async fn sessions() -> Result<Vec<(SessionId, Worker)>> = sessions.all.await;
    async fn end_session(session: SessionId, why: SessionEnd, now: Now) -> Result<bool> = sessions.end.await;
    async fn claim_of(session: SessionId, attempt: AttemptId) -> Result<Claim> = launcher.claim_of.await;
    async fn launch(claim: &Claim, script: &Script) -> Result<Option<Launch>> = launcher.launch.await;
    async fn append_logs(session: SessionId, owner: &str, pieces: &[LogPiece<'_>]) -> Result<()>
        = logs.append.await;
    async fn read_log(attempt: AttemptId, offset: u64) -> Result<LogRead> = logs.read.await;
    async fn log_changed(read: &LogRead, poll: Duration) = logs.changed.await;
    async fn find_token(secret: Digest) -> Result<Option<api::Token>> = tokens.find.await;
    async fn run(id: RunId) -> Result<api::Run> = runs.get.await;
    async fn repeated_run(id: RunId) -> Result<api::Run> = runs.repeated.await;
    async fn ended_run(id: RunId, poll: Duration) -> Result<api::Run> = runs.ended.await;
    async fn actions(id: RunId, first: i64, limit: usize) -> Result<Page<api::Action>> = runs.actions.await;
    async fn graph(id: RunId) -> Result<api::Graph> = runs.graph.await;
    fn run_url(id: RunId) -> String = runs.url;
    fn describe_start(start: &Start) -> api::Run = runs.describe_start;
    async fn find_task(id: RunId, name: &str) -> Result<u32> = tasks.find.await;
    async fn tasks(id: RunId, first: u32, limit: usize, now: Now) -> Result<Page<api::Task>>
        = tasks.list.await;
    async fn attempts(first: AttemptId, limit: usize) -> Result<Page<api::Attempt>> = tasks.attempts.await;
    async fn artifacts(id: RunId, task: u32) -> Result<Vec<api::File>> = tasks.artifacts.await;
    async fn overview(name: &str) -> Result<api::Overview> = overviews.get.await;
    async fn prepare_start(request: &StartRequest<'_>, now: Now) -> Result<Prepared> = starts.prepare.await;
    fn continue_trace(start: &mut Start, caller: Trace) = starts.continue_trace;
    fn expect_end(id: RunId) -> ExpectedEnd<'_> = starts.expect_end;
    async fn tidy(retention: &Retention, now: Now) -> Result<()> = retention.delete_due.await;
}

/// The same where the service's method also asks for a project, which is `default`, or for who acts and when.
macro_rules! adapt {
    ($(fn $name:ident ($($arg:ident: $type:ty),*) -> $result:ty = $service:ident.$method:ident ($($given:expr),*);)*) => {
        impl Engine {$(
            #[deprecated = concat!("use `engine.", stringify!($service), ".", stringify!($method), "`")]
            pub async fn $name(&self, $($arg: $type),*) -> $result {
                self.$service.$method($($given),*).await
            }
        )*}
    };
}

adapt! {
    fn switch_schedule(workflow: &str, enabled: bool, by: &str, now: Now) -> Result<()>
        = schedules.switch(workflow, enabled, &Actor::named(by), now);
    fn schedules(after: Option<&str>, limit: usize) -> Result<Page<api::Schedule>>
        = schedules.list(&Project::default(), after, limit);
    fn start_backfill(id: RunId, workflow: &str, request: &NewBackfill, by: &str, now: Now) -> Result<()>
        = backfills.start(id, workflow, request, &Actor::named(by), now);
    fn cancel_backfill(id: RunId, by: &str, now: Now) -> Result<()>
        = backfills.cancel(id, &Actor::named(by), now);
    fn backfills(before: Option<RunId>, limit: usize) -> Result<Page<api::Backfill>>
        = backfills.list(&Project::default(), before, limit);
    fn apply(workflow: Workflow, source: &[u8], files: Vec<record::File>, by: &str, now: Now) -> Result<Applied>
        = workflows.apply(&Project::default(), workflow, source, files, &Actor::named(by), now);
    fn workflows(after: Option<&str>, limit: usize) -> Result<Page<api::Workflow>>
        = workflows.list(&Project::default(), after, limit);
    fn delete_workflow(name: &str) -> Result<()>
        = workflows.delete(name, &unknown(), system_time());
    fn set_secret(name: &str, value: &str, by: &str, now: Now) -> Result<api::Secret>
        = secrets.set(name, value, &Actor::named(by), now);
    fn delete_secret(name: &str) -> Result<()>
        = secrets.delete(name, &unknown(), system_time());
    fn secrets(after: Option<&str>, limit: usize) -> Result<Page<api::Secret>>
        = secrets.list(&Project::default(), after, limit);
    fn rekey() -> Result<api::Rekeyed>
        = secrets.rekey(&unknown(), system_time());
    fn set_pool(name: &str, limit: u32, by: &str, now: Now) -> Result<()>
        = pools.set(name, limit, &Actor::named(by), now);
    fn delete_pool(name: &str) -> Result<()>
        = pools.delete(name, &unknown(), system_time());
    fn pools(after: Option<&str>, limit: usize) -> Result<Page<api::Pool>>
        = pools.list(&Project::default(), after, limit);
    fn create_token(new: api::NewToken, secret: Digest, now: Now) -> Result<api::Token>
        = tokens.create(new.into(), secret, &unknown(), now);
    fn tokens(after: Option<&str>, limit: usize) -> Result<Page<api::Token>>
        = tokens.list(|_| true, after, limit);
    fn revoke_token(name: &str) -> Result<()>
        = tokens.revoke(name, |_| true, &unknown(), system_time());
    fn runs(workflow: Option<&str>, state: Option<RunState>, before: Option<RunId>, limit: usize) -> Result<Page<api::Run>>
        = runs.list(&Project::default(), workflow, state, before, limit);
    fn queues(after: Option<&str>, limit: usize) -> Result<Page<api::Queue>>
        = waiting.queues(&Project::default(), after, limit);
    fn workers(after: Option<SessionId>, limit: usize, now: Now) -> Result<Page<api::Worker>>
        = workers.list(None, after, limit, now);
    fn approvals(after: Option<AttemptId>, limit: usize) -> Result<Page<api::Approval>>
        = waiting.approvals(&Project::default(), after, limit);
    fn overviews(search: &str, after: Option<String>, limit: usize) -> Result<Page<api::Overview>>
        = overviews.list(&Project::default(), search, after, limit);
    fn cancel(id: RunId, by: &str, now: Now) -> Result<()>
        = control.cancel(id, &Actor::named(by), now);
    fn set_paused(id: RunId, paused: bool, by: &str, now: Now) -> Result<()>
        = control.set_paused(id, paused, &Actor::named(by), now);
    fn judge(id: RunId, task: u32, approved: bool, by: &str, comment: &str, now: Now) -> Result<()>
        = control.answer_approval(id, task, approved, &Actor::named(by), &api::Verdict::with_comment(comment), now);
    fn restore(file: impl AsyncRead + AsyncSeek + Unpin, holder: u64) -> Result<Restored>
        = backups.restore(file, holder, &unknown(), system_time());
    fn retry(id: RunId, request: &api::Retry, by: &str, now: Now) -> Result<Vec<String>>
        = retries.retry(id, request, &Actor::named(by), now);
    fn mark(id: RunId, task: u32, request: &api::Mark, by: &str, now: Now) -> Result<Vec<String>>
        = retries.mark(id, task, request, &Actor::named(by), now);
}

fn unknown() -> Actor {
    Actor::named("unknown")
}

fn system_time() -> Now {
    let wall = jiff::Timestamp::now().as_microsecond();
    Now { wall, steady: wall }
}

impl Engine {
    #[deprecated = "use `engine.blobs.put` and `engine.blob_access.add_owner`"]
    pub async fn put_blob(&self, bytes: &[u8], now: Now) -> Result<Digest> {
        let digest = self.blobs.put(bytes, now).await?;
        self.blob_access.add_owner(&Project::default(), digest, &unknown(), now).await.map(|()| digest)
    }

    #[deprecated = "use `engine.blobs.put_file` and `engine.blob_access.add_owner`"]
    pub async fn put_file(
        &self,
        digest: Digest,
        size: u64,
        file: impl AsyncRead + Unpin,
        now: Now,
    ) -> Result<()> {
        self.blobs.put_file(digest, size, file, now).await?;
        self.blob_access.add_owner(&Project::default(), digest, &unknown(), now).await
    }

    #[deprecated = "use `engine.signals`, or a transaction on `engine.store()`"]
    pub async fn peek(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.settings.db.get(key).await
    }

    #[deprecated = "use `engine.signals.first_timer`"]
    pub async fn first_timer(&self, now: Now) -> Result<Option<(Vec<u8>, Duration)>> {
        Ok(self.signals.first_timer(TimerIndex::Jobs, now).await?.map(|it| (it.key, it.due_in)))
    }

    #[deprecated = "use `engine.signals.first_timer`"]
    pub async fn first_alarm(&self, now: Now) -> Result<Option<(Vec<u8>, Duration)>> {
        Ok(self.signals.first_timer(TimerIndex::Schedules, now).await?.map(|it| (it.key, it.due_in)))
    }

    #[deprecated = "use `engine.cluster_jobs.record`"]
    pub async fn note_job(
        &self,
        session: SessionId,
        owner: &str,
        attempt: AttemptId,
        job: &str,
    ) -> Result<()> {
        self.cluster_jobs.record(session, owner, attempt, job, false).await
    }

    #[deprecated = "use `engine.spans.next_page`"]
    pub async fn unsent(&self, range: &mut KeyRange) -> Result<Vec<(Key, Vec<SpanRecord>)>> {
        let mut cursor = SpanCursor(range.clone());
        let page = self.spans.next_page(&mut cursor).await?;
        *range = cursor.0;
        Ok(page.into_iter().map(|(id, spans)| (id.0, spans)).collect())
    }

    #[deprecated = "use `engine.spans.delete`"]
    pub async fn forget_endings(&self, sent: &[Key]) -> Result<()> {
        self.spans.delete(&Vec::from_iter(sent.iter().cloned().map(SpanBatchId))).await
    }
}

impl Backup {
    #[deprecated = "use `engine.backups.begin`"]
    pub async fn begin(engine: &Engine, holder: u64) -> Result<Self> {
        engine.backups.begin(holder, &unknown(), system_time()).await
    }
}

impl Notification {
    #[deprecated = "use `result`"]
    pub fn fate(&self) -> Option<(SpanResult, &str)> {
        self.result()
    }
}

impl Shards {
    #[deprecated = "use `position`"]
    pub fn place(&self) -> u32 {
        self.position()
    }
}

impl BackupWatch {
    #[deprecated = "use `check`"]
    pub async fn look(&mut self, store: &Store) -> Result<()> {
        self.check(store).await
    }
}
