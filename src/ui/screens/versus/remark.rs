//! The sentence that says why the comparison has no figures, or why it is not one of NVLink,
//! and the faults that make its result untypical.

use super::compared_copy::ComparedCopy;
use crate::doctor::{Finding, Report};
use crate::model::topology::{self, Pair};
use crate::model::{Model, WireKind};
use crate::sample::{Machine, PeerAccess, Place, Route, Verdict};
use crate::ui::screens::link_findings;
use crate::ui::state::versus::{Comparison, Versus};
use crate::ui::theme::Role;
use crate::ui::words::{Phrase, phrase};

pub fn for_comparison(versus: &Versus, pair: &Pair, model: &Model) -> Option<String> {
    why_skipped(versus, model).or_else(|| {
        let why = why_not_nvlink(versus, pair, &model.machine)?;
        Some(why + offer(versus, &model.machine))
    })
}

/// The doctor's findings about the links that the two copies use.
pub fn faults_on_the_way<'a>(versus: &Versus, report: &'a Report) -> Vec<&'a Finding> {
    let ends = [versus.source(), versus.destination()];
    let on_the_way = link_findings::ongoing(report).filter(|finding| {
        let is_used = match link_findings::wire_of(finding) {
            Some(WireKind::Nvlink) => versus.comparison == Comparison::Route,
            wire => wire == Some(WireKind::HostLink),
        };
        is_used && finding.gpus.iter().any(|gpu| ends.contains(&Place::Gpu(*gpu)))
    });
    on_the_way.collect()
}

/// The words that stand under the factor when it is not the one that healthy hardware would give.
pub fn caveat(faults: &[&Finding], copies: &[ComparedCopy<'_>; 2]) -> Option<Phrase> {
    if !faults.is_empty() {
        return Some(phrase("Not typical: a link is faulty.", Role::Warning.bold()));
    }
    let slow = copies.iter().find(|copy| {
        copy.result.is_some_and(|result| result.judgement.verdict == Some(Verdict::Slow))
    })?;
    Some(phrase(format!("Not typical: {} is slow here.", slow.name), Role::Warning.bold()))
}

fn why_skipped(versus: &Versus, model: &Model) -> Option<String> {
    let conclusion = model.conclusion_of(versus.comparison.experiment())?;
    (conclusion.skipped && conclusion.at > versus.first_run?)
        .then(|| conclusion.sentence.to_string())
}

fn why_not_nvlink(versus: &Versus, pair: &Pair, machine: &Machine) -> Option<String> {
    if let Some(why) = topology::why_no_nvlink(machine) {
        return Some(format!("{why}."));
    }
    if versus.comparison != Comparison::Route || pair.route == Route::Nvlink {
        return None;
    }
    let refusal = match pair.access {
        Ok(PeerAccess::Allowed) | Err(_) => String::new(),
        Ok(refused) => format!(" Peer access is refused: {}.", refused.reason()),
    };
    let (from, to) = (versus.source(), versus.destination());
    Some(format!("No NVLink route joins {from} and {to}.{refusal}"))
}

/// Tells the user what can be compared instead, until something has been.
fn offer(versus: &Versus, machine: &Machine) -> &'static str {
    match versus.comparison {
        _ if versus.has_run() => "",
        Comparison::Route => {
            " Enter compares direct and staged PCIe; o offers pinned against pageable memory."
        }
        Comparison::Memory if Comparison::offered(machine).contains(&Comparison::Route) => {
            " Enter compares pinned and pageable memory; o offers direct against staged PCIe."
        }
        Comparison::Memory => " Enter compares pinned and pageable memory.",
    }
}
