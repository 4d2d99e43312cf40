//! The step that a job repeats for as long as it runs.

use std::time::Duration;

use super::card::DuplexRate;
use super::kernels::KernelLoad;
use crate::sample::NodeId;
use crate::units::Moment;

#[derive(Clone, Debug)]
pub struct JobStep {
    /// There is at least one phase, and each of them takes some time.
    pub phases: Vec<StepPhase>,
    /// The copies use this node's memory if the job names one, and otherwise each GPU's own node.
    pub node: Option<NodeId>,
}

/// Everything in a phase happens at once, on each of the job's GPUs.
#[derive(Clone, Copy, Debug)]
pub struct StepPhase {
    pub time: Duration,
    /// The job asks for these rates to and from the host, and the links decide what it gets.
    pub copies: DuplexRate,
    pub kernels: KernelLoad,
    /// The kernels use this share of the memory's peak rate.
    pub vram_share: f64,
}

pub struct CurrentPhase<'a> {
    pub phase: &'a StepPhase,
    pub until: Moment,
}

impl JobStep {
    fn time(&self) -> Duration {
        self.phases.iter().map(|phase| phase.time).sum()
    }

    /// Finds the phase at `now`, for a job whose first step began at `start`.
    pub fn phase_at(&self, start: Moment, now: Moment) -> CurrentPhase<'_> {
        let first = &self.phases[0];
        if self.phases.len() == 1 {
            return CurrentPhase { phase: first, until: Moment::NEVER };
        }
        let step = Moment::START + self.time();
        let step_began = now - Duration::from_nanos((now.0 - start.0) % step.0);
        let mut current = CurrentPhase { phase: first, until: step_began };
        for phase in &self.phases {
            current = CurrentPhase { phase, until: current.until + phase.time };
            if current.until > now {
                break;
            }
        }
        current
    }

    /// Returns the mean of a figure over the whole step.
    pub fn mean(&self, figure: impl Fn(&StepPhase) -> f64) -> f64 {
        let weighted = self.phases.iter().map(|phase| figure(phase) * phase.time.as_secs_f64());
        weighted.sum::<f64>() / self.time().as_secs_f64()
    }
}

impl StepPhase {
    /// Returns the share of the time in which a kernel runs or a copy engine works. An engine works
    /// only for as long as the bytes need at the `full` rate, since a slow copy waits for the CPU.
    pub fn utilization(&self, full: DuplexRate) -> f64 {
        let copying = (self.copies.inward / full.inward).max(self.copies.outward / full.outward);
        (self.kernels.running + copying).min(1.0)
    }
}
