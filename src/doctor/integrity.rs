//! Copies that lose bytes, hang or fail, and the order in which CUDA numbers the GPUs.

use super::advice;
use super::examination::Examination;
use super::finding::{Finding, FindingId, Severity};
use super::results::{culprits, involved};
use super::words::{names, outside_text};
use crate::model::Model;
use crate::sample::{
    ExperimentName, FailureKind, GpuId, Group, HostInfo, Measurement, Place, grouped,
};
use crate::units::counted;

pub fn copies_arrive(exam: &mut Examination<'_>) {
    let model = exam.model;
    let own_loads = corrupt_loads(model);
    let results: Vec<&Measurement> = (model.results.iter().map(AsRef::as_ref))
        .filter(|result| {
            result.experiment == ExperimentName::Doctor || result.flow.verified == Some(false)
        })
        .chain(&own_loads)
        .collect();
    if results.iter().any(|result| result.flow.verified.is_some()) {
        exam.mark_checked();
    }
    if results.is_empty() {
        exam.skip_for_want_of_a_test();
    }
    let failures =
        results.iter().filter_map(|result| Some((result.flow.failure.as_ref()?.kind, *result)));
    for Group { key: kind, members: failed } in grouped(failures) {
        judge_failures(exam, kind, &failed);
    }
}

/// A load of the user's own that lost bytes is evidence too.
fn corrupt_loads(model: &Model) -> Vec<Measurement> {
    (model.flows.iter())
        .filter(|flow| !flow.status.test && flow.status.verified == Some(false))
        .map(|flow| Measurement::of(model.now(), ExperimentName::OwnLoads, "", flow.status.clone()))
        .collect()
}

fn judge_failures(exam: &mut Examination<'_>, kind: FailureKind, failed: &[&Measurement]) {
    let host = &exam.model.machine.host;
    let message = failed[0].flow.failure.as_ref().map(ToString::to_string).unwrap_or_default();
    let known_causes = [FindingId::FabricNotReady, FindingId::GpuLost, FindingId::ComputeMode];
    match kind {
        FailureKind::Corrupt => exam.report(data_loss(host, failed)),
        FailureKind::Hung => exam.report(copy_hangs(host, failed)),
        FailureKind::Busy => skip_each(exam, failed, "busy, so not tested; add --allow-busy"),
        FailureKind::Refused | FailureKind::Peer => skip_each(exam, failed, &message),
        _ if culprits(failed).iter().any(|gpu| exam.is_explained(*gpu, &known_causes)) => {
            exam.skip(None, &message);
        }
        FailureKind::Driver | FailureKind::Failed => {
            let gpus = culprits(failed);
            let summary = format!("CUDA cannot copy on {}.", names(&gpus));
            exam.report(
                Finding::new(FindingId::CopyFails, Severity::Fault, gpus, summary)
                    .evidence(format!("{}: {}.", failed[0].flow.label(), outside_text(&message)))
                    .next("Act on the error above, and read `dmesg` for an Xid."),
            );
        }
    }
}

fn skip_each(exam: &mut Examination<'_>, results: &[&Measurement], reason: &str) {
    for gpu in involved(results) {
        exam.skip(Some(gpu), reason);
    }
}

fn remedy(host: &HostInfo, failed: &[&Measurement]) -> String {
    if failed.iter().any(|result| result.from == Place::Host || result.to == Place::Host) {
        return "Drain the node, read `dmesg` for Xid and AER errors, and run `dcgmi diag -r 3`."
            .to_owned();
    }
    let lasting = "As root, disable ACS on the bridges above the GPUs, or boot with iommu=pt.";
    format!(
        "Turn peer copies off meanwhile (NCCL_P2P_DISABLE=1, or peer=off here). {}",
        advice::on_the_host(host, lasting)
    )
}

fn data_loss(host: &HostInfo, failed: &[&Measurement]) -> Finding {
    let gpus = culprits(failed);
    let summary = format!(
        "Data is lost: copies that involve {} report success but deliver the wrong bytes.",
        names(&gpus)
    );
    let finding = Finding::new(FindingId::DataLoss, Severity::Fault, gpus, summary)
        .evidence(format!(
            "{} failed a read at the destination, first {}.{}",
            counted(failed.len(), "flow"),
            failed[0].flow.label(),
            advice::iommu_remark(host)
        ))
        .next(format!("Trust no result that relied on such copies. {}", remedy(host, failed)));
    // A test's results stay in the model, and narrow the blame as they come. A load's do not stay.
    if failed.iter().any(|result| result.flow.test) { finding } else { finding.remembered() }
}

fn copy_hangs(host: &HostInfo, failed: &[&Measurement]) -> Finding {
    let first = failed[0];
    let summary = format!("A copy from {} to {} never finishes.", first.from, first.to);
    Finding::new(FindingId::CopyHangs, Severity::Fault, culprits(failed), summary)
        .evidence(format!(
            "A copy of {} was given up at its deadline, and nothing more was tested.{}",
            first.flow.size,
            advice::iommu_remark(host)
        ))
        .next(format!("The GPUs may need a reboot now. {}", remedy(host, failed)))
}

/// A GPU that has another number in CUDA than in nvidia-smi.
struct Renumbered {
    cuda_index: u32,
    gpu: GpuId,
}

pub fn cuda_order(exam: &mut Examination<'_>) {
    let order = &exam.model.frame.loads.cuda_order;
    if order.is_empty() {
        return exam.skip_for_want_of_a_test();
    }
    exam.mark_checked();
    let renumbered: Vec<Renumbered> = (0..)
        .zip(order)
        .filter_map(|(cuda_index, gpu)| Some(Renumbered { cuda_index, gpu: (*gpu)? }))
        .filter(|entry| GpuId(entry.cuda_index) != entry.gpu)
        .collect();
    let Some(first) = renumbered.first() else { return };
    let mapping: Vec<String> =
        renumbered.iter().map(|entry| format!("{} is {}", entry.cuda_index, entry.gpu)).collect();
    let mut gpus: Vec<GpuId> = renumbered.iter().map(|entry| entry.gpu).collect();
    gpus.sort();
    let summary =
        format!("CUDA's GPU {} is nvidia-smi's {}.", first.cuda_index, names(&[first.gpu]));
    exam.report(
        Finding::new(FindingId::CudaOrder, Severity::Note, gpus, summary)
            .evidence(format!(
                "In CUDA's numbering, {}. gpulinktop uses nvidia-smi's, so its loads land on the GPU \
                 that is named.",
                mapping.join(", ")
            ))
            .next("Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or name GPUs by UUID in CUDA_VISIBLE_DEVICES."),
    );
}
