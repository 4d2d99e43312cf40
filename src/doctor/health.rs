//! Whether each GPU is there and fit for work at all.

use super::{Case, Finding, Severity, grouped, known, names};
use crate::model::Gpu;
use crate::sample::{Fabric, GpuId, GpuInfo, GpuStatus};
use crate::units::{counted, rough_duration};

pub(super) const FABRIC: &str = "fabric-not-ready";
/// `CUDA_ERROR_SYSTEM_NOT_READY`.
const FABRIC_NOT_READY: u32 = 802;

pub fn answering(case: &mut Case<'_>) {
    let model = case.model;
    case.looked = true;
    let with = |status| model.gpus.iter().filter(move |gpu| gpu.frame.status == status);
    for gpu in with(GpuStatus::Lost) {
        let place = gpu.info.bus_id.as_ref().map(|bus| format!(" for {bus}")).unwrap_or_default();
        let xid = gpu
            .frame
            .xids
            .iter()
            .flatten()
            .last()
            .map(|xid| format!(", after Xid {}", xid.code))
            .unwrap_or_default();
        case.report(
            Finding::new(
                "gpu-lost",
                Severity::Fault,
                [gpu.id()],
                format!("{} has fallen off the bus.", names(&[gpu.id()])),
            )
            .evidence(format!("NVML answers with error 15 (GPU is lost){place}{xid}."))
            .next(
                "Read `dmesg` for Xid 79, drain the node and power-cycle it. If it recurs, check \
                 the GPU's power cables, riser and cooling.",
            ),
        );
    }
    let stale: Vec<GpuId> = with(GpuStatus::Stale).map(Gpu::id).collect();
    if let Some(last) = with(GpuStatus::Stale).map(|gpu| gpu.frame.at).max() {
        let shared = if stale.len() > 1 {
            " Driver calls share a lock, so one stuck GPU can hold up the rest."
        } else {
            ""
        };
        case.report(
            Finding::new(
                "gpu-not-answering",
                Severity::Fault,
                stale.clone(),
                format!("The driver does not answer for {}.", names(&stale)),
            )
            .evidence(format!(
                "No answer for {}, where a call takes about a millisecond.{shared}",
                rough_duration(model.now().since(last))
            ))
            .next(
                "Read `dmesg` for Xid 119 or 120. If nvidia-smi hangs too, the node needs a \
                 reboot.",
            ),
        );
    }
}

/// From NVIDIA's list of Xids. Those of applications say nothing about the hardware.
fn xid_meaning(code: u64) -> (Severity, &'static str) {
    match code {
        13 | 31 | 43 | 45 => (Severity::Note, "an application's fault, such as a bad address"),
        48 | 95 => (Severity::Fault, "an uncorrectable memory error"),
        63 | 92 | 94 => (Severity::Warning, "a memory error that was contained"),
        64 => (Severity::Fault, "a failure to retire bad memory"),
        74 | 144..=150 => (Severity::Fault, "an NVLink error"),
        79 => (Severity::Fault, "the GPU falling off the bus"),
        62 | 119 | 120 => (Severity::Fault, "a halt of the GPU's firmware"),
        _ => (Severity::Warning, "an error that NVIDIA's Xid catalogue describes"),
    }
}

pub fn xids(case: &mut Case<'_>) {
    let seen = case.each(|gpu| known(gpu.frame.xids.as_ref().map_err(|why| *why)));
    for (code, gpus) in
        grouped(seen.iter().flat_map(|(gpu, xids)| xids.iter().map(|xid| (xid.code, gpu.id()))))
    {
        let ((severity, meaning), count, mut gpus) = (xid_meaning(code), gpus.len(), gpus);
        gpus.dedup();
        let next = if severity == Severity::Note {
            "Find the process in `dmesg`, and debug it with compute-sanitizer."
        } else {
            "Read `dmesg` for the details, and run `nvidia-bug-report.sh` before any reset."
        };
        case.report(
            Finding::new(
                "xid",
                severity,
                gpus.clone(),
                format!("{} reported Xid {code}, which is {meaning}.", names(&gpus)),
            )
            .evidence(format!("Seen {} while watching.", counted(count, "time")))
            .next(next),
        );
    }
}

pub fn fabric(case: &mut Case<'_>) {
    let refused = case.results(None).any(|result| {
        result
            .flow
            .failure
            .as_ref()
            .is_some_and(|failure| failure.cuda_code == Some(FABRIC_NOT_READY))
    });
    // A Grace superchip on its own has links, but no fabric and so no manager for one.
    let may_have_fabric = |gpu: &Gpu| {
        let switched = gpu.info.active_links().any(GpuInfo::is_switched);
        switched
            || (gpu.frame.fabric.is_ok()
                && gpu.info.c2c.is_none()
                && !gpu.info.all_links().is_empty())
    };
    let states = case.each_of(may_have_fabric, |gpu| known(gpu.frame.fabric));
    let waiting: Vec<_> = states.iter().filter(|(_, state)| *state != Fabric::Ready).collect();
    let state = match waiting.first().map(|(_, state)| state) {
        Some(Fabric::Failed(status)) => {
            format!("The fabric's state is \"completed\", but with failure status {status}")
        }
        Some(Fabric::InProgress) => "The fabric's state stays \"in progress\"".to_owned(),
        Some(_) => "The fabric's state is \"not started\"".to_owned(),
        None if refused => "The driver reports no fault in the fabric".to_owned(),
        None => return,
    };
    let gpus = if waiting.is_empty() {
        case.model.machine.ids()
    } else {
        waiting.iter().map(|(gpu, _)| gpu.id()).collect()
    };
    let cuda = if refused { "CUDA fails with error 802" } else { "CUDA will fail with error 802" };
    case.report(
        Finding::new(
            FABRIC,
            Severity::Fault,
            gpus.clone(),
            format!("The fabric manager has not brought up NVLink for {}.", names(&gpus)),
        )
        .evidence(format!("{state}; {cuda}, though telemetry looks normal."))
        .next(
            "Check `systemctl status nvidia-fabricmanager` and /var/log/fabricmanager.log. Its \
             version must match the driver's exactly.",
        ),
    );
}
