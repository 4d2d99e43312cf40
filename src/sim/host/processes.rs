//! The directories of processes in procfs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::file::HostFile;
use crate::sample::{NodeId, ProcessKind};
use crate::sim::plan::{JobPlan, OWN_USER, Plan};
use crate::sim::world::World;
use crate::units::Bytes;

const PAGE: u64 = 4096;

/// Lists every account, with its UID.
pub fn users(plan: &Plan) -> BTreeMap<&str, u32> {
    let mut users = BTreeMap::from([("root", 0), (OWN_USER, 1000)]);
    for (job, uid) in plan.jobs.iter().zip(1001..) {
        users.entry(&job.user).or_insert(uid);
    }
    users
}

pub fn own_cgroup(plan: &Plan) -> &'static str {
    if plan.host.container { "/" } else { "/user.slice/user-1000.slice/session-7.scope" }
}

/// In a PID namespace, an unrelated local process has the number of the first job's.
fn namesake(world: &World) -> Option<u32> {
    let first = world.jobs.running(world.now).next().filter(|_| world.plan.host.pid_namespace);
    first.map(|job| job.pids.start)
}

pub fn pids(world: &World) -> BTreeSet<u32> {
    let visible =
        world.jobs.running(world.now).filter(|job| job.alive && !world.plan.host.pid_namespace);
    let jobs = visible.flat_map(|job| world.jobs.pids(job));
    jobs.chain([1, world.jobs.own_pid]).chain(namesake(world)).collect()
}

/// Finds the process that has this PID, as this process sees it.
pub fn find(world: &World, pid: u32) -> Option<JobPlan> {
    if pid == world.jobs.own_pid {
        Some(plain_process(world, pid, OWN_USER, "gpulinktop", world.plan.gpus().collect()))
    } else if pid == 1 {
        Some(plain_process(world, pid, "root", "/sbin/init", Vec::new()))
    } else if world.plan.host.pid_namespace {
        (namesake(world) == Some(pid))
            .then(|| plain_process(world, pid, OWN_USER, "sleep infinity", Vec::new()))
    } else {
        world.jobs.find(pid, world.now).filter(|job| job.alive).cloned()
    }
}

fn plain_process(world: &World, pid: u32, user: &str, command: &str, gpus: Vec<usize>) -> JobPlan {
    JobPlan {
        user: user.to_owned(),
        command: command.to_owned(),
        cgroup: own_cgroup(&world.plan).to_owned(),
        ..JobPlan::idle(pid, gpus, NodeId(0))
    }
}

/// Returns the files of `/proc/<pid>` that our user may read.
pub fn files(world: &World, pid: u32) -> BTreeMap<String, HostFile> {
    let Some(job) = find(world, pid) else { return BTreeMap::new() };
    let process = SimProcess { world, pid, job };
    let mut files = process.public_files();
    if process.job.user == OWN_USER {
        files.extend(process.private_files());
    }
    files
}

struct SimProcess<'a> {
    world: &'a World,
    pid: u32,
    job: JobPlan,
}

impl SimProcess<'_> {
    fn public_files(&self) -> BTreeMap<String, HostFile> {
        let texts = [
            ("stat", self.stat()),
            ("status", self.status()),
            ("comm", format!("{}\n", self.name())),
            ("cmdline", self.job.command.replace(' ', "\0") + "\0"),
            ("cgroup", format!("0::{}\n", self.job.cgroup)),
        ];
        texts.map(|(name, text)| (name.to_owned(), HostFile::Text(text))).into()
    }

    /// Only the owner of a process may read these.
    fn private_files(&self) -> BTreeMap<String, HostFile> {
        let namespace =
            if self.world.plan.host.pid_namespace { "4026532871" } else { "4026531836" };
        let mut files = BTreeMap::from([
            ("numa_maps".to_owned(), HostFile::Text(self.numa_maps())),
            ("ns/pid".to_owned(), HostFile::Link(format!("pid:[{namespace}]"))),
        ]);
        for (number, device) in self.open_devices().enumerate() {
            files.insert(format!("fd/{number}"), HostFile::Link(format!("/dev/{device}")));
        }
        files
    }

    /// The kernel keeps the first 15 characters of the program's name.
    fn name(&self) -> String {
        let program = self.job.command.split(' ').next().and_then(|path| path.rsplit('/').next());
        program.unwrap_or_default().chars().take(15).collect()
    }

    fn resident(&self) -> Bytes {
        if self.pid == self.world.jobs.own_pid {
            Bytes::mib(24) + self.world.memory.on_host()
        } else {
            Bytes::mib(if self.job.gpus.is_empty() { 4 } else { 3072 })
        }
    }

    /// A CUDA job keeps one core busy, since it spins while it waits for its GPU.
    fn cpu_time(&self) -> Duration {
        let is_cuda_job = !self.job.gpus.is_empty()
            && self.job.kind != ProcessKind::Graphics
            && self.pid != self.world.jobs.own_pid;
        if is_cuda_job { self.world.now.since(self.job.period.after) } else { Duration::ZERO }
    }

    fn stat(&self) -> String {
        let (pid, name, resident) = (self.pid, self.name(), self.resident());
        let (pages, size) = (resident.0 / PAGE, resident.0.saturating_mul(4));
        // The start time is in hundredths of a second from boot.
        let started = 8_640_000 + u64::from(pid) + self.job.period.after.0 / 10_000_000;
        let busy = self.cpu_time().as_millis() / 10;
        format!(
            "{pid} ({name}) S 1 {pid} {pid} 0 -1 4194304 0 0 0 0 {busy} 0 0 0 20 0 1 0 {started} {size} \
             {pages} 0\n"
        )
    }

    fn status(&self) -> String {
        let (pid, name, kib) = (self.pid, self.name(), self.resident().0 / 1024);
        let uid = users(&self.world.plan).get(self.job.user.as_str()).copied().unwrap_or(0);
        format!("Name:\t{name}\nPid:\t{pid}\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\nVmRSS:\t{kib} kB\n")
    }

    fn numa_maps(&self) -> String {
        let (node, pages) = (self.job.node, self.resident().0 / PAGE);
        format!(
            "7f0000000000 default anon={pages} dirty={pages} N{node}={pages} kernelpagesize_kB=4\n"
        )
    }

    fn open_devices(&self) -> impl Iterator<Item = String> {
        let control = self.job.gpus.first().map(|_| "nvidiactl".to_owned());
        let gpus = self.job.gpus.iter().map(|gpu| format!("nvidia{gpu}"));
        ["null".to_owned()].into_iter().chain(control).chain(gpus)
    }
}
