//! An experiment's results as a section of a page.

use std::collections::{BTreeMap, BTreeSet};

use super::bench_columns::{self, SHARED_BY_PAIRS, full_table, has_unproved_route, measured_rate};
use super::page::{Page, or_blank};
use super::table::TextTable;
use super::{flow, topo_text};
use crate::bench::{Case, SiblingComparison};
use crate::model::Model;
use crate::sample::{
    Conclusion, Experiment, ExperimentName, Group, Judgement, Measurement, Place, Source, Verdict,
    grouped,
};
use crate::units::{counted, percent};

/// The names of the experiments in the model, in the order that they ran.
pub fn experiments(model: &Model) -> Vec<&ExperimentName> {
    let results = model.results.iter().map(|result| (&result.experiment, result.at));
    let conclusions = model.conclusions.iter().map(|end| (&end.experiment, end.at));
    let mut mentions: Vec<_> = results.chain(conclusions).collect();
    mentions.sort_by_key(|(_, at)| *at);
    let mut seen = BTreeSet::new();
    mentions.into_iter().map(|(name, _)| name).filter(|name| seen.insert(*name)).collect()
}

pub fn experiment(
    page: &mut Page,
    model: &Model,
    name: &ExperimentName,
    conclusion: Option<&Conclusion>,
) {
    if let Some(skipped) = conclusion.filter(|conclusion| conclusion.skipped) {
        page.gap();
        page.paragraph(&format!("{name}: skipped. {}", skipped.sentence));
        return;
    }
    let known = name.shown_as();
    match known {
        Some(experiment) => page.heading(3, &format!("{name}: {}", experiment.question())),
        None => page.heading(3, name.word()),
    }
    let results: Vec<&Measurement> = model.results_of(name.clone()).collect();
    if known == Some(Experiment::Matrix) {
        matrix(page, &results);
    } else {
        page.table(&full_table(&results));
    }
    legend(page, &results);
    remarks(page, &results);
    below_siblings(page, model, &results);
    closing(page, model, "", conclusion);
}

/// The conclusion alone, with whatever went wrong.
pub fn experiment_in_brief(page: &mut Page, model: &Model, name: &ExperimentName) {
    let conclusion = model.conclusion_of(name.clone());
    let skipped = if conclusion.is_some_and(|end| end.skipped) { " skipped." } else { "" };
    page.gap();
    closing(page, model, &format!("{name}:{skipped} "), conclusion);
    let mut results: Vec<&Measurement> = model.results_of(name.clone()).collect();
    below_siblings(page, model, &results);
    results.retain(|result| is_abnormal(result));
    remarks(page, &results);
}

/// The doctor's test has hundreds of results, so this gives only the grid of its plain copies.
pub fn active_test(page: &mut Page, model: &Model) {
    let results: Vec<&Measurement> = model.results_of(ExperimentName::Doctor).collect();
    let mut plain = results.clone();
    plain.retain(|result| Case::Alone.describes(result) || Case::Pair.describes(result));
    if !plain.is_empty() {
        page.paragraph(
            "In GB/s, with both directions at once between GPUs. ! marks a result that is not normal.",
        );
        page.table(&grid(&places_of(&plain), &plain));
    }
    remarks(page, &results);
    closing(page, model, "", model.conclusion_of(ExperimentName::Doctor));
}

fn closing(page: &mut Page, model: &Model, label: &str, conclusion: Option<&Conclusion>) {
    let sentence = conclusion.map_or("It was stopped before its end.", |end| &end.sentence);
    // The sentences in a recording are outside text, whoever seems to have written them.
    if model.machine.source == Source::Replay {
        page.paragraph(&format!("{label}{sentence}"));
    } else {
        page.own_paragraph(&format!("{label}{sentence}"));
    }
}

fn below_siblings(page: &mut Page, model: &Model, results: &[&Measurement]) {
    for shortfall in SiblingComparison::of(&model.machine, results).shortfalls {
        let label = format!("below its siblings, {}", bench_columns::case(shortfall.results[0]));
        page.item(label.trim_end_matches(", "), &shortfall.in_full());
    }
}

/// A row for each pair would fill pages, so only the abnormal results are listed in full.
fn matrix(page: &mut Page, results: &[&Measurement]) {
    grids(page, results);
    page.table(&alike_pairs(results));
    let abnormal: Vec<&Measurement> =
        results.iter().copied().filter(|result| is_abnormal(result)).collect();
    if !abnormal.is_empty() {
        page.gap();
        page.paragraph("! marks these:");
        page.table(&full_table(&abnormal));
    }
}

fn is_abnormal(result: &Measurement) -> bool {
    result.flow.failure.is_some()
        || result.judgement.verdict.is_some_and(|verdict| verdict != Verdict::Normal)
}

/// Draws a grid of rates for each case.
fn grids(page: &mut Page, results: &[&Measurement]) {
    let places = places_of(results);
    for Group { key: case, members } in
        grouped(results.iter().map(|result| (&result.case, *result)))
    {
        page.paragraph(&format!("{case}, GB/s"));
        page.table(&grid(&places, &members));
        page.gap();
    }
}

fn places_of(results: &[&Measurement]) -> Vec<Place> {
    let places: BTreeSet<Place> =
        results.iter().flat_map(|result| [result.from, result.to]).collect();
    Vec::from_iter(places)
}

fn grid(places: &[Place], results: &[&Measurement]) -> TextTable {
    let by_ends: BTreeMap<_, _> =
        results.iter().map(|result| ((result.from, result.to), result)).collect();
    topo_text::grid(places, |from, to| {
        by_ends.get(&(from, to)).map_or("-".to_owned(), |result| grid_cell(result))
    })
}

fn grid_cell(result: &Measurement) -> String {
    let mark = if is_abnormal(result) { "!" } else { "" };
    format!("{mark}{}", result.rate.map_or("failed".to_owned(), measured_rate))
}

/// Has a row for each set of pairs that differ only in their figures. The rows are sorted by their
/// text, so their order does not depend on which pair was measured first.
fn alike_pairs(results: &[&Measurement]) -> TextTable {
    let mut by_cells: BTreeMap<Vec<String>, Vec<&Measurement>> = BTreeMap::new();
    for result in results {
        by_cells.entry(bench_columns::cells(SHARED_BY_PAIRS, result)).or_default().push(result);
    }
    let shared_titles = SHARED_BY_PAIRS.iter().map(|column| column.title);
    let titles: Vec<&str> = shared_titles.chain([">flows", ">spread"]).collect();
    let rows = by_cells.into_iter().map(|(mut cells, alike)| {
        cells.extend([alike.len().to_string(), widest_spread(&alike)]);
        cells
    });
    TextTable::new(&titles, rows)
}

fn widest_spread(results: &[&Measurement]) -> String {
    let widest = results.iter().filter_map(|result| result.spread).reduce(f64::max);
    or_blank(widest.map(|spread| format!("<= {:.1}%", spread * 100.0)))
}

fn legend(page: &mut Page, results: &[&Measurement]) {
    if results.iter().any(|result| has_unproved_route(result)) {
        page.item("configured", "the route that was set up; the counters did not prove it");
    }
    if results.iter().filter_map(|result| result.judgement.expected).any(|range| range.from_link) {
        page.item("~", "worked out from the link's ceiling; no figure is published");
    }
    if results.iter().any(|result| result.is_only_tolerated()) {
        let tolerance = percent(Judgement::TOLERANCE);
        page.item("*", &format!("below its range, and normal only by the {tolerance} tolerance"));
    }
}

/// Lists each remark once, in alphabetical order, with the results that it concerns.
fn remarks(page: &mut Page, results: &[&Measurement]) {
    let mut by_remark: BTreeMap<String, Vec<&Measurement>> = BTreeMap::new();
    for result in results {
        for remark in remarks_on(result) {
            by_remark.entry(remark).or_default().push(result);
        }
    }
    for (remark, concerned) in by_remark {
        let label = match concerned[..] {
            [only] => format!("{} {}", bench_columns::case(only), only.flow.label()),
            _ => counted(concerned.len(), "result"),
        };
        page.item(label.trim(), &remark);
    }
}

/// The result's failure, the reason for its verdict and its note, where it has them.
fn remarks_on(result: &Measurement) -> impl Iterator<Item = String> {
    // Without the flow's label, the same failure of several flows makes one remark.
    let label = format!("{}: ", result.flow.label());
    let failure = result.flow.failure.as_ref().map(|failure| {
        format!("failed: {}", failure.message.strip_prefix(&label).unwrap_or(&failure.message))
    });
    let reason = result.judgement.reason.as_ref().and(flow::verdict(&result.judgement));
    let note = result.flow.note.as_ref().map(ToString::to_string);
    [failure, reason, note].into_iter().flatten()
}
