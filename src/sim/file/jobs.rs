//! Reads the `[[job]]` entries.

use toml::Spanned;

use super::schema::{JobKeys, TrafficKeys};
use super::values::{Checked, Refusal, Setting, indices, period};
use crate::sample::NodeId;
use crate::sim::plan::{Job, Place, Plan, Traffic};
use crate::units::Bytes;

const MOST_PROCESSES: u32 = 10_000;
const MOST_TRAFFIC: usize = 256;
/// Higher ones are kept for the background job and for this process.
const HIGHEST_PID: u32 = 899_999;

pub fn all(entries: &[Spanned<JobKeys>], plan: &Plan) -> Checked<Vec<Job>> {
    let mut jobs: Vec<Job> = Vec::new();
    let (mut processes, mut flows) = (0, 0);
    for entry in entries {
        let next_pid = jobs.iter().map(|job| job.pids.end).max().unwrap_or(20_001);
        let job = job(entry.get_ref(), next_pid, plan)?;
        let shared = |old: &Job| old.pids.start < job.pids.end && job.pids.start < old.pids.end;
        entry.get_ref().pid.require(!jobs.iter().any(shared), "another job has this PID")?;
        processes += job.pids.len();
        flows += job.traffic.len();
        if processes > MOST_PROCESSES as usize || flows > MOST_TRAFFIC {
            let message = format!(
                "the jobs can have at most {MOST_PROCESSES} processes and {MOST_TRAFFIC} traffic \
                 entries"
            );
            return Err(Refusal::at(entry, message));
        }
        let start = job.period.after;
        jobs.push(job);
        let held = |gpu| {
            let there =
                jobs.iter().filter(|job| job.gpus.contains(&gpu) && job.period.contains(start));
            there.map(|job| job.memory * job.pids.len() as u64).sum::<Bytes>()
        };
        if let Some(gpu) = plan.gpus().find(|gpu| held(*gpu) > plan.usable_memory(*gpu)) {
            let (held, has) = (held(gpu), plan.usable_memory(gpu));
            return Err(Refusal::at(
                entry,
                format!("the jobs need {held} on GPU {gpu}, which has {has}"),
            ));
        }
    }
    Ok(jobs)
}

fn job(keys: &JobKeys, next_pid: u32, plan: &Plan) -> Checked<Job> {
    let gpus = indices(&keys.gpus, "GPU", plan.count)?.unwrap_or_else(|| plan.gpus().collect());
    let first = *gpus.first().ok_or_else(|| keys.gpus.refuse("a job needs a GPU"))?;
    let pid = keys.pid.within("pid", 2..=HIGHEST_PID, next_pid)?;
    let count = keys.count.within("count", 1..=MOST_PROCESSES.min(HIGHEST_PID + 1 - pid), 1)?;
    let node = keys.node.within("node", 0..=plan.host.nodes - 1, plan.pcie.nodes[first].0)?;
    let entries = keys.traffic.value().unwrap_or_default();
    let traffic = entries
        .iter()
        .map(|entry| traffic(entry, &gpus, keys.node.value().map(NodeId), plan))
        .collect::<Checked<Vec<_>>>()?;
    let usual = Job::idle(pid, gpus, NodeId(node));
    let busy = if traffic.is_empty() { 0 } else { 85 };
    Ok(Job {
        pids: pid..pid + count,
        user: keys.user.value_or(usual.user),
        command: keys.command.value_or(usual.command),
        cgroup: keys.cgroup.value_or(usual.cgroup),
        kind: keys.kind.value_or(usual.kind),
        memory: keys.memory.spelt().unwrap_or(usual.memory),
        growth: keys.growth.spelt().unwrap_or(usual.growth),
        memory_cap: keys.memory_cap.spelt().unwrap_or(usual.memory_cap),
        utilization: keys.utilization.within("utilization", 0..=100, busy)?,
        period: period(&keys.after, &keys.until)?,
        traffic,
        stays: keys.stays.value_or(usual.stays),
        listed: keys.listed.value_or(usual.listed),
        alive: keys.alive.value_or(usual.alive),
        ..usual
    })
}

fn traffic(
    entry: &Spanned<TrafficKeys>,
    gpus: &[usize],
    node: Option<NodeId>,
    plan: &Plan,
) -> Checked<Traffic> {
    let keys = entry.get_ref();
    let (from, to) = (keys.from.0.0, keys.to.0.0);
    let gpu = from.or(to).ok_or_else(|| Refusal::at(entry, "one end must be a GPU"))?;
    if let Some(stranger) = from.into_iter().chain(to).find(|gpu| !gpus.contains(gpu)) {
        return Err(Refusal::at(entry, format!("GPU {stranger} is not one of the job's `gpus`")));
    }
    let host = Place::Host(node.unwrap_or(plan.pcie.nodes[gpu]));
    Ok(Traffic {
        from: from.map_or(host, Place::Gpu),
        to: to.map_or(host, Place::Gpu),
        rate: keys.rate.0,
        burst: keys.burst.map(|burst| (burst.0.0, burst.0.1)),
        staged: keys.staged,
    })
}
