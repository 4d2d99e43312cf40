//! `scope` as text: a row of figures for each GPU, and then what each job waits for.

use super::format::Format;
use super::heading::Heading;
use super::page::{Page, shown};
use super::table::TextTable;
use crate::model::job::{Bound, DirectionUse, JobAnalysis, LikelyCause, Trace};
use crate::model::{Gpu, Model};
use crate::sample::{Group, Missing, Process, Reading, TrafficSource, grouped};
use crate::units::{Rate, percent, ranges, short_time};

const TITLES: [&str; 11] = [
    ">gpu", ">sample", ">step", ">kernels", ">in", ">GB/s", ">out", ">GB/s", ">NVLink", ">VRAM",
    "bound",
];
const LEGEND: &str = "The link is active for the shares of time under `in` and `out`, at the rates \
                      beside them. NVLink and VRAM are shares of their ceilings.";

#[derive(Clone, Copy)]
struct AnalysedGpu<'a> {
    gpu: &'a Gpu,
    analysis: JobAnalysis,
}

pub fn page(heading: &Heading, model: &Model) -> Page {
    let mut page = Page::new(Format::Table);
    heading.introduce(&mut page);
    page.gap();
    page.table(&TextTable::new(&TITLES, model.gpus.iter().map(row)));
    let judged = model.gpus.iter().filter_map(analysed_gpu);
    page.gap();
    page.paragraph(&legend(judged.clone()));
    for Group { members, .. } in grouped(judged.map(|one| (one.analysis.kind(), one))) {
        explain(&mut page, &members);
    }
    page
}

fn analysed_gpu(gpu: &Gpu) -> Option<AnalysedGpu<'_>> {
    Some(AnalysedGpu { gpu, analysis: gpu.job.best_analysis()? })
}

fn row(gpu: &Gpu) -> Vec<String> {
    let mut row = vec![gpu.id().0.to_string()];
    let Some(analysis) = gpu.job.best_analysis() else {
        row.push(shown::<&str>(Err(gpu.frame.status.missing().unwrap_or(Missing::Gap))));
        return row;
    };
    let (trace, activity) = (gpu.job.trace(), analysis.activity());
    row.push(trace.map_or_else(none, resolution));
    row.push(trace.and_then(Trace::steps).map_or_else(none, |steps| short_time(steps.period)));
    row.push(match (activity.kernel_share(), activity.utilization) {
        (Err(_), Ok(utilization)) => format!("<{}", percent(utilization)),
        (share, _) => shown(share.map(percent)),
    });
    let link = analysis.link_use().ok_or(Missing::Gap);
    row.extend(direction(link.map(|link| link.directions.rx)));
    row.extend(direction(link.map(|link| link.directions.tx)));
    row.extend([activity.nvlink_share, activity.vram_share].map(|share| shown(share.map(percent))));
    row.push(analysis.bound().to_string());
    row
}

fn none() -> String {
    "-".to_owned()
}

fn resolution(trace: &Trace) -> String {
    match trace.resolution() {
        Some(time) => short_time(time),
        None => shown::<&str>(Err(trace.source().err().unwrap_or(Missing::Gap))),
    }
}

fn direction(direction: Reading<DirectionUse>) -> [String; 2] {
    let rate = direction.ok().and_then(|direction| direction.active_rate);
    [
        shown(direction.map(|direction| percent(direction.active_share))),
        rate.map_or_else(none, Rate::figure),
    ]
}

fn legend<'a>(judged: impl Iterator<Item = AnalysedGpu<'a>> + Clone) -> String {
    let mut legend = LEGEND.to_owned();
    let mut activities = judged.clone().map(|one| *one.analysis.activity());
    if activities.any(|activity| activity.kernels.is_err() && activity.utilization.is_ok()) {
        legend.push_str(" Without GPM, `<` marks the utilisation, which counts copies too.");
    }
    let mut traces = judged.filter_map(|one| one.gpu.job.trace());
    if traces.any(|trace| trace.source() == Ok(TrafficSource::Window)) {
        legend
            .push_str(" The samples are the driver's 20 ms windows, so the figures are estimates.");
    }
    legend
}

/// GPUs with one verdict and one likely cause are explained once, with the figures of the first.
fn explain(page: &mut Page, alike: &[AnalysedGpu<'_>]) {
    let AnalysedGpu { gpu, analysis } = alike[0];
    let title = match alike {
        [_] => format!("{} {}", gpu.id(), command(gpu)),
        _ => format!(
            "gpu{}, for example {}",
            ranges(alike.iter().map(|one| one.gpu.id().0)),
            gpu.id()
        ),
    };
    page.gap();
    if analysis.bound() == Bound::Idle {
        let idle = ranges(alike.iter().map(|one| one.gpu.id().0));
        return page.paragraph(&format!("No job is on gpu{idle}."));
    }
    page.heading(2, &title);
    page.indented(&format!("{} {}", analysis.waits_for(), analysis.what_to_do()));
    let causes = analysis.causes();
    if let Some(experiment) = causes.first().and_then(|cause| cause.advice().experiment) {
        page.item("To see the difference", &format!("gpulinktop bench {experiment}"));
    }
    for cause in causes.into_iter().skip(1) {
        page.item("Less likely", &describe_cause(cause));
    }
}

/// The command of the process that holds the most memory, cut to fit on one line.
fn command(gpu: &Gpu) -> String {
    gpu.frame
        .main_process()
        .and_then(Process::command)
        .unwrap_or_default()
        .chars()
        .take(70)
        .collect()
}

fn describe_cause(cause: LikelyCause) -> String {
    let advice = cause.advice();
    let demonstration = advice.experiment.map(|name| format!(" See `bench {name}`."));
    format!("{}; if so, {}.{}", advice.cause, advice.remedy, demonstration.unwrap_or_default())
}
