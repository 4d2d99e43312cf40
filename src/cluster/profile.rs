//! The facts about a host that are held against other hosts'. Reports carry them as `profile`, so a
//! field may be added but never renamed or removed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::facts::JobName;
use crate::model::job::Bound;
use crate::model::summary::SpanSummary;
use crate::model::{Gpu, Model, Port, WorkingClock};
use crate::sample::{GpuId, GpuStatus, PcieLink, Text};
use crate::units::Megahertz;

/// A job is judged on this much time, which holds several steps of all but the slowest.
const JUDGED_OVER: Duration = Duration::from_secs(10);
const MOST_DEVICES: usize = 256;
/// This stands for the job of a span that ended after the job did.
const ENDED_JOB: JobFingerprint = JobFingerprint(0);

/// It is the same for all the ranks of a job, and gives away neither the user nor the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobFingerprint(u32);

impl JobFingerprint {
    fn of(name: &JobName) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        match name {
            JobName::Scheduled(job) => hasher.update(job.as_bytes()),
            JobName::Command { user, command } => {
                hasher.update(user.as_deref().unwrap_or_default().as_bytes());
                hasher.update(command.as_bytes());
            }
            JobName::Unknown => hasher.update(b"unknown"),
        }
        Self(hasher.finalize())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostProfile {
    pub driver_version: Option<Text>,
    pub virtual_machine: bool,
    /// How many GPUs `--gpus` left out. The first release's reports do not say.
    pub unwatched_gpus: Option<usize>,
    pub gpus: Vec<GpuProfile>,
    /// These are the RDMA ports, if the ports were read.
    pub ports: Option<Vec<PortProfile>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuProfile {
    pub index: GpuId,
    pub name: Option<Text>,
    /// It is stale or lost.
    pub silent: bool,
    /// The link as it runs under load, as far as that is known.
    pub pcie: Option<PcieLink>,
    pub nvlinks_up: Option<usize>,
    /// An idle GPU has none, since it lowers its clock.
    pub working_mhz: Option<Megahertz>,
    pub power_capped: bool,
    pub job: Option<JobFingerprint>,
    pub bound: Option<Bound>,
    pub kernel_share: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortProfile {
    pub name: Text,
    /// This is `None` if its state could not be read.
    pub active: Option<bool>,
    pub megabits: Option<u32>,
}

impl HostProfile {
    pub fn of(model: &Model) -> Self {
        let host = &model.machine.host;
        let rdma = model.ports.iter().filter(|port| port.is_rdma());
        Self {
            driver_version: host.driver_version.clone(),
            virtual_machine: host.virtual_machine,
            unwatched_gpus: Some(host.unwatched_gpus),
            gpus: model.gpus.iter().map(GpuProfile::of).collect(),
            ports: model.machine.network.as_ref().map(|_| rdma.map(PortProfile::of).collect()),
        }
    }

    /// The verdicts are those on the whole span, rather than on its end.
    pub fn of_span(model: &Model, span: &SpanSummary) -> Self {
        let mut profile = Self::of(model);
        for gpu in &mut profile.gpus {
            let Some(used) = span.gpus.iter().find(|used| used.id == gpu.index) else { continue };
            if gpu.job.is_none() || span.time() > JUDGED_OVER * 2 {
                gpu.kernel_share = None;
            }
            gpu.job.get_or_insert(ENDED_JOB);
            gpu.bound = Some(used.bound());
        }
        profile
    }

    /// The kind of GPU that it has, for telling which hosts should be alike.
    pub fn gpu_model(&self) -> Option<&Text> {
        self.gpus.iter().find_map(|gpu| gpu.name.as_ref())
    }

    /// Whether it could describe a machine, so that the work it causes is bounded.
    pub fn is_possible(&self) -> bool {
        self.gpus.len() <= MOST_DEVICES
            && self.ports.as_ref().map_or(0, Vec::len) <= MOST_DEVICES
            && self.unwatched_gpus.unwrap_or(0) <= MOST_DEVICES
    }
}

impl GpuProfile {
    fn of(gpu: &Gpu) -> Self {
        let answers = gpu.frame.status == GpuStatus::Ok;
        let clock = gpu.clocks.working_clock().filter(|_| answers);
        let job = JobName::on(gpu);
        let activity = gpu.job.recent_activity(JUDGED_OVER).filter(|_| job.is_some());
        let has_pcie = answers && gpu.info.c2c.is_none();
        // The links of a GPU in MIG mode read as down, and so do those that lead to one.
        let has_nvlinks = answers && gpu.nvlinks().is_ok() && !gpu.info.mig;
        Self {
            index: gpu.id(),
            name: gpu.info.name.clone(),
            silent: !answers,
            pcie: gpu.present_link().ok().filter(|_| has_pcie).map(|present| present.link),
            nvlinks_up: has_nvlinks.then(|| gpu.info.active_links().count()),
            working_mhz: clock.map(|clock| clock.sm),
            power_capped: clock.is_some_and(|clock| clock.is_power_capped),
            job: job.as_ref().map(JobFingerprint::of),
            bound: activity.map(|activity| gpu.job.judge(activity).bound()),
            kernel_share: activity.and_then(|activity| activity.most_kernel_share().ok()),
        }
    }

    pub fn working_clock(&self) -> Option<WorkingClock> {
        Some(WorkingClock { sm: self.working_mhz?, is_power_capped: self.power_capped })
    }
}

impl PortProfile {
    fn of(port: &Port) -> Self {
        let is_active = port.frame.is_active();
        Self {
            name: port.info.name.to_string().into(),
            active: port.frame.state.ok().map(|_| is_active),
            megabits: port.frame.speed.ok().filter(|_| is_active).map(|speed| speed.megabits),
        }
    }
}
