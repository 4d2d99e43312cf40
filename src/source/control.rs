//! What can be done to a machine that is watched live.

use std::time::Duration;

use crate::bench::Job;
use crate::driver::Termination;
use crate::sample::{Failure, FlowStatus, LoadId, NodeUse, Process, Progress, ScopeRequest};
use crate::spec::LoadSpec;

/// Why a process was not signalled.
#[derive(Debug, thiserror::Error)]
pub enum SignalError {
    #[error("a recording's processes are in the past, so no signal is sent")]
    Recorded,
    #[error("a demo's processes are not real, so no signal is sent")]
    Simulated,
    #[error("that process is on another host; log in there to signal it")]
    Remote,
    #[error("read-only mode sends no signal")]
    ReadOnly,
    #[error("that is gpulinktop itself; stop its loads instead")]
    OwnProcess,
    #[error("this PID may be another process's here, so no signal is sent")]
    UncertainPid,
    #[error("cannot signal PID {pid}: {cause}")]
    Refused { pid: u32, cause: std::io::Error },
}

/// Whatever goes wrong after a load or a job has been accepted shows in the stream of records.
pub trait MachineControl {
    fn start_load(&self, spec: LoadSpec, allow_busy: bool) -> Result<LoadId, Failure>;
    fn change_load(&self, id: LoadId, spec: LoadSpec, allow_busy: bool) -> Result<LoadId, Failure>;
    fn stop_load(&self, id: LoadId);
    fn trim_pool(&self, id: LoadId);
    /// Stops loads and jobs alike.
    fn stop_all(&self);

    /// The flows of all loads as they are now, which is later than the last frame.
    fn flows(&self) -> Vec<FlowStatus>;
    /// The first failure of any of the user's loads, even one that has since been forgotten.
    fn first_load_failure(&self) -> Option<Failure>;
    /// Waits until no flow is still starting.
    fn wait_for_starts(&self, patience: Duration);
    /// Waits until nothing runs and no context is left, and says whether that came about.
    fn wait_idle(&self, patience: Duration) -> bool;

    /// Stops whatever runs, and starts the job. Its results come as records.
    fn start_job(&self, job: Job, allow_busy: bool) -> Result<(), Failure>;
    fn cancel_job(&self);
    /// This is `Some` from the start of a job until its last result has been delivered.
    fn job_progress(&self) -> Option<Progress>;
    /// Why the last job could not run.
    fn take_job_failure(&self) -> Option<Failure>;

    /// Asks for a frame now, with a full interval to follow it.
    fn sample_now(&self);
    /// The same, with every reading that is taken seldom and with the energy, which is dearer still.
    fn sample_fully_now(&self);

    /// The traces come as records. Each request takes the place of the one before.
    fn set_scope(&self, request: &ScopeRequest);

    /// Whether the machine is another host, whose processes are never signalled from here.
    fn is_remote(&self) -> bool {
        false
    }

    fn terminate(&self, process: &Process, how: Termination) -> Result<(), SignalError>;
    /// It is read on another thread, so this gives `None` at first.
    fn placement(&self, process: &Process) -> Option<Vec<NodeUse>>;
}
