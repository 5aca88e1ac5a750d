//! `porpoise audit`.

use std::num::NonZeroUsize;

use porpoise_schema::api::{AuditEntry, AuditOutcome};

use crate::client::Client;
use crate::error::Result;
use crate::flags::{Connection, parse};
use crate::terminal::{output, report, text};

/// How many entries are listed unless `--since` or `--limit` says.
const NEWEST: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// From this long ago, such as 30d, or from a date in UTC or a time in RFC 3339
    #[arg(long, env = "PORPOISE_AUDIT_SINCE", value_name = "WHEN")]
    since: Option<String>,
    /// Only what came before that, in the same forms
    #[arg(long, env = "PORPOISE_AUDIT_UNTIL", value_name = "WHEN")]
    until: Option<String>,
    /// Only what this person or token did
    #[arg(long, env = "PORPOISE_AUDIT_BY", value_name = "NAME")]
    by: Option<String>,
    /// Only this action, such as secret.set, or all of a kind, such as secret
    #[arg(long, env = "PORPOISE_AUDIT_ACTION")]
    action: Option<String>,
    /// Only what was done to this name or id
    #[arg(long, env = "PORPOISE_AUDIT_TARGET")]
    target: Option<String>,
    /// Only what was refused
    #[arg(long, env = "PORPOISE_AUDIT_REFUSED", value_parser = parse::switch())]
    refused: bool,
    /// The most entries to list [default: 200, or all with --since]
    #[arg(long, env = "PORPOISE_AUDIT_LIMIT", value_name = "N")]
    limit: Option<NonZeroUsize>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(args: Args, json: bool) -> Result<()> {
    let client = Client::connect(&args.connection)?;
    let filter = [
        ("since", args.since.as_deref()),
        ("until", args.until.as_deref()),
        ("by", args.by.as_deref()),
        ("action", args.action.as_deref()),
        ("target", args.target.as_deref()),
        ("outcome", args.refused.then_some("refused")),
    ];
    let filter = Vec::from_iter(filter.into_iter().filter_map(|(name, value)| Some((name, value?))));
    let limit = args.limit.map_or(if args.since.is_some() { usize::MAX } else { NEWEST }, NonZeroUsize::get);
    let entries = client.list::<AuditEntry>(&["audit"], &filter, limit).await?;
    let row = |entry: &AuditEntry| {
        let optional = |text: &Option<String>| text.as_deref().map_or_else(|| "-".into(), text::clean);
        let refused = if entry.outcome == AuditOutcome::Refused { " (refused)" } else { "" };
        [
            report::time(entry.at),
            text::clean(&entry.by),
            optional(&entry.from),
            optional(&entry.project),
            text::clean(&entry.action) + refused,
            text::clean(&entry.target),
            text::clean(entry.detail.as_deref().unwrap_or_default()),
        ]
    };
    let header = ["TIME", "BY", "FROM", "PROJECT", "ACTION", "TARGET", "DETAIL"];
    output::list(json, &entries.items, header, row, "No entries.")?;
    if entries.next.is_some() {
        output::note(format_args!(
            "These are the newest {}; --since or --limit lists more.",
            entries.items.len()
        ));
    }
    Ok(())
}
