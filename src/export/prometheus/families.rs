//! Series gathered under their metric names, for prometheus-client to encode.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use serde_json::Value;

use crate::export::field::Field;

pub type Labels = Vec<(&'static str, String)>;

/// A name, less the `gpulinktop_` before it, and its help. One that ends in `_total` is a counter.
pub type Metric = (&'static str, &'static str);

#[derive(Clone, Copy, Debug)]
enum Number {
    /// Kept whole, since byte counts outgrow a float's 53 bits.
    Whole(u64),
    Real(f64),
}

#[derive(Debug, Default)]
pub struct Families(BTreeMap<Metric, BTreeMap<Labels, Number>>);

impl Families {
    /// A value that is not known is left out.
    pub fn add(&mut self, metric: Metric, labels: &Labels, value: impl Into<Field>) {
        let number = match value.into() {
            Field::Known(Value::Bool(truth)) => Some(Number::Whole(truth.into())),
            Field::Known(value) => {
                value.as_u64().map(Number::Whole).or(value.as_f64().map(Number::Real))
            }
            _ => None,
        };
        if let Some(number) = number {
            self.0.entry(metric).or_default().insert(labels.clone(), number);
        }
    }

    pub fn into_text(self) -> String {
        let mut registry = Registry::with_prefix("gpulinktop");
        registry.register_collector(Box::new(self));
        let mut text = String::new();
        // Writing to a string cannot fail.
        _ = prometheus_text::encode(&mut text, &registry);
        text
    }
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for ((name, help), series) in &self.0 {
            // The encoder adds a counter's ending itself.
            let (name, is_counter) =
                name.strip_suffix("_total").map_or((*name, false), |n| (n, true));
            let kind = if is_counter { MetricType::Counter } else { MetricType::Gauge };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, number) in series {
                let mut one = family.encode_family(labels)?;
                match (number, is_counter) {
                    (Number::Whole(n), true) => one.encode_counter::<NoLabelSet, _, f64>(n, None),
                    (Number::Real(n), true) => one.encode_counter::<NoLabelSet, _, f64>(n, None),
                    (Number::Whole(n), false) => one.encode_gauge(n),
                    (Number::Real(n), false) => one.encode_gauge(n),
                }?;
            }
        }
        Ok(())
    }
}
