//! Jobs and copies that get less from a healthy NVLink than it can give.

use super::examination::{Examination, NoEvidence};
use super::finding::{Finding, FindingId, Severity};
use super::results::involved;
use super::words::names;
use crate::bench::Case;
use crate::model::topology::why_no_nvlink;
use crate::model::{Gpu, Model, OthersTraffic};
use crate::sample::{Basis, GpuId, Measurement, Process, Route, Verdict};
use crate::units::{Bytes, Rate, whole};

/// A PCIe link is heavily used above this share of its ceiling.
const HEAVY_SHARE: f64 = 0.12;
/// NVLink is flat below this share of the traffic on PCIe.
const FLAT_SHARE: f64 = 0.02;

/// A GPU with NVLink, and what other programs send and receive on it.
struct WatchedGpu<'a> {
    gpu: &'a Gpu,
    traffic: OthersTraffic,
    host_ceiling: Rate,
}

impl<'a> WatchedGpu<'a> {
    fn of(gpu: &'a Gpu) -> Result<Self, NoEvidence> {
        let too_few = NoEvidence::Because("too few readings of both PCIe and NVLink");
        let traffic = gpu.watch.others_traffic().ok_or(too_few)?;
        Ok(Self { gpu, traffic, host_ceiling: gpu.host_ceiling()? })
    }

    fn nvlink_is_flat(&self) -> bool {
        self.traffic.nvlink.larger() < self.traffic.host.larger() * FLAT_SHARE
    }

    fn sends_heavily(&self) -> bool {
        self.traffic.host.tx > self.host_ceiling * HEAVY_SHARE
    }

    /// Whether what this GPU sends over PCIe seems to arrive at an NVLink peer in the same job.
    fn seems_to_feed(&self, receiver: &Self, model: &Model) -> bool {
        self.gpu.id() != receiver.gpu.id()
            && (0.5..2.0).contains(&(receiver.traffic.host.rx / self.traffic.host.tx))
            && !self.gpu.info.links_to(&receiver.gpu.info).is_empty()
            && share_a_job(model, self.gpu, receiver.gpu)
    }
}

/// Traffic that goes through the host between two GPUs that NVLink joins.
struct Detour {
    from: GpuId,
    to: GpuId,
    sent: Rate,
    received: Rate,
}

fn share_a_job(model: &Model, one: &Gpu, other: &Gpu) -> bool {
    let mut ours = one.frame.listed_processes().iter().filter(|process| !model.is_own(process));
    ours.any(|ours| {
        other.frame.listed_processes().iter().any(|theirs| may_be_one_job(ours, theirs))
    })
}

fn may_be_one_job(one: &Process, other: &Process) -> bool {
    match (&one.identity, &other.identity) {
        _ if one.pid == other.pid => true,
        (Some(one), Some(other)) => one.user == other.user && one.job == other.job,
        _ => true,
    }
}

pub fn unused(exam: &mut Examination<'_>) {
    let watched = exam.gather_where(|gpu| gpu.info.has_active_links(), WatchedGpu::of);
    let flat: Vec<WatchedGpu<'_>> = watched
        .into_iter()
        .map(|watched| watched.evidence)
        .filter(WatchedGpu::nvlink_is_flat)
        .collect();
    let mut detours = Vec::new();
    for sender in flat.iter().filter(|gpu| gpu.sends_heavily()) {
        for receiver in flat.iter().filter(|gpu| sender.seems_to_feed(gpu, exam.model)) {
            detours.push(Detour {
                from: sender.gpu.id(),
                to: receiver.gpu.id(),
                sent: sender.traffic.host.tx,
                received: receiver.traffic.host.rx,
            });
        }
    }
    let Some(Detour { from, to, sent, received }) = detours.first() else { return };
    let mut gpus = exam.model.machine.ids();
    gpus.retain(|gpu| detours.iter().any(|detour| [detour.from, detour.to].contains(gpu)));
    let link_is_fine = normal_rate_in_test(exam, *from, *to)
        .map(|rate| format!(" The link itself is fine: a test copy reached {rate} on it."))
        .unwrap_or_default();
    let summary = format!(
        "The job on {} may not have peer access on: it loads PCIe while NVLink idles.",
        names(&gpus)
    );
    exam.report(
        Finding::new(FindingId::NvlinkUnused, Severity::Warning, gpus, summary)
            .evidence(format!(
                "{from} sends {sent} over PCIe and {to} receives {received}, with NVLink flat on \
                 both.{link_is_fine}"
            ))
            .next(
                "Call cudaDeviceEnablePeerAccess for each pair; pool memory needs \
                 cudaMemPoolSetAccess too. With NCCL, unset NCCL_P2P_DISABLE. Offloading to the \
                 host looks the same.",
            )
            .suspected(),
    );
}

fn normal_rate_in_test(exam: &Examination<'_>, one: GpuId, other: GpuId) -> Option<Rate> {
    (exam.results_of(Case::Pair).into_iter())
        .filter(|result| result.flow.touches(one) && result.flow.touches(other))
        .find(|result| result.judgement.verdict == Some(Verdict::Normal))?
        .rate
}

pub fn small_copies(exam: &mut Examination<'_>) {
    if why_no_nvlink(&exam.model.machine).is_some() {
        return;
    }
    let (small, large) =
        (exam.gather_measured(Case::SmallOverNvlink), exam.gather_measured(Case::LargeOverNvlink));
    let finding = small
        .first()
        .zip(large.first())
        .and_then(|(small, large)| bound_by_fixed_cost(small, large));
    if let Some(finding) = finding {
        exam.report(finding);
    }
}

fn bound_by_fixed_cost(small: &Measurement, large: &Measurement) -> Option<Finding> {
    let (slow, fast) = small.rate.zip(large.rate)?;
    if slow / fast >= 0.9 || small.proof.route != Route::Nvlink {
        return None;
    }
    let enough = size_for_ninety_percent(small, large)?;
    let route = match (small.proof.basis, small.proof.seen) {
        (Basis::Counters, Some(seen)) => {
            format!("NVLink's counters saw {seen} during the small one")
        }
        _ => "counters could not confirm the route".to_owned(),
    };
    let summary = "A small peer copy goes over NVLink too, but its fixed cost keeps it well below the \
                   link's speed.";
    let finding = Finding::new(FindingId::SmallCopies, Severity::Note, involved(&[small]), summary)
        .evidence(format!(
            "{}: 4 MB copies reach {slow} and {} copies {fast}; {route}.",
            small.flow.label(),
            large.flow.size
        ))
        .next(format!(
            "Copy at least {enough} at a time to reach 90%. `gpulinktop bench sizes` draws the whole \
             curve."
        ));
    Some(finding)
}

/// A copy takes a fixed time plus its size over the top rate. It reaches 90% of that rate when its
/// bytes take nine times the fixed time.
fn size_for_ninety_percent(small: &Measurement, large: &Measurement) -> Option<Bytes> {
    let (short, long) = small.seconds_per_op.zip(large.seconds_per_op)?;
    let bytes_per_second = (large.flow.size - small.flow.size).as_f64() / (long - short);
    let fixed_seconds = short - small.flow.size.as_f64() / bytes_per_second;
    (fixed_seconds > 0.0 && long > short)
        .then(|| Bytes(whole(9.0 * fixed_seconds * bytes_per_second)).rounded_up_to(Bytes::mib(1)))
}
