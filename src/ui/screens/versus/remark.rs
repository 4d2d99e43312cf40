//! The sentence that says why the comparison has no figures, or why it is not one of NVLink.

use crate::model::Model;
use crate::model::topology::{self, Pair};
use crate::sample::{Machine, PeerAccess, Route};
use crate::ui::state::versus::{Comparison, Versus};

pub fn for_comparison(versus: &Versus, pair: &Pair, model: &Model) -> Option<String> {
    why_skipped(versus, model).or_else(|| {
        let why = why_not_nvlink(versus, pair, &model.machine)?;
        Some(why + offer(versus, &model.machine))
    })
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
