//! The columns that a table of results can have. Those that no result fills are left out.

use super::flow;
use super::page::or_blank;
use super::table::TextTable;
use crate::sample::{Basis, Experiment, ExperimentName, Measurement, Route};
use crate::spec::LoadSpec;
use crate::units::{Rate, short_time};

pub struct ResultColumn {
    /// It starts with `>` for figures, as [`TextTable`] expects.
    pub title: &'static str,
    cell: fn(&Measurement) -> Option<String>,
}

const fn column(title: &'static str, cell: fn(&Measurement) -> Option<String>) -> ResultColumn {
    ResultColumn { title, cell }
}

const CASE: ResultColumn = column("case", |result| Some(case(result)));
const CEILING: ResultColumn = column(">ceiling", ceiling);
const EXPECTED: ResultColumn = column(">expected", expected);
const ROUTE: ResultColumn = column("route", route);
const BYTES: ResultColumn = column("bytes", bytes);
const VERDICT: ResultColumn = column("verdict", verdict);

const ALL: &[ResultColumn] = &[
    CASE,
    column("flow", |result| Some(result.flow.label())),
    column(">size", size),
    column(">GB/s", |result| result.rate.map(measured_rate)),
    column(">per op", time_per_op),
    column(">p99", |result| Some(short_time(result.flow.alloc?.p99))),
    column(">spread", |result| Some(format!("{:.1}%", result.spread? * 100.0))),
    column(">held", |result| Some(result.flow.alloc?.pool?.reserved.to_string())),
    column(">peak", |result| Some(result.flow.alloc?.pool?.reserved_peak.to_string())),
    column(">access", |result| Some(flow::access(result.flow.alloc?)?.to_string())),
    column(">setup", setup_time),
    column(">on node", host_node),
    CEILING,
    EXPECTED,
    ROUTE,
    BYTES,
    VERDICT,
];

/// The columns in which the results of many GPU pairs can be alike.
pub const SHARED_BY_PAIRS: &[ResultColumn] = &[CASE, CEILING, EXPECTED, ROUTE, BYTES, VERDICT];

pub fn cells(columns: &[ResultColumn], result: &Measurement) -> Vec<String> {
    columns.iter().map(|column| or_blank((column.cell)(result))).collect()
}

pub fn full_table(results: &[&Measurement]) -> TextTable {
    let titles: Vec<&str> = ALL.iter().map(|column| column.title).collect();
    TextTable::new(&titles, results.iter().map(|result| cells(ALL, result)))
}

/// The user's own loads have no case, and are told apart by their options.
pub fn case(result: &Measurement) -> String {
    if result.experiment == ExperimentName::OwnLoads
        && let Some(options) = result.options()
    {
        return options;
    }
    result.case.to_string()
}

/// Small rates get more decimals, so that a measured one does not round to zero.
pub fn measured_rate(rate: Rate) -> String {
    match rate.in_gb() {
        gb if gb < 0.095 => format!("{gb:.3}"),
        gb if gb < 0.995 => format!("{gb:.2}"),
        _ => rate.figure(),
    }
}

/// Whether it is a copy whose route is known only from how it was configured.
pub fn has_unproved_route(result: &Measurement) -> bool {
    // A copy that stays in one memory has no other way to go.
    let is_certain = result.proof.basis == Basis::Counters || result.proof.route == Route::Local;
    result.flow.spec.as_copy().is_some() && !is_certain
}

fn belongs_to(result: &Measurement, experiments: &[Experiment]) -> bool {
    result.experiment.shown_as().is_some_and(|experiment| experiments.contains(&experiment))
}

fn size(result: &Measurement) -> Option<String> {
    let size = match &result.flow.spec {
        LoadSpec::Alloc(alloc) => format!("{} x {}", alloc.count, result.flow.size),
        LoadSpec::Copy(_) => result.flow.size.to_string(),
    };
    let repeats_the_case = *size == *result.case;
    (result.flow.size.0 > 0 && !repeats_the_case).then_some(size)
}

fn time_per_op(result: &Measurement) -> Option<String> {
    let is_of_interest = result.rate.is_none() || belongs_to(result, &[Experiment::Sizes]);
    result.time_per_op().filter(|_| is_of_interest).map(short_time)
}

fn setup_time(result: &Measurement) -> Option<String> {
    let is_of_interest = belongs_to(result, &[Experiment::Memory]) && !result.flow.setup.is_zero();
    is_of_interest.then(|| short_time(result.flow.setup))
}

fn host_node(result: &Measurement) -> Option<String> {
    let is_of_interest =
        belongs_to(result, &[Experiment::Memory, Experiment::Managed, Experiment::Numa]);
    result.flow.node.filter(|_| is_of_interest).map(|node| node.to_string())
}

fn ceiling(result: &Measurement) -> Option<String> {
    result.rate.and(result.judgement.ceiling).map(Rate::figure)
}

fn expected(result: &Measurement) -> Option<String> {
    let range = result.judgement.expected?;
    let mark = if range.from_link { "~" } else { "" };
    let (low, high) = (range.low.figure(), range.high.figure());
    Some(format!("{mark}{}-{}", low.trim_end_matches(".0"), high.trim_end_matches(".0")))
}

fn route(result: &Measurement) -> Option<String> {
    let mark = if has_unproved_route(result) { ", configured" } else { "" };
    result.flow.spec.as_copy().map(|_| format!("{}{mark}", result.proof.route))
}

fn bytes(result: &Measurement) -> Option<String> {
    Some(if result.flow.verified? { "verified" } else { "WRONG" }.to_owned())
}

fn verdict(result: &Measurement) -> Option<String> {
    let failed = result.flow.failure.as_ref().map(|_| "failed".to_owned());
    let mark = if result.is_only_tolerated() { "*" } else { "" };
    result.judgement.verdict.map(|verdict| format!("{verdict}{mark}")).or(failed)
}
