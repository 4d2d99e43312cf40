//! `doctor`, `summary` and `bench` on several hosts.

use std::io::{self, Write};
use std::path::Path;

use color_eyre::Result;
use color_eyre::eyre::WrapErr;
use jiff::Timestamp;

use super::gathering::{GatheredHosts, HostAnswer};
use super::setup::ClusterSetup;
use crate::bench::baseline::Baseline;
use crate::cluster::sections_in;
use crate::commands::cli::{BenchArguments, DoctorArguments, SummaryArguments};
use crate::commands::compare::read_json;
use crate::commands::error::{FAILURE, SUCCESS, bad_input};
use crate::commands::interrupt::{status_of_clean_check, watch_signals};
use crate::commands::output::{is_read, say};
use crate::commands::setup::Setup;
use crate::commands::watch::Watched;
use crate::commands::{bench, doctor, summary};
use crate::export::{BenchWriter, Format, Heading, write_bench_rows_of_host, write_summary};
use crate::runtime::Interrupt;
use crate::sample::{Experiment, Failure, HostTroubleKind, RecordingTime, Text, WallTime};
use crate::session::SessionError;

fn first_failure(
    load: Option<Failure>,
    recorded: Result<(), SessionError>,
) -> Option<color_eyre::Report> {
    load.map(Into::into).or(recorded.err().map(Into::into))
}

/// A host that was not checked has a fault for that, so it never passes.
fn status_of_check(gathered: &GatheredHosts, setup: &Setup, interrupt: &Interrupt) -> u8 {
    let has_failed =
        gathered.has_failed_host || gathered.report.worst() >= Some(setup.fail_on.threshold());
    if has_failed { FAILURE } else { status_of_clean_check(interrupt) }
}

pub fn doctor(cluster: ClusterSetup, arguments: &DoctorArguments) -> Result<u8> {
    let interrupt = watch_signals()?;
    doctor::announce(&cluster.shared, arguments)?;
    if arguments.identify && arguments.format != Format::Json {
        say(
            "with several hosts, only JSON has what --identify adds; make a ticket on the host itself",
        );
    }
    let cluster = cluster.start_recording()?.surveyed();
    let mut gathered = GatheredHosts::gather(&cluster, &interrupt, &|setup, interrupt| {
        let Watched { gathered: diagnosis, recorded } =
            doctor::diagnose(setup, arguments, interrupt)?;
        let mut json = Vec::new();
        diagnosis.write(&mut json, Format::Json, setup, arguments, interrupt)?;
        Ok(HostAnswer {
            json,
            failure: first_failure(diagnosis.load_failure, recorded),
            has_failed: false,
        })
    })?;
    gathered.note_recorded_losses(&cluster, None);
    for ignored in std::iter::once(&cluster.shared.ignored).chain(&arguments.ignore) {
        gathered.report.ignore(ignored);
    }
    is_read(gathered.write(&mut io::stdout().lock(), arguments.format))?;
    Ok(status_of_check(&gathered, &cluster.shared, &interrupt))
}

/// Where `--to` or `--for` ends the span of a recording, by the cluster's time rather than each host's.
fn end_of_recorded_span(cluster: &ClusterSetup, arguments: &SummaryArguments) -> Option<Timestamp> {
    let span = cluster.recorded.as_ref()?.span;
    let start = cluster.shared.from.as_ref().map_or(span.start, |from| span.exactly(from));
    let by_length = arguments.span.and_then(|length| start.checked_add(length).ok());
    arguments.to.as_ref().map(|to| span.exactly(to)).or(by_length)
}

pub fn summary(cluster: ClusterSetup, arguments: &SummaryArguments) -> Result<u8> {
    summary::check(&cluster.shared, arguments)?;
    let (cluster, interrupt) = (cluster.start_recording()?.surveyed(), watch_signals()?);
    let end = end_of_recorded_span(&cluster, arguments);
    let mut arguments = arguments.clone();
    arguments.to = end.map(|end| RecordingTime::Wall(WallTime::Exact(end))).or(arguments.to);
    let mut gathered = GatheredHosts::gather(&cluster, &interrupt, &|setup, interrupt| {
        let Watched { gathered: span, recorded } =
            summary::summarise(setup, &arguments, interrupt)?;
        let mut json = Vec::new();
        write_summary(&mut json, Format::Json, &span.summary)?;
        Ok(HostAnswer {
            json,
            failure: first_failure(span.load_failure, recorded),
            has_failed: false,
        })
    })?;
    gathered.note_recorded_losses(&cluster, end);
    // A span that its job's end cut short is the rest of the job, and is whole.
    if !gathered.report.unchecked.is_empty() && cluster.roster.has_job_ended() {
        say(&cluster.roster.end_of_job());
        for section in gathered.sections.iter_mut().filter(|section| section.report.is_some()) {
            section.trouble.take_if(|trouble| trouble.kind == HostTroubleKind::Lost);
        }
        gathered.examine(&cluster);
    }
    is_read(gathered.write(&mut io::stdout().lock(), arguments.format))?;
    Ok(if gathered.report.unchecked.is_empty() { SUCCESS } else { FAILURE })
}

/// What `--baseline` holds: one host's results, which all are held to, or each host's own.
struct HostBaseline {
    host: Option<Text>,
    baseline: Baseline,
}

fn read_baselines(path: &Path) -> Result<Vec<HostBaseline>> {
    let document = read_json(path)?;
    let sections = sections_in(&document).into_iter();
    let baselines = sections.filter_map(|section| {
        let baseline = Baseline::parse(&section.document?.to_string()).map_err(bad_input);
        Some(baseline.map(|baseline| HostBaseline { host: section.address, baseline }))
    });
    baselines.collect()
}

fn baseline_for<'a>(
    setup: &Setup,
    baselines: Option<&'a [HostBaseline]>,
) -> Result<Option<&'a Baseline>> {
    let Some(baselines) = baselines else { return Ok(None) };
    let own = baselines.iter().find(|one| one.host.is_none() || one.host == setup.host);
    own.map(|own| Some(&own.baseline)).ok_or_else(|| {
        bad_input("The baseline has no results of this host.\nSave a baseline with it, or give one host's for all.")
    })
}

fn bench_one_host(
    setup: &Setup,
    experiments: &[Experiment],
    baselines: Option<&[HostBaseline]>,
    interrupt: &Interrupt,
) -> Result<HostAnswer> {
    let baseline = baseline_for(setup, baselines)?;
    let Watched { gathered: model, recorded } =
        bench::gather(setup, experiments.to_vec(), None, interrupt)?;
    let heading = Heading::of(&model).interrupted(interrupt.is_raised());
    let comparison = baseline.map(|baseline| bench::compare(baseline, setup, &model));
    let mut json = Vec::new();
    BenchWriter::new(Format::Json).finish(&mut json, &heading, &model, comparison.as_ref())?;
    let comparison = comparison.unwrap_or_default();
    bench::count_unmatched_aloud(setup, &comparison);
    let verdict =
        bench::judge(setup, &model, baseline.filter(|_| !interrupt.is_raised()), &comparison);
    let has_failed = !matches!(verdict, Ok(true));
    Ok(HostAnswer { json, failure: verdict.err().or(first_failure(None, recorded)), has_failed })
}

pub fn bench(cluster: ClusterSetup, arguments: &BenchArguments) -> Result<u8> {
    let experiments = bench::check(&cluster.shared, arguments)?;
    let baselines = arguments
        .baseline
        .as_deref()
        .map(|path| read_baselines(path).wrap_err_with(|| format!("baseline {}", path.display())));
    let baselines = baselines.transpose()?;
    let interrupt = watch_signals()?;
    let results_file = bench::create_results_file(&cluster.shared, arguments)?;
    let cluster = cluster.start_recording()?.surveyed();
    let gathered = GatheredHosts::gather(&cluster, &interrupt, &|setup, interrupt| {
        bench_one_host(setup, &experiments, baselines.as_deref(), interrupt)
    })?;
    let mut reports = gathered.sections.iter().flat_map(|section| &section.report);
    let has_results = reports.any(|report| report.copies.iter().any(|copy| copy.error.is_none()));
    let saved =
        results_file.map(|file| file.finish(has_results, |out| gathered.write(out, Format::Json)));
    is_read(write_results(&mut io::stdout().lock(), arguments.format, &gathered))?;
    saved.transpose()?;
    Ok(status_of_check(&gathered, &cluster.shared, &interrupt))
}

fn write_results(out: &mut dyn Write, format: Format, gathered: &GatheredHosts) -> io::Result<()> {
    if format != Format::Csv {
        return gathered.write(out, format);
    }
    // CSV has no place for the findings.
    say(&gathered.report.conclusion());
    let mut sections = gathered.sections.iter().enumerate();
    sections.try_for_each(|(position, host)| {
        write_bench_rows_of_host(out, position == 0, &gathered.heading, host)
    })
}
