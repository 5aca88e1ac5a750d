//! Porpoise as a [`Scheduler`].

use crate::client::Client;
use crate::error::Result;
use crate::load::{Driver, Scheduler};
use crate::shape::Shape;
use crate::system::{Setup, System};

pub struct Porpoise<'a> {
    system: &'a mut System,
    setup: &'a Setup<'a>,
    tasks: usize,
}

pub struct Runs {
    client: Client,
    tasks: usize,
    unchecked: Vec<String>,
}

impl<'a> Porpoise<'a> {
    pub fn new(system: &'a mut System, setup: &'a Setup<'a>) -> Self {
        Self { system, setup, tasks: 0 }
    }
}

impl Scheduler for Porpoise<'_> {
    type Driver = Runs;

    async fn launch(&mut self, shape: &Shape) -> Result<()> {
        self.tasks = shape.tasks();
        self.system.start(self.setup).await?;
        self.system.connect(0).await?.apply(shape.file()).await
    }

    async fn driver(&self, number: usize) -> Result<Runs> {
        Ok(Runs { client: self.system.connect(number).await?, tasks: self.tasks, unchecked: Vec::new() })
    }

    fn pids(&self) -> Vec<u32> {
        self.system.pids()
    }
}

impl Driver for Runs {
    async fn run(&mut self) -> Result<()> {
        self.client.run().await.map(|run| self.unchecked.push(run))
    }

    async fn check_runs(&mut self) -> Result<()> {
        for run in self.unchecked.drain(..) {
            self.client.check_tasks(&run, self.tasks).await?;
        }
        Ok(())
    }
}

/// It only sees each run succeed, which is all that can be checked once retention deletes runs.
impl Driver for Client {
    async fn run(&mut self) -> Result<()> {
        Client::run(self).await.map(drop)
    }
}
