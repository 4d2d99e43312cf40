//! Runs a command's steps for every host at once, and turns what goes wrong into that host's trouble.

use std::sync::Arc;

use color_eyre::Result;

use super::setup::ClusterSetup;
use crate::commands::error::{describe, source_error};
use crate::commands::setup::Setup;
use crate::hosts::loss_note::note_how_it_ended;
use crate::hosts::{HostAccess, Roster, RosterHost};
use crate::remote::{AgentLink, LinkEnding, RemoteHost};
use crate::runtime::{Bug, Interrupt};
use crate::sample::{HostTrouble, HostTroubleKind, Text};
use crate::source::{Origin, SourceError};

/// One host, ready for a command's usual steps.
pub struct HostRun {
    pub name: Text,
    /// It is an error for a host that a recording has nothing of.
    pub setup: Result<Setup, HostTrouble>,
    /// With one for all, every record of every host would wake every thread.
    pub interrupt: Interrupt,
    remote: Option<Arc<RemoteHost>>,
}

impl HostRun {
    fn new(cluster: &ClusterSetup, host: &RosterHost) -> Self {
        let ClusterSetup { shared, roster, .. } = cluster;
        let (name, mut remote) = (Text::from(&host.shown), None);
        let origin: Result<Arc<dyn Origin>, HostTrouble> = match &roster.access {
            HostAccess::Live(connector) => {
                let origin =
                    RemoteHost::new(Arc::clone(connector), host.address.clone(), roster.label);
                Ok(Arc::clone(remote.insert(Arc::new(origin))) as Arc<dyn Origin>)
            }
            HostAccess::Recorded(folder) => {
                let replay = folder.replay_of(&host.address, roster.is_redacted);
                replay.map(|replay| Arc::new(replay) as Arc<dyn Origin>)
            }
        };
        let mut setup = Setup { host: Some(name.clone()), ..shared.clone() };
        setup.options.record = roster.record_target(host);
        let setup = origin.map(|origin| Setup { origin, ..setup });
        Self { name, setup, interrupt: Interrupt::default(), remote }
    }

    pub fn link(&self) -> Option<Arc<AgentLink>> {
        self.remote.as_ref()?.latest_link()
    }

    /// Why the latest connection ended before the command was done with it, if it did.
    pub fn loss(&self) -> Option<HostTrouble> {
        self.link()?.loss().map(LinkEnding::into_trouble)
    }

    /// Runs the steps. A connection that was lost explains whatever went wrong after that.
    pub fn attempt<T>(&self, steps: impl FnOnce(&Setup) -> Result<T>) -> Result<T, HostTrouble> {
        let setup = self.setup.as_ref().map_err(Clone::clone)?;
        let outcome = Bug::catch(|| steps(setup)).unwrap_or_else(|bug| Err(bug.into()));
        let was_connected = self.link().is_some_and(|link| link.machine().is_some());
        // An attempt that was called off says nothing about the host.
        let is_telling = was_connected || (self.loss().is_some() && !self.interrupt.is_raised());
        if let Some(target) = setup.options.record.as_ref().filter(|_| is_telling) {
            note_how_it_ended(&target.path, self.loss().as_ref());
        }
        outcome.map_err(|error| self.loss().unwrap_or_else(|| trouble_from(error)))
    }
}

pub fn trouble_from(error: color_eyre::Report) -> HostTrouble {
    match source_error(&error) {
        Some(SourceError::Host(trouble)) => trouble.clone(),
        Some(SourceError::Driver(trouble)) => LinkEnding::Driver(trouble.clone()).into_trouble(),
        _ => {
            let message = describe(error);
            let (cause, remedy) =
                message.split_once('\n').unwrap_or((&message, HostTrouble::TRY_IT_THERE));
            HostTrouble::new(HostTroubleKind::Refused, cause, remedy)
        }
    }
}

pub fn host_runs(cluster: &ClusterSetup) -> Vec<HostRun> {
    cluster.roster.hosts.iter().map(|host| HostRun::new(cluster, host)).collect()
}

/// Has every host wind up.
pub fn interrupt_all(roster: &Roster, runs: &[HostRun], status: u8) {
    roster.stop_connecting();
    for run in runs {
        run.interrupt.raise(status);
    }
}
