//! The flags and the config file together, and the source that they choose.

use std::sync::Arc;

use color_eyre::Result;
use jiff::Timestamp;

use super::cli::{ColorChoice, FailOn, SharedOptions};
use super::config::Config;
use super::error::bad_input;
use super::output::say;
use crate::collect::host_name;
use crate::doctor::{Expectations, IgnoredFindings};
use crate::driver::real;
use crate::export::Heading;
use crate::hosts::ClusterFolder;
use crate::record::{REDACTED, RecordTarget, Retention};
use crate::runtime::RealClock;
use crate::sample::{RecordingTime, Source, Text};
use crate::session::Options;
use crate::sim::MachineFile;
use crate::source::{LocalMachine, Origin, Replay, ReplayInput, SimulatedMachine};
use crate::spec::{LoadSpec, NamedLoad};

#[derive(Clone)]
pub struct Setup {
    pub origin: Arc<dyn Origin>,
    /// This is set for one host among several, whose messages must say which it is.
    pub host: Option<Text>,
    pub options: Options,
    /// Where a replay starts.
    pub from: Option<RecordingTime>,
    pub loads: Vec<LoadSpec>,
    pub presets: Vec<NamedLoad>,
    pub allow_busy: bool,
    pub fail_on: FailOn,
    /// These two are the config file's, which `doctor` combines with its own flags.
    pub expectations: Expectations,
    pub ignored: IgnoredFindings,
    /// `None` leaves it to the locale.
    pub ascii: Option<bool>,
    pub color: ColorChoice,
    pub mouse: bool,
}

impl Setup {
    pub fn new(flags: SharedOptions) -> Result<Self> {
        let origin = choose_origin(&flags)?;
        Self::on(origin, flags)
    }

    pub fn on(origin: Arc<dyn Origin>, flags: SharedOptions) -> Result<Self> {
        let config = Config::load(flags.config.as_deref()).map_err(bad_input)?;
        // The config file's GPUs are this machine's, not a demo's, a recording's or a cluster's.
        let is_this_machine = origin.label() == Source::Live && !flags.names_hosts();
        let gpus = config.defaults.gpus.clone().filter(|_| is_this_machine);
        let flags = flags.after(SharedOptions { gpus, ..config.defaults.clone() });
        let loads = flags.load.iter().map(|text| config.resolve(text).map_err(bad_input));
        let setup = Self {
            origin,
            host: None,
            loads: loads.collect::<Result<_>>()?,
            options: session_options(&flags)?,
            from: flags.from.clone(),
            presets: config.loads,
            expectations: config.expectations,
            ignored: config.ignored,
            allow_busy: flags.allow_busy,
            fail_on: flags.fail_on.unwrap_or(FailOn::Fault),
            ascii: flags.ascii,
            color: flags.color.unwrap_or_default(),
            mouse: flags.no_mouse != Some(true),
        };
        if setup.from.is_some() && !setup.is_replay() {
            return Err(bad_input("--from chooses a part of a recording; add --replay FILE"));
        }
        if !setup.loads.is_empty() {
            setup.require_loads("--load")?;
        }
        Ok(setup)
    }

    pub fn say(&self, message: &str) {
        match &self.host {
            Some(host) => say(&format!("{host}: {message}")),
            None => say(message),
        }
    }

    pub fn is_replay(&self) -> bool {
        self.origin.label() == Source::Replay
    }

    /// Refuses `what`, which makes traffic, where there may be none.
    pub fn require_loads(&self, what: &str) -> Result<()> {
        if self.is_replay() {
            Err(bad_input(format!("{what} makes traffic, and a replay has no GPU to make it on")))
        } else if self.options.read_only {
            Err(bad_input(format!(
                "{what} makes traffic, which read-only mode forbids; use --read-only=false if the \
                 config file sets it"
            )))
        } else {
            Ok(())
        }
    }
}

/// The heading of a report on a machine whose driver did not start.
pub fn heading_without_machine(source: Source, redact: bool) -> Heading {
    let host_name = match source {
        _ if redact => Some(REDACTED.into()),
        Source::Live => Some(host_name(real::drivers().host.as_ref())),
        Source::Demo | Source::Replay => None,
    };
    Heading {
        source,
        simulated: source == Source::Demo,
        host_name,
        time: Timestamp::now(),
        was_interrupted: false,
    }
}

fn choose_origin(flags: &SharedOptions) -> Result<Arc<dyn Origin>> {
    if flags.is_of_a_cluster() {
        return Err(bad_input(
            "this command is for one machine; the dashboard, stat, summary, doctor and bench take \
             several hosts. To replay one host of a cluster, name its folder",
        ));
    }
    if flags.via.is_some() || flags.remote_path.is_some() {
        return Err(bad_input("--via and --remote-path say how to reach hosts; add --hosts LIST"));
    }
    if flags.record.as_deref().is_some_and(ClusterFolder::is_at) {
        return Err(bad_input("--record names the recording of a cluster; use another folder"));
    }
    match (&flags.demo, &flags.replay) {
        (None, None) => Ok(Arc::new(LocalMachine::real())),
        (Some(machine), None) => {
            Ok(Arc::new(SimulatedMachine(MachineFile::load(machine).map_err(bad_input)?)))
        }
        (None, Some(path)) => {
            refuse_what_a_replay_cannot_do(flags)?;
            Ok(Arc::new(Replay {
                input: ReplayInput::named(path),
                clock: Arc::new(RealClock::default()),
            }))
        }
        (Some(_), Some(_)) => Err(bad_input("--demo and --replay are two sources; choose one")),
    }
}

pub fn refuse_what_a_replay_cannot_do(flags: &SharedOptions) -> Result<()> {
    if flags.interval.is_some() || flags.pcie_source.is_some() {
        return Err(bad_input(
            "a replay keeps the interval and the PCIe source that it was recorded with",
        ));
    }
    if flags.record.is_some() {
        return Err(bad_input("--record cannot be used with --replay; copy the file instead"));
    }
    Ok(())
}

fn session_options(flags: &SharedOptions) -> Result<Options> {
    let usual = Options::default();
    Ok(Options {
        interval: flags.interval.unwrap_or(usual.interval),
        gpus: flags.gpus.clone().unwrap_or_default(),
        pcie_source: flags.pcie_source.unwrap_or_default(),
        read_only: flags.read_only == Some(true),
        redact: flags.redact == Some(true),
        record: record_target(flags)?,
        force: flags.force,
        ..usual
    })
}

fn record_target(flags: &SharedOptions) -> Result<Option<RecordTarget>> {
    let (force, retention) = (flags.force, Retention::of(&flags.keep));
    let target = flags.record.clone().map(|path| RecordTarget { path, force, retention });
    if !flags.keep.is_empty() && !target.as_ref().is_some_and(RecordTarget::is_folder) {
        return Err(bad_input("--keep needs a folder to record to, as in --record night/"));
    }
    Ok(target)
}
