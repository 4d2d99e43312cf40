//! Reads the `[[job]]` entries.

use toml::Spanned;

use super::key::{OptionalKey, distinct_indices, period};
use super::mistake::{Checked, Mistake};
use super::ports;
use super::schema::{JobKeys, TrafficKeys};
use super::step::step;
use super::values::Parsed;
use crate::sample::NodeId;
use crate::sim::plan::{JobPlan, JobTraffic, MemoryPlace, Plan};
use crate::units::{Bytes, Moment};

const MOST_PROCESSES: u32 = 10_000;
const MOST_TRAFFIC: usize = 256;
const MOST_JOBS_WITH_STEPS: usize = 128;
const FIRST_DEFAULT_PID: u32 = 20_001;
/// Higher PIDs are kept for the background job and for this process.
const HIGHEST_PID: u32 = 899_999;
const UTILIZATION_WITH_TRAFFIC: u32 = 85;

pub fn all(entries: &[Spanned<JobKeys>], plan: &Plan) -> Checked<Vec<JobPlan>> {
    let mut jobs: Vec<JobPlan> = Vec::new();
    for entry in entries {
        let keys = entry.get_ref();
        let next_pid = jobs.iter().map(|job| job.pids.end).max().unwrap_or(FIRST_DEFAULT_PID);
        let job = job(keys, next_pid, plan)?;
        keys.pid
            .require(!jobs.iter().any(|earlier| share_a_pid(earlier, &job)), Mistake::PidTaken)?;
        let start = job.period.after;
        jobs.push(job);
        check_limits(&jobs).map_err(|mistake| mistake.at(entry))?;
        check_memory_fits(&jobs, start, plan).map_err(|mistake| mistake.at(entry))?;
    }
    Ok(jobs)
}

fn share_a_pid(one: &JobPlan, other: &JobPlan) -> bool {
    one.pids.start < other.pids.end && other.pids.start < one.pids.end
}

fn check_limits(jobs: &[JobPlan]) -> Result<(), Mistake> {
    let processes: usize = jobs.iter().map(|job| job.pids.len()).sum();
    let traffic: usize = jobs.iter().map(|job| job.traffic.len() + job.network.len()).sum();
    if processes > MOST_PROCESSES as usize || traffic > MOST_TRAFFIC {
        return Err(Mistake::JobsTooLarge {
            most_processes: MOST_PROCESSES,
            most_traffic: MOST_TRAFFIC,
        });
    }
    if jobs.iter().filter(|job| job.step.is_some()).count() > MOST_JOBS_WITH_STEPS {
        return Err(Mistake::TooManyJobsWithSteps { most: MOST_JOBS_WITH_STEPS });
    }
    Ok(())
}

/// Checks that every GPU can hold the jobs that are running at `moment`.
fn check_memory_fits(jobs: &[JobPlan], moment: Moment, plan: &Plan) -> Result<(), Mistake> {
    for gpu in plan.gpus() {
        let needed: Bytes = (jobs.iter())
            .filter(|job| job.gpus.contains(&gpu) && job.period.contains(moment))
            .map(|job| job.memory * job.pids.len() as u64)
            .sum();
        let usable = plan.usable_memory(gpu);
        if needed > usable {
            return Err(Mistake::JobsDoNotFit { gpu, needed, usable });
        }
    }
    Ok(())
}

fn job(keys: &JobKeys, next_pid: u32, plan: &Plan) -> Checked<JobPlan> {
    let gpus =
        distinct_indices(&keys.gpus, "GPU", plan.count)?.unwrap_or_else(|| plan.gpus().collect());
    let first_gpu = *gpus.first().ok_or_else(|| keys.gpus.refuse(Mistake::JobWithoutGpus))?;
    let pid = keys.pid.within("pid", 2..=HIGHEST_PID, next_pid)?;
    let count = keys.count.within("count", 1..=MOST_PROCESSES.min(HIGHEST_PID + 1 - pid), 1)?;
    let node = keys.node.within("node", 0..=plan.host.nodes - 1, plan.pcie.nodes[first_gpu].0)?;
    let entries = keys.traffic.value().unwrap_or_default();
    let traffic = entries
        .iter()
        .map(|entry| traffic(entry, &gpus, keys.node.value().map(NodeId), plan))
        .collect::<Checked<Vec<_>>>()?;
    let usual = JobPlan::idle(pid, gpus, NodeId(node));
    let usual_utilization = if traffic.is_empty() { 0 } else { UTILIZATION_WITH_TRAFFIC };
    Ok(JobPlan {
        pids: pid..pid + count,
        user: keys.user.value_or(usual.user),
        command: keys.command.value_or(usual.command),
        cgroup: keys.cgroup.value_or(usual.cgroup),
        kind: keys.kind.value_or(usual.kind),
        memory: keys.memory.parsed().unwrap_or(usual.memory),
        growth: keys.growth.parsed().unwrap_or(usual.growth),
        memory_cap: keys.memory_cap.parsed().unwrap_or(usual.memory_cap),
        utilization: keys.utilization.within("utilization", 0..=100, usual_utilization)?,
        step: step(keys)?,
        period: period(&keys.after, &keys.until)?,
        traffic,
        network: ports::traffic(&keys.network.value().unwrap_or_default(), plan)?,
        stays: keys.stays.value_or(usual.stays),
        listed: keys.listed.value_or(usual.listed),
        alive: keys.alive.value_or(usual.alive),
        ..usual
    })
}

/// The host's end is on `job_node` if the job names one, and otherwise on the GPU's own node.
fn traffic(
    entry: &Spanned<TrafficKeys>,
    job_gpus: &[usize],
    job_node: Option<NodeId>,
    plan: &Plan,
) -> Checked<JobTraffic> {
    let TrafficKeys { from: Parsed(from), to: Parsed(to), rate: Parsed(rate), burst, staged } =
        *entry.get_ref();
    let gpu = from.gpu().or(to.gpu()).ok_or_else(|| Mistake::TrafficWithoutGpu.at(entry))?;
    if let Some(gpu) = from.gpu().into_iter().chain(to.gpu()).find(|gpu| !job_gpus.contains(gpu)) {
        return Err(Mistake::TrafficOutsideJob { gpu }.at(entry));
    }
    let host = MemoryPlace::Host(job_node.unwrap_or(plan.pcie.nodes[gpu]));
    Ok(JobTraffic {
        from: from.gpu().map_or(host, MemoryPlace::Gpu),
        to: to.gpu().map_or(host, MemoryPlace::Gpu),
        rate,
        burst: burst.map(|Parsed(burst)| burst),
        staged,
    })
}
