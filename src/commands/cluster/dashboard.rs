//! Opens the dashboard on a cluster.

use std::sync::Arc;

use color_eyre::Result;

use super::setup::ClusterSetup;
use crate::commands::dashboard::settings;
use crate::commands::error::SUCCESS;
use crate::commands::output::say;
use crate::commands::setup::Setup;
use crate::dashboard::{self, ClusterController, OpenedCluster};
use crate::hosts::{HostAccess, HostSet, LiveHosts, ReplayedHosts, Roster, StartingLoads};
use crate::runtime::Signal;

pub fn dashboard(ClusterSetup { shared, roster, .. }: ClusterSetup) -> Result<u8> {
    let (roster, settings) = (Arc::new(roster), settings(&shared));
    let watched = Arc::clone(&roster);
    dashboard::run::<ClusterController>(move |wake| open(&watched, &shared, wake), settings)?;
    if roster.is_job_known_to_have_ended() {
        say(&roster.end_of_job());
    }
    Ok(SUCCESS)
}

fn open(roster: &Arc<Roster>, setup: &Setup, wake: Signal) -> Result<OpenedCluster> {
    let options = setup.options.clone();
    let hosts: Box<dyn HostSet> = match &roster.access {
        HostAccess::Live(connector) => {
            let loads = StartingLoads { specs: setup.loads.clone(), allow_busy: setup.allow_busy };
            let (roster, connector) = (Arc::clone(roster), Arc::clone(connector));
            Box::new(LiveHosts::connect(roster, connector, options.interval, loads, wake)?)
        }
        HostAccess::Recorded(folder) => {
            Box::new(ReplayedHosts::open(roster, folder, &options, setup.from.as_ref(), wake)?)
        }
    };
    Ok(OpenedCluster { hosts, options })
}
