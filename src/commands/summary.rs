//! `summary`: prints the totals of a span, live or from a recording.

use std::io;
use std::time::Duration;

use color_eyre::Result;

use super::cli::SummaryArguments;
use super::error::{SUCCESS, bad_input};
use super::interrupt::watch_signals;
use super::output::is_read;
use super::setup::Setup;
use super::watch::{Watched, watch};
use crate::export::{Summary, write_summary};
use crate::model::Model;
use crate::model::summary::Subject;
use crate::runtime::Interrupt;
use crate::sample::{Failure, RecordingTime};
use crate::session::{Session, Summariser};
use crate::units::{Moment, short_time};

const USUAL_LIVE_SPAN: Duration = Duration::from_secs(10);

pub struct SummarisedSpan {
    pub summary: Summary,
    pub load_failure: Option<Failure>,
}

pub fn run(setup: &Setup, arguments: &SummaryArguments) -> Result<u8> {
    check(setup, arguments)?;
    let Watched { gathered, recorded } = summarise(setup, arguments, &watch_signals()?)?;
    is_read(write_summary(&mut io::stdout().lock(), arguments.format, &gathered.summary))?;
    gathered.load_failure.map_or(Ok(()), Err)?;
    recorded?;
    Ok(SUCCESS)
}

pub fn check(setup: &Setup, arguments: &SummaryArguments) -> Result<()> {
    if !setup.is_replay() && arguments.to.is_some() {
        return Err(bad_input(
            "--to chooses a part of a recording; add --replay FILE, or use --for",
        ));
    }
    Ok(())
}

pub fn summarise(
    setup: &Setup,
    arguments: &SummaryArguments,
    interrupt: &Interrupt,
) -> Result<Watched<SummarisedSpan>> {
    watch(setup, &setup.options, interrupt, |session| {
        let summariser = if setup.is_replay() {
            follow_recording(session, arguments)?
        } else {
            follow_live(session, setup, arguments.span.unwrap_or(USUAL_LIVE_SPAN))?
        };
        let was_interrupted = session.is_interrupted();
        let summary = Summary { was_interrupted, ..gathered_summary(&summariser, session) };
        Ok(SummarisedSpan { summary, load_failure: session.load_failure() })
    })
}

/// Starts any loads, and takes the frame that a live span starts from.
pub fn take_first_frame(session: &mut Session, setup: &Setup) -> Result<()> {
    session.begin_provisionally(&setup.loads, setup.allow_busy)?;
    session.take_full_frame(|_| ());
    Ok(())
}

pub fn gathered_summary(summariser: &Summariser, session: &Session) -> Summary {
    Summary {
        model: session.model.clone(),
        span: summariser.totals(session),
        findings: summariser.findings(session),
        command: None,
        was_interrupted: false,
    }
}

fn follow_live(session: &mut Session, setup: &Setup, span: Duration) -> Result<Summariser> {
    take_first_frame(session, setup)?;
    session.keep_recording();
    let mut summariser = Summariser::begin(session, Subject::Machine, false);
    summariser.follow_live(session, session.model.now() + span);
    Ok(summariser)
}

fn follow_recording(session: &mut Session, arguments: &SummaryArguments) -> Result<Summariser> {
    session.next_frame();
    let from = session.model.now();
    let first = session.seekable().map_or(from, |recording| recording.playhead().start);
    let to = arguments.to.as_ref().map(|time| moment_of(time, first, &session.model));
    let to = to.or(arguments.span.map(|span| from + span)).unwrap_or(Moment::NEVER);
    if to <= from {
        return Err(bad_input("the span must end after --from, and after the recording starts"));
    }
    let mut summariser = Summariser::begin(session, Subject::Machine, false);
    summariser.follow_recording(session, to);
    if session.model.now() == from && !session.is_interrupted() {
        return Err(bad_input(format!(
            "no interval of the recording lies in that span; the last frame read is {} into it",
            short_time(from.since(first))
        )));
    }
    Ok(summariser)
}

/// `first` is the time of the recording's first frame, and the model stands at the span's.
fn moment_of(time: &RecordingTime, first: Moment, model: &Model) -> Moment {
    let machine = &model.machine;
    match time {
        RecordingTime::Offset(offset) => first + *offset,
        RecordingTime::Wall(time) => {
            machine.moment_at(time.within(machine.time_of(model.now()), None))
        }
    }
}
