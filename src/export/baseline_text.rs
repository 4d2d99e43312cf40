//! How a run compares with its baseline, for people: the drops by GPU, and the rest only counted.

use std::time::Duration;

use super::bench_columns;
use super::heading::stamp;
use super::page::{Page, or_blank};
use super::table::TextTable;
use crate::bench::baseline::{BaselineComparison, BaselineOrigin, Change};
use crate::bench::{Suspect, by_suspect};
use crate::sample::{Group, Measurement, grouped};
use crate::units::{Rate, counted, short_time};

/// A slow GPU lowers every pair that it is in, and a few of those are enough to show it.
const MOST_ROWS_PER_SUSPECT: usize = 6;

pub fn comparison(page: &mut Page, comparison: &BaselineComparison) {
    let (dropped, compared) = (comparison.drops().count(), comparison.changes.len());
    page.heading(3, &format!("Against the baseline{}", origin(&comparison.origin)));
    page.paragraph(&match (dropped, compared) {
        (_, 0) => "No result could be compared.".to_owned(),
        (0, _) => {
            format!("None of {} dropped by more than the noise.", counted(compared, "result"))
        }
        _ => {
            format!("{dropped} of {} DROPPED by more than the noise.", counted(compared, "result"))
        }
    });
    if let Some(sentence) = unmatched(comparison) {
        page.paragraph(&sentence);
    }
    let drops: Vec<&Measurement> = comparison.drops().map(|drop| drop.result.as_ref()).collect();
    let all: Vec<&Measurement> = comparison.changes.iter().map(|one| one.result.as_ref()).collect();
    for Group { key: suspect, members } in by_suspect(&drops, &all) {
        let changes = members.into_iter().filter_map(|result| comparison.change_of(result));
        drops_of(page, suspect, changes.collect());
    }
    if let Some(sentence) = range_of_the_rest(comparison) {
        page.gap();
        page.paragraph(&sentence);
    }
}

fn origin(origin: &BaselineOrigin) -> String {
    let made = stamp(origin.host.name.as_deref(), origin.time, origin.version.as_deref());
    match origin.interrupted {
        _ if made.is_empty() => String::new(),
        Some(true) => format!(" ({made}, interrupted)"),
        _ => format!(" ({made})"),
    }
}

/// Counts the results that were not compared, by experiment.
fn unmatched(comparison: &BaselineComparison) -> Option<String> {
    let by_experiment = grouped(comparison.unmatched.iter().map(|one| (&one.experiment, one)));
    let counts: Vec<String> =
        by_experiment.iter().map(|run| format!("{} of {}", run.members.len(), run.key)).collect();
    let total = counted(comparison.unmatched.len(), "result");
    (!counts.is_empty())
        .then(|| format!("{total} matched nothing in the baseline: {}.", counts.join(", ")))
}

fn drops_of(page: &mut Page, suspect: Suspect, mut drops: Vec<&Change>) {
    drops.sort_by(|one, other| one.ratio.total_cmp(&other.ratio));
    page.heading(4, &format!("{suspect}: {}", counted(drops.len(), "drop")));
    let (listed, smaller) = drops.split_at(drops.len().min(MOST_ROWS_PER_SUSPECT));
    let titles = ["experiment", "case", "flow", ">baseline", ">now", ">change"];
    page.table(&TextTable::new(&titles, listed.iter().copied().map(change_row)));
    if let Some(range) = range_of(smaller.iter().copied()) {
        page.paragraph(&format!("and {} more, by {range}", smaller.len()));
    }
}

fn range_of_the_rest(comparison: &BaselineComparison) -> Option<String> {
    let rest = comparison.changes.iter().filter(|change| !change.dropped);
    let (count, range) = (rest.clone().count(), range_of(rest)?);
    Some(format!("{} held or gained, changing by {range}.", counted(count, "result")))
}

fn range_of<'a>(changes: impl Iterator<Item = &'a Change> + Clone) -> Option<String> {
    let ratios = changes.map(|change| change.ratio);
    let lowest = as_change(ratios.clone().reduce(f64::min)?);
    let highest = as_change(ratios.reduce(f64::max)?);
    Some(if lowest == highest { lowest } else { format!("{lowest} to {highest}") })
}

fn change_row(change: &Change) -> Vec<String> {
    let result = &change.result;
    let (before, now) = if let Some(rate) = result.rate {
        (Rate(change.baseline).to_string(), rate.to_string())
    } else {
        let before = Duration::try_from_secs_f64(change.baseline).ok();
        (or_blank(before.map(short_time)), or_blank(result.time_per_op().map(short_time)))
    };
    vec![
        result.experiment.to_string(),
        bench_columns::case(result),
        result.flow.label(),
        before,
        now,
        as_change(change.ratio),
    ]
}

/// Gives `-20.0%` for a ratio of 0.8.
fn as_change(ratio: f64) -> String {
    // Adding zero turns a rounded -0.0 into 0.0.
    format!("{:+.1}%", ((ratio - 1.0) * 1000.0).round() / 10.0 + 0.0)
}
