//! The directories of processes in procfs.

use std::collections::{BTreeMap, BTreeSet};

use super::HostFile;
use crate::sample::NodeId;
use crate::sim::plan::{Job, OWN_USER, Plan};
use crate::sim::world::World;
use crate::units::Bytes;

const PAGE: u64 = 4096;

/// Every account, with its UID.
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
    let visible = |job: &&Job| job.alive && !world.plan.host.pid_namespace;
    let jobs = world.jobs.running(world.now).filter(visible).flat_map(|job| world.jobs.pids(job));
    jobs.chain([1, world.jobs.own_pid]).chain(namesake(world)).collect()
}

/// The process that has this PID, as this process sees it.
pub fn find(world: &World, pid: u32) -> Option<Job> {
    let plain = |user: &str, command: &str, gpus| Job {
        user: user.to_owned(),
        command: command.to_owned(),
        cgroup: own_cgroup(&world.plan).to_owned(),
        ..Job::idle(pid, gpus, NodeId(0))
    };
    if pid == world.jobs.own_pid {
        Some(plain(OWN_USER, "gpulinktop", world.plan.gpus().collect()))
    } else if pid == 1 {
        Some(plain("root", "/sbin/init", Vec::new()))
    } else if world.plan.host.pid_namespace {
        (namesake(world) == Some(pid)).then(|| plain(OWN_USER, "sleep infinity", Vec::new()))
    } else {
        world.jobs.find(pid, world.now).filter(|job| job.alive).cloned()
    }
}

/// The files of `/proc/<pid>` that our user may read.
pub fn files(world: &World, pid: u32) -> BTreeMap<String, HostFile> {
    let Some(process) = find(world, pid) else { return BTreeMap::new() };
    let program = process.command.split(' ').next().and_then(|path| path.rsplit('/').next());
    let name: String = program.unwrap_or_default().chars().take(15).collect();
    let uid = users(&world.plan).get(process.user.as_str()).copied().unwrap_or(0);
    let resident = if pid == world.jobs.own_pid {
        Bytes::mib(24) + world.memory.on_host()
    } else {
        Bytes::mib(if process.gpus.is_empty() { 4 } else { 3072 })
    };
    let (pages, size) = (resident.0 / PAGE, resident.0.saturating_mul(4));
    // In hundredths of a second from boot.
    let started = 8_640_000 + u64::from(pid) + process.period.after.0 / 10_000_000;
    let stat = format!(
        "{pid} ({name}) S 1 {pid} {pid} 0 -1 4194304 0 0 0 0 0 0 0 0 20 0 1 0 {started} {size} \
         {pages} 0\n"
    );
    let status = format!(
        "Name:\t{name}\nPid:\t{pid}\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\nVmRSS:\t{} kB\n",
        resident.0 / 1024
    );
    let mut files = BTreeMap::new();
    let mut add = |name: &str, file| files.insert(name.to_owned(), file);
    add("stat", HostFile::Text(stat));
    add("status", HostFile::Text(status));
    add("comm", HostFile::Text(format!("{name}\n")));
    add("cmdline", HostFile::Text(process.command.replace(' ', "\0") + "\0"));
    add("cgroup", HostFile::Text(format!("0::{}\n", process.cgroup)));
    if process.user == OWN_USER {
        let node = process.node;
        let heap = format!(
            "7f0000000000 default anon={pages} dirty={pages} N{node}={pages} kernelpagesize_kB=4\n"
        );
        add("numa_maps", HostFile::Text(heap));
        let namespace = if world.plan.host.pid_namespace { "4026532871" } else { "4026531836" };
        add("ns/pid", HostFile::Link(format!("pid:[{namespace}]")));
        let control = process.gpus.first().map(|_| "nvidiactl".to_owned());
        let gpus = process.gpus.iter().map(|gpu| format!("nvidia{gpu}"));
        for (number, device) in
            ["null".to_owned()].into_iter().chain(control).chain(gpus).enumerate()
        {
            add(&format!("fd/{number}"), HostFile::Link(format!("/dev/{device}")));
        }
    }
    files
}
