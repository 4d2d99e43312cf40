//! Series gathered under their metric names, for prometheus-client to encode.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use serde_json::Value;

use crate::export::field::Field;
use crate::sample::Totals;

/// Each label is a name and a value, in the form that prometheus-client encodes.
pub type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MetricDescriptor {
    /// It lacks the prefix `gpulinktop_`. A name that ends in `_total` is a counter's.
    pub name: &'static str,
    pub help: &'static str,
}

pub fn with_label(labels: &Labels, name: &'static str, value: &dyn ToString) -> Labels {
    labels.iter().cloned().chain([(name, value.to_string())]).collect()
}

/// A byte counter and the time that it covers.
pub struct TrafficMetrics {
    pub bytes: MetricDescriptor,
    pub seconds: MetricDescriptor,
}

impl TrafficMetrics {
    /// A counter that has covered no time has counted nothing, which is not the same as zero.
    pub fn add_to(&self, families: &mut Families, labels: &Labels, totals: Totals) {
        if !totals.covered.is_zero() {
            families.add(self.bytes, &with_label(labels, "direction", &"rx"), totals.rx);
            families.add(self.bytes, &with_label(labels, "direction", &"tx"), totals.tx);
            families.add(self.seconds, labels, totals.covered);
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum SeriesValue {
    /// An integer is kept whole, since byte counts outgrow a float's 53 bits.
    Whole(u64),
    Real(f64),
}

impl SeriesValue {
    fn of(field: &Field) -> Option<Self> {
        match field {
            Field::Known(Value::Bool(truth)) => Some(Self::Whole((*truth).into())),
            Field::Known(value) => {
                value.as_u64().map(Self::Whole).or(value.as_f64().map(Self::Real))
            }
            _ => None,
        }
    }

    fn encode_as_counter(self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        match self {
            Self::Whole(value) => encoder.encode_counter::<NoLabelSet, _, f64>(&value, None),
            Self::Real(value) => encoder.encode_counter::<NoLabelSet, _, f64>(&value, None),
        }
    }

    fn encode_as_gauge(self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        match self {
            Self::Whole(value) => encoder.encode_gauge(&value),
            Self::Real(value) => encoder.encode_gauge(&value),
        }
    }
}

#[derive(Debug, Default)]
pub struct Families(BTreeMap<MetricDescriptor, BTreeMap<Labels, SeriesValue>>);

impl Families {
    /// A value that is not known is left out.
    pub fn add(&mut self, metric: MetricDescriptor, labels: &Labels, value: impl Into<Field>) {
        if let Some(value) = SeriesValue::of(&value.into()) {
            self.0.entry(metric).or_default().insert(labels.clone(), value);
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
        for (metric, series) in &self.0 {
            // The encoder adds a counter's ending itself.
            let counter_name = metric.name.strip_suffix("_total");
            let mut family = match counter_name {
                Some(name) => {
                    encoder.encode_descriptor(name, metric.help, None, MetricType::Counter)
                }
                None => {
                    encoder.encode_descriptor(metric.name, metric.help, None, MetricType::Gauge)
                }
            }?;
            for (labels, value) in series {
                let one_series = family.encode_family(labels)?;
                if counter_name.is_some() {
                    value.encode_as_counter(one_series)?;
                } else {
                    value.encode_as_gauge(one_series)?;
                }
            }
        }
        Ok(())
    }
}
