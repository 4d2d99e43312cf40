//! A measurement's fields.

use super::field::{Field, object};
use super::{flow, gpu};
use crate::sample::Measurement;

pub fn fields(result: &Measurement) -> Field {
    let identity = object! {
        "experiment": result.experiment.word(),
        "case": &result.case,
        "load": result.flow.spec.to_string(),
        "from": result.from,
        "to": result.to,
    };
    let sampling = object! {
        "seconds_per_op": result.seconds_per_op,
        "spread": result.spread,
        "samples": result.samples,
        "concurrent_flows": result.concurrent,
        "pcie_link": result.link.map(gpu::pcie_link),
    };
    let flow = flow::fields(&result.flow, result.rate, result.proof, &result.judgement);
    identity.and(flow).and(sampling)
}
