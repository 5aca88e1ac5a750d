//! Porpoise as a [`Scheduler`].

use std::path::{Path, PathBuf};

use crate::client::{Client, WORKFLOW};
use crate::error::Result;
use crate::load::{Driver, Scheduler};
use crate::python;
use crate::shape::Shape;
use crate::system::{Setup, System};

pub struct Porpoise<'a> {
    system: &'a mut System,
    setup: &'a Setup<'a>,
    python: Option<PathBuf>,
    tasks: usize,
    result: Option<u64>,
}

pub struct Runs {
    client: Client,
    tasks: usize,
    result: Option<u64>,
    unchecked: Vec<String>,
}

impl<'a> Porpoise<'a> {
    pub fn new(system: &'a mut System, setup: &'a Setup<'a>) -> Self {
        Self { system, setup, python: None, tasks: 0, result: None }
    }

    /// Has functions run in this interpreter, and not in the machine's own.
    pub fn with_python(self, python: &Path) -> Self {
        Self { python: Some(python.into()), ..self }
    }
}

impl Scheduler for Porpoise<'_> {
    type Driver = Runs;

    async fn launch(&mut self, shape: &Shape) -> Result<()> {
        self.tasks = shape.tasks();
        let Some(module) = shape.module() else {
            self.system.start(self.setup).await?;
            return self.system.connect(0).await?.apply(shape.file()).await;
        };
        self.result = Some(shape.result());
        let python = match self.python.take() {
            Some(python) => python,
            None => python::interpreter().await?,
        };
        self.system.variables.push(python::first_on_path(&python)?);
        self.system.start(self.setup).await?;
        self.system.connect(0).await?.apply_with(WORKFLOW, shape.file(), module).await
    }

    async fn driver(&self, number: usize) -> Result<Runs> {
        let client = self.system.connect(number).await?;
        Ok(Runs { client, tasks: self.tasks, result: self.result, unchecked: Vec::new() })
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
            self.client.check_work(&run, self.tasks, self.result).await?;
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
