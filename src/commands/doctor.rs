//! `doctor`: watches, tests if asked to, and prints the findings.

use std::io;
use std::time::Duration;

use color_eyre::Result;

use super::cli::DoctorArguments;
use super::error::{FAILURE, source_error};
use super::interrupt::{status_of_clean_check, watch_signals};
use super::output::{is_read, say};
use super::progress::run_job;
use super::setup::{Setup, heading_without_machine};
use super::watch::{Watched, watch};
use crate::bench::Job;
use crate::doctor::{self, Expectations, Report};
use crate::export::{Format, Heading, Identities, write_doctor};
use crate::model::Model;
use crate::runtime::Interrupt;
use crate::sample::{Failure, ScopeRequest};
use crate::session::{Options, Session};
use crate::source::SourceError;
use crate::units::Moment;

/// Rules that look for something lasting need this many intervals.
const LEAST_INTERVALS: u32 = 4;
/// Even on a driver so slow that its answers outlast the watch, this many frames are taken.
const LEAST_FRAMES: u32 = 3;
const LONGEST_TRACE: Duration = Duration::from_secs(4);

/// What watching a machine or playing a recording came to.
pub struct Diagnosis {
    /// There is none if the driver did not start.
    model: Option<Model>,
    report: Report,
    pub load_failure: Option<Failure>,
}

pub fn run(setup: &Setup, arguments: &DoctorArguments) -> Result<u8> {
    let interrupt = watch_signals()?;
    announce(setup, arguments)?;
    let Watched { gathered: diagnosis, recorded } = diagnose(setup, arguments, &interrupt)?;
    is_read(diagnosis.write(
        &mut io::stdout().lock(),
        arguments.format,
        setup,
        arguments,
        &interrupt,
    ))?;
    diagnosis.load_failure.map_or(Ok(()), Err)?;
    recorded?;
    let has_failed = diagnosis.report.worst() >= Some(setup.fail_on.threshold());
    Ok(if has_failed { FAILURE } else { status_of_clean_check(&interrupt) })
}

/// Refuses what cannot be done, and says what the user should know first.
pub fn announce(setup: &Setup, arguments: &DoctorArguments) -> Result<()> {
    if arguments.active {
        setup.require_loads("--active")?;
        say(doctor::ACTIVE_NOTICE);
    }
    if arguments.identify && identities(setup, arguments) == Identities::Hidden {
        say("--identify is left out, since redaction is on");
    }
    Ok(())
}

pub fn diagnose(
    setup: &Setup,
    arguments: &DoctorArguments,
    interrupt: &Interrupt,
) -> Result<Watched<Diagnosis>> {
    let interval = setup
        .options
        .interval
        .min(arguments.watch / LEAST_INTERVALS)
        .max(Options::SHORTEST_INTERVAL);
    let identify = identities(setup, arguments) == Identities::Shown;
    let options = Options { interval, identify, thorough: true, ..setup.options.clone() };
    let mut watched =
        watch(setup, &options, interrupt, |session| examine(session, setup, arguments))
            .or_else(diagnose_dead_driver)?;
    apply_policy(&mut watched.gathered, setup, arguments);
    Ok(watched)
}

fn identities(setup: &Setup, arguments: &DoctorArguments) -> Identities {
    if arguments.identify && !setup.options.redact { Identities::Shown } else { Identities::Hidden }
}

/// Holds the machine to what the config file and the flags expect, and sets aside what they ignore.
fn apply_policy(diagnosis: &mut Diagnosis, setup: &Setup, arguments: &DoctorArguments) {
    let expected: Expectations =
        arguments.expect.iter().fold(setup.expectations, |earlier, later| later.after(earlier));
    diagnosis.report.hold_to(expected, diagnosis.model.as_ref());
    for ignored in std::iter::once(&setup.ignored).chain(&arguments.ignore) {
        diagnosis.report.ignore(ignored);
    }
}

/// A driver that does not start is a finding here, where it is an error to every other command.
fn diagnose_dead_driver(error: color_eyre::Report) -> Result<Watched<Diagnosis>> {
    let Some(SourceError::Driver(trouble)) = source_error(&error) else { return Err(error) };
    let diagnosis =
        Diagnosis { model: None, report: doctor::dead_driver(trouble), load_failure: None };
    Ok(Watched { gathered: diagnosis, recorded: Ok(()) })
}

fn examine(session: &mut Session, setup: &Setup, arguments: &DoctorArguments) -> Result<Diagnosis> {
    session.begin(&setup.loads, setup.allow_busy)?;
    if setup.is_replay() {
        while session.next_frame() {}
    } else {
        watch_and_trace(session, arguments.watch);
    }
    if arguments.active && !session.is_interrupted() {
        run_job(session, Job::Doctor, setup, |_, _| Ok(()))?;
        // Errors that the test copies provoked show only in a frame taken after them.
        session.resample();
    }
    Ok(Diagnosis {
        model: Some(session.model.clone()),
        report: session.findings.report(&session.model),
        load_failure: session.load_failure(),
    })
}

/// Jobs are traced during the end of the watch, so that the trace adds no time to it.
fn watch_and_trace(session: &mut Session, watch: Duration) {
    let interval = session.model.machine.interval;
    let end = session.model.now() + watch - interval / 2;
    let mut trace_asked: Option<Moment> = None;
    let mut frames: u32 = 1;
    while (session.model.now() < end || frames < LEAST_FRAMES) && session.next_frame() {
        frames = frames.saturating_add(1);
        let left = end.since(session.model.now());
        let busy = session.model.gpus_with_jobs();
        if trace_asked.is_none() && left <= LONGEST_TRACE && !busy.is_empty() {
            trace_asked = Some(session.start_scope(busy, left.max(ScopeRequest::SHORTEST_SPAN)));
        }
    }
    if let Some(asked) = trace_asked {
        session.finish_scope(asked);
    }
}

impl Diagnosis {
    pub fn write(
        &self,
        out: &mut dyn io::Write,
        format: Format,
        setup: &Setup,
        arguments: &DoctorArguments,
        interrupt: &Interrupt,
    ) -> io::Result<()> {
        let model = self.model.as_ref();
        let mut heading = model.map_or_else(
            || heading_without_machine(setup.origin.label(), setup.options.redact),
            Heading::of,
        );
        if model.is_none() && setup.host.is_some() {
            heading.host_name.clone_from(&setup.host);
        }
        let heading = heading.interrupted(interrupt.is_raised());
        write_doctor(out, format, &heading, model, &self.report, identities(setup, arguments))
    }
}
