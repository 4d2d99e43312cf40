//! `bench`: runs experiments, prints each as it ends, and saves or compares the results.

use std::io;
use std::path::Path;

use color_eyre::Result;
use color_eyre::eyre::WrapErr;

use super::cli::{BenchArguments, FailOn};
use super::error::{FAILURE, bad_input};
use super::interrupt::{status_of_clean_check, watch_signals};
use super::output::is_read;
use super::progress::run_job;
use super::saving::{ResultsFile, is_same_file};
use super::setup::Setup;
use super::watch::{Watched, watch};
use crate::bench::baseline::{Baseline, BaselineComparison};
use crate::bench::{Job, SiblingComparison};
use crate::export::{BenchWriter, Format, Heading};
use crate::model::Model;
use crate::record::REDACTED;
use crate::runtime::Interrupt;
use crate::sample::{
    Experiment, ExperimentName, FailureKind, Focus, Keyword, Measurement, Verdict,
};
use crate::session::Session;
use crate::units::counted;

pub fn run(setup: &Setup, arguments: &BenchArguments) -> Result<u8> {
    let experiments = check(setup, arguments)?;
    let baseline = arguments.baseline.as_deref().map(read_baseline).transpose()?;
    let interrupt = watch_signals()?;
    let results_file = create_results_file(setup, arguments)?;
    let mut writer = BenchWriter::new(arguments.format);
    // A comparison leads with its drops, so nothing may be printed before it.
    let early_writer = baseline.is_none().then_some(&mut writer);
    let Watched { gathered: model, recorded } =
        gather(setup, experiments, early_writer, &interrupt)?;
    let heading = Heading::of(&model).interrupted(interrupt.is_raised());
    let has_results = model.results.iter().any(|result| result.seconds_per_op.is_some());
    // Results that cannot be saved are still printed.
    let saved = results_file.map(|file| {
        file.finish(has_results, |out| {
            BenchWriter::new(Format::Json).finish(out, &heading, &model, None)
        })
    });
    let comparison = baseline.as_ref().map(|baseline| compare(baseline, setup, &model));
    is_read(writer.finish(&mut io::stdout().lock(), &heading, &model, comparison.as_ref()))?;
    saved.transpose()?;
    let comparison = comparison.unwrap_or_default();
    if matches!(arguments.format, Format::Json | Format::Csv) {
        count_unmatched_aloud(setup, &comparison);
    }
    // A run that was cut short lacks results that the baseline has, through no fault of the machine.
    let baseline = baseline.filter(|_| !interrupt.is_raised());
    let has_passed = judge(setup, &model, baseline.as_ref(), &comparison)?;
    recorded?;
    Ok(if has_passed { status_of_clean_check(&interrupt) } else { FAILURE })
}

/// Refuses what cannot be done, and gives the experiments that were named.
pub fn check(setup: &Setup, arguments: &BenchArguments) -> Result<Vec<Experiment>> {
    let experiments = named_experiments(&arguments.experiments)?;
    refuse_shared_file(setup, "--save", arguments.save.as_deref())?;
    refuse_shared_file(setup, "--baseline", arguments.baseline.as_deref())?;
    if !setup.is_replay() {
        setup.require_loads("`bench`")?;
    }
    Ok(experiments)
}

pub fn create_results_file(
    setup: &Setup,
    arguments: &BenchArguments,
) -> Result<Option<ResultsFile>> {
    arguments.save.as_deref().map(|path| ResultsFile::create(path, setup.options.force)).transpose()
}

/// `writer` is given each experiment as it ends.
pub fn gather(
    setup: &Setup,
    experiments: Vec<Experiment>,
    writer: Option<&mut BenchWriter>,
    interrupt: &Interrupt,
) -> Result<Watched<Model>> {
    watch(setup, &setup.options, interrupt, |session| {
        if setup.is_replay() {
            recorded_results(session, &experiments)
        } else {
            measure(session, setup, experiments, writer)
        }
    })
}

pub fn count_unmatched_aloud(setup: &Setup, comparison: &BaselineComparison) {
    if !comparison.unmatched.is_empty() {
        let unmatched = counted(comparison.unmatched.len(), "result");
        setup.say(&format!("{unmatched} matched nothing in the baseline"));
    }
}

/// Gives each experiment once, in the order in which they were named.
fn named_experiments(names: &[String]) -> Result<Vec<Experiment>> {
    let mut chosen: Vec<Experiment> = Vec::new();
    for name in names {
        for experiment in experiments_called(name)? {
            if !chosen.contains(&experiment) {
                chosen.push(experiment);
            }
        }
    }
    Ok(chosen)
}

fn experiments_called(name: &str) -> Result<Vec<Experiment>> {
    if name.trim().eq_ignore_ascii_case("all") {
        return Ok(Experiment::ALL.to_vec());
    }
    let experiment =
        name.parse().map_err(|why| bad_input(format!("no such experiment: {why}, all")))?;
    Ok(vec![experiment])
}

fn read_baseline(path: &Path) -> Result<Baseline> {
    Baseline::read(path).map_err(bad_input).wrap_err_with(|| format!("baseline {}", path.display()))
}

pub fn compare(baseline: &Baseline, setup: &Setup, model: &Model) -> BaselineComparison {
    let mut comparison = baseline.compare(&model.results);
    if setup.options.redact {
        comparison.origin.host.name = Some(REDACTED.into());
    }
    comparison
}

/// The recording would overwrite the other file, or be overwritten by it.
fn refuse_shared_file(setup: &Setup, flag: &str, file: Option<&Path>) -> Result<()> {
    match setup.options.record.as_ref().map(|target| &target.path).zip(file) {
        Some((recording, file)) if is_same_file(recording, file) => {
            Err(bad_input(format!("--record and {flag} both name {}", recording.display())))
        }
        _ => Ok(()),
    }
}

fn jobs(setup: &Setup, mut experiments: Vec<Experiment>) -> Vec<Job> {
    if experiments.is_empty() && setup.loads.is_empty() {
        experiments.push(Experiment::Quick);
    }
    let named = (!experiments.is_empty()).then(|| Job::Experiments(experiments, Focus::default()));
    let own_loads = (!setup.loads.is_empty()).then(|| Job::Loads(setup.loads.clone()));
    named.into_iter().chain(own_loads).collect()
}

fn measure(
    session: &mut Session,
    setup: &Setup,
    experiments: Vec<Experiment>,
    mut writer: Option<&mut BenchWriter>,
) -> Result<Model> {
    for job in jobs(setup, experiments) {
        if session.is_interrupted() {
            break;
        }
        run_job(session, job, setup, |model, conclusion| {
            writer.as_mut().map_or(Ok(()), |writer| {
                writer.experiment(&mut io::stdout().lock(), model, conclusion)
            })
        })?;
    }
    Ok(session.model.clone())
}

fn recorded_results(session: &mut Session, wanted: &[Experiment]) -> Result<Model> {
    while session.next_frame() {}
    let mut model = session.model.clone();
    model.results.retain(|result| is_wanted(wanted, &result.experiment));
    // `--gpus` may have left an experiment with none of its results.
    model.conclusions.retain(|conclusion| {
        let has_results =
            model.results.iter().any(|result| result.experiment == conclusion.experiment);
        is_wanted(wanted, &conclusion.experiment) && (conclusion.skipped || has_results)
    });
    if model.results.is_empty() && model.conclusions.is_empty() {
        return Err(bad_input(
            "the recording holds no such results; a replay cannot measure anything new",
        ));
    }
    Ok(model)
}

fn is_wanted(wanted: &[Experiment], name: &ExperimentName) -> bool {
    wanted.is_empty()
        || wanted.iter().any(|experiment| *name == ExperimentName::Offered(*experiment))
}

/// Says what the results' own table does not, and returns whether the machine has passed.
pub fn judge(
    setup: &Setup,
    model: &Model,
    baseline: Option<&Baseline>,
    comparison: &BaselineComparison,
) -> Result<bool> {
    let mut absences = silent_gpus(model);
    absences
        .extend(baseline.map(|baseline| gpus_only_in(baseline, setup, model)).unwrap_or_default());
    for absence in &absences {
        setup.say(absence);
    }
    if baseline.is_some_and(|baseline| baseline.simulated != model.machine.simulated) {
        setup.say("this compares simulated results with real ones");
    }
    let has_passed = absences.is_empty()
        && comparison.drops().next().is_none()
        && !fails_on_siblings(setup, model)
        && model.results.iter().all(|result| !fails(setup, result));
    if has_passed && baseline.is_some() && comparison.changes.is_empty() {
        return Err(bad_input(
            "the baseline has none of these results; run the experiments that it was saved from",
        ));
    }
    Ok(has_passed)
}

fn fails_on_siblings(setup: &Setup, model: &Model) -> bool {
    setup.fail_on == FailOn::Warning
        && !SiblingComparison::for_each_experiment(model).shortfalls.is_empty()
}

fn fails(setup: &Setup, result: &Measurement) -> bool {
    // A step that this machine has no room for is not the machine's failure.
    result.flow.failure.as_ref().is_some_and(|failure| failure.kind != FailureKind::Refused)
        || (setup.fail_on == FailOn::Warning && result.judgement.verdict == Some(Verdict::Slow))
}

/// Experiments pass over a GPU that does not answer, and the others' results can all be normal.
fn silent_gpus(model: &Model) -> Vec<String> {
    let sentences = model.gpus.iter().filter_map(|gpu| {
        let why = gpu.frame.status.missing()?;
        let was_measured = model.results.iter().any(|result| result.flow.touches(gpu.id()));
        (!was_measured)
            .then(|| format!("{} is {why}, and was not measured; run `doctor`", gpu.id()))
    });
    sentences.collect()
}

fn gpus_only_in(baseline: &Baseline, setup: &Setup, model: &Model) -> Vec<String> {
    let ran: Vec<ExperimentName> =
        model.conclusions.iter().map(|conclusion| conclusion.experiment.clone()).collect();
    (baseline.unmeasured(&ran, &model.results).into_iter())
        .filter(|gpu| setup.options.gpus.is_all() || model.gpu(*gpu).is_some())
        .map(|gpu| format!("{gpu} has figures in the baseline, but none now"))
        .collect()
}
