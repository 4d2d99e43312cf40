//! The two ways of opening a remote host as a source: over a connection of its own, or over the
//! one that the overview of its cluster already has.

use std::sync::Arc;

use parking_lot::Mutex;

use super::connector::{Connector, Errand};
use super::link::{AgentLink, LinkEnding};
use super::protocol::Assignment;
use super::source::{LinkTenure, RemoteSource};
use crate::cluster::HostName;
use crate::runtime::{Clock, Signal};
use crate::sample::Source;
use crate::source::{Origin, RecordSource, SourceError, SourceOptions};
use crate::units::Moment;

/// Waits until the machine is known, or the link has ended.
fn subscribe(
    link: &Arc<AgentLink>,
    tenure: LinkTenure,
    wake: Signal,
) -> Result<Box<dyn RecordSource>, SourceError> {
    loop {
        let changes_seen = link.changed().count();
        match (link.ending(), link.machine()) {
            (Some(LinkEnding::Host(trouble)), _) => return Err(SourceError::Host(trouble)),
            (Some(LinkEnding::Driver(trouble)), _) => return Err(SourceError::Driver(trouble)),
            (None, Some(machine)) => {
                return Ok(Box::new(RemoteSource::subscribe(
                    Arc::clone(link),
                    machine,
                    tenure,
                    wake,
                )));
            }
            (None, None) => link.clock.wait(link.changed(), changes_seen, Moment::NEVER),
        }
    }
}

/// Each opening makes a new connection.
pub struct RemoteHost {
    connector: Arc<Connector>,
    host: HostName,
    label: Source,
    latest: Mutex<Option<Arc<AgentLink>>>,
}

impl RemoteHost {
    pub fn new(connector: Arc<Connector>, host: HostName, label: Source) -> Self {
        Self { connector, host, label, latest: Mutex::default() }
    }

    pub fn latest_link(&self) -> Option<Arc<AgentLink>> {
        self.latest.lock().clone()
    }
}

impl Origin for RemoteHost {
    fn label(&self) -> Source {
        self.label
    }

    fn open(
        &self,
        options: &SourceOptions,
        wake: Signal,
    ) -> Result<Box<dyn RecordSource>, SourceError> {
        let link = AgentLink::new(Signal::default());
        *self.latest.lock() = Some(Arc::clone(&link));
        let SourceOptions { interval, eager, thorough, identify, .. } = *options;
        let assignment =
            Assignment { interval, eager, thorough, identify, ..Assignment::default() };
        let (connector, host, served) =
            (Arc::clone(&self.connector), self.host.clone(), Arc::clone(&link));
        let attend = move || {
            connector.attend(&Errand { host: &host, link: &served, assignment, record: None });
        };
        link.clock.spawn("host", Box::new(attend)).map_err(SourceError::Thread)?;
        subscribe(&link, LinkTenure::Owned, wake)
    }
}

pub struct LinkOrigin {
    pub link: Arc<AgentLink>,
    pub label: Source,
}

impl Origin for LinkOrigin {
    fn label(&self) -> Source {
        self.label
    }

    fn open(&self, _: &SourceOptions, wake: Signal) -> Result<Box<dyn RecordSource>, SourceError> {
        subscribe(&self.link, LinkTenure::Borrowed, wake)
    }
}
