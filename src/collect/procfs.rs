//! What procfs says about a process.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use crate::driver::{Host, read_kib_field};
use crate::sample::{Identity, NodeId, NodeUse, Text};
use crate::units::Bytes;

/// These are positions among the fields of `stat` that follow the command.
const PARENT_FIELD: usize = 1;
const USER_TIME_FIELD: usize = 11;
const SYSTEM_TIME_FIELD: usize = 12;
const START_TIME_FIELD: usize = 19;
/// Linux gives these times in hundredths of a second, whatever its own tick is.
const MILLISECONDS_IN_A_TICK: u64 = 10;
const SHORT_CONTAINER_ID: usize = 12;

struct ContainerRuntime {
    sign_in_cgroup: &'static str,
    name: &'static str,
}

const CONTAINER_RUNTIMES: [ContainerRuntime; 4] = [
    ContainerRuntime { sign_in_cgroup: "kubepods", name: "k8s" },
    ContainerRuntime { sign_in_cgroup: "docker", name: "docker" },
    ContainerRuntime { sign_in_cgroup: "libpod", name: "podman" },
    ContainerRuntime { sign_in_cgroup: "containerd", name: "containerd" },
];

pub(super) struct ProcessTimes {
    pub start_ticks: u64,
    /// All its threads together have run for this long.
    pub on_cpu: Duration,
}

pub(super) fn times(host: &dyn Host, pid: u32) -> Option<ProcessTimes> {
    let stat = read_file(host, pid, "stat")?;
    let user: u64 = stat_field(&stat, USER_TIME_FIELD)?;
    let ticks = user.saturating_add(stat_field(&stat, SYSTEM_TIME_FIELD)?);
    Some(ProcessTimes {
        start_ticks: stat_field(&stat, START_TIME_FIELD)?,
        on_cpu: Duration::from_millis(ticks.saturating_mul(MILLISECONDS_IN_A_TICK)),
    })
}

/// Gives the clock ticks from boot to the process's start. With the PID, they name a process for good.
pub fn start_ticks(host: &dyn Host, pid: u32) -> Option<u64> {
    stat_field(&read_file(host, pid, "stat")?, START_TIME_FIELD)
}

/// Gives 0 for a process that has no parent in this PID namespace.
pub fn parent(host: &dyn Host, pid: u32) -> Option<u32> {
    stat_field(&read_file(host, pid, "stat")?, PARENT_FIELD)
}

fn stat_field<T: FromStr>(stat: &str, position: usize) -> Option<T> {
    // The command, in brackets, may hold spaces and brackets of its own.
    let (_, after_command) = stat.rsplit_once(')')?;
    after_command.split_whitespace().nth(position)?.parse().ok()
}

fn read_file(host: &dyn Host, pid: u32, name: &str) -> Option<String> {
    host.read(&format!("/proc/{pid}/{name}"))
}

fn status_field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name))
}

pub(super) fn resident(host: &dyn Host, pid: u32) -> Option<Bytes> {
    read_kib_field(&read_file(host, pid, "status")?, "VmRSS")
}

pub(super) fn identity(host: &dyn Host, pid: u32, start_ticks: u64, certain: bool) -> Identity {
    let status = read_file(host, pid, "status").unwrap_or_default();
    let command =
        read_file(host, pid, "cmdline").map(Text::from).filter(|command| !command.is_empty());
    let real_uid = status_field(&status, "Uid:").and_then(|ids| ids.split_whitespace().next());
    Identity {
        user: real_uid.map(|uid| user_name(host, uid)),
        command: command.or_else(|| status_field(&status, "Name:").map(Text::from)),
        job: job_of(host, &pid.to_string()).map(Text::from),
        start_ticks,
        certain,
    }
}

/// This falls back to the number, because asking a directory service could block.
fn user_name(host: &dyn Host, uid: &str) -> Text {
    let users = host.read("/etc/passwd").unwrap_or_default();
    let line = users.lines().find(|line| line.split(':').nth(2) == Some(uid));
    line.and_then(|line| line.split(':').next()).unwrap_or(uid).into()
}

/// The Slurm job or the container that a process is in. `process` is a PID, or `self`.
pub(super) fn job_of(host: &dyn Host, process: &str) -> Option<String> {
    job(&host.read(&format!("/proc/{process}/cgroup"))?)
}

fn job(cgroups: &str) -> Option<String> {
    slurm_job(cgroups).or_else(|| container(cgroups))
}

fn slurm_job(cgroups: &str) -> Option<String> {
    let id = cgroups.split(['/', '\n']).find_map(|part| part.strip_prefix("job_"))?;
    cgroups.contains("slurm").then(|| format!("slurm {id}"))
}

fn container(cgroups: &str) -> Option<String> {
    let id = cgroups.split(['/', '\n', '-', '.', ':']).find(|word| is_container_id(word))?;
    let runtime =
        CONTAINER_RUNTIMES.iter().find(|runtime| cgroups.contains(runtime.sign_in_cgroup))?;
    Some(format!("{} {}", runtime.name, &id[..SHORT_CONTAINER_ID]))
}

fn is_container_id(word: &str) -> bool {
    word.len() >= 32 && word.chars().all(|character| character.is_ascii_hexdigit())
}

/// Whether the process has `device` open. Only the user's own processes can be asked.
pub(super) fn holds_open(host: &dyn Host, pid: u32, device: &str) -> bool {
    let folder = format!("/proc/{pid}/fd");
    host.list(&folder).iter().any(|descriptor| {
        host.read_link(&format!("{folder}/{descriptor}")).as_deref() == Some(device)
    })
}

/// Gives the process's memory on each NUMA node. It is slow for a large process, since the kernel
/// walks all of its pages.
pub fn placement(host: &dyn Host, pid: u32) -> Vec<NodeUse> {
    let mut by_node: BTreeMap<NodeId, Bytes> = BTreeMap::new();
    for mapping in read_file(host, pid, "numa_maps").unwrap_or_default().lines() {
        let numbers = numbers_by_key(mapping);
        let page_size = Bytes::kib(numbers.get("kernelpagesize_kB").copied().unwrap_or(4));
        for (key, pages) in numbers {
            if let Some(node) = key.strip_prefix('N').and_then(|node| node.parse().ok()) {
                *by_node.entry(NodeId(node)).or_default() += page_size * pages;
            }
        }
    }
    by_node.into_iter().map(|(node, resident)| NodeUse { node, resident }).collect()
}

/// Reads the `key=number` words of a line.
fn numbers_by_key(line: &str) -> BTreeMap<&str, u64> {
    let pairs = line.split_whitespace().filter_map(|word| word.split_once('='));
    pairs.filter_map(|(key, value)| Some((key, value.parse().ok()?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cgroups_name_slurm_jobs_and_containers() {
        let id = "0123456789ab".repeat(5);
        assert_eq!(
            job("0::/system.slice/slurmstepd.scope/job_4412/step_0\n").as_deref(),
            Some("slurm 4412")
        );
        assert_eq!(
            job(&format!("0::/system.slice/docker-{id}.scope\n")).as_deref(),
            Some("docker 0123456789ab")
        );
        assert_eq!(
            job(&format!("0::/kubepods.slice/cri-containerd-{id}.scope")).as_deref(),
            Some("k8s 0123456789ab")
        );
        assert_eq!(job("0::/user.slice/user-1000.slice/session-3.scope"), None);
    }
}
