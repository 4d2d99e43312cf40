//! How much of a GPU's utilisation is each process's.
//!
//! The call takes 2 ms of CPU time, so it is made only where it can tell more than the GPU's own
//! utilisation does: on a busy GPU that several processes share.

use std::collections::BTreeMap;
use std::time::Duration;

use super::handle::GpuHandle;
use super::schedule::Every;
use crate::driver::nvml::{NvmlError, RawProcessSample};
use crate::sample::{GpuFrame, Missing, Process, Reading};

const READ_EVERY: Duration = Duration::from_secs(5);

pub struct ProcessMeter {
    gpu: GpuHandle,
    due: Every,
    /// The driver's time for the newest sample seen, so that only later ones are asked for.
    newest_sample: u64,
    /// It has every process that was listed at the last reading.
    percent_by_pid: Reading<BTreeMap<u32, u32>>,
}

impl ProcessMeter {
    pub fn new(gpu: GpuHandle) -> Self {
        let due = Every::staggered(READ_EVERY, gpu.id.0);
        Self { gpu, due, newest_sample: 0, percent_by_pid: Err(Missing::Gap) }
    }

    pub fn annotate(&mut self, frame: &mut GpuFrame) {
        let is_busy = frame.utilization_percent.is_ok_and(|percent| percent > 0);
        let Ok(processes) = &mut frame.processes else { return };
        if !is_busy || processes.len() < 2 {
            return;
        }
        if self.due.take_if_due(self.gpu.now()) {
            self.percent_by_pid = self.read(processes);
        }
        for process in processes {
            let known = self.percent_by_pid.as_ref().map_err(|why| *why);
            process.utilization_percent =
                Some(known.and_then(|known| known.get(&process.pid).copied().ok_or(Missing::Gap)));
        }
    }

    fn read(&mut self, processes: &[Process]) -> Reading<BTreeMap<u32, u32>> {
        let since = self.newest_sample;
        let answer =
            self.gpu.call("process utilisation", |nvml, gpu| nvml.process_samples(gpu, since));
        let samples = match answer {
            Err(NvmlError::NOT_FOUND) => return Err(Missing::Gap),
            answer => answer?,
        };
        if samples.iter().any(|sample| sample.percent > 100) {
            return Err(Missing::Failed);
        }
        self.newest_sample = samples.iter().map(|sample| sample.time).fold(since, u64::max);
        Ok(processes.iter().map(|one| (one.pid, newest_percent(&samples, one.pid))).collect())
    }
}

/// The driver has no sample of a process that did nothing.
fn newest_percent(samples: &[RawProcessSample], pid: u32) -> u32 {
    let own = samples.iter().filter(|sample| sample.pid == pid);
    own.max_by_key(|sample| sample.time).map_or(0, |sample| sample.percent)
}
