//! Starts the loads and tests that the user asks for, and follows up on how they went.

use crate::bench::Job;
use crate::sample::{Failure, FailureKind, FlowStatus, LoadId};
use crate::session::Session;
use crate::ui::{App, Question, Tone, Work};

/// A load of the user's that has not ended.
struct StartedLoad {
    id: LoadId,
    work: Work,
    may_use_busy_gpus: bool,
}

impl StartedLoad {
    /// Leave to load a busy GPU carries over to a change that stays on the same GPUs.
    fn gives_leave_for(&self, work: &Work) -> bool {
        match (&self.work, work) {
            (Work::Load(old) | Work::Change(_, old), Work::Change(id, new)) => {
                self.may_use_busy_gpus && *id == self.id && old.endpoints() == new.endpoints()
            }
            _ => false,
        }
    }
}

#[derive(Default)]
pub struct UserLoads {
    allow_busy: bool,
    loads: Vec<StartedLoad>,
    /// This is the latest experiment or test.
    job: Option<Work>,
    /// The user's leave to run a job on busy GPUs holds for its repeats, until it is stopped.
    job_with_leave: Option<Work>,
}

impl UserLoads {
    pub fn new(allow_busy: bool) -> Self {
        Self { allow_busy, ..Self::default() }
    }

    pub fn start(&mut self, session: &Session, work: Work, app: &mut App) {
        let has_leave = self.allow_busy
            || self.job_with_leave.as_ref() == Some(&work)
            || self.loads.iter().any(|load| load.gives_leave_for(&work));
        self.launch(session, work, has_leave, app);
    }

    pub fn start_on_busy_gpus(&mut self, session: &Session, work: Work, app: &mut App) {
        self.launch(session, work, true, app);
    }

    fn launch(&mut self, session: &Session, work: Work, has_leave: bool, app: &mut App) {
        let started = match &work {
            Work::Load(spec) => session
                .start_load(spec.clone(), has_leave)
                .map(|id| self.follow_load(id, &work, has_leave)),
            Work::Change(old, spec) => session
                .change_load(*old, spec.clone(), has_leave)
                .map(|id| self.follow_load(id, &work, has_leave)),
            Work::Experiments(list, focus) => {
                self.follow_job(&work, has_leave);
                session.run(Job::Experiments(list.clone(), *focus), has_leave)
            }
            Work::Doctor => {
                self.follow_job(&work, has_leave);
                session.run(Job::Doctor, has_leave)
            }
        };
        if let Err(failure) = started {
            announce(app, work, &failure);
        }
    }

    fn follow_load(&mut self, id: LoadId, work: &Work, may_use_busy_gpus: bool) {
        self.loads.retain(|load| load.id != id);
        self.loads.push(StartedLoad { id, work: work.clone(), may_use_busy_gpus });
    }

    fn follow_job(&mut self, work: &Work, has_leave: bool) {
        self.job_with_leave = has_leave.then(|| work.clone());
        self.job = Some(work.clone());
    }

    pub fn stop_all(&mut self, session: &Session, app: &mut App) {
        self.job_with_leave = None;
        app.stop_repeating();
        session.stop_all();
    }

    /// Asks or tells the user about whatever has failed since, and returns whether anything had.
    pub fn announce_failures(&mut self, session: &Session, app: &mut App) -> bool {
        let mut has_failure = false;
        if let Some(failure) = session.take_job_failure()
            && let Some(work) = self.job.take()
        {
            announce(app, work, &failure);
            has_failure = true;
        }
        for load in std::mem::take(&mut self.loads) {
            let flows = flows_of(session, load.id);
            if let Some(failure) = flows.iter().find_map(|flow| flow.failure.as_ref()) {
                announce(app, load.work, failure);
                has_failure = true;
            } else if flows.is_empty() || flows.iter().any(|flow| !flow.state.is_over()) {
                self.loads.push(load);
            }
        }
        has_failure
    }
}

fn flows_of(session: &Session, load: LoadId) -> Vec<&FlowStatus> {
    session.model.flows.iter().map(|flow| &flow.status).filter(|flow| flow.id == load).collect()
}

fn announce(app: &mut App, work: Work, failure: &Failure) {
    match (&work, failure.kind) {
        (_, FailureKind::Busy) => return app.ask(Question::busy(work, failure)),
        (Work::Load(spec) | Work::Change(_, spec), _) => {
            app.notify(Tone::Trouble, &format!("{spec} failed: {failure}"));
        }
        _ => app.notify(Tone::Trouble, &format!("The test stopped: {failure}")),
    }
    app.stop_repeating();
}
