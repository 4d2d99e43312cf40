//! Looks up paths in the simulated sysfs, procfs, `/dev` and `/etc`.

use std::collections::{BTreeMap, BTreeSet};

use super::file::HostFile;
use super::processes;
use crate::sim::world::World;

pub const PCI_DEVICES: &str = "/sys/bus/pci/devices";
pub const RDMA_DEVICES: &str = "/sys/class/infiniband";
pub const INTERFACES: &str = "/sys/class/net";

pub enum TreeEntry {
    Fixed(HostFile),
    /// The text is written afresh at every read.
    Live(Box<dyn Fn(&World) -> String + Send + Sync>),
}

impl TreeEntry {
    fn open(&self, world: &World) -> HostFile {
        match self {
            Self::Fixed(file) => file.clone(),
            Self::Live(write) => HostFile::Text(write(world)),
        }
    }
}

/// The tree holds every file but the processes' own, which come and go.
#[derive(Default)]
pub struct HostTree {
    entries: BTreeMap<String, TreeEntry>,
    /// Whatever is at or below one of these paths belongs to that network port, and goes when it does.
    port_paths: BTreeMap<String, usize>,
}

/// This splits a path under `/proc/<pid>` into its parts.
struct ProcessPath<'a> {
    pid: u32,
    rest: &'a str,
}

fn in_process<'a>(path: &'a str, world: &World) -> Option<ProcessPath<'a>> {
    let rest = path.strip_prefix("/proc/")?;
    let (name, rest) = rest.split_once('/').unwrap_or((rest, ""));
    let pid = if name == "self" { world.jobs.own_pid } else { name.parse().ok()? };
    Some(ProcessPath { pid, rest })
}

fn children<'a>(paths: impl Iterator<Item = &'a String>, prefix: &str) -> BTreeSet<String> {
    paths
        .filter_map(|path| Some(path.strip_prefix(prefix)?.split('/').next()?.to_owned()))
        .collect()
}

impl HostTree {
    pub(super) fn add(&mut self, path: impl Into<String>, file: HostFile) {
        self.entries.insert(path.into(), TreeEntry::Fixed(file));
    }

    pub(super) fn text(&mut self, path: impl Into<String>, text: impl std::fmt::Display) {
        self.add(path, HostFile::Text(format!("{text}\n")));
    }

    pub(super) fn live(
        &mut self,
        path: impl Into<String>,
        write: impl Fn(&World) -> String + Send + Sync + 'static,
    ) {
        self.entries
            .insert(path.into(), TreeEntry::Live(Box::new(move |world| write(world) + "\n")));
    }

    pub(super) fn belongs_to_port(&mut self, path: String, port: usize) {
        self.port_paths.insert(path, port);
    }

    /// The network port that a path belongs to.
    pub fn port_of(&self, path: &str) -> Option<usize> {
        let mut ancestors = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        ancestors.find_map(|ancestor| self.port_paths.get(ancestor).copied())
    }

    fn has_gone(&self, path: &str, world: &World) -> bool {
        self.port_of(path).is_some_and(|port| world.plan.port_state(port, world.now).is_none())
    }

    /// Follows the link of a device, if the path goes through one.
    fn resolve(&self, path: &str) -> String {
        let mut lists = [PCI_DEVICES, RDMA_DEVICES, INTERFACES].into_iter();
        lists.find_map(|list| self.through_link_in(list, path)).unwrap_or_else(|| path.to_owned())
    }

    fn through_link_in(&self, list: &str, path: &str) -> Option<String> {
        let (device, rest) = path.strip_prefix(list)?.strip_prefix('/')?.split_once('/')?;
        match self.entries.get(&format!("{list}/{device}"))? {
            TreeEntry::Fixed(HostFile::Link(target)) => {
                Some(format!("/sys/{}/{rest}", target.trim_start_matches("../")))
            }
            _ => None,
        }
    }

    pub fn get(&self, path: &str, world: &World) -> Option<HostFile> {
        match in_process(path, world) {
            Some(ProcessPath { pid, rest }) => processes::files(world, pid).remove(rest),
            None if self.has_gone(path, world) => None,
            None => self.entries.get(&self.resolve(path)).map(|node| node.open(world)),
        }
    }

    pub fn list(&self, path: &str, world: &World) -> Vec<String> {
        let directory = format!("{}/", path.trim_end_matches('/'));
        if let Some(ProcessPath { pid, rest }) = in_process(&directory, world) {
            return children(processes::files(world, pid).keys(), rest).into_iter().collect();
        }
        let prefix = self.resolve(&directory);
        let below = self.entries.range(prefix.clone()..).map(|(path, _)| path);
        let mut names = children(below.take_while(|path| path.starts_with(&prefix)), &prefix);
        names.retain(|name| !self.has_gone(&format!("{prefix}{name}"), world));
        if prefix == "/proc/" {
            names.extend(
                processes::pids(world).iter().map(u32::to_string).chain(["self".to_owned()]),
            );
        }
        names.into_iter().collect()
    }

    pub fn everything(&self, world: &World) -> BTreeMap<String, HostFile> {
        let present = self.entries.iter().filter(|(path, _)| !self.has_gone(path, world));
        let mut all: BTreeMap<_, _> =
            present.map(|(path, node)| (path.clone(), node.open(world))).collect();
        for pid in processes::pids(world) {
            let files = processes::files(world, pid).into_iter();
            all.extend(files.map(|(name, file)| (format!("/proc/{pid}/{name}"), file)));
        }
        all.insert("/proc/self".to_owned(), HostFile::Link(world.jobs.own_pid.to_string()));
        all
    }
}
