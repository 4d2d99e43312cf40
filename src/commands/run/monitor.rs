//! The thread that watches the GPUs while the command runs. The command never waits long for it,
//! and whatever goes wrong in it costs only the summary.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use color_eyre::Result;
use color_eyre::eyre::eyre;

use super::lineage::Lineage;
use crate::commands::error::SUCCESS;
use crate::commands::output::say;
use crate::commands::setup::Setup;
use crate::commands::summary::{gathered_summary, take_first_frame};
use crate::commands::watch::{Watched, watch};
use crate::driver::real;
use crate::export::Summary;
use crate::model::summary::Subject;
use crate::runtime::{Bug, Interrupt};
use crate::session::{Options, Session, SessionError, Summariser};
use crate::units::Moment;

/// The command starts without a first frame if the driver takes longer than this.
const START_PATIENCE: Duration = Duration::from_secs(2);
/// This allows for the last frames on a driver that hangs, and for finishing a recording.
const END_PATIENCE: Duration = Duration::from_secs(8);

/// What the two threads know of each other.
#[derive(Default)]
struct Milestones {
    first_frame: OnceLock<Instant>,
    command_started: OnceLock<Instant>,
    /// Whether the command could be executed.
    is_running: OnceLock<bool>,
    command_ended: Interrupt,
}

pub struct Monitor {
    milestones: Arc<Milestones>,
    outcome: Receiver<Result<Summary>>,
}

impl Monitor {
    /// Returns once the first frame is in or has taken too long, and fails if watching has.
    pub fn start(setup: Arc<Setup>) -> Result<Self> {
        let milestones = Arc::new(Milestones::default());
        let (ready, is_ready) = channel();
        let (finished, outcome) = channel();
        let shared = Arc::clone(&milestones);
        std::thread::Builder::new().name("monitor".into()).spawn(move || {
            let watched = Bug::catch(|| watch_command(&setup, &shared, &ready));
            _ = finished.send(watched.unwrap_or_else(|bug| Err(bug.into())));
        })?;
        if is_ready.recv_timeout(START_PATIENCE) == Err(RecvTimeoutError::Disconnected) {
            // Before the command has ended, only a failure ends the thread.
            outcome.recv()??;
        }
        milestones.command_started.get_or_init(Instant::now);
        Ok(Self { milestones, outcome })
    }

    /// This is to be called as soon as it is known whether the command could be executed. If it
    /// could not, no recording is left and an older one is untouched.
    pub fn note_execution(&self, is_running: bool) {
        self.milestones.is_running.get_or_init(|| is_running);
        if !is_running {
            _ = self.finish();
        }
    }

    /// For how long the command had run when the first frame was in.
    pub fn unwatched(&self) -> Duration {
        let times = self.milestones.first_frame.get().zip(self.milestones.command_started.get());
        times.map_or(Duration::ZERO, |(frame, started)| frame.saturating_duration_since(*started))
    }

    /// This is to be called once the command has ended.
    pub fn finish(&self) -> Result<Summary> {
        let has_begun = self.milestones.first_frame.get().is_some();
        self.milestones.command_ended.raise(SUCCESS);
        let patience = if has_begun { END_PATIENCE } else { Duration::ZERO };
        (self.outcome.recv_timeout(patience))
            .unwrap_or_else(|_| Err(eyre!("the driver did not answer in time")))
    }
}

fn watch_command(setup: &Setup, milestones: &Milestones, ready: &Sender<()>) -> Result<Summary> {
    watch_with(&setup.options, setup, milestones, ready).or_else(|error| {
        let Some(SessionError::RecordingRefused(cause)) = error.downcast_ref() else {
            return Err(error);
        };
        say(&format!("nothing is recorded: {cause}"));
        watch_with(&Options { record: None, ..setup.options.clone() }, setup, milestones, ready)
    })
}

fn watch_with(
    options: &Options,
    setup: &Setup,
    milestones: &Milestones,
    ready: &Sender<()>,
) -> Result<Summary> {
    let watched = watch(setup, options, &milestones.command_ended, |session| {
        follow_command(session, setup, milestones, ready)
    });
    // A recording that stopped was announced at the time.
    watched.map(|Watched { gathered, .. }| gathered)
}

fn follow_command(
    session: &mut Session,
    setup: &Setup,
    milestones: &Milestones,
    ready: &Sender<()>,
) -> Result<Summary> {
    take_first_frame(session, setup)?;
    let is_before_command = milestones.command_started.get().is_none();
    let mut summariser = if session.model.machine.simulated {
        // No real command can use a simulated GPU, so the demo's own jobs stand in for it.
        Summariser::begin(session, Subject::Machine, false)
    } else {
        let mut lineage = Lineage::new(real::drivers().host);
        let subject = Subject::Command(Box::new(move |process| lineage.owner_of(process)));
        Summariser::begin(session, subject, is_before_command)
    };
    milestones.first_frame.get_or_init(Instant::now);
    _ = ready.send(());
    if *milestones.is_running.wait() {
        session.keep_recording();
    }
    summariser.follow_live(session, Moment::NEVER);
    Ok(gathered_summary(&summariser, session))
}
