//! Measures a suspect again, beside a healthy sibling, before anything may call it slow.
//!
//! A busy host can only lower a rate, and does so for a moment. A fault lowers it every time, and
//! leaves the sibling alone. So a suspect keeps its best figure, and a retake counts against it only
//! if the sibling did clearly better straight afterwards.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::series::TrialSeries;
use super::siblings::{DoubtedResult, doubted_results, is_alone_slow};
use super::stats::LEAST_NOISE_IN_RATES;
use super::trial::Trial;
use crate::sample::{ExperimentName, Judgement, Measurement, Verdict};

const CONFIRMATIONS_NEEDED: u32 = 2;
const MOST_RETAKES: u32 = 4;
const WHY_UNCONFIRMED: &str = "it was slow, but so was a healthy sibling when both were measured \
                               again; the host may be busy";

/// Reports each trial's results as it ends, and a retake wherever one takes a result's place.
/// It stops early if the run must.
pub fn measure_and_confirm(
    series: &mut TrialSeries<'_>,
    experiment: &ExperimentName,
    trials: impl IntoIterator<Item = Trial>,
) -> Vec<Arc<Measurement>> {
    let run = series.run;
    let mut batch = TrialBatch { series, experiment, trials: Vec::new() };
    for trial in trials.into_iter().take_while(|_| !run.must_stop()) {
        batch.measure(trial);
    }
    while !run.must_stop()
        && let Some(doubt) = batch.next_doubt()
    {
        if batch.trials[doubt.suspect.trial].retakes < MOST_RETAKES {
            batch.retake(doubt);
        } else {
            batch.replace(doubt.suspect, unconfirmed(batch.result(doubt.suspect)));
        }
    }
    batch.trials.into_iter().flat_map(|measured| measured.results).collect()
}

struct MeasuredTrial {
    trial: Trial,
    results: Vec<Arc<Measurement>>,
    retakes: u32,
    /// In this many of the retakes it stayed slow while its sibling was not.
    confirmations: u32,
}

/// Where a result is in the batch.
#[derive(Clone, Copy)]
struct ResultPlace {
    trial: usize,
    flow: usize,
}

/// The places of the two results of a [`DoubtedResult`].
#[derive(Clone, Copy)]
struct OpenDoubt {
    suspect: ResultPlace,
    sibling: ResultPlace,
}

struct TrialBatch<'a, 'run> {
    series: &'a mut TrialSeries<'run>,
    experiment: &'a ExperimentName,
    trials: Vec<MeasuredTrial>,
}

impl TrialBatch<'_, '_> {
    fn measure(&mut self, trial: Trial) {
        let results = self.series.measure(self.experiment, &trial);
        self.series.run.report_results(&results);
        self.trials.push(MeasuredTrial { trial, results, retakes: 0, confirmations: 0 });
    }

    fn result(&self, place: ResultPlace) -> &Measurement {
        &self.trials[place.trial].results[place.flow]
    }

    /// The suspects take turns, so that one stall does not spoil all the retakes of any of them.
    fn next_doubt(&self) -> Option<OpenDoubt> {
        let results = self.trials.iter().flat_map(|measured| &measured.results);
        let results: Vec<&Measurement> = results.map(Arc::as_ref).collect();
        (doubted_results(&self.series.run.observer.machine(), &results).into_iter())
            .filter_map(|DoubtedResult { suspect, sibling }| {
                Some(OpenDoubt {
                    suspect: self.place_of(suspect)?,
                    sibling: self.place_of(sibling)?,
                })
            })
            .filter(|doubt| self.trials[doubt.suspect.trial].confirmations < CONFIRMATIONS_NEEDED)
            .min_by_key(|doubt| self.trials[doubt.suspect.trial].retakes)
    }

    fn place_of(&self, result: &Measurement) -> Option<ResultPlace> {
        self.trials.iter().enumerate().find_map(|(trial, measured)| {
            let flow =
                measured.results.iter().position(|own| std::ptr::eq(own.as_ref(), result))?;
            Some(ResultPlace { trial, flow })
        })
    }

    fn retake(&mut self, OpenDoubt { suspect, sibling }: OpenDoubt) {
        self.trials[suspect.trial].retakes += 1;
        let retaken = self.measure_again(suspect.trial);
        for (&flow, fresh) in &retaken {
            let place = ResultPlace { flow, ..suspect };
            // The trial's sound flows keep their figures, since the best of several would flatter them.
            let earlier = self.result(place);
            if falls_short(earlier, self.result(sibling)) && fresh.rate > earlier.rate {
                self.replace(place, Measurement::clone(fresh));
            }
        }
        let fresh_sibling = self.measure_again(sibling.trial).remove(&sibling.flow);
        let is_confirmed = retaken.contains_key(&suspect.flow)
            && fresh_sibling.is_some_and(|fresh| falls_short(self.result(suspect), &fresh));
        self.trials[suspect.trial].confirmations += u32::from(is_confirmed);
    }

    /// Gives the flows that succeeded, by their places in the trial. Wrong bytes or a hang take the
    /// earlier result's place at once. A refusal does not, since it only means that a job has come.
    fn measure_again(&mut self, trial: usize) -> BTreeMap<usize, Arc<Measurement>> {
        let mut succeeded = BTreeMap::new();
        if self.series.run.must_stop() {
            return succeeded;
        }
        for fresh in self.series.measure(self.experiment, &self.trials[trial].trial) {
            let mut earlier = self.trials[trial].results.iter();
            let Some(flow) = earlier.position(|one| one.is_same_copy_as(&fresh)) else { continue };
            match &fresh.flow.failure {
                None => _ = succeeded.insert(flow, fresh),
                Some(failure) if failure.is_refusal() => {}
                Some(_) => self.replace(ResultPlace { trial, flow }, Measurement::clone(&fresh)),
            }
        }
        succeeded
    }

    fn replace(&mut self, place: ResultPlace, result: Measurement) {
        let retake = Arc::new(Measurement { is_retake: true, ..result });
        self.series.run.report_results(std::slice::from_ref(&retake));
        self.trials[place.trial].results[place.flow] = retake;
    }
}

fn falls_short(result: &Measurement, sibling: &Measurement) -> bool {
    let rates = result.rate.zip(sibling.rate);
    is_alone_slow(result, sibling)
        || rates.is_some_and(|(own, theirs)| own < theirs * (1.0 - LEAST_NOISE_IN_RATES))
}

fn unconfirmed(result: &Measurement) -> Measurement {
    let (verdict, reason) = (Some(Verdict::Inconclusive), Some(WHY_UNCONFIRMED.into()));
    let judgement = Judgement { verdict, reason, ..result.judgement.clone() };
    Measurement { judgement, ..result.clone() }
}
