//! `stat` on several hosts. Each prints as its own intervals come, and one that is lost is tried again.

use std::sync::mpsc::SyncSender;
use std::time::Duration;

use color_eyre::Result;
use jiff::Timestamp;

use super::each_host::{HostRun, host_runs, interrupt_all};
use super::setup::ClusterSetup;
use super::stat_lines::{HostLines, LineOrder, StatPrinter};
use crate::commands::cli::FailOn;
use crate::commands::error::{FAILURE, SUCCESS};
use crate::commands::interrupt::watch_signals;
use crate::commands::output::{is_read, say};
use crate::commands::setup::Setup;
use crate::commands::stat::VerdictTally;
use crate::commands::watch::watch;
use crate::export::{ClusterStatWriter, Format, HostStatus, StatRows};
use crate::hosts::HostAccess;
use crate::remote::RetrySchedule;
use crate::runtime::{Clock, Interrupt, RealClock};
use crate::sample::{HostTrouble, HostTroubleKind, Source};
use crate::session::Session;
use crate::units::Moment;

pub fn stat(
    cluster: &ClusterSetup,
    count: Option<u64>,
    format: Format,
    rows: StatRows,
) -> Result<u8> {
    let interrupt = watch_signals()?;
    let runs = host_runs(cluster);
    let address_width = runs.iter().map(|run| run.name.len()).max().unwrap_or(0);
    let writer = ClusterStatWriter { format, rows, source: cluster.roster.label, address_width };
    let (printer, senders) =
        StatPrinter::new(line_order(&cluster.roster.access, count), runs.len());
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for (position, (run, lines)) in runs.iter().zip(senders).enumerate() {
            let left = count.unwrap_or(u64::MAX);
            let host = HostStat {
                cluster,
                run,
                position,
                writer,
                lines,
                left,
                has_answered: false,
                last_figures_at: None,
                is_absent: false,
            };
            threads.push(scope.spawn(move || host.follow(count)));
        }
        scope.spawn(|| interrupt_all(&cluster.roster, &runs, interrupt.wait()));
        let printed = is_read(printer.print_all(writer));
        interrupt.raise(SUCCESS);
        let outcomes: Vec<bool> =
            threads.into_iter().map(|thread| thread.join().unwrap_or(false)).collect();
        printed?;
        if cluster.roster.is_job_known_to_have_ended() {
            say(&cluster.roster.end_of_job());
        }
        Ok(if outcomes.contains(&false) { FAILURE } else { SUCCESS })
    })
}

fn line_order(access: &HostAccess, count: Option<u64>) -> LineOrder {
    match access {
        _ if count == Some(1) => LineOrder::ByHost,
        HostAccess::Live(_) => LineOrder::AsTheyCome,
        HostAccess::Recorded(_) => LineOrder::ByTime,
    }
}

struct HostStat<'a> {
    cluster: &'a ClusterSetup,
    run: &'a HostRun,
    position: usize,
    writer: ClusterStatWriter,
    lines: SyncSender<HostLines>,
    /// This many intervals are still to be printed.
    left: u64,
    has_answered: bool,
    last_figures_at: Option<Timestamp>,
    /// The last that was printed of this host is a failure to reach it.
    is_absent: bool,
}

impl HostStat<'_> {
    /// Returns whether all went well with this host in the end. With a `count`, a host that fails is
    /// tried again only for as long as that many intervals take.
    fn follow(mut self, count: Option<u64>) -> bool {
        let clock: &dyn Clock = &RealClock::default();
        let interval = self.cluster.shared.options.interval;
        let intervals = count.and_then(|count| u32::try_from(count).ok());
        let end =
            intervals.map_or(Moment::NEVER, |count| clock.now() + interval.saturating_mul(count));
        let mut schedule = match &self.cluster.roster.access {
            HostAccess::Live(connector) => connector.retry_schedule(),
            HostAccess::Recorded(_) => RetrySchedule::new(Some(0)),
        };
        loop {
            let run = self.run;
            let outcome = run.attempt(|setup| self.print_connection(setup));
            let trouble = match outcome.map(|passed| (passed, self.loss())) {
                Ok((has_passed, None)) => return has_passed && !self.is_absent,
                Ok((_, Some(trouble))) | Err(trouble) => trouble,
            };
            if run.interrupt.is_raised() {
                return self.has_answered && !self.is_absent;
            }
            if self.cluster.roster.has_job_ended() {
                return self.has_answered;
            }
            self.is_absent = true;
            self.print_absence(&trouble);
            let connected_for = run.link().map_or(Duration::ZERO, |link| link.connected_for());
            let due = schedule.after_attempt(connected_for).map(|wait| clock.now() + wait);
            // The host was reached and said no, which asking again would not change.
            let due = due.filter(|due| *due < end && trouble.kind != HostTroubleKind::Refused);
            if !due.is_some_and(|due| wait_unless_interrupted(clock, &run.interrupt, due)) {
                return false;
            }
        }
    }

    /// Returns whether the loads have passed. They are started on the first connection only.
    fn print_connection(&mut self, setup: &Setup) -> Result<bool> {
        let run = self.run;
        let watched = watch(setup, &setup.options, &run.interrupt, |session| {
            let loads = if std::mem::replace(&mut self.has_answered, true) {
                &[]
            } else {
                &setup.loads[..]
            };
            session.begin(loads, setup.allow_busy)?;
            self.print_intervals(session)
        })?;
        watched.recorded?;
        Ok(setup.fail_on != FailOn::Warning
            || setup.is_replay()
            || !watched.gathered.is_mostly_slow())
    }

    fn print_intervals(&mut self, session: &mut Session) -> Result<VerdictTally> {
        let mut tally = VerdictTally::default();
        while self.left > 0 && session.next_frame() {
            self.left -= 1;
            let time = session.model.machine.time_of(session.model.now());
            self.last_figures_at = Some(time);
            self.is_absent = false;
            tally.add(&session.model);
            let text = self.writer.interval(&self.run.name, &session.model, &session.report())?;
            if !self.send(text, time, session.model.machine.simulated) {
                break;
            }
        }
        session.load_failure().map_or(Ok(tally), |failure| Err(failure.into()))
    }

    fn print_absence(&self, trouble: &HostTrouble) {
        let status = if self.last_figures_at.is_some() {
            HostStatus::Stale
        } else {
            HostStatus::Unreachable
        };
        let recorded = self.cluster.recorded.as_ref();
        let time = recorded.map_or_else(Timestamp::now, |recorded| {
            self.last_figures_at.unwrap_or(recorded.span.start)
        });
        let simulated = self.writer.source == Source::Demo
            || recorded.is_some_and(|recorded| recorded.is_simulated);
        if let Ok(text) = self.writer.absence(&self.run.name, status, trouble, time, simulated) {
            self.send(text, time, simulated);
        }
    }

    /// Why the host's figures ended before the command was done with them, if they did.
    fn loss(&self) -> Option<HostTrouble> {
        let recorded = self.cluster.recorded.as_ref().filter(|_| self.left > 0);
        self.run.loss().or_else(|| recorded?.loss_before(self.position, None))
    }

    /// Returns whether anyone still reads.
    fn send(&self, text: String, time: Timestamp, simulated: bool) -> bool {
        self.lines.send(HostLines { position: self.position, time, text, simulated }).is_ok()
    }
}

fn wait_unless_interrupted(
    clock: &(dyn Clock + 'static),
    interrupt: &Interrupt,
    due: Moment,
) -> bool {
    clock.wait_for(interrupt.signal(), due, || interrupt.exit_status()).is_none()
}
