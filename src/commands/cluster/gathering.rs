//! Gathers every host's usual report, and compares them.

use std::io::{self, Write};

use color_eyre::Result;
use jiff::Timestamp;

use super::each_host::{HostRun, host_runs, interrupt_all, trouble_from};
use super::setup::ClusterSetup;
use crate::cluster::{ClusterReport, ComparedHost, HostReport, examine_hosts};
use crate::commands::error::bad_input;
use crate::commands::progress::progress_bar;
use crate::commands::setup::Setup;
use crate::export::{ClusterDocument, Format, Heading, HostSection, write_cluster};
use crate::runtime::{Clock, Interrupt, Mailbox, RealClock};
use crate::sample::{HostTroubleKind, Source};
use crate::units::Moment;

/// What a command's steps came to on one host.
pub struct HostAnswer {
    /// This is the host's usual report.
    pub json: Vec<u8>,
    /// It went wrong although there is a report, as when a load failed or its recording stopped.
    pub failure: Option<color_eyre::Report>,
    /// The command would have exited with 1 on that host alone, for a reason that it has said.
    pub has_failed: bool,
}

pub type HostSteps<'a> = &'a (dyn Fn(&Setup, &Interrupt) -> Result<HostAnswer> + Sync);

struct FinishedHost {
    position: usize,
    section: HostSection,
    has_failed: bool,
}

pub struct GatheredHosts {
    pub heading: Heading,
    pub sections: Vec<HostSection>,
    pub report: ClusterReport,
    pub has_failed_host: bool,
}

impl GatheredHosts {
    pub fn gather(
        cluster: &ClusterSetup,
        interrupt: &Interrupt,
        steps: HostSteps<'_>,
    ) -> Result<Self> {
        let mut finished = run_everywhere(cluster, interrupt, steps)?;
        finished.sort_by_key(|host| host.position);
        let has_failed_host = finished.iter().any(|host| host.has_failed);
        let sections: Vec<HostSection> = finished.into_iter().map(|host| host.section).collect();
        refuse_what_no_recording_can_answer(cluster, &sections)?;
        let heading = heading_of(cluster, &sections).interrupted(interrupt.is_raised());
        let mut gathered =
            Self { heading, sections, report: ClusterReport::default(), has_failed_host };
        gathered.examine(cluster);
        Ok(gathered)
    }

    /// Marks the hosts of a recording that were lost before `end`, or before the recording's own.
    pub fn note_recorded_losses(&mut self, cluster: &ClusterSetup, end: Option<Timestamp>) {
        let Some(recorded) = &cluster.recorded else { return };
        for (position, section) in self.sections.iter_mut().enumerate() {
            section.trouble = recorded.loss_before(position, end).or(section.trouble.take());
        }
        self.examine(cluster);
    }

    pub fn examine(&mut self, cluster: &ClusterSetup) {
        let hosts: Vec<ComparedHost> = self.sections.iter().map(for_comparison).collect();
        self.report = examine_hosts(&hosts, cluster.roster.gpu_counts());
    }

    pub fn write(&self, out: &mut dyn Write, format: Format) -> io::Result<()> {
        let Self { heading, sections, report, .. } = self;
        write_cluster(out, format, &ClusterDocument { heading, hosts: Some(sections), report })
    }
}

/// When every host's recording refuses, the mistake is in the question, and no host is at fault.
fn refuse_what_no_recording_can_answer(
    cluster: &ClusterSetup,
    sections: &[HostSection],
) -> Result<()> {
    if cluster.recorded.is_none() || sections.iter().any(|section| section.report.is_some()) {
        return Ok(());
    }
    let mut troubles = sections.iter().flat_map(|section| &section.trouble);
    let refusal = troubles.find(|trouble| trouble.kind == HostTroubleKind::Refused);
    refusal.map_or(Ok(()), |refusal| Err(bad_input(refusal.cause.to_string())))
}

fn for_comparison(section: &HostSection) -> ComparedHost {
    let mut host = ComparedHost::named(section.address.clone());
    host.trouble.clone_from(&section.trouble);
    section.report.iter().for_each(|report| host.add(report));
    host
}

/// The time is that of the latest of the hosts' reports, which in a replay lies in the past.
fn heading_of(cluster: &ClusterSetup, sections: &[HostSection]) -> Heading {
    let documents = sections.iter().flat_map(|section| &section.document);
    let times = documents.filter_map(|report| report["time"].as_str()?.parse::<Timestamp>().ok());
    let source = cluster.roster.label;
    let simulated =
        sections.iter().flat_map(|section| &section.report).any(|report| report.simulated);
    let recorded = cluster.recorded.as_ref();
    Heading {
        source,
        simulated: simulated
            || source == Source::Demo
            || recorded.is_some_and(|recorded| recorded.is_simulated),
        host_name: Some(cluster.roster.title()),
        time: times.max().unwrap_or_else(Timestamp::now),
        was_interrupted: false,
    }
}

fn run_everywhere(
    cluster: &ClusterSetup,
    interrupt: &Interrupt,
    steps: HostSteps<'_>,
) -> Result<Vec<FinishedHost>> {
    let (runs, finished) = (host_runs(cluster), Mailbox::new(interrupt.signal().clone()));
    let bar = progress_bar();
    bar.set_prefix("hosts");
    bar.set_length(runs.len() as u64);
    std::thread::scope(|scope| {
        for (position, run) in runs.iter().enumerate() {
            let finished = finished.clone();
            let thread = std::thread::Builder::new().name("command".to_owned());
            let spawned =
                thread.spawn_scoped(scope, move || finished.send(finish(position, run, steps)));
            spawned.inspect_err(|_| interrupt_all(&cluster.roster, &runs, 1))?;
        }
        let clock: &dyn Clock = &RealClock::default();
        clock.wait_for(interrupt.signal(), Moment::NEVER, || {
            if let Some(status) = interrupt.exit_status() {
                interrupt_all(&cluster.roster, &runs, status);
            }
            bar.set_position(finished.waiting() as u64);
            (finished.waiting() == runs.len()).then_some(())
        });
        bar.finish_and_clear();
        Ok(std::iter::from_fn(|| finished.take()).collect())
    })
}

fn finish(position: usize, run: &HostRun, steps: HostSteps<'_>) -> FinishedHost {
    let mut section =
        HostSection { address: run.name.clone(), trouble: None, document: None, report: None };
    let has_failed = run.attempt(|setup| {
        let HostAnswer { json, failure, has_failed } = steps(setup, &run.interrupt)?;
        let document = serde_json::from_slice(&json)?;
        let report = HostReport::read(&document)?;
        // The doctor has a finding of its own for a driver that does not start.
        let loss = run.loss().filter(|trouble| trouble.kind != HostTroubleKind::NoDriver);
        section.trouble = loss.or(failure.map(trouble_from));
        (section.document, section.report) = (Some(document), Some(report));
        Ok(has_failed)
    });
    let has_failed = has_failed.map_err(|trouble| section.trouble = Some(trouble)).unwrap_or(true);
    FinishedHost { position, section, has_failed }
}
