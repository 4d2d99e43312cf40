//! Which GPUs differ from the rest in the mean of a quantity.

use crate::ui::state::Compared;
use crate::ui::theme::Role;

/// With fewer GPUs than this, nothing says which of two that differ is the odd one.
const LEAST_GPUS: usize = 3;
/// An odd mean and the median differ by at least this share of the larger of them.
const LEAST_DIFFERENCE: f64 = 1.0 / 3.0;
/// Clocks keep closer together, and a small loss slows a whole job.
const LEAST_CLOCK_DIFFERENCE: f64 = 0.1;
/// A difference below this share of the least scale is a trickle, whatever its ratio.
const NEGLIGIBLE: f64 = 0.1;
/// At most one GPU in this many is odd. Where more differ, they are doing different work.
const RARITY: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oddity {
    Higher,
    Lower,
    /// Some of its NVLinks are down, whatever its mean.
    LacksLinks,
}

impl Oddity {
    pub fn sign(self) -> char {
        match self {
            Self::Higher => '▲',
            Self::Lower => '▼',
            Self::LacksLinks => '✗',
        }
    }

    pub fn role(self) -> Role {
        if self == Self::LacksLinks { Role::Fault } else { Role::Warning }
    }
}

/// Gives an answer for each of `means`. A GPU that has no mean is never odd.
pub fn oddities(
    means: &[Option<f64>],
    compared: Compared,
    least_scale: f64,
) -> Vec<Option<Oddity>> {
    let mut known: Vec<f64> = means.iter().flatten().copied().collect();
    if known.len() < LEAST_GPUS {
        return vec![None; means.len()];
    }
    known.sort_by(f64::total_cmp);
    let median = known[known.len() / 2];
    let share = if compared == Compared::Clock { LEAST_CLOCK_DIFFERENCE } else { LEAST_DIFFERENCE };
    let mut found: Vec<Option<Oddity>> = (means.iter())
        .map(|mean| oddity((*mean)?, median, share, least_scale * NEGLIGIBLE))
        .collect();
    if found.iter().flatten().count() > known.len().div_ceil(RARITY) {
        found.fill(None);
    }
    found
}

fn oddity(mean: f64, median: f64, least_share: f64, negligible: f64) -> Option<Oddity> {
    let least_difference = (mean.max(median) * least_share).max(negligible);
    let side = if mean > median { Oddity::Higher } else { Oddity::Lower };
    ((mean - median).abs() > least_difference).then_some(side)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signs(means: &[f64]) -> String {
        let means: Vec<Option<f64>> = means.iter().copied().map(Some).collect();
        let found = oddities(&means, Compared::HostLink, 1.0);
        found.into_iter().map(|oddity| oddity.map_or('-', Oddity::sign)).collect()
    }

    #[test]
    fn only_a_rare_and_large_difference_is_odd() {
        assert_eq!(signs(&[7.0, 8.0, 2.0, 7.5]), "--▼-");
        assert_eq!(signs(&[0.0, 0.0, 50.0]), "--▲");
        assert_eq!(signs(&[0.01, 0.01, 0.05]), "---");
        assert_eq!(signs(&[9.0, 9.0, 0.0, 0.0]), "----");
        assert_eq!(signs(&[9.0, 0.0]), "--");
    }
}
