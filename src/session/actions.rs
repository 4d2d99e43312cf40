//! What the user can do to the machine, checked against read-only mode and the kind of source.

use std::time::Duration;

use super::state::Session;
use crate::bench::Job;
use crate::driver::Termination;
use crate::sample::{Failure, LoadId, Process, Progress};
use crate::source::{MachineControl, SignalError};
use crate::spec::LoadSpec;

impl Session {
    fn control_for_loads(&self) -> Result<&dyn MachineControl, Failure> {
        if self.read_only {
            return Err(Failure::refused("read-only mode starts no load"));
        }
        self.control().ok_or_else(|| Failure::refused("a recording has no GPU to run a load on"))
    }

    /// Whatever goes wrong later shows in the model's flows.
    pub fn start_load(&self, spec: LoadSpec, allow_busy: bool) -> Result<LoadId, Failure> {
        self.control_for_loads()?.start_load(spec, allow_busy)
    }

    pub fn change_load(
        &self,
        id: LoadId,
        spec: LoadSpec,
        allow_busy: bool,
    ) -> Result<LoadId, Failure> {
        self.control_for_loads()?.change_load(id, spec, allow_busy)
    }

    pub fn stop_load(&self, id: LoadId) {
        if let Some(control) = self.control() {
            control.stop_load(id);
        }
    }

    pub fn trim_pool(&self, id: LoadId) {
        if let Some(control) = self.control() {
            control.trim_pool(id);
        }
    }

    /// Stops loads and jobs alike.
    pub fn stop_all(&self) {
        if let Some(control) = self.control() {
            control.stop_all();
        }
    }

    /// Waits until nothing runs and no context is left, and says whether that came about.
    pub fn wait_idle(&self, patience: Duration) -> bool {
        self.control().is_none_or(|control| control.wait_idle(patience))
    }

    /// Stops whatever runs, and starts the job. Its results arrive in the model.
    pub fn run(&self, job: Job, allow_busy: bool) -> Result<(), Failure> {
        self.control_for_loads()?.start_job(job, allow_busy)
    }

    pub fn cancel_job(&self) {
        if let Some(control) = self.control() {
            control.cancel_job();
        }
    }

    /// This is `Some` from the start of a job until its last result has been applied.
    pub fn progress(&self) -> Option<Progress> {
        self.control()?.job_progress()
    }

    pub fn take_job_failure(&self) -> Option<Failure> {
        self.control()?.take_job_failure()
    }

    pub fn may_terminate(&self, process: &Process) -> Result<(), SignalError> {
        if self.control().is_none() {
            Err(SignalError::Recorded)
        } else if self.model.machine.simulated {
            Err(SignalError::Simulated)
        } else if self.control().is_some_and(MachineControl::is_remote) {
            Err(SignalError::Remote)
        } else if self.read_only {
            Err(SignalError::ReadOnly)
        } else if self.model.is_own(process) {
            Err(SignalError::OwnProcess)
        } else if !process.identity.as_ref().is_some_and(|identity| identity.certain) {
            Err(SignalError::UncertainPid)
        } else {
            Ok(())
        }
    }

    pub fn terminate(&self, process: &Process, how: Termination) -> Result<(), SignalError> {
        self.may_terminate(process)?;
        self.control().ok_or(SignalError::Recorded)?.terminate(process, how)
    }
}
