//! Whether GPUs can reach each other directly.

use super::advice;
use super::examination::{Examination, NoEvidence};
use super::finding::{Finding, FindingId, Severity};
use super::results::{ByDistance, culprits, involved, typical_rate};
use super::words::names;
use crate::bench::Case;
use crate::model::{Gpu, Model};
use crate::sample::{GpuId, Measurement, PeerAccess, Route};
use crate::units::{Bytes, counted};

/// CUDA's `CUDA_ERROR_TOO_MANY_PEERS`.
const TOO_MANY_PEERS: u32 = 711;
/// Staged neighbours are said to do worse than far pairs below this share of their rate.
const CLEARLY_LOWER: f64 = 0.92;

/// The driver's refusal of direct access from one GPU to another.
struct PeerRefusal {
    from: GpuId,
    reason: PeerAccess,
}

pub fn access(exam: &mut Examination<'_>) {
    let model = exam.model;
    if model.gpus.len() < 2 {
        return;
    }
    let by_gpu = exam.gather_where(|gpu| !gpu.info.mig, |gpu| refusals_of(model, gpu));
    let refusals: Vec<PeerRefusal> = by_gpu.into_iter().flat_map(|found| found.evidence).collect();
    let findings = [refused(exam, &refusals), failed_to_enable(exam), too_many_peers(exam)];
    for finding in findings.into_iter().flatten() {
        exam.report(finding);
    }
}

/// A peer in MIG mode is always refused, which the finding about MIG already says.
fn refusals_of(model: &Model, gpu: &Gpu) -> Result<Vec<PeerRefusal>, NoEvidence> {
    let mut refusals = Vec::new();
    for peer in &gpu.info.peers {
        let reason = peer.access?;
        if reason != PeerAccess::Allowed && !model.gpu(peer.gpu).is_some_and(|peer| peer.info.mig) {
            refusals.push(PeerRefusal { from: gpu.id(), reason });
        }
    }
    Ok(refusals)
}

fn refused(exam: &Examination<'_>, refusals: &[PeerRefusal]) -> Option<Finding> {
    let reason = refusals.first()?.reason.reason();
    let mut gpus: Vec<GpuId> = refusals.iter().map(|refusal| refusal.from).collect();
    gpus.dedup();
    let mut staged = exam.results_of(Case::Pair);
    staged.retain(|result| result.flow.route == Route::ViaHost);
    let ByDistance { neighbours, far_pairs } = ByDistance::of(&exam.model.machine, &staged);
    let (measured, next_step) = match typical_rate(&neighbours).zip(typical_rate(&far_pairs)) {
        Some((near, far)) if near < far * CLEARLY_LOWER => (
            format!(
                " Neighbours under one switch get {}, less than the {} of far pairs, both ways \
                 summed, since they share an uplink.",
                near * 2.0,
                far * 2.0
            ),
            format!(
                "For a two-GPU job, take GPUs on different switches, such as {}.",
                names(&involved(&far_pairs[..1]))
            ),
        ),
        _ => (
            typical_rate(&staged)
                .map(|rate| format!(" Staged pairs get {}, both ways summed.", rate * 2.0))
                .unwrap_or_default(),
            "Prefer pairs that `gpulinktop topo` shows with peer access, if there are any; GeForce \
             cards allow it only over NVLink."
                .to_owned(),
        ),
    };
    let summary = format!(
        "The driver refuses peer access for {}, whose copies are staged through the host.",
        counted(refusals.len().div_ceil(2), "pair")
    );
    let finding = Finding::new(FindingId::PeerAccessRefused, Severity::Note, gpus, summary)
        .evidence(format!("The driver's reason is that {reason}.{measured}"))
        .next(next_step);
    Some(finding)
}

/// A window onto a GPU's memory that is too small for a peer to map it.
struct SmallBar {
    bar1: Bytes,
    memory: Bytes,
}

fn small_bar(gpu: &Gpu) -> Option<SmallBar> {
    let (bar1, memory) = (gpu.frame.bar1.ok()?.total, gpu.frame.memory.ok()?.total);
    (bar1 * 2 < memory).then_some(SmallBar { bar1, memory })
}

fn failed_to_enable(exam: &Examination<'_>) -> Option<Finding> {
    let mut failed: Vec<&Measurement> = exam.results_of(Case::Tiny);
    failed.retain(|result| result.flow.peer_error.is_some_and(|code| code != TOO_MANY_PEERS));
    let code = failed.first()?.flow.peer_error?;
    let smallest_bar = (involved(&failed).into_iter())
        .filter_map(|gpu| small_bar(exam.model.gpu(gpu)?))
        .min_by_key(|small| small.bar1);
    let (cause, evidence, next_step) = match smallest_bar {
        Some(SmallBar { bar1, memory }) => (
            ", probably because BAR1 is too small",
            format!(" BAR1 is {bar1} on a card with {memory}."),
            "Turn on Resizable BAR and Above 4G Decoding in the firmware.",
        ),
        None => (
            "",
            String::new(),
            "Read `dmesg` for the driver's reason, and check the IOMMU and ACS settings.",
        ),
    };
    let gpus = culprits(&failed);
    let summary = format!("Enabling peer access fails for {}{cause}.", names(&gpus));
    let finding = Finding::new(FindingId::PeerAccessFails, Severity::Warning, gpus, summary)
        .evidence(format!(
            "The driver allows it, but CUDA answers with error {code}, so copies are staged through \
             the host.{evidence}"
        ))
        .next(advice::on_the_host(&exam.model.machine.host, next_step))
        .suspected();
    Some(finding)
}

fn too_many_peers(exam: &Examination<'_>) -> Option<Finding> {
    let first =
        exam.test_results().find(|result| result.flow.peer_error == Some(TOO_MANY_PEERS))?;
    let pairs = exam.results_of(Case::Pair);
    let direct = pairs.iter().filter(|result| result.flow.route != Route::ViaHost).count();
    let at_once = exam.results_of(Case::ManyPeers);
    let granted = at_once.iter().filter(|result| result.flow.peer_error.is_none()).count();
    let summary = "A GPU cannot have all the others as direct peers at once.";
    let finding = Finding::new(
        FindingId::PeerLimit,
        Severity::Note,
        exam.model.machine.ids(),
        summary,
    )
    .evidence(format!(
        "{} got {} and then error 711. Taken a pair at a time, {direct} directions were measured \
             direct.",
        first.from,
        counted(granted, "peer")
    ))
    .next(
        "Keep each job to nine GPUs or fewer, or stage the other copies. A GPU's eight slots are \
             shared by every program on it, and VMM is not known to lift the limit.",
    );
    Some(finding)
}
