//! A copy of a run's tasks, kept fresh by reading only the pages where something is happening.

use std::collections::HashMap;

use porpoise_schema::TaskState;
use porpoise_schema::api::{MAX_PAGE, Task};

use crate::client::Client;
use crate::error::Result;

pub struct TaskCache {
    /// In the order in which they were first read. Those on pages that have not been read yet are missing.
    pub tasks: Vec<Task>,
    indices: HashMap<String, usize>,
    pages: Vec<Page>,
    /// The page that is read next even if it is idle.
    next_idle: usize,
}

struct Page {
    cursor: Option<String>,
    activity: Activity,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Idle,
    /// Something on it runs, or had changed at the last reading.
    Busy,
    Ended,
}

impl Default for TaskCache {
    fn default() -> Self {
        Self {
            tasks: Vec::new(),
            indices: HashMap::new(),
            pages: vec![Page { cursor: None, activity: Activity::Idle }],
            next_idle: 0,
        }
    }
}

impl TaskCache {
    /// Tasks that had ended may run again.
    pub fn reopen(&mut self) {
        self.pages.iter_mut().for_each(|page| page.activity = Activity::Busy);
    }

    /// Returns the indices of the tasks that changed.
    ///
    /// Tasks mostly run in file order, so this reads the busy pages and what follows each, and one idle page
    /// in turn for work that starts elsewhere. With `everything` it reads every page that can still change.
    pub async fn refresh(&mut self, client: &Client, run: &str, everything: bool) -> Result<Vec<usize>> {
        let mut changed = Vec::new();
        let mut follows_work = true;
        let mut number = 0;
        while let Some(page) = self.pages.get(number) {
            follows_work = match page.activity {
                Activity::Ended => true,
                Activity::Idle if !(everything || follows_work || number == self.next_idle) => false,
                _ => self.read(client, run, number, &mut changed).await? != Activity::Idle,
            };
            number += 1;
        }
        self.next_idle = (self.next_idle + 1) % self.pages.len();
        Ok(changed)
    }

    async fn read(
        &mut self,
        client: &Client,
        run: &str,
        number: usize,
        changed: &mut Vec<usize>,
    ) -> Result<Activity> {
        let cursor = self.pages[number].cursor.as_deref();
        let read = client.page::<Task>(&["runs", run, "tasks"], &[], MAX_PAGE, cursor).await?;
        let (mut busy, mut ended) = (false, true);
        for task in read.items {
            let index = *self.indices.entry(task.name.clone()).or_insert(self.tasks.len());
            let differs = match self.tasks.get(index) {
                Some(known) => (known.state, known.attempt) != (task.state, task.attempt),
                None => task.attempt > 0 || task.state.has_ended(),
            };
            changed.extend(differs.then_some(index));
            busy |= differs || task.state == TaskState::Running;
            ended &= task.state.has_ended();
            match self.tasks.get_mut(index) {
                Some(known) => *known = task,
                None => self.tasks.push(task),
            }
        }
        // New items and large outputs move the end of a page, and with it all the later ones.
        if read.next.as_ref() != self.pages.get(number + 1).and_then(|next| next.cursor.as_ref()) {
            self.pages.truncate(number + 1);
            self.pages.extend(read.next.map(|next| Page { cursor: Some(next), activity: Activity::Idle }));
        }
        let activity = match (ended, busy) {
            (true, _) => Activity::Ended,
            (false, true) => Activity::Busy,
            (false, false) => Activity::Idle,
        };
        self.pages[number].activity = activity;
        Ok(activity)
    }
}
