//! Porpoise as a [`Subject`].

use crate::Result;
use crate::client::Client;
use crate::shape::Shape;
use crate::system::{Plan, System};
use crate::timing::{Lane, Subject};

pub struct Porpoise<'a> {
    system: &'a mut System,
    plan: &'a Plan<'a>,
    tasks: usize,
}

pub struct Runs {
    client: Client,
    tasks: usize,
    unaudited: Vec<String>,
}

impl<'a> Porpoise<'a> {
    pub fn new(system: &'a mut System, plan: &'a Plan<'a>) -> Self {
        Self { system, plan, tasks: 0 }
    }
}

impl Subject for Porpoise<'_> {
    type Lane = Runs;

    async fn launch(&mut self, shape: &Shape) -> Result<()> {
        self.tasks = shape.tasks();
        self.system.start(self.plan).await?;
        self.system.connect(0).await?.apply(shape.file()).await
    }

    async fn lane(&self, number: usize) -> Result<Runs> {
        Ok(Runs { client: self.system.connect(number).await?, tasks: self.tasks, unaudited: Vec::new() })
    }

    fn pids(&self) -> Vec<u32> {
        self.system.pids()
    }
}

impl Lane for Runs {
    async fn run(&mut self) -> Result<()> {
        let run = self.client.run().await?;
        self.unaudited.push(run);
        Ok(())
    }

    async fn audit(&mut self) -> Result<()> {
        for run in self.unaudited.drain(..) {
            self.client.audit(&run, self.tasks).await?;
        }
        Ok(())
    }
}

impl Lane for Client {
    async fn run(&mut self) -> Result<()> {
        Client::run(self).await.map(drop)
    }

    /// Each has been seen to succeed, which is all that runs allow once retention has deleted them.
    async fn audit(&mut self) -> Result<()> {
        Ok(())
    }
}
