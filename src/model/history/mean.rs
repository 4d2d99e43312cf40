//! A time-weighted mean that leaves gaps out.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SeriesSummary {
    pub mean: f64,
    pub peak: f64,
}

/// The default covers no time, and so is a gap.
#[derive(Clone, Copy, Debug, Default)]
pub struct WeightedMean {
    value_seconds: f64,
    seconds: f32,
    peak: f32,
}

impl WeightedMean {
    #[expect(clippy::cast_possible_truncation, reason = "a chart needs no more precision")]
    pub fn of(value: f64, time: Duration) -> Self {
        let seconds = time.as_secs_f32();
        Self { value_seconds: value * f64::from(seconds), seconds, peak: value as f32 }
    }

    #[expect(clippy::cast_possible_truncation, reason = "a chart needs no more precision")]
    pub fn of_summary(summary: SeriesSummary, time: Duration) -> Self {
        Self { peak: summary.peak as f32, ..Self::of(summary.mean, time) }
    }

    pub fn merged(parts: &[Self]) -> Self {
        let mut whole = Self::default();
        for part in parts {
            whole.merge(*part);
        }
        whole
    }

    pub fn merge(&mut self, other: Self) {
        self.value_seconds += other.value_seconds;
        self.seconds += other.seconds;
        self.peak = self.peak.max(other.peak);
    }

    pub fn value(self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.value_seconds / f64::from(self.seconds))
    }

    pub fn summary(self) -> Option<SeriesSummary> {
        self.value().map(|mean| SeriesSummary { mean, peak: f64::from(self.peak).max(mean) })
    }
}
