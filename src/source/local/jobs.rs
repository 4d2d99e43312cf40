//! Runs experiments and the doctor's test copies, one job at a time, each on a thread of its own.

use std::sync::{Arc, OnceLock};

use super::sampler::Sampler;
use crate::bench::{self, Job, Observer, Run};
use crate::runtime::Bug;
use crate::sample::{Failure, FailureKind, Progress};
use crate::units::Moment;

#[derive(Default)]
struct StartedJob {
    control: bench::Control,
    outcome: OnceLock<Result<(), Failure>>,
}

impl StartedJob {
    fn has_ended(&self) -> bool {
        self.outcome.get().is_some()
    }

    fn perform(&self, sampler: &Sampler, job: &Job, allow_busy: bool) {
        sampler.collector.prefer_counters(true);
        let run =
            Run { worker: &sampler.worker, observer: sampler, control: &self.control, allow_busy };
        let outcome = Bug::catch(|| run.perform(job)).unwrap_or_else(|_| {
            sampler.worker.stop_all();
            sampler.worker.hold_contexts(false);
            Err(Failure::new(FailureKind::Failed, "a bug in gpulinktop stopped the test"))
        });
        sampler.collector.prefer_counters(false);
        _ = self.outcome.set(outcome);
        sampler.progressed();
    }

    fn wait_for_end(&self, sampler: &Sampler) {
        let signal = sampler.records.signal();
        sampler.clock().wait_for(signal, Moment::NEVER, || self.has_ended().then_some(()));
    }
}

#[derive(Default)]
pub struct JobRunner {
    latest: Option<Arc<StartedJob>>,
    pub failure: Option<Failure>,
}

impl JobRunner {
    /// The job begins once the one before it, which the caller has cancelled, has ended.
    pub fn start(
        &mut self,
        sampler: &Arc<Sampler>,
        job: Job,
        allow_busy: bool,
    ) -> Result<(), Failure> {
        let started = Arc::new(StartedJob::default());
        let (own, earlier, shared) =
            (Arc::clone(&started), self.latest.clone(), Arc::clone(sampler));
        let work = Box::new(move || {
            if let Some(earlier) = earlier {
                earlier.wait_for_end(&shared);
            }
            own.perform(&shared, &job, allow_busy);
        });
        sampler.clock().spawn("bench", work).map_err(|error| Failure::no_thread(&error))?;
        *self = Self { latest: Some(started), failure: None };
        Ok(())
    }

    pub fn cancel(&self) {
        if let Some(job) = &self.latest {
            job.control.cancel();
        }
    }

    pub fn is_measuring(&self) -> bool {
        self.latest.as_ref().is_some_and(|job| !job.has_ended() && !job.control.is_cancelled())
    }

    pub fn has_ended(&self) -> bool {
        self.latest.as_ref().is_some_and(|job| job.has_ended())
    }

    /// Forgets the job that has ended, and keeps its failure.
    pub fn retire(&mut self) {
        self.failure = self.latest.take().and_then(|job| job.outcome.get()?.clone().err());
    }

    pub fn progress(&self) -> Option<Progress> {
        Some(self.latest.as_ref()?.control.progress().unwrap_or_else(Progress::starting))
    }
}
