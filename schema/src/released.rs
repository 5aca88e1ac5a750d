//! The paths and names of public items that an earlier release had, kept for code written against it.

/// Expands in the module whose names it keeps.
macro_rules! released_keys {
    () => {
        #[doc(hidden)]
        pub use self::{
            all_spans as all_endings, collectable_blob as loose_blob, collectable_blobs as loose_blobs,
            collectable_version as loose_version, collectable_versions as loose_versions, completion as mark,
            completions as marks, concurrency_limit as turns,
            parse_collectable_version as parse_loose_version, parse_schedule_timer as parse_alarm,
            parse_spans as parse_endings, parse_wait_entry as parse_line, quarantine as set_aside,
            retry_set as again, schedule_signal as alarm_signal, schedule_timer as alarm,
            schedule_timers as alarms, span_bytes as endings_bytes, spans as endings,
            spans_before as endings_before, subscriptions as wanted, tombstone as remains,
            wait_entry as in_line, wait_queue as line,
        };

        #[deprecated = "use `run_ranges`, which also has a run's encrypted values"]
        pub fn run_contents(run: RunId) -> [Range<Key>; 2] {
            let [parts, logs, _] = run_ranges(run);
            [parts, logs]
        }
    };
}

macro_rules! released_records {
    () => {
        #[doc(hidden)]
        pub use self::{
            Execution as Work, Quarantine as SetAside, RetrySet as Again, Semaphore as Gate,
            SpanBatch as Endings, SpanRecord as Ending, SpanResult as Fate, Subscriptions as Wanted,
        };

        impl Job {
            #[deprecated = "use `is_global`"]
            pub fn is_chore(&self) -> bool {
                self.is_global()
            }
        }
    };
}

macro_rules! released_bodies {
    () => {
        /// The part of a [`Caller`] that every token has.
        #[doc(hidden)]
        #[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
        pub struct Me {
            pub name: String,
            pub role: crate::Role,
        }

        /// A [`TokenRequest`] without projects or an expiry.
        #[doc(hidden)]
        #[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        pub struct NewToken {
            pub name: String,
            pub role: crate::Role,
            #[serde(default)]
            pub groups: Vec<String>,
        }

        impl From<NewToken> for TokenRequest {
            fn from(NewToken { name, role, groups }: NewToken) -> Self {
                Self { name, role, groups, projects: Vec::new(), expires_in: None }
            }
        }
    };
}
