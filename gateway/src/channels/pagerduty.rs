//! PagerDuty's Events API v2.

use porpoise_schema::{AlertEvent, api::Alert};
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use super::failure::Failure;
use super::http::{Answer, Request};
use super::text::{self, LINK_LABEL, Text};

/// An event may have 512 KB.
const MAX_BYTES: usize = 64_000;
const MAX_SUMMARY_BYTES: usize = 1_024;

pub(super) fn request(url: Url, routing_key: &str, alert: &Alert) -> Request {
    let event = alert.event.parse::<AlertEvent>().ok();
    let subject = match (event, &alert.workflow) {
        (Some(AlertEvent::Failure | AlertEvent::Recovered), Some(name)) => {
            format!("workflow/{}/{name}", alert.project)
        }
        _ => format!("alert/{}/{}", alert.project, alert.id),
    };
    // Hashed, since a key may have only 255 characters.
    let key = format!("porpoise-{}", hex::encode(Sha256::digest(subject.as_bytes())));
    let mut body = json!({"routing_key": routing_key, "event_action": "resolve", "dedup_key": key});
    if event != Some(AlertEvent::Recovered) {
        let Text { title, reason, log, link } = Text::new(alert, str::to_owned, MAX_BYTES);
        let severity = match event {
            Some(AlertEvent::Late | AlertEvent::Stuck | AlertEvent::SkippedSchedule) => "warning",
            None if alert.event == "test" => "info",
            _ => "error",
        };
        body["event_action"] = "trigger".into();
        body["payload"] = json!({
            "summary": text::head(&text::line(&format!("{title}: {reason}")), MAX_SUMMARY_BYTES),
            "source": alert.worker.as_deref().unwrap_or("porpoise"),
            "severity": severity,
            "timestamp": format!("{:.3}", alert.at),
            "group": alert.project.as_str(),
            "class": alert.event,
            "custom_details":
                {"reason": reason, "log": log, "workflow": alert.workflow, "run": alert.run, "task": alert.task},
        });
        body["links"] = json!([{"href": link, "text": LINK_LABEL}]);
    }
    Request::new(url, &body)
}

/// A wrong routing key gets a 400, as a malformed event does.
pub(super) fn judge(answer: &Answer) -> Result<(), Failure> {
    answer.by_status(answer.status == 400 && !answer.body.to_ascii_lowercase().contains("routing"))
}

#[cfg(test)]
mod tests {
    use porpoise_schema::Project;
    use serde_json::Value;

    use super::*;
    use crate::channels::samples;

    fn sent(id: &str, event: &str, project: &str) -> Value {
        let project = Project::from_stored(project);
        let alert = Alert { id: id.into(), event: event.into(), project, ..samples::long("数") };
        serde_json::from_str(&request(samples::url(), "key", &alert).body).unwrap()
    }

    #[test]
    fn a_recovery_resolves_the_failure_of_its_own_workflow() {
        let (failure, recovery) = (sent("1", "failure", "a"), sent("2", "recovered", "a"));
        assert!(failure["event_action"] == "trigger" && recovery["event_action"] == "resolve");
        assert!(failure["payload"]["summary"].as_str().unwrap().len() <= MAX_SUMMARY_BYTES);
        assert_eq!(failure["dedup_key"], recovery["dedup_key"]);
        assert_ne!(failure["dedup_key"], sent("1", "failure", "b")["dedup_key"]);
        assert_ne!(sent("3", "late", "a")["dedup_key"], sent("4", "late", "a")["dedup_key"]);
    }

    #[test]
    fn a_wrong_routing_key_is_no_refusal() {
        assert!(!judge(&Answer::new(400, "Invalid routing key")).unwrap_err().is_refusal);
        assert!(judge(&Answer::new(400, "Event object is invalid")).unwrap_err().is_refusal);
    }
}
