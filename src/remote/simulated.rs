//! The cluster of `--demo=cluster`. Its agents are threads of this program, on simulated machines,
//! and are reached through pipes like any others.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use super::agent::{self, Audience};
use super::connection::AgentPipes;
use crate::cluster::HostName;
use crate::runtime::Interrupt;
use crate::session::Options;
use crate::sim::MachineFile;
use crate::source::SimulatedMachine;

const HOST_COUNT: usize = 16;
const ODD_HOST: &str = "n11";
const BAD_LINK: &str = "[[fault]]\nkind = 'slow-link'\ngpus = [5]\nlink = 'gen3 x16'";

pub struct SimulatedCluster {
    /// Each agent watches with these.
    pub options: Options,
}

impl SimulatedCluster {
    pub const NAME: &str = "cluster";
    pub const DESCRIPTION: &str = "16 nodes of 8 H100 that run one job, with one bad link to find";

    pub fn hosts() -> Vec<HostName> {
        (1..=HOST_COUNT).filter_map(|number| format!("n{number:02}").parse().ok()).collect()
    }

    pub(super) fn start_agent(&self, host: &HostName) -> io::Result<AgentPipes> {
        let fault = if host.as_str() == ODD_HOST { BAD_LINK } else { "" };
        let text = format!("base = 'hgx-h100'\n[host]\nname = '{host}'\n{fault}");
        let machine = SimulatedMachine(MachineFile::parse(&text).map_err(io::Error::other)?);
        let (requests, input) = io::pipe()?;
        let (output, answers) = io::pipe()?;
        let options = self.options.clone();
        std::thread::Builder::new().name("agent".to_owned()).spawn(move || {
            let interrupt = Interrupt::default();
            _ = agent::serve(
                &machine,
                options,
                Audience::Viewer,
                as_file(requests),
                as_file(answers),
                &interrupt,
            );
        })?;
        Ok(AgentPipes { input: as_file(input), output: as_file(output), complaints: None })
    }
}

pub(super) fn as_file(pipe: impl Into<OwnedFd>) -> File {
    pipe.into().into()
}
