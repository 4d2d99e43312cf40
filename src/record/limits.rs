//! What a recording may ask of the program that reads it.

use std::collections::BTreeSet;

use crate::sample::{Digest, Frame, GpuFrame, GpuInfo, Machine, Record};
use crate::units::Bytes;

/// This rises only when an older program would misread a file. Added fields and words do not raise it.
pub const VERSION: u16 = 1;

pub const LONGEST_RECORD: Bytes = Bytes::mib(8);
/// The writer starts a new chunk once this much text is in the current one.
pub const FULL_CHUNK: Bytes = Bytes::mib(16);
/// The decompressor's window is at most this, which is what `zstd --long` uses.
pub const LARGEST_WINDOW: Bytes = Bytes::mib(128);
/// This keeps the list of chunks under 50 MiB. A busy day has a few thousand.
pub const MOST_MARKERS: usize = 500_000;

/// This is about a year. Older files of a folder that has more are left out.
pub const MOST_MARKERS_IN_A_FOLDER: usize = 2_000_000;

const MOST_DEVICES: usize = 1024;
const MOST_SERIES: usize = 256;
const MOST_GPUS: usize = 256;
const MOST_LINKS: usize = 128;
const MOST_HOPS: usize = 32;
const MOST_XIDS: usize = 256;
const MOST_SAMPLES: usize = 10_000;
const MOST_FLOWS: usize = 16_384;

/// The most text that `compressed` bytes of one chunk may hold.
pub fn longest_chunk(compressed: Bytes) -> Bytes {
    FULL_CHUNK * 2 + compressed * 1000
}

/// Whether a record could describe a machine, so that the work it causes is bounded.
pub fn is_possible(record: &Record) -> bool {
    match record {
        Record::Machine(machine) => machine_fits(machine),
        Record::Frame(frame) => frame_fits(frame),
        Record::Event(event) => event.gpus.len() <= MOST_GPUS,
        Record::Trace(piece) => piece.samples.len() <= MOST_SAMPLES,
        Record::Digest(digest) => digest_fits(digest),
        Record::Result(_) | Record::Conclusion(_) => true,
    }
}

fn digest_fits(digest: &Digest) -> bool {
    let period = digest.start..=digest.end;
    let mut figures = digest.devices.values().flat_map(|series| series.values());
    !period.is_empty()
        && digest.devices.len() <= MOST_DEVICES
        && digest.devices.values().all(|series| series.len() <= MOST_SERIES)
        && figures.all(|one| [one.mean, one.peak].iter().all(|value| (0.0..1e20).contains(value)))
        && digest.marks.len() <= Digest::MOST_MARKS
        && digest.marks.iter().all(|mark| mark.gpus.len() <= MOST_GPUS && period.contains(&mark.at))
}

fn machine_fits(machine: &Machine) -> bool {
    let distinct: BTreeSet<_> = machine.ids().into_iter().collect();
    machine.gpus.len() <= MOST_GPUS
        && distinct.len() == machine.gpus.len()
        && machine.gpus.iter().all(|gpu| description_fits(gpu))
}

fn description_fits(gpu: &GpuInfo) -> bool {
    gpu.all_links().len() <= MOST_LINKS
        && gpu.hops.len() <= MOST_HOPS
        && gpu.peers.len() <= MOST_GPUS
}

fn frame_fits(frame: &Frame) -> bool {
    frame.gpus.len() <= MOST_GPUS
        && frame.loads.flows.len() <= MOST_FLOWS
        && frame.gpus.iter().all(readings_fit)
}

fn readings_fit(gpu: &GpuFrame) -> bool {
    gpu.links.len() <= MOST_LINKS
        && gpu.links.iter().all(|link| (link.link as usize) < MOST_LINKS)
        && gpu.xids.as_ref().map_or(0, Vec::len) <= MOST_XIDS
}
