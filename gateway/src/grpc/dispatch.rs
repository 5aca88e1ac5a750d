//! The calls that workers make.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use porpoise_engine::{Error, LogPiece};
use porpoise_proto::{self as proto, dispatch_service_server::DispatchService};
use porpoise_schema::{AttemptId, Digest, SessionId};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use crate::memory::{self, Exhausted};
use crate::session::{self, invalid};
use crate::upload::{self, READ_BYTES, UploadError};
use crate::{auth::Caller, context::Context};

/// Messages that may wait for a worker that is slow to read.
const DOWN_MESSAGES: usize = 4;

fn caller_and_message<T>(request: Request<T>) -> (Caller, T) {
    let (_, mut extensions, message) = request.into_parts();
    (extensions.remove().expect("the guard has named the caller"), message)
}

pub(super) struct Service(pub Arc<Context>);

#[tonic::async_trait]
impl DispatchService for Service {
    type AttachStream = BoxStream<'static, Result<proto::AttachResponse, Status>>;
    type FetchBlobStream = BoxStream<'static, Result<proto::FetchBlobResponse, Status>>;

    async fn attach(
        &self,
        request: Request<Streaming<proto::AttachRequest>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        let (caller, up) = caller_and_message(request);
        let (cx, (down, messages)) = (self.0.clone(), mpsc::channel(DOWN_MESSAGES));
        let up = tokio_stream::StreamExt::map_while(up, Result::ok);
        let session = tokio::spawn(async move { session::serve(&cx, &caller, up, &down).await });
        let ending = futures::stream::once(session).filter_map(|ended| async { ended.ok()?.err().map(Err) });
        Ok(Response::new(ReceiverStream::new(messages).map(Ok).chain(ending).boxed()))
    }

    async fn append_logs(
        &self,
        request: Request<proto::AppendLogsRequest>,
    ) -> Result<Response<proto::AppendLogsResponse>, Status> {
        let (caller, request) = caller_and_message(request);
        let session = SessionId::try_from(request.session.as_slice()).map_err(invalid)?;
        let bytes: usize = request.pieces.iter().map(|piece| piece.data.len()).sum();
        if bytes > proto::MAX_LOG_APPEND_BYTES || request.pieces.len() > proto::MAX_LOG_APPEND_PIECES {
            return Err(invalid("too much log for one request"));
        }
        let pieces = request.pieces.iter().filter(|piece| piece.offset <= proto::MAX_LOG_BYTES);
        let pieces = pieces.map(|piece| {
            let attempt = AttemptId::from_token(&piece.token).map_err(invalid)?;
            Ok(LogPiece { attempt, offset: piece.offset, data: &piece.data })
        });
        let pieces = pieces.collect::<Result<Vec<_>, Status>>()?;
        if let Some(worker) = self.0.worker_scope.own_session(&caller, session).await.map_err(status)? {
            self.0.engine.logs.append(session, &worker.owner, &pieces).await.map_err(status)?;
        }
        Ok(Response::new(proto::AppendLogsResponse {}))
    }

    async fn fetch_blob(
        &self,
        request: Request<proto::FetchBlobRequest>,
    ) -> Result<Response<Self::FetchBlobStream>, Status> {
        let (caller, request) = caller_and_message(request);
        let digest = Digest::try_from(request.sha256.as_slice()).map_err(invalid)?;
        if !self.0.worker_scope.may_fetch(&caller, memory::connection(), digest).await.map_err(status)? {
            return Err(Status::not_found("no attempt that this token holds is given that file"));
        }
        let parts =
            memory::paced(self.0.engine.blobs.stream(digest).await.map_err(status)?, READ_BYTES).await?;
        Ok(Response::new(parts.map_ok(|data| proto::FetchBlobResponse { data }).map_err(status).boxed()))
    }

    async fn put_blob(
        &self,
        request: Request<Streaming<proto::PutBlobRequest>>,
    ) -> Result<Response<proto::PutBlobResponse>, Status> {
        let (caller, mut parts) = caller_and_message(request);
        let first = parts.message().await?.ok_or_else(|| invalid("an upload needs a hash"))?;
        let digest = Digest::try_from(first.sha256.as_slice()).map_err(invalid)?;
        let engine = &self.0.engine;
        // What only others have uploaded must be sent whole, or a hash would be enough to learn of it and to name it.
        if engine.blob_access.uploads(caller.secret, &[digest]).await.map_err(status)? == [None]
            || engine.blobs.hold(digest, self.0.clock.now()).await.map_err(status)?.is_none()
        {
            let pieces = futures::stream::iter([Ok(first.data)]).chain(parts.map_ok(|part| part.data));
            upload::store(&self.0, digest, first.size, pieces).await.map_err(|error| match error {
                UploadError::Engine(error) => status(error),
                UploadError::Memory(exhausted) => exhausted.into(),
                UploadError::Stalled | UploadError::CutOff(_) => Status::aborted(error.to_string()),
                _ => Status::failed_precondition(error.to_string()),
            })?;
            engine.blob_access.record_upload(digest, caller.secret).await.map_err(status)?;
        }
        Ok(Response::new(proto::PutBlobResponse {}))
    }

    async fn note_job(
        &self,
        request: Request<proto::NoteJobRequest>,
    ) -> Result<Response<proto::NoteJobResponse>, Status> {
        let (caller, request) = caller_and_message(request);
        let session = SessionId::try_from(request.session.as_slice()).map_err(invalid)?;
        let attempt = AttemptId::from_token(&request.token).map_err(invalid)?;
        if !(1..=proto::MAX_JOB_ID_BYTES).contains(&request.job_id.len()) {
            return Err(invalid(format!("a job's id has from 1 to {} bytes", proto::MAX_JOB_ID_BYTES)));
        }
        if let Some(worker) = self.0.worker_scope.own_session(&caller, session).await.map_err(status)? {
            let (jobs, job) = (&self.0.engine.cluster_jobs, &request.job_id);
            jobs.record(session, &worker.owner, attempt, job, request.has_ended).await.map_err(status)?;
        }
        Ok(Response::new(proto::NoteJobResponse {}))
    }
}

impl From<Exhausted> for Status {
    fn from(exhausted: Exhausted) -> Self {
        Self::resource_exhausted(exhausted.to_string())
    }
}

fn status(error: Error) -> Status {
    match error {
        Error::NotFound(what) => Status::not_found(what),
        Error::Damaged(_) => Status::data_loss(error.to_string()),
        // The bucket has been tried for long enough already.
        Error::Bucket(_) | Error::Store(porpoise_store::Error::Full(_)) => {
            Status::failed_precondition(error.to_string())
        }
        Error::Store(error) => Status::unavailable(error.to_string()),
        other => Status::internal(other.to_string()),
    }
}
