//! GPU memory that has no owner, that keeps growing, or that MIG has divided.

use std::time::Duration;

use super::{Case, Finding, Severity, known, names};
use crate::model::Gpu;
use crate::sample::{GpuId, MigSlice, Process};
use crate::units::{Bytes, rough_duration};

/// More than a driver that does not report its reserve takes for it.
const ORPHANED: Bytes = Bytes::gib(1);

/// Findings name processes by PID alone, so that a report can be shared.
fn pids(pids: impl Iterator<Item = u32>) -> Option<String> {
    let pids: Vec<String> = pids.map(|pid| pid.to_string()).collect();
    (!pids.is_empty()).then(|| format!("PID {}", pids.join(", ")))
}

pub fn orphaned(case: &mut Case<'_>) {
    let model = case.model;
    let evidence = |gpu: &Gpu| {
        known(gpu.frame.unattributed())?;
        if !model.machine.host.sees_all_processes {
            return Err("this container cannot see other processes".to_owned());
        }
        if gpu.frame.listed_processes().iter().any(|process| process.used.is_err()) {
            return Err("the driver does not give each process's memory".to_owned());
        }
        model.interval.ok_or_else(|| "there is only one reading so far".to_owned())
    };
    for (gpu, _) in case.each_of(|gpu| !gpu.info.mig, evidence) {
        // Listed by the driver for a few readings now, and not in procfs.
        let is_dead = |process: &&Process| {
            process.identity.is_none()
                && !model.is_own(process)
                && gpu.track(process).is_some_and(|track| track.sizes().len() > 1)
        };
        let dead = || {
            gpu.frame
                .listed_processes()
                .iter()
                .filter(is_dead)
                .filter(|_| model.machine.host.sees_other_users)
        };
        let amount =
            gpu.watch.lasting_unattributed + dead().filter_map(|process| process.used.ok()).sum();
        if amount < ORPHANED {
            continue;
        }
        let listed = pids(dead().map(|process| process.pid))
            .map(|pids| format!(" The driver still lists {pids}, which has exited."))
            .unwrap_or_default();
        let holders = pids(gpu.frame.holders.iter().map(|holder| holder.pid));
        let (held, next) = match holders {
            Some(holders) => (
                format!("{holders} still holds the device open, unlisted"),
                format!(
                    "If {holders} is left over from a finished job, end it, and the memory comes \
                     back."
                ),
            ),
            None => (
                "no process that this user can see holds the device open".to_owned(),
                "Find the holder with `sudo fuser -v /dev/nvidia*`. If there is none, the GPU \
                 needs a reset."
                    .to_owned(),
            ),
        };
        let used = gpu.frame.memory.map(|memory| memory.used).unwrap_or_default();
        case.report(
            Finding::new(
                "orphaned-memory",
                Severity::Warning,
                [gpu.id()],
                format!("{amount} on {} belongs to no living process.", names(&[gpu.id()])),
            )
            .evidence(format!(
                "{used} is in use, of which living processes hold {}; {held}.{listed}",
                used - amount
            ))
            .next(next),
        );
    }
}

pub fn growth(case: &mut Case<'_>) {
    const LEAST_READINGS: usize = 20;
    let model = case.model;
    let evidence = |gpu: &Gpu| {
        let processes = known(gpu.frame.processes.as_ref().map_err(|why| *why))?;
        let followed =
            |process| gpu.track(process).is_some_and(|track| track.sizes().len() >= LEAST_READINGS);
        if processes.iter().all(|process| model.is_own(process)) || processes.iter().any(followed) {
            Ok(())
        } else {
            Err("needs a watch of 20 s or more".to_owned())
        }
    };
    for (gpu, ()) in case.each(evidence) {
        for process in gpu.frame.listed_processes().iter().filter(|process| !model.is_own(process))
        {
            let Some(growth) = gpu.track(process).and_then(|track| track.growth) else { continue };
            let full_in = gpu.full_in(process);
            let severity = if full_in.is_some_and(|time| time < Duration::from_hours(6)) {
                Severity::Warning
            } else {
                Severity::Note
            };
            let outlook = full_in
                .map(|time| format!(", and will fill it in about {}", rough_duration(time)))
                .unwrap_or_default();
            let pace = growth.rate.bytes_in(Duration::from_mins(1));
            case.report(
                Finding::new(
                    "memory-growth",
                    severity,
                    [gpu.id()],
                    format!(
                        "PID {} grows steadily on {}{outlook}.",
                        process.pid,
                        names(&[gpu.id()])
                    ),
                )
                .evidence(format!(
                    "It has gained {pace} a minute for {}, and holds {}.",
                    rough_duration(growth.over),
                    process.used.unwrap_or_default()
                ))
                .next(
                    "If it is not still loading a model or filling a cache, look for buffers that \
                     are kept from step to step.",
                )
                .suspected(),
            );
        }
    }
}

pub fn mig(case: &mut Case<'_>) {
    let gpus = case.each_of(|gpu| gpu.info.mig, |gpu| Ok(&gpu.frame.mig_slices));
    let slice = |slice: &MigSlice| match slice.memory {
        Ok(memory) => format!("{} uses {} of {}", slice.name, memory.used, memory.total),
        Err(why) => format!("{} ({why})", slice.name),
    };
    let slices: Vec<String> =
        gpus.iter().flat_map(|(_, slices)| slices.iter().map(slice)).collect();
    let ids: Vec<GpuId> = gpus.iter().map(|(gpu, _)| gpu.id()).collect();
    if !ids.is_empty() {
        case.report(
            Finding::new(
                "mig",
                Severity::Note,
                ids.clone(),
                format!(
                    "MIG is on for {}, so memory is counted for each slice and peer copies are \
                     unavailable.",
                    names(&ids)
                ),
            )
            .evidence(if slices.is_empty() {
                "No slice is visible from here.".to_owned()
            } else {
                format!("{}.", slices.join("; "))
            })
            .next("Use whole GPUs for jobs that copy between GPUs."),
        );
    }
}
