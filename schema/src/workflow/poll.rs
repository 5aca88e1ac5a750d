//! A task's `poll`.

use std::time::Duration;

use super::syntax::{At, Report, TimeSpan, form, keys};

keys! {
    /// A failure means "not yet": the task is tried again, until its `timeout` has passed since its first try.
    #[schemars(rename = "Poll", extend("required" = ["every"]))]
    PollKeys {
        /// The wait between two tries. It holds no worker slot.
        every: TimeSpan,
    }
}

form!(PollForm { Full(PollKeys), Every(TimeSpan) });

pub(super) fn check(form: &At<PollForm>, report: &mut Report) -> Option<Duration> {
    let TimeSpan(every) = match &form.value {
        PollForm::Every(every) => *every,
        PollForm::Full(keys) => report.required(keys.every, "every", form.place)?,
    };
    if every.is_zero() {
        return report.refuse(
            form.place,
            "a `poll` must wait between its tries",
            "write a duration such as 1m",
        );
    }
    Some(every)
}
