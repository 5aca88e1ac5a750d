//! What the tests of each kind send.

use jiff::Timestamp;
use porpoise_schema::api::Alert;
use url::Url;

pub(super) const MARKUP: &str =
    r#"@all <!channel> <@u1> <at user_id="all">x</at> <a href="x">y</a> [y](x) {{{DATE(x)}} *b* &lt;"#;

pub(super) fn now() -> Timestamp {
    Timestamp::from_second(1_700_000_000).unwrap()
}

pub(super) fn url() -> Url {
    "https://example.com/send?token=t".parse().unwrap()
}

pub(super) fn alert() -> Alert {
    Alert {
        id: "a-1".into(),
        event: "failure".into(),
        at: now(),
        project: Default::default(),
        title: "sales failed".into(),
        reason: "load exited with 1".into(),
        workflow: Some("sales".into()),
        run: None,
        task: None,
        worker: None,
        log: None,
        url: "https://example.com/runs/1".into(),
        count: 1,
        alerts: Vec::new(),
    }
}

/// An alert whose title, reason and log are each over every limit.
pub(super) fn long(piece: &str) -> Alert {
    let text = format!("first{}last", piece.repeat(30_000 / piece.len()));
    Alert { title: text.clone(), reason: text.clone(), log: Some(text), ..alert() }
}
