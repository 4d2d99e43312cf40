//! Pieces of sentences that several findings share.

use std::collections::BTreeSet;

use crate::model::{Gpu, Port};
use crate::sample::GpuId;
use crate::units::{counted, ranges};

/// `GPU 3`, or `GPUs 0-3, 6`.
pub fn names(gpus: &[GpuId]) -> String {
    let indices: BTreeSet<u32> = gpus.iter().map(|gpu| gpu.0).collect();
    let noun = if indices.len() == 1 { "GPU" } else { "GPUs" };
    format!("{noun} {}", ranges(indices).replace(',', ", "))
}

pub fn name(gpu: &Gpu) -> String {
    names(&[gpu.id()])
}

/// `mlx5_3`, or `mlx5_0, mlx5_1 and mlx5_2`, or `mlx5_0, mlx5_1, mlx5_2 and 5 more`.
pub fn port_names(ports: &[&Port]) -> String {
    const MOST_NAMED: usize = 4;
    let mut names: Vec<String> =
        ports.iter().map(|port| outside_text(&port.info.name.to_string())).collect();
    if names.len() > MOST_NAMED {
        names.truncate(MOST_NAMED - 1);
        names.push(format!("{} more", ports.len() - names.len()));
    }
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

pub fn ids(gpus: &[&Gpu]) -> Vec<GpuId> {
    gpus.iter().map(|gpu| gpu.id()).collect()
}

/// Text that the driver or a recording supplied. Backticks mark the program's own commands, so
/// outside text must have none.
pub fn outside_text(text: &str) -> String {
    text.replace('`', "'")
}

/// What an all-clear must add if this many alarms were set aside.
pub fn apart_from_ignored(alarms: usize) -> String {
    if alarms == 0 { String::new() } else { format!(", apart from {alarms} ignored") }
}

/// `1 replay`, or `3 replays`.
pub fn count_of(count: u64, noun: &str) -> String {
    counted(usize::try_from(count).unwrap_or(usize::MAX), noun)
}

/// A sentence that gives the driver's own total of some errors, as evidence only.
pub fn driver_total(total: Option<u64>) -> String {
    total
        .map(|total| format!(" The driver's total since it was loaded is {total}."))
        .unwrap_or_default()
}
