//! Roughly how much memory a record holds on to while it is kept.

use std::collections::BTreeMap;

use crate::sample::{Frame, GpuFrame, Machine, Measurement, PortFrame, Record, TracePiece};
use crate::units::Bytes;

/// A series of a digest has a name, two figures and a place in a map.
const MEMORY_OF_A_SERIES: usize = 64;

pub fn memory_of(record: &Record) -> Bytes {
    let held = match record {
        Record::Frame(frame) => {
            let gpus: usize = frame.gpus.iter().map(memory_of_gpu).sum();
            let ports: usize = frame.ports.iter().map(memory_of_port).sum();
            size_of::<Frame>() + gpus + ports + size_of_val(&frame.loads.flows[..])
        }
        Record::Trace(piece) => size_of::<TracePiece>() + size_of_val(&piece.samples[..]),
        Record::Result(_) => size_of::<Measurement>(),
        Record::Event(event) => event.text.len() + size_of_val(&event.gpus[..]),
        Record::Conclusion(conclusion) => conclusion.sentence.len(),
        Record::Digest(digest) => {
            let series: usize = digest.devices.values().map(BTreeMap::len).sum();
            series * MEMORY_OF_A_SERIES + size_of_val(&digest.marks[..])
        }
        Record::Machine(_) => size_of::<Machine>(),
    };
    Bytes((size_of::<Record>() + held) as u64)
}

/// The identities of processes are not counted, because all frames share them.
fn memory_of_gpu(gpu: &GpuFrame) -> usize {
    size_of_val(gpu) + size_of_val(&gpu.links[..]) + size_of_val(gpu.listed_processes())
}

fn memory_of_port(port: &PortFrame) -> usize {
    size_of_val(port) + size_of_val(&port.errors[..])
}
