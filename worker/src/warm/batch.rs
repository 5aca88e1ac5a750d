//! Gives a supervisor several waiting calls at once.
//!
//! Waking the worker between quick calls costs more than the calls, and empties the processor's caches. The supervisor
//! makes them in turn, with all that it does for any call, and answers once. It answers early when one of them needs
//! the worker, as a slow or failing host does. That call then goes on alone, and those after it wait again.

use std::time::Duration;

use porpoise_proto::Outcome;
use tokio::time::timeout;

use super::pool::{Grant, Member, Turn};
use crate::supervisor::{Batch, Batched, Event, Instruction, SUPERVISOR_KILLED, Supervisor};
use crate::{report::ended, session::LeaseDeadlines};

/// No stop can reach a batch, so a supervisor that a task has suspended is resumed after this.
const RESUME_AFTER: Duration = Duration::from_millis(250);

pub(super) async fn carry_out(
    turn: Turn<'_>,
    mut supervisor: Supervisor,
    members: Vec<Member>,
    lease: LeaseDeadlines,
) {
    let calls =
        members.iter().map(|member| member.call.clone().expect("only such calls are batched")).collect();
    let Some(Batched { reports, resident }) =
        exchange(&mut supervisor, Batch { calls, lease: Some(lease.into()) }).await
    else {
        // Any of them may have begun.
        supervisor.kill().await;
        for member in members {
            member.give(Grant::Ended(ended(Outcome::Interrupted, SUPERVISOR_KILLED)));
        }
        return;
    };
    let mut members = members.into_iter();
    for (report, member) in reports.into_iter().zip(members.by_ref()) {
        member.give(Grant::Ended(report));
    }
    let running = resident.is_none().then(|| members.next().expect("the supervisor has begun one"));
    members.for_each(Member::send_back);
    match (running, resident) {
        (Some(member), _) => member.give(Grant::Running(turn.hand_over(), supervisor)),
        (None, resident) => turn.keep(supervisor, resident.unwrap_or_default()),
    }
}

/// `None` if the supervisor has died.
async fn exchange(supervisor: &mut Supervisor, batch: Batch) -> Option<Batched> {
    supervisor.send(Instruction::Batch(batch)).await.ok()?;
    loop {
        match timeout(RESUME_AFTER, supervisor.receive()).await {
            Ok(Ok(Event::Batched(batched))) => return Some(batched),
            Ok(_) => return None,
            Err(_) => supervisor.resume(),
        }
    }
}
