//! Whether GPUs can reach each other directly, and how fast.

use super::copies::{normal_range, slow_among, slowest, typical};
use super::host_link::{NARROW_HOP, SLOW_LINK};
use super::nvlink::LINKS_DOWN;
use super::{Case, Finding, Severity, culprits, involved, known, names};
use crate::bench::probe;
use crate::model::Gpu;
use crate::sample::{Closeness, GpuId, Measurement, PeerAccess, Route};
use crate::units::{Rate, counted};

/// `CUDA_ERROR_TOO_MANY_PEERS`.
const TOO_MANY_PEERS: u32 = 711;

pub fn access(case: &mut Case<'_>) {
    if case.model.gpus.len() < 2 {
        return;
    }
    // There is an answer for every pair, so only the few that are not a yes are gathered.
    let not_allowed = |gpu: &Gpu| {
        let peers = gpu.info.peers.iter().filter(|peer| peer.access != Ok(PeerAccess::Allowed));
        peers.map(|peer| Ok((peer.gpu, known(peer.access)?))).collect::<Result<Vec<_>, String>>()
    };
    let gpus = case.each_of(|gpu| !gpu.info.mig, not_allowed);
    let is_mig = |id: GpuId| case.model.gpu(id).is_some_and(|gpu| gpu.info.mig);
    let refusals: Vec<(GpuId, PeerAccess)> = gpus
        .iter()
        .flat_map(|(gpu, peers)| {
            peers.iter().filter(|peer| !is_mig(peer.0)).map(|peer| (gpu.id(), peer.1))
        })
        .collect();
    refused(case, &refusals);
    failed_to_enable(case);
    slots(case);
}

fn refused(case: &mut Case<'_>, refusals: &[(GpuId, PeerAccess)]) {
    let Some((_, reason)) = refusals.first() else { return };
    let mut gpus: Vec<GpuId> = refusals.iter().map(|refusal| refusal.0).collect();
    gpus.dedup();
    let staged: Vec<&Measurement> = case
        .results(Some(probe::PAIR))
        .filter(|result| result.flow.route == Route::ViaHost)
        .collect();
    let (near, far) = near_and_far(case, &staged);
    let (measured, next) = match (typical(&near), typical(&far), far.first()) {
        (Some(near), Some(apart), Some(example)) if near < apart * 0.92 => (
            format!(
                " Neighbours under one switch get {}, less than the {} of far pairs, both ways \
                 summed, since they share an uplink.",
                near * 2.0,
                apart * 2.0
            ),
            format!(
                "For a two-GPU job, take GPUs on different switches, such as {}.",
                names(&involved(&[example]))
            ),
        ),
        _ => (
            typical(&staged)
                .map(|rate| format!(" Staged pairs get {}, both ways summed.", rate * 2.0))
                .unwrap_or_default(),
            "Prefer pairs that `gpulinktop topo` shows with peer access, if there are any; \
             GeForce cards allow it only over NVLink."
                .to_owned(),
        ),
    };
    case.report(
        Finding::new(
            "peer-access-refused",
            Severity::Note,
            gpus,
            format!(
                "The driver refuses peer access for {}, whose copies are staged through the host.",
                counted(refusals.len().div_ceil(2), "pair")
            ),
        )
        .evidence(format!("The driver's reason is that {}.{measured}", reason.reason()))
        .next(next),
    );
}

fn failed_to_enable(case: &mut Case<'_>) {
    let failed: Vec<&Measurement> = case
        .results(Some(probe::TINY))
        .filter(|result| result.flow.peer_error.is_some_and(|code| code != TOO_MANY_PEERS))
        .collect();
    let Some(code) = failed.first().and_then(|result| result.flow.peer_error) else { return };
    let gpus = culprits(&failed);
    let windows = involved(&failed)
        .into_iter()
        .filter_map(|gpu| case.model.gpu(gpu))
        .filter_map(|gpu| Some((gpu.frame.bar1.ok()?.total, gpu.frame.memory.ok()?.total)));
    let (cause, evidence, next) = match windows.min().filter(|(bar1, memory)| *bar1 * 2 < *memory) {
        Some((bar1, memory)) => (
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
    case.report(
        Finding::new(
            "peer-access-fails",
            Severity::Warning,
            gpus.clone(),
            format!("Enabling peer access fails for {}{cause}.", names(&gpus)),
        )
        .evidence(format!(
            "The driver allows it, but CUDA answers with error {code}, so copies are staged \
             through the host.{evidence}"
        ))
        .next(next)
        .suspected(),
    );
}

fn slots(case: &mut Case<'_>) {
    let many: Vec<&Measurement> = case.results(Some(probe::MANY_PEERS)).collect();
    let over: Vec<&Measurement> = case
        .results(None)
        .filter(|result| result.flow.peer_error == Some(TOO_MANY_PEERS))
        .collect();
    let Some(first) = over.first() else { return };
    let direct = case
        .results(Some(probe::PAIR))
        .filter(|result| result.flow.route != Route::ViaHost)
        .count();
    let granted = many.iter().filter(|result| result.flow.peer_error.is_none()).count();
    case.report(
        Finding::new(
            "peer-limit",
            Severity::Note,
            case.model.machine.ids(),
            "A GPU cannot have all the others as direct peers at once.",
        )
        .evidence(format!(
            "{} got {} and then error 711. Taken a pair at a time, {direct} directions were \
             measured direct.",
            first.from,
            counted(granted, "peer")
        ))
        .next(
            "Keep each job to nine GPUs or fewer, or stage the other copies. A GPU's eight slots \
             are shared by every program on it, and VMM is not known to lift the limit.",
        ),
    );
}

/// Pairs under one switch, and the others.
fn near_and_far<'a>(
    case: &Case<'_>,
    results: &[&'a Measurement],
) -> (Vec<&'a Measurement>, Vec<&'a Measurement>) {
    let closeness = |result: &Measurement| {
        case.model.machine.gpu(result.from.gpu()?)?.peer(result.to.gpu()?)?.closeness.ok()
    };
    results.iter().partition(|result| {
        closeness(result).is_some_and(|closeness| closeness <= Closeness::Switches)
    })
}

pub fn speed(case: &mut Case<'_>) {
    if case.model.gpus.len() < 2 {
        return;
    }
    let pairs = case.measured(probe::PAIR);
    let slow = slow_among(case, &pairs);
    let explained = |result: &Measurement| {
        let causes: &[&str] = if result.flow.route == Route::Nvlink {
            &[LINKS_DOWN]
        } else {
            &[SLOW_LINK, NARROW_HOP, LINKS_DOWN]
        };
        involved(&[result]).iter().any(|gpu| case.is_explained(*gpu, causes))
    };
    let direct: Vec<&Measurement> = pairs
        .iter()
        .copied()
        .filter(|result| {
            result.flow.route != Route::ViaHost && !result.proof.contended && !explained(result)
        })
        .collect();
    let staged = typical(&case.results(Some(probe::STAGED)).collect::<Vec<_>>());

    let crawling: Vec<&Measurement> = direct
        .iter()
        .copied()
        .filter(|result| result.rate < staged.map(|staged| staged * 0.6))
        .collect();
    let over_pcie: Vec<&Measurement> = direct
        .iter()
        .copied()
        .filter(|result| result.flow.route == Route::PciePeer && !crawling.contains(result))
        .collect();
    let (near, far) = near_and_far(case, &over_pcie);
    let apart = typical(&far);
    let redirected: Vec<&Measurement> =
        near.into_iter().filter(|result| result.rate < apart.map(|apart| apart * 0.7)).collect();
    let rest: Vec<&Measurement> = slow
        .into_iter()
        .filter(|result| {
            direct.contains(result) && !crawling.contains(result) && !redirected.contains(result)
        })
        .collect();

    report_crawling(case, &crawling, staged);
    report_redirected(case, &redirected, apart);
    report_slow(case, &rest, pairs.len());
}

fn report_crawling(case: &mut Case<'_>, crawling: &[&Measurement], staged: Option<Rate>) {
    if let (Some(rate), Some(staged)) = (typical(crawling), staged) {
        let (gpus, iommu) = (
            culprits(crawling),
            if case.model.machine.host.iommu { " The IOMMU is on." } else { "" },
        );
        case.report(
            Finding::new(
                "peer-copy-crawls",
                Severity::Warning,
                gpus.clone(),
                format!(
                    "Direct copies for {} are slower than staged ones, which points to the IOMMU \
                     or ACS.",
                    names(&gpus)
                ),
            )
            .evidence(format!(
                "Direct copies run at {rate}, and copies staged through the host at \
                 {staged}.{iommu}"
            ))
            .next(
                "Stage them meanwhile (NCCL_P2P_DISABLE=1, or peer=off here). As root, boot with \
                 iommu=pt, and look for SrcValid+ in `lspci -vvv | grep ACSCtl`.",
            )
            .suspected(),
        );
    }
}

fn report_redirected(case: &mut Case<'_>, redirected: &[&Measurement], apart: Option<Rate>) {
    if let (Some(rate), Some(apart)) = (typical(redirected), apart) {
        let gpus = involved(redirected);
        case.report(
            Finding::new(
                "acs-redirect",
                Severity::Warning,
                gpus.clone(),
                format!(
                    "Copies under one PCIe switch seem to detour through the CPU for {}, as ACS \
                     makes them do.",
                    names(&gpus)
                ),
            )
            .evidence(format!(
                "Pairs under one switch get {}, and farther pairs {}, both ways summed.",
                rate * 2.0,
                apart * 2.0
            ))
            .next(
                "Confirming it needs root: `sudo lspci -vvv | grep ACSCtl` shows ReqRedir+ on the \
                 switch's ports. On bare metal, turn ACS off in the firmware.",
            )
            .suspected(),
        );
    }
}

fn report_slow(case: &mut Case<'_>, slow: &[&Measurement], directions: usize) {
    if let Some((worst, rate)) = slowest(slow) {
        let gpus = culprits(slow);
        let expected = normal_range(worst);
        case.report(
            Finding::new(
                "peer-copy-slow",
                Severity::Warning,
                gpus.clone(),
                format!(
                    "Direct copies for {} are slow, and no link state explains it.",
                    names(&gpus)
                ),
            )
            .evidence(format!(
                "{} reaches {rate} {} where {expected} is normal; {} of {} are slow.",
                worst.flow.label(),
                worst.proof.route.phrase(),
                slow.len(),
                counted(directions, "direction")
            ))
            .next(
                "Run `gpulinktop bench matrix` while watching the link errors, and check \
                 `nvidia-smi -q -d PERFORMANCE` for throttling.",
            )
            .suspected(),
        );
    }
}
