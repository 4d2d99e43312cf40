//! Roughly how much memory a record holds on to while it is kept.

use crate::sample::{Frame, GpuFrame, Machine, Measurement, Record, TracePiece};
use crate::units::Bytes;

pub fn memory_of(record: &Record) -> Bytes {
    let held = match record {
        Record::Frame(frame) => {
            let gpus: usize = frame.gpus.iter().map(memory_of_gpu).sum();
            size_of::<Frame>() + gpus + size_of_val(&frame.loads.flows[..])
        }
        Record::Trace(piece) => size_of::<TracePiece>() + size_of_val(&piece.samples[..]),
        Record::Result(_) => size_of::<Measurement>(),
        Record::Event(event) => event.text.len() + size_of_val(&event.gpus[..]),
        Record::Conclusion(conclusion) => conclusion.sentence.len(),
        Record::Machine(_) => size_of::<Machine>(),
    };
    Bytes((size_of::<Record>() + held) as u64)
}

/// The identities of processes are not counted, because all frames share them.
fn memory_of_gpu(gpu: &GpuFrame) -> usize {
    size_of_val(gpu) + size_of_val(&gpu.links[..]) + size_of_val(gpu.listed_processes())
}
