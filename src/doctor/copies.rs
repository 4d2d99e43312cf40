//! What the test copies say about lost bytes, hangs, and the way to the host.

use super::host_link::{NARROW_HOP, SLOW_LINK};
use super::{Case, Finding, Severity, culprits, grouped, involved, names};
use crate::bench::{median, probe};
use crate::sample::{Experiment, FailureKind, GpuId, Measurement, Place, Verdict};
use crate::units::{Rate, counted};

pub(super) const DATA_LOSS: &str = "data-loss";
/// A loss smaller than this is within what healthy machines show.
const PENALTY: f64 = 0.7;

pub(super) fn typical(results: &[&Measurement]) -> Option<Rate> {
    median(results.iter().filter_map(|result| Some(result.rate?.0))).map(Rate)
}

pub(super) fn slowest<'a>(results: &[&'a Measurement]) -> Option<(&'a Measurement, Rate)> {
    results
        .iter()
        .filter_map(|result| Some((*result, result.rate?)))
        .min_by(|a, b| a.1.0.total_cmp(&b.1.0))
}

pub(super) fn normal_range(result: &Measurement) -> String {
    let range = result.judgement.expected;
    range.map(|range| format!("{} to {}", range.low.figure(), range.high)).unwrap_or_default()
}

/// The slow results. Inconclusive ones go down as not checked, with the reason.
pub(super) fn slow_among<'a>(
    case: &mut Case<'_>,
    results: &[&'a Measurement],
) -> Vec<&'a Measurement> {
    for result in
        results.iter().filter(|result| result.judgement.verdict == Some(Verdict::Inconclusive))
    {
        let reason =
            format!("inconclusive, {}", result.judgement.reason.as_deref().unwrap_or_default());
        for gpu in involved(&[result]) {
            case.cannot(Some(gpu), &reason);
        }
    }
    results
        .iter()
        .copied()
        .filter(|result| result.judgement.verdict == Some(Verdict::Slow))
        .collect()
}

pub fn integrity(case: &mut Case<'_>) {
    // A user's own load that lost bytes is evidence too.
    let own: Vec<Measurement> = case
        .model
        .flows
        .iter()
        .filter(|flow| !flow.status.test && flow.status.verified == Some(false))
        .map(|flow| Measurement::of(case.model.now(), "", "", flow.status.clone()))
        .collect();
    let results: Vec<&Measurement> = case
        .model
        .results
        .iter()
        .map(AsRef::as_ref)
        .filter(|result| {
            &*result.experiment == Experiment::DOCTOR || result.flow.verified == Some(false)
        })
        .chain(&own)
        .collect();
    case.looked = results.iter().any(|result| result.flow.verified.is_some());
    if results.is_empty() {
        case.cannot_test();
    }
    for (kind, failed) in grouped(
        results.iter().filter_map(|result| Some((result.flow.failure.as_ref()?.kind, *result))),
    ) {
        let (gpus, first) = (culprits(&failed), failed[0]);
        let message = first.flow.failure.as_ref().map(ToString::to_string).unwrap_or_default();
        let between_gpus =
            failed.iter().all(|result| result.from != Place::Host && result.to != Place::Host);
        let iommu = if case.model.machine.host.iommu { " The IOMMU is on." } else { "" };
        let next = if between_gpus {
            "Turn peer copies off meanwhile (NCCL_P2P_DISABLE=1, or peer=off here). As root, \
             disable ACS on the bridges above the GPUs, or boot with iommu=pt."
        } else {
            "Drain the node, read `dmesg` for Xid and AER errors, and run `dcgmi diag -r 3`."
        };
        match kind {
            FailureKind::Corrupt => case.report(
                Finding::new(
                    DATA_LOSS,
                    Severity::Fault,
                    gpus.clone(),
                    format!(
                        "Data is lost: copies that involve {} report success but deliver the \
                         wrong bytes.",
                        names(&gpus)
                    ),
                )
                .evidence(format!(
                    "{} failed a read at the destination, first {}.{iommu}",
                    counted(failed.len(), "flow"),
                    first.flow.label()
                ))
                .next(format!("Trust no result that relied on such copies. {next}")),
            ),
            FailureKind::Hung => case.report(
                Finding::new(
                    "copy-hangs",
                    Severity::Fault,
                    gpus.clone(),
                    format!("A copy from {} to {} never finishes.", first.from, first.to),
                )
                .evidence(format!(
                    "A copy of {} was given up at its deadline, and nothing more was \
                     tested.{iommu}",
                    first.flow.size
                ))
                .next(format!("The GPUs may need a reboot now. {next}")),
            ),
            FailureKind::Busy => involved(&failed)
                .into_iter()
                .for_each(|gpu| case.cannot(Some(gpu), "busy, so not tested; add --allow-busy")),
            FailureKind::Refused | FailureKind::Peer => {
                for gpu in involved(&failed) {
                    case.cannot(Some(gpu), &message);
                }
            }
            _ if gpus
                .iter()
                .any(|gpu| case.is_explained(*gpu, &[super::health::FABRIC, "gpu-lost"])) =>
            {
                case.cannot(None, &message);
            }
            FailureKind::Driver | FailureKind::Failed => case.report(
                Finding::new(
                    "copy-fails",
                    Severity::Fault,
                    gpus.clone(),
                    format!("CUDA cannot copy on {}.", names(&gpus)),
                )
                .evidence(format!("{}: {message}.", first.flow.label()))
                .next("Act on the error above, and read `dmesg` for an Xid."),
            ),
        }
    }
}

pub fn cuda_order(case: &mut Case<'_>) {
    let order = &case.model.frame.loads.cuda_order;
    if order.is_empty() {
        return case.cannot_test();
    }
    case.looked = true;
    let moved: Vec<(u32, GpuId)> = (0..)
        .zip(order)
        .filter_map(|(ordinal, gpu)| Some((ordinal, (*gpu)?)))
        .filter(|(ordinal, gpu)| *ordinal != gpu.0)
        .collect();
    if let Some((ordinal, gpu)) = moved.first() {
        let mapping: Vec<String> =
            moved.iter().map(|(ordinal, gpu)| format!("{ordinal} is {gpu}")).collect();
        let mut gpus: Vec<GpuId> = moved.iter().map(|entry| entry.1).collect();
        gpus.sort();
        case.report(
            Finding::new(
                "cuda-order",
                Severity::Note,
                gpus,
                format!("CUDA's GPU {ordinal} is nvidia-smi's GPU {}.", gpu.0),
            )
            .evidence(format!(
                "In CUDA's numbering, {}. gpulinktop uses nvidia-smi's, so its loads land on the \
                 GPU that is named.",
                mapping.join(", ")
            ))
            .next(
                "Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or name GPUs by UUID in CUDA_VISIBLE_DEVICES.",
            ),
        );
    }
}

pub fn host_speed(case: &mut Case<'_>) {
    let (results, machine) = (case.measured(probe::ALONE), &case.model.machine);
    let unexplained = |case: &Case<'_>, result: &Measurement| {
        !involved(&[result]).iter().any(|gpu| case.is_explained(*gpu, &[SLOW_LINK, NARROW_HOP]))
    };
    let mut slow = slow_among(case, &results);
    // A VM's host is shared and hidden, so only a gross shortfall there is more than a note.
    let gross = |result: &Measurement| {
        result
            .rate
            .zip(result.judgement.expected)
            .is_some_and(|(rate, expected)| rate < expected.low * 0.6)
    };
    slow.retain(|result| {
        unexplained(case, result) && (!machine.host.virtual_machine || gross(result))
    });
    if let Some((worst, rate)) = slowest(&slow) {
        let (gpus, expected) = (involved(&slow), normal_range(worst));
        let others: Vec<&Measurement> = results
            .iter()
            .copied()
            .filter(|result| !gpus.iter().any(|gpu| result.flow.touches(*gpu)))
            .collect();
        let siblings = typical(&others)
            .map(|rate| format!(" The other GPUs reach {rate}."))
            .unwrap_or_default();
        let link = worst.link.map(|link| format!(", with the link at {link}")).unwrap_or_default();
        return case.report(
            Finding::new(
                "host-copy-slow",
                Severity::Warning,
                gpus.clone(),
                format!(
                    "Copies between the host and {} are slow, and the link does not explain it.",
                    names(&gpus)
                ),
            )
            .evidence(format!(
                "{} reaches {rate} where {expected} is normal{link}.{siblings}",
                worst.flow.label()
            ))
            .next(
                "Check that every memory channel is populated, that the IOMMU is in passthrough \
                 (iommu=pt), and that nothing else loads the host's memory.",
            )
            .suspected(),
        );
    }
    // Bare metal reaches 87% of the ceiling.
    let below_metal = |result: &&Measurement| {
        let short = result
            .rate
            .zip(result.judgement.ceiling)
            .is_some_and(|(rate, ceiling)| rate / ceiling < 0.76);
        short
            && machine.host.virtual_machine
            && result.link.is_some()
            && result.judgement.verdict != Some(Verdict::Inconclusive)
            && unexplained(case, result)
    };
    let virtual_ones: Vec<&Measurement> = results.iter().copied().filter(below_metal).collect();
    if let Some((worst, rate)) = slowest(&virtual_ones) {
        let link = worst.link.map(|link| link.to_string()).unwrap_or_default();
        case.report(
            Finding::new(
                "vm-host-speed",
                Severity::Note,
                involved(&virtual_ones),
                "Copies to and from the host are slower than on bare metal, as is usual in a VM.",
            )
            .evidence(format!(
                "{} reaches {rate} with the link at its full {link}; bare metal gives about {}.",
                worst.flow.label(),
                worst.judgement.ceiling.unwrap_or_default() * 0.87
            ))
            .next(
                "Nothing can be changed from inside: the host's memory, NUMA layout and other \
                 tenants are hidden.",
            )
            .suspected(),
        );
    }
}

/// The same copy, from the GPU's own node and with the machine to itself.
fn alone(case: &Case<'_>, like: &Measurement) -> Option<Rate> {
    case.results(Some(probe::ALONE))
        .find(|result| (result.from, result.to) == (like.from, like.to))?
        .rate
}

pub fn numa(case: &mut Case<'_>) {
    let machine = &case.model.machine;
    let sockets =
        || machine.host.nodes.iter().filter(|node| node.has_memory && !node.cpus.is_empty());
    if sockets().count() < 2 {
        return;
    }
    if let Some(refusal) =
        case.results(Some(probe::FAR_NODE)).find_map(|result| result.flow.failure.as_ref())
    {
        return case.cannot(None, &refusal.message);
    }
    let far = case.measured(probe::FAR_NODE);
    let penalised: Vec<&Measurement> = far
        .into_iter()
        .filter(|result| {
            !result.proof.contended
                && result
                    .rate
                    .zip(alone(case, result))
                    .is_some_and(|(far, near)| far / near < PENALTY)
        })
        .collect();
    let Some((worst, far)) = slowest(&penalised) else { return };
    let nodes = grouped(machine.gpus.iter().filter_map(|gpu| {
        Some((gpu.node.filter(|node| sockets().any(|socket| socket.id == *node))?, gpu.id))
    }));
    let lines: Vec<String> = nodes
        .iter()
        .map(|(node, gpus)| {
            format!("`numactl --cpunodebind={node} --membind={node}` for {}", names(gpus))
        })
        .collect();
    let (near, node) = (
        alone(case, worst).unwrap_or_default(),
        worst.flow.spec.as_copy().and_then(|copy| copy.numa).unwrap_or_default(),
    );
    case.report(
        Finding::new(
            "numa-penalty",
            Severity::Warning,
            nodes.iter().flat_map(|node| node.1.clone()).collect::<Vec<_>>(),
            format!(
                "Host memory on the far NUMA node costs {:.0}% of a copy's speed.",
                (1.0 - far / near) * 100.0
            ),
        )
        .evidence(format!("{} gets {near} from its own node and {far} from node {node}.", worst.to))
        .next(format!("Start each job on its GPU's node: {}.", lines.join("; "))),
    );
}

pub fn together(case: &mut Case<'_>) {
    let machine = &case.model.machine;
    if machine.gpus.len() < 2 {
        return;
    }
    let results = case.measured(probe::TOGETHER);
    let uplink = |result: &Measurement| Some(&machine.gpu(result.to.gpu()?)?.hops.first()?.port);
    let groups = grouped(results.iter().filter_map(|result| Some((uplink(result)?, *result))));
    let suffers = |result: &&Measurement| {
        result.rate.zip(alone(case, result)).is_some_and(|(shared, own)| shared / own < PENALTY)
    };
    let sharing: Vec<_> =
        groups.iter().filter(|(_, group)| group.len() > 1 && group.iter().all(suffers)).collect();
    let Some((port, group)) = sharing.first() else { return };
    let sets: Vec<String> = sharing.iter().map(|(_, group)| names(&involved(group))).collect();
    let apart: Vec<GpuId> = groups.iter().filter_map(|(_, group)| group[0].to.gpu()).collect();
    let next = if apart.len() > 1 {
        format!(
            "For jobs that copy much from the host, take one GPU from each uplink, such as {}.",
            names(&apart)
        )
    } else {
        "Stagger the copies, or keep the data on the GPUs.".to_owned()
    };
    let everyone: Vec<&Measurement> =
        sharing.iter().flat_map(|(_, group)| group.iter().copied()).collect();
    case.report(
        Finding::new(
            "shared-uplink",
            Severity::Note,
            involved(&everyone),
            format!("GPUs that share a PCIe uplink divide its speed: {}.", sets.join("; ")),
        )
        .evidence(format!(
            "Behind {port}, each gets {} alone and {} when {} copy together.",
            alone(case, group[0]).unwrap_or_default(),
            typical(group).unwrap_or_default(),
            group.len()
        ))
        .next(next),
    );
}
