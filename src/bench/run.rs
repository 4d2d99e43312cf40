//! What a running job works with: the load worker, and whoever watches and controls it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::load::Worker;
use crate::sample::{
    Conclusion, ExperimentName, GpuFrame, GpuId, Machine, Measurement, Progress, Record,
};
use crate::units::Moment;

/// What a run needs from whoever watches the machine.
pub trait Observer: Send + Sync {
    fn machine(&self) -> Arc<Machine>;
    /// Polls these GPUs now.
    fn read(&self, gpus: &[GpuId]) -> Vec<GpuFrame>;
    fn report(&self, record: Record);
    /// Says that [`Control::progress`] has changed.
    fn progressed(&self);
}

/// The state that a run shares with whoever started it.
#[derive(Default)]
pub struct Control {
    cancelled: AtomicBool,
    progress: Mutex<Option<Progress>>,
}

impl Control {
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    pub fn progress(&self) -> Option<Progress> {
        self.progress.lock().clone()
    }
}

pub struct Run<'a> {
    pub worker: &'a Worker,
    pub observer: &'a dyn Observer,
    pub control: &'a Control,
    /// Whether it may load a GPU that someone else's job is using.
    pub allow_busy: bool,
}

impl Run<'_> {
    pub(super) fn now(&self) -> Moment {
        self.worker.clock().now()
    }

    /// The worker disables itself after a hang or a sticky error, and nothing more may be tried.
    pub(super) fn must_stop(&self) -> bool {
        self.control.is_cancelled() || self.worker.is_disabled()
    }

    pub(super) fn report_progress(&self, progress: Progress) {
        *self.control.progress.lock() = Some(progress);
        self.observer.progressed();
    }

    pub(super) fn report_results(&self, results: &[Arc<Measurement>]) {
        for result in results {
            self.observer.report(Record::Result(Arc::clone(result)));
        }
    }

    pub(super) fn report_conclusion(&self, experiment: &ExperimentName, sentence: &str) {
        self.observer.report(Record::Conclusion(self.conclusion(experiment, sentence)));
    }

    pub(super) fn report_skipped(&self, experiment: &ExperimentName, reason: &str) {
        let conclusion = Conclusion { skipped: true, ..self.conclusion(experiment, reason) };
        self.observer.report(Record::Conclusion(conclusion));
    }

    fn conclusion(&self, experiment: &ExperimentName, sentence: &str) -> Conclusion {
        Conclusion {
            at: self.now(),
            experiment: experiment.clone(),
            sentence: sentence.into(),
            skipped: false,
        }
    }
}
