//! Other programs on the machine.

use std::ops::Range;

use super::fault::Period;
use super::place::MemoryPlace;
use super::port::PortTraffic;
use super::step::JobStep;
use crate::sample::{NodeId, ProcessKind};
use crate::spec::Burst;
use crate::units::{Bytes, Rate};

/// This process runs as this user, and so may signal only this user's jobs.
pub const OWN_USER: &str = "demo";

#[derive(Clone, Debug)]
pub struct JobPlan {
    pub gpus: Vec<usize>,
    /// The processes are identical, and each of them runs on all the job's GPUs.
    pub pids: Range<u32>,
    pub user: String,
    pub command: String,
    pub cgroup: String,
    pub kind: ProcessKind,
    /// Each process holds this much on each GPU.
    pub memory: Bytes,
    pub growth: Rate,
    pub memory_cap: Bytes,
    /// The job's host memory is on this node.
    pub node: NodeId,
    /// A job without a step runs kernels for this percent of the time, evenly.
    pub utilization: u32,
    pub step: Option<JobStep>,
    pub period: Period,
    pub traffic: Vec<JobTraffic>,
    pub network: Vec<PortTraffic>,
    /// A job that stays keeps running while this process uses CUDA, and any other gives way.
    pub stays: bool,
    /// A job that is not listed holds memory, but NVML leaves it out of the GPU's processes.
    pub listed: bool,
    /// A job that is not alive is missing from procfs, although NVML may still list it.
    pub alive: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct JobTraffic {
    pub from: MemoryPlace,
    pub to: MemoryPlace,
    /// The job asks for this rate, and the links decide what it gets.
    pub rate: Rate,
    /// The traffic is steady if this is `None`.
    pub burst: Option<Burst>,
    pub staged: bool,
}

impl JobPlan {
    /// Makes a process of our own user's that does no work and holds no memory.
    pub fn idle(pid: u32, gpus: Vec<usize>, node: NodeId) -> Self {
        Self {
            gpus,
            pids: pid..pid + 1,
            user: OWN_USER.to_owned(),
            command: "python train.py".to_owned(),
            cgroup: "/user.slice/user-1000.slice/session-1.scope".to_owned(),
            kind: ProcessKind::Compute,
            memory: Bytes::ZERO,
            growth: Rate::ZERO,
            memory_cap: Bytes(u64::MAX),
            node,
            utilization: 0,
            step: None,
            period: Period::ALWAYS,
            traffic: Vec::new(),
            network: Vec::new(),
            stays: false,
            listed: true,
            alive: true,
        }
    }
}
