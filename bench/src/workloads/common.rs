//! Steps that several of Porpoise's own workloads take.

use std::time::Instant;

use futures::future::try_join_all;

use crate::client::Client;
use crate::error::Result;
use crate::load::{Load, Totals, connections, keep_running};
use crate::shape::{DIAMOND, Shape};
use crate::system::System;

pub const DIAMOND_TASKS: usize = DIAMOND[0] + DIAMOND[1] + DIAMOND[2];

pub async fn clients(system: &System, load: Load) -> Result<Vec<Client>> {
    connections(load, async |number| system.connect(number).await).await
}

/// The load of `throughput`, with no warm-up.
pub async fn diamonds(system: &System, load: Load) -> Result<Totals> {
    system.connect(0).await?.apply(Shape::noops(&DIAMOND).file()).await?;
    Ok(keep_running(clients(system, load).await?, load.duration).await?.1)
}

/// The microseconds that each task takes in one run of this workflow.
pub async fn cost_in_one_run(client: &mut Client, file: String, tasks: usize) -> Result<f64> {
    client.apply(file).await?;
    let start = Instant::now();
    let run = client.run().await?;
    let cost = start.elapsed().as_secs_f64() * 1e6 / tasks as f64;
    client.check_tasks(&run, tasks).await.map(|()| cost)
}

/// Does something `count` times, shared among the clients.
pub async fn repeat(
    clients: &mut [Client],
    count: usize,
    action: impl AsyncFn(&mut Client) -> Result<()>,
) -> Result<()> {
    let (action, stride) = (&action, clients.len());
    let shares = clients.iter_mut().enumerate().map(|(first, client)| async move {
        for _ in (first..count).step_by(stride) {
            action(client).await?;
        }
        Ok(())
    });
    try_join_all(shares).await.map(drop)
}
