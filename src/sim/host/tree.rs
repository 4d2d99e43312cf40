//! Looks up paths in the simulated sysfs, procfs, `/dev` and `/etc`.

use std::collections::{BTreeMap, BTreeSet};

use super::file::HostFile;
use super::processes;
use crate::sim::world::World;

pub const PCI_DEVICES: &str = "/sys/bus/pci/devices";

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
pub struct HostTree(BTreeMap<String, TreeEntry>);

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
        self.0.insert(path.into(), TreeEntry::Fixed(file));
    }

    pub(super) fn text(&mut self, path: impl Into<String>, text: impl std::fmt::Display) {
        self.add(path, HostFile::Text(format!("{text}\n")));
    }

    pub(super) fn live(
        &mut self,
        path: impl Into<String>,
        write: impl Fn(&World) -> String + Send + Sync + 'static,
    ) {
        self.0.insert(path.into(), TreeEntry::Live(Box::new(move |world| write(world) + "\n")));
    }

    /// Follows the link of a PCI device, if the path goes through one.
    fn resolve(&self, path: &str) -> String {
        self.through_device_link(path).unwrap_or_else(|| path.to_owned())
    }

    fn through_device_link(&self, path: &str) -> Option<String> {
        let (device, rest) = path.strip_prefix(PCI_DEVICES)?.strip_prefix('/')?.split_once('/')?;
        match self.0.get(&format!("{PCI_DEVICES}/{device}"))? {
            TreeEntry::Fixed(HostFile::Link(target)) => {
                Some(format!("/sys/{}/{rest}", target.trim_start_matches("../")))
            }
            _ => None,
        }
    }

    pub fn get(&self, path: &str, world: &World) -> Option<HostFile> {
        match in_process(path, world) {
            Some(ProcessPath { pid, rest }) => processes::files(world, pid).remove(rest),
            None => self.0.get(&self.resolve(path)).map(|node| node.open(world)),
        }
    }

    pub fn list(&self, path: &str, world: &World) -> Vec<String> {
        let directory = format!("{}/", path.trim_end_matches('/'));
        if let Some(ProcessPath { pid, rest }) = in_process(&directory, world) {
            return children(processes::files(world, pid).keys(), rest).into_iter().collect();
        }
        let prefix = self.resolve(&directory);
        let below = self.0.range(prefix.clone()..).map(|(path, _)| path);
        let mut names = children(below.take_while(|path| path.starts_with(&prefix)), &prefix);
        if prefix == "/proc/" {
            names.extend(
                processes::pids(world).iter().map(u32::to_string).chain(["self".to_owned()]),
            );
        }
        names.into_iter().collect()
    }

    pub fn everything(&self, world: &World) -> BTreeMap<String, HostFile> {
        let mut all: BTreeMap<_, _> =
            self.0.iter().map(|(path, node)| (path.clone(), node.open(world))).collect();
        for pid in processes::pids(world) {
            let files = processes::files(world, pid).into_iter();
            all.extend(files.map(|(name, file)| (format!("/proc/{pid}/{name}"), file)));
        }
        all.insert("/proc/self".to_owned(), HostFile::Link(world.jobs.own_pid.to_string()));
        all
    }
}
