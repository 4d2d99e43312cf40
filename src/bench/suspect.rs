//! Which GPU or pair some bad results are to be put down to.

use std::collections::BTreeSet;
use std::fmt;

use crate::sample::{GpuId, Group, Measurement, grouped};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suspect {
    Gpu(GpuId),
    Pair(GpuId, GpuId),
    /// So many pairs are bad that no GPU stands out.
    MostPairs,
    /// The copy touches no GPU.
    Host,
}

impl Suspect {
    pub fn gpus(self) -> Vec<GpuId> {
        match self {
            Self::Gpu(gpu) => vec![gpu],
            Self::Pair(one, other) => vec![one, other],
            Self::MostPairs | Self::Host => Vec::new(),
        }
    }

    /// The ends of one result, with nothing else to go by.
    pub(super) fn ends_of(result: &Measurement) -> Self {
        match result.gpus()[..] {
            [one, other] => Self::Pair(one, other),
            [gpu] => Self::Gpu(gpu),
            _ => Self::Host,
        }
    }
}

impl fmt::Display for Suspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpu(gpu) => write!(f, "{gpu}"),
            Self::Pair(one, other) => write!(f, "the pair {one}-{other}"),
            Self::MostPairs => f.write_str("most pairs"),
            Self::Host => f.write_str("the host"),
        }
    }
}

/// Groups the `bad` results, which are some of `all`. A copy between two GPUs counts against one of
/// them if that GPU does badly with most of its peers, and otherwise against the pair.
pub fn by_suspect<'a>(
    bad: &[&'a Measurement],
    all: &[&Measurement],
) -> Vec<Group<Suspect, &'a Measurement>> {
    let (mut pairs, others): (Vec<&Measurement>, Vec<&Measurement>) =
        bad.iter().partition(|result| result.gpus().len() == 2);
    let mut blamed: Vec<(Suspect, &Measurement)> = Vec::new();
    let candidates = gpus_in(all.iter().copied().filter(|result| result.gpus().len() == 2));
    if candidates.iter().all(|gpu| fails_most_peers(*gpu, &pairs, all)) {
        blamed.extend(pairs.drain(..).map(|result| (Suspect::MostPairs, result)));
    }
    while let Some(culprit) = (candidates.iter().copied())
        .filter(|gpu| fails_most_peers(*gpu, &pairs, all))
        .max_by_key(|gpu| peer_count(*gpu, &pairs))
    {
        let its_own = pairs.extract_if(.., |result| result.gpus().contains(&culprit));
        blamed.extend(its_own.map(|result| (Suspect::Gpu(culprit), result)));
    }
    blamed.extend(others.into_iter().chain(pairs).map(|result| (Suspect::ends_of(result), result)));
    blamed.sort_by_key(|(suspect, _)| *suspect);
    grouped(blamed)
}

pub(super) fn gpus_in<'a>(results: impl Iterator<Item = &'a Measurement>) -> BTreeSet<GpuId> {
    results.flat_map(Measurement::gpus).collect()
}

fn peer_count(gpu: GpuId, results: &[&Measurement]) -> usize {
    let its_own = results.iter().copied().filter(|result| result.gpus().contains(&gpu));
    gpus_in(its_own).len().saturating_sub(1)
}

/// With one bad peer, nothing tells which of the two is at fault.
fn fails_most_peers(gpu: GpuId, bad: &[&Measurement], all: &[&Measurement]) -> bool {
    let bad_peers = peer_count(gpu, bad);
    bad_peers > 1 && 2 * bad_peers > peer_count(gpu, all)
}
