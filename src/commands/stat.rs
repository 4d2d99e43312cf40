//! `stat`: prints the traffic of each interval.

use std::io::{self, BufWriter, Write};

use color_eyre::Result;

use super::cli::FailOn;
use super::error::{FAILURE, SUCCESS};
use super::interrupt::watch_signals;
use super::output::is_read;
use super::setup::Setup;
use super::watch::watch;
use crate::export::StatWriter;
use crate::model::Model;
use crate::sample::Verdict;
use crate::session::Session;

/// In how many intervals the loads were judged slow, and in how many normal.
#[derive(Default)]
pub struct VerdictTally {
    slow: u64,
    normal: u64,
}

impl VerdictTally {
    pub fn is_mostly_slow(&self) -> bool {
        self.slow > self.normal
    }

    pub fn add(&mut self, model: &Model) {
        if has_verdict(model, Verdict::Slow) {
            self.slow += 1;
        } else if has_verdict(model, Verdict::Normal) {
            self.normal += 1;
        }
    }
}

fn has_verdict(model: &Model, verdict: Verdict) -> bool {
    model.flows.iter().any(|flow| flow.judgement.verdict == Some(verdict))
}

pub fn run(setup: &Setup, count: Option<u64>, mut writer: StatWriter) -> Result<u8> {
    let watched = watch(setup, &setup.options, &watch_signals()?, |session| {
        session.begin(&setup.loads, setup.allow_busy)?;
        print_intervals(session, count.unwrap_or(u64::MAX), &mut writer)
    })?;
    watched.recorded?;
    // A recording's loads are not this run's, so their verdicts do not fail it.
    let fails =
        setup.fail_on == FailOn::Warning && watched.gathered.is_mostly_slow() && !setup.is_replay();
    Ok(if fails { FAILURE } else { SUCCESS })
}

fn print_intervals(
    session: &mut Session,
    count: u64,
    writer: &mut StatWriter,
) -> Result<VerdictTally> {
    let mut tally = VerdictTally::default();
    for _ in 0..count {
        if !session.next_frame() {
            break;
        }
        tally.add(&session.model);
        let mut out = BufWriter::new(io::stdout().lock());
        if !is_read(writer.write(&mut out, &session.model).and_then(|()| out.flush()))? {
            break;
        }
    }
    session.load_failure().map_or(Ok(tally), |failure| Err(failure.into()))
}
