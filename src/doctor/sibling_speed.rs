//! GPUs and pairs whose test copies are clearly slower than their siblings', in whatever range.

use super::examination::Examination;
use super::finding::{Finding, FindingId, Severity};
use super::results::involved;
use super::words::names;
use crate::bench::{Case, SiblingComparison, SiblingShortfall, Suspect};
use crate::sample::{GpuId, Route};

const CAUSES_ON_NVLINK: &[FindingId] =
    &[FindingId::NvlinkDown, FindingId::PeerCopyCrawls, FindingId::PeerCopySlow];
const CAUSES_ON_PCIE: &[FindingId] = &[
    FindingId::PcieLinkSlow,
    FindingId::PcieNarrowHop,
    FindingId::HostCopySlow,
    FindingId::PeerCopyCrawls,
    FindingId::AcsRedirect,
    FindingId::PeerCopySlow,
];

pub fn speed(exam: &mut Examination<'_>) {
    let machine = &exam.model.machine;
    if machine.gpus.len() < 2 {
        return;
    }
    if exam.test_results().next().is_none() {
        return exam.skip_for_want_of_a_test();
    }
    let results: Vec<_> = (exam.test_results())
        .filter(|result| {
            [Case::Alone, Case::Pair, Case::Skipped].iter().any(|case| case.describes(result))
        })
        .collect();
    let comparison = SiblingComparison::of(machine, &results);
    if comparison.results_compared == 0 {
        return exam.skip(None, "no two GPUs of one kind were measured undisturbed");
    }
    exam.mark_checked();
    for shortfall in comparison.worst_of_each() {
        let causes =
            if shortfall.route == Route::Nvlink { CAUSES_ON_NVLINK } else { CAUSES_ON_PCIE };
        let sentence = format!("In the test, {}.", shortfall.in_full());
        if !exam.add_evidence(&gpus_of(shortfall), causes, &sentence) {
            exam.report(below_siblings(shortfall));
        }
    }
}

fn gpus_of(shortfall: &SiblingShortfall<'_>) -> Vec<GpuId> {
    match shortfall.suspect {
        Suspect::Gpu(gpu) => vec![gpu],
        _ => involved(&shortfall.results),
    }
}

fn below_siblings(shortfall: &SiblingShortfall<'_>) -> Finding {
    let gpus = gpus_of(shortfall);
    let subject = match shortfall.suspect {
        Suspect::Gpu(_) => format!("{} is", names(&gpus)),
        Suspect::Pair(..) => format!("The pair of {} is", names(&gpus)),
        Suspect::MostPairs | Suspect::Host => "Most pairs are".to_owned(),
    };
    let summary =
        format!("{subject} {} in copies {}.", shortfall.against_siblings(), shortfall.way());
    let experiment =
        if matches!(shortfall.route, Route::Pcie | Route::C2c) { "quick" } else { "matrix" };
    Finding::new(FindingId::BelowSiblings, Severity::Warning, gpus, summary)
        .evidence(format!(
            "They reach {}, where the same copies on the same kind of GPU reach {}. No link state \
             explains it.",
            shortfall.rate, shortfall.usual
        ))
        .next(format!(
            "Confirm it with `gpulinktop bench {experiment}` on the idle node. If it stays, send \
             the vendor this report and the output of `nvidia-bug-report.sh`."
        ))
        .about(shortfall.route as u64)
}
