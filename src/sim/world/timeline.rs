//! Moves the world forward in time, from one event to the next.

use std::sync::Arc;

use super::jobs::JobDemands;
use super::network::Network;
use super::queue::StreamQueue;
use super::sharing::{self, LinkFlow};
use super::state::World;
use crate::driver::cuda::CudaError;
use crate::sim::plan::Defect;
use crate::units::Moment;

impl World {
    pub(super) fn next_event(&self) -> Moment {
        self.next_finish.min(self.next_job_change).min(self.next_fault_edge)
    }

    /// Plays every event up to `to`. Between two events all rates are constant.
    pub fn advance(&mut self, to: Moment) {
        loop {
            if std::mem::take(&mut self.needs_sharing_out) {
                self.share_links();
            }
            let next = self.next_event();
            if next > to || next == Moment::NEVER {
                break;
            }
            self.now = self.now.max(next);
            if next == self.next_finish {
                self.finish_steps();
            } else if next == self.next_fault_edge {
                self.apply_faults();
            } else {
                self.follow_jobs();
            }
        }
        self.now = self.now.max(to);
    }

    /// Makes the next `advance` work out the jobs' traffic afresh.
    pub fn jobs_changed(&mut self) {
        self.next_job_change = self.now;
    }

    fn follow_jobs(&mut self) {
        let JobDemands { demands, on_ports, work, next_change } =
            self.jobs.demands(&self.plan, &mut self.network, self.now);
        self.port_meters.set_rates(&on_ports, &self.plan, self.now);
        self.job_work = work;
        self.job_flows = demands
            .iter()
            .map(|demand| LinkFlow::new(self.network.path(demand.route), demand.rate))
            .collect();
        self.next_job_change = next_change;
        self.needs_sharing_out = true;
    }

    fn apply_faults(&mut self) {
        let (plan, now) = (Arc::clone(&self.plan), self.now);
        self.next_fault_edge = plan.next_fault_edge(now);
        self.network = Network::new(Arc::clone(&plan), now);
        for gpu in plan.gpus() {
            let mut resets =
                plan.faults_of(gpu).filter(|fault| fault.defect == Defect::CounterReset);
            if resets.any(|fault| fault.period.after == now) {
                self.meters.reset(gpu, now);
            }
            if self.streams.values().any(|queue| queue.gpu == gpu && queue.is_busy()) {
                self.fail_if_broken(gpu);
            }
        }
        self.jobs.rewire(&plan, now);
        self.follow_jobs();
        self.reroute_streams();
    }

    /// Work on a lost or faulty GPU ends all CUDA work in the process.
    pub(super) fn fail_if_broken(&mut self, gpu: usize) {
        let error = self.plan.defects(gpu, self.now).find_map(|defect| match defect {
            Defect::LostGpu { .. } => Some(CudaError::LAUNCH_FAILED),
            Defect::CudaError(code) => Some(CudaError(*code)),
            _ => None,
        });
        if let Some(error) = error {
            self.poison(error);
        }
    }

    fn share_links(&mut self) {
        let now = self.now;
        self.streams.values_mut().for_each(|queue| queue.book_progress(now));
        let running = self.streams.values_mut().filter_map(StreamQueue::flow);
        let mut flows: Vec<&mut LinkFlow> = running.chain(&mut self.job_flows).collect();
        sharing::share(&mut flows, self.network.capacities());
        self.meters.set_rates(flows.iter().map(|flow| &**flow), now);
        self.meter_work();
        self.find_next_finish();
    }

    /// The power follows from the memory's traffic too, so this comes after the links are shared.
    fn meter_work(&mut self) {
        let mut work = self.job_work.clone();
        for queue in self.streams.values().filter(|queue| queue.is_busy()) {
            work[queue.gpu] = work[queue.gpu].beside(queue.gpu_work());
        }
        for (gpu, work) in work.into_iter().enumerate() {
            self.meters.set_batch_rates(gpu, work.batch_rates);
            let watts = self.watts_for(gpu, &work);
            self.work_meters[gpu].set(work, watts, self.now);
        }
    }
}
