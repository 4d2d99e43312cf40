//! GPU memory that has no owner, or that keeps growing.

use std::time::Duration;

use super::examination::{Examination, GpuEvidence, NoEvidence};
use super::finding::{Finding, FindingId, Severity};
use super::words::name;
use crate::model::{Gpu, Growth, Model, Outlook};
use crate::sample::{LEAST_ORPHANED, Process};
use crate::units::{Bytes, rough_duration};

const LEAST_READINGS_FOR_GROWTH: usize = 20;
/// Growth that needs longer than this to fill the GPU is only a note.
const FILLS_SOON: Duration = Duration::from_hours(6);

/// Findings name processes by PID alone, so that a report can be shared.
fn pids(pids: impl Iterator<Item = u32>) -> Option<String> {
    let pids: Vec<String> = pids.map(|pid| pid.to_string()).collect();
    (!pids.is_empty()).then(|| format!("PID {}", pids.join(", ")))
}

pub fn orphaned(exam: &mut Examination<'_>) {
    let model = exam.model;
    for GpuEvidence { gpu, .. } in
        exam.gather_where(|gpu| !gpu.info.mig, |gpu| owners_can_be_told(model, gpu))
    {
        let dead = dead_processes(model, gpu);
        let held_by_the_dead: Bytes = dead.iter().filter_map(|process| process.used.ok()).sum();
        let amount = gpu.watch.lasting_unattributed + held_by_the_dead;
        if amount < LEAST_ORPHANED {
            continue;
        }
        let may_be_file_cache =
            gpu.info.shares_memory_with_host() && held_by_the_dead < LEAST_ORPHANED;
        exam.report(if may_be_file_cache {
            file_cache(gpu, amount)
        } else {
            without_owner(gpu, amount, &dead)
        });
    }
}

fn owners_can_be_told(model: &Model, gpu: &Gpu) -> Result<(), NoEvidence> {
    gpu.frame.unattributed()?;
    let reason = if !model.machine.host.sees_all_processes {
        "this container cannot see other processes"
    } else if gpu.frame.listed_processes().iter().any(|process| process.used.is_err()) {
        "the driver does not give each process's memory"
    } else if model.interval.is_none() {
        "there is only one reading so far"
    } else {
        return Ok(());
    };
    Err(NoEvidence::Because(reason))
}

/// The processes that the driver has listed for a few readings now, and that procfs does not have.
fn dead_processes<'a>(model: &Model, gpu: &'a Gpu) -> Vec<&'a Process> {
    if !model.machine.host.sees_other_users {
        return Vec::new();
    }
    (gpu.frame.listed_processes().iter())
        .filter(|process| {
            process.identity.is_none() && !process.awaits_lookup && !model.is_own(process)
        })
        .filter(|process| gpu.track(process).is_some_and(|track| track.sizes().len() > 1))
        .collect()
}

fn file_cache(gpu: &Gpu, amount: Bytes) -> Finding {
    let summary = format!("{amount} on {} is probably the host's file cache.", name(gpu));
    Finding::new(FindingId::OrphanedMemory, Severity::Note, [gpu.id()], summary)
        .evidence("No process holds it, and on this machine the kernel can keep its own pages in GPU memory.")
        .next("If a job needs the room, `echo 1 | sudo tee /proc/sys/vm/drop_caches` frees it.")
        .suspected()
}

fn without_owner(gpu: &Gpu, amount: Bytes, dead: &[&Process]) -> Finding {
    let still_listed = pids(dead.iter().map(|process| process.pid))
        .map(|pids| format!(" The driver still lists {pids}, which has exited."))
        .unwrap_or_default();
    let (who_holds_it, next_step) = match pids(gpu.frame.holders.iter().map(|holder| holder.pid)) {
        Some(holders) => (
            format!("{holders} still holds the device open, unlisted"),
            format!("If {holders} is left over from a finished job, end it, and the memory comes back."),
        ),
        None => (
            "no process that this user can see holds the device open".to_owned(),
            "Find the holder with `sudo fuser -v /dev/nvidia*`. If there is none, the GPU needs a reset."
                .to_owned(),
        ),
    };
    let used = gpu.frame.memory.map(|memory| memory.used).unwrap_or_default();
    let summary = format!("{amount} on {} belongs to no living process.", name(gpu));
    Finding::new(FindingId::OrphanedMemory, Severity::Warning, [gpu.id()], summary)
        .evidence(format!(
            "{used} is in use, of which living processes hold {}; {who_holds_it}.{still_listed}",
            used - amount
        ))
        .next(next_step)
}

pub fn growth(exam: &mut Examination<'_>) {
    let model = exam.model;
    for GpuEvidence { gpu, evidence: processes } in
        exam.gather(|gpu| followed_processes(model, gpu))
    {
        for process in processes {
            if let Some(growth) = gpu.track(process).and_then(|track| track.growth) {
                exam.report(steady_growth(gpu, process, growth));
            }
        }
    }
}

/// Other programs' processes, once at least one of them has been followed for long enough.
fn followed_processes<'a>(model: &Model, gpu: &'a Gpu) -> Result<Vec<&'a Process>, NoEvidence> {
    let listed = gpu.frame.processes.as_ref().map_err(|why| *why)?;
    let others: Vec<&Process> = listed.iter().filter(|process| !model.is_own(process)).collect();
    let mut tracks = others.iter().filter_map(|process| gpu.track(process));
    if others.is_empty() || tracks.any(|track| track.sizes().len() >= LEAST_READINGS_FOR_GROWTH) {
        Ok(others)
    } else {
        Err(NoEvidence::Because("needs a watch of 20 s or more"))
    }
}

fn steady_growth(gpu: &Gpu, process: &Process, growth: Growth) -> Finding {
    let (severity, outlook) = match gpu.outlook(process) {
        Some(Outlook::FullAlready) => (Severity::Warning, ", which is now full".to_owned()),
        Some(Outlook::FullIn(time)) => (
            if time < FILLS_SOON { Severity::Warning } else { Severity::Note },
            format!(", and will fill it in about {}", rough_duration(time)),
        ),
        None => (Severity::Note, String::new()),
    };
    let summary = format!("PID {} grows steadily on {}{outlook}.", process.pid, name(gpu));
    Finding::new(FindingId::MemoryGrowth, severity, [gpu.id()], summary)
        .evidence(format!(
            "It has gained {} a minute for {}, and holds {}.",
            growth.rate.bytes_in(Duration::from_mins(1)),
            rough_duration(growth.over),
            process.used.unwrap_or_default()
        ))
        .next(
            "If it is not still loading a model or filling a cache, look for buffers that are kept \
             from step to step.",
        )
        .about(process.pid.into())
        .suspected()
}
