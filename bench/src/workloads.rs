//! What is measured. Time runs from a client's request to its reading of the result.

mod basic;
mod common;
mod data;
mod distance;
mod import;
mod list;
mod observing;
mod operating;
mod pandas;
mod pipelines;
mod pressure;
mod projects;
mod requests;
mod scale;
mod triggers;

pub use self::basic::measure_basic;
pub use self::list::{SHELL_SLOTS, SLOTS, Workload};
use crate::client::Transactions;
use crate::error::Result;
use crate::load::Load;
use crate::report::Sample;
use crate::schedulers::Porpoise;
use crate::system::{Setup, Store, System};

/// Starts a system, measures it once and stops it.
pub async fn measure(workload: Workload, setup: &Setup<'_>, load: Load) -> Result<Vec<Sample>> {
    match workload {
        Workload::Import => return import::measure(setup).await,
        Workload::Distance => return distance::measure(setup, load).await,
        _ => {}
    }
    let mut system = System::new(setup)?;
    let measured = async {
        let mut samples = match workload {
            Workload::Http => requests::http(&mut system, setup, load).await?,
            Workload::Pandas => pandas::measure(&mut system, setup, load).await?,
            Workload::Items => data::items(&mut system, setup).await?,
            Workload::Artifact => data::artifact(&mut system, setup, false).await?,
            Workload::Bucket => data::artifact(&mut system, setup, true).await?,
            Workload::Rows => data::rows(&mut system, setup).await?,
            Workload::Load => data::load(&mut system, setup).await?,
            Workload::Assets => pipelines::assets(&mut system, setup).await?,
            Workload::Polls => pipelines::polls(&mut system, setup).await?,
            Workload::Groups => pipelines::groups(&mut system, setup).await?,
            Workload::Hooks => triggers::hooks(&mut system, setup, load).await?,
            Workload::Schedules => triggers::schedules(&mut system, setup, load).await?,
            Workload::Tracing => observing::tracing(&mut system, setup, load).await?,
            Workload::Pages => observing::pages(&mut system, setup, load).await?,
            Workload::Apply => operating::apply(&mut system, setup).await?,
            Workload::Search => operating::search(&mut system, setup, load).await?,
            Workload::Indexes => operating::indexes(&mut system, setup, load).await?,
            Workload::Flood => data::flood(&mut system, setup).await?,
            Workload::Wide => scale::wide(&mut system, setup).await?,
            Workload::Queue => scale::queue(&mut system, setup, load).await?,
            Workload::History => scale::history(&mut system, setup, load).await?,
            Workload::Workers => scale::workers(&mut system, setup, load).await?,
            Workload::Projects => projects::measure(&mut system, setup, load).await?,
            Workload::Overload => pressure::overload(&mut system, setup, load).await?,
            Workload::Soak => pressure::soak(&mut system, setup, load).await?,
            _ => measure_basic(&mut Porpoise::new(&mut system, setup), workload, load).await?,
        };
        if setup.store == Store::Fdb
            && (workload <= Workload::Shell || matches!(workload, Workload::Wide | Workload::Items))
        {
            samples.push(Sample { unit: "% aborted", value: aborted(system.transactions().await?)? });
        }
        system.stop().await.map(|()| samples)
    };
    measured.await.map_err(|error| format!("{error}{}", system.log_tail()).into())
}

/// The percentage of transactions that ended in a conflict.
fn aborted(Transactions { commits, conflicts }: Transactions) -> Result<f64> {
    if commits == 0 {
        return Err("the gateways counted no commit".into());
    }
    Ok(100.0 * conflicts as f64 / (commits + conflicts) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_share_aborted_is_of_all_tries() {
        assert_eq!(aborted(Transactions { commits: 3, conflicts: 1 }).unwrap(), 25.0);
        assert!(aborted(Transactions::default()).is_err());
    }
}
