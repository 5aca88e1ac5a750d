//! The tasks within a run's groups and graphs. The gateway runs each such part as a child run, and the commands
//! name its tasks by a path, as in `each[3]/train`.

use futures::{StreamExt, stream};
use porpoise_schema::{TaskState, api::Task, workflow::DBT_BUILD};

use crate::client::Client;
use crate::error::{Error, Result};

/// How many parts of one run a list opens. Those that have failed come first.
pub const MAX_LISTED: usize = 200;
const AT_ONCE: usize = 8;

/// The run that holds its tasks, once it has begun.
pub fn run_of(task: &Task) -> Option<&str> {
    task.child_run.as_deref().filter(|_| task.is_part)
}

/// What the paths start with of the tasks within the one at `path`. dbt's nodes stand right under the `dbt` task.
pub fn prefix(path: &str) -> String {
    path.strip_suffix(DBT_BUILD)
        .filter(|above| above.ends_with('/'))
        .map_or_else(|| format!("{path}/"), Into::into)
}

/// The run that has the task at `path`, and the task's name there.
pub async fn locate(client: &Client, run: &str, path: &str) -> Result<(String, String)> {
    let mut names = path.split('/');
    let (mut run, mut name) = (run.to_owned(), names.next().unwrap_or_default());
    for inner in names {
        let task: Task = client.get(&["runs", &run, "tasks", name]).await?;
        let child =
            task.child_run.ok_or_else(|| Error::Input(format!("`{name}` has begun no tasks of its own")))?;
        (run, name) = (child, inner);
        if task.r#type == "dbt" && client.get::<Task>(&["runs", &run, "tasks", name]).await.is_err() {
            run = client.get::<Task>(&["runs", &run, "tasks", DBT_BUILD]).await?.child_run.unwrap_or(run);
        }
    }
    Ok((run, name.into()))
}

/// A run's tasks, each followed by those within it if it `is_opened`. At most `limit` are opened.
pub async fn tasks(
    client: &Client,
    run: &str,
    mut limit: usize,
    is_opened: impl Fn(&Task) -> bool,
) -> Result<Vec<Task>> {
    // Each with its place at every depth, by which they are sorted.
    let placed = |above: &[usize], tasks: Vec<Task>| {
        Vec::from_iter(tasks.into_iter().enumerate().map(|(at, task)| ([above, &[at]].concat(), task)))
    };
    let (mut all, mut read) = (placed(&[], client.tasks(run).await?), 0);
    while read < all.len() {
        let mut opened =
            Vec::from_iter(all[read..].iter().filter(|(_, task)| is_opened(task) && run_of(task).is_some()));
        opened.sort_by_key(|(_, task)| (task.state != TaskState::Failed, task.state.has_ended()));
        opened.truncate(limit);
        limit -= opened.len();
        let each = stream::iter(opened).map(|(place, task)| async move {
            let mut inner = client.tasks(run_of(task).unwrap_or_default()).await?;
            inner.iter_mut().for_each(|it| it.name.insert_str(0, &prefix(&task.name)));
            Ok::<_, Error>(placed(place, inner))
        });
        let found = each.buffered(AT_ONCE).collect::<Vec<_>>().await;
        read = all.len();
        for inner in found {
            all.extend(inner?);
        }
    }
    all.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(all.into_iter().map(|(_, task)| task).collect())
}

/// For the report of a run's end: its own tasks, and those within the ones that have failed.
pub async fn at_end(client: &Client, run: &str) -> Result<Vec<Task>> {
    tasks(client, run, MAX_LISTED, |task| task.state == TaskState::Failed).await
}
