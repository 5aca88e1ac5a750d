//! A worker of the model: the real [`Session`], beside its gateway, whose functions return at once.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use futures::stream;
use porpoise_gateway::Node;
use porpoise_proto::{AttachRequest, Outcome, Report, attach_request::Message as Up};
use porpoise_schema::workflow::DEFAULT_GROUP;
use porpoise_worker::{Action, Session, Settings};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

const LEASE: Duration = Duration::from_secs(30);

/// Tells `ran` the name of each task.
pub(super) async fn run(node: Arc<Node>, token: &str, number: usize, slots: u32, ran: impl Fn(&str)) {
    let ((up, mut requests), (responses, mut down)) = (mpsc::unbounded_channel(), mpsc::channel(1024));
    let caller = node.authenticate(token).await.ok().flatten().expect("the token is fixed");
    tokio::spawn(async move {
        let requests = stream::poll_fn(|context| requests.poll_recv(context));
        node.serve_worker(&caller, requests, &responses).await
    });
    let settings = Settings {
        resources: Default::default(),
        enforces_resources: false,
        name: format!("worker-{number}"),
        host: String::new(),
        groups: vec![DEFAULT_GROUP.into()],
        task_types: vec!["function".into()],
        slots,
        lease: LEASE,
        drain_grace: Duration::ZERO,
        gateways: NonZeroUsize::MIN,
    };
    let (began, mut session) =
        (Instant::now(), Session::new(settings, (number as u128 + 1) << 64, Duration::ZERO));
    let send =
        |message| up.send(AttachRequest { message: Some(message) }).expect("no stream ends in the model");
    loop {
        let mut ended = Vec::new();
        while let Some(action) = session.poll_action() {
            match action {
                Action::Dial { hello, .. } => send(Up::Hello(hello)),
                Action::Send(message) => send(message),
                Action::Start(assignment) => {
                    ran(&assignment.task);
                    let (outcome, outputs_json) = (Outcome::Succeeded.into(), br#"{"result":1}"#.into());
                    ended.push(Report {
                        token: assignment.token,
                        outcome,
                        outputs_json,
                        ..Report::default()
                    });
                }
                Action::Fence(_) | Action::Stop { .. } => {}
                Action::HangUp | Action::Exit => panic!("no stream ends in the model"),
            }
        }
        if !ended.is_empty() {
            ended.into_iter().for_each(|report| session.handle_ended(began.elapsed(), report));
            continue;
        }
        match timeout_at(began + session.next_deadline().unwrap_or(began.elapsed() + LEASE), down.recv())
            .await
        {
            Ok(response) => {
                let message = response.and_then(|it| it.message).expect("no stream ends in the model");
                session.handle_message(began.elapsed(), message);
            }
            Err(_) => session.handle_timeout(began.elapsed()),
        }
    }
}
