//! The process table's order, filter and selection.

use std::cmp::Ordering;

use super::line::Line;
use crate::model::{Gpu, Model, ProcessTrack};
use crate::sample::{GpuId, Identity, Keyword, Process, Text, keywords};
use crate::ui::layout::cycled;

keywords! {
    #[derive(Default)]
    pub enum Sort {
        #[default]
        Memory = "memory",
        Change = "change",
        Peak = "peak",
        Resident = "RSS",
        Gpu = "GPU",
        Pid = "PID",
        User = "user",
        Command = "command",
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub gpu: &'a Gpu,
    pub process: &'a Process,
    pub track: Option<&'a ProcessTrack>,
}

impl<'a> Row<'a> {
    pub fn of(gpu: &'a Gpu) -> impl Iterator<Item = Self> {
        let processes = gpu.frame.listed_processes().iter();
        processes.map(move |process| Self { gpu, process, track: gpu.track(process) })
    }

    pub fn find(model: &'a Model, gpu: GpuId, pid: u32) -> Option<Self> {
        Self::of(model.gpu(gpu)?).find(|row| row.process.pid == pid)
    }

    pub fn key(&self) -> (GpuId, u32) {
        (self.gpu.id(), self.process.pid)
    }

    pub fn identity(&self, part: fn(&Identity) -> &Option<Text>) -> Option<&'a str> {
        part(self.process.identity.as_ref()?).as_deref()
    }

    pub fn change(&self) -> Option<f64> {
        self.track?.change_per_minute()
    }

    fn matches(&self, lower_case: &str) -> bool {
        let pid = self.process.pid.to_string();
        let texts = [
            Some(&*pid),
            self.identity(|i| &i.user),
            self.identity(|i| &i.job),
            self.process.command(),
        ];
        texts.into_iter().flatten().any(|text| text.to_lowercase().contains(lower_case))
    }

    /// Sizes go from the largest down, the rest from the first up.
    fn compare(&self, other: &Self, sort: Sort) -> Ordering {
        match sort {
            Sort::Memory => other.process.used.ok().cmp(&self.process.used.ok()),
            Sort::Change => other.change().unwrap_or(0.0).total_cmp(&self.change().unwrap_or(0.0)),
            Sort::Peak => other.track.map(|t| t.peak).cmp(&self.track.map(|t| t.peak)),
            Sort::Resident => other.process.resident.cmp(&self.process.resident),
            Sort::Gpu => self.gpu.id().cmp(&other.gpu.id()),
            Sort::Pid => self.process.pid.cmp(&other.process.pid),
            Sort::User => self.identity(|i| &i.user).cmp(&other.identity(|i| &i.user)),
            Sort::Command => self.process.command().cmp(&other.process.command()),
        }
    }
}

#[derive(Default)]
pub struct ProcessList {
    pub sort: Sort,
    pub reversed: bool,
    pub filter: Line,
    pub one_gpu: bool,
    /// A process rather than a row, so that a change of order cannot move it onto another.
    pub selected: Option<(GpuId, u32)>,
}

impl ProcessList {
    pub fn rows<'a>(&self, model: &'a Model, selected: Option<&Gpu>) -> Vec<Row<'a>> {
        let filter = self.filter.text().trim().to_lowercase();
        let shown = |gpu: &&Gpu| !self.one_gpu || selected.is_some_and(|one| one.id() == gpu.id());
        let all = model.gpus.iter().filter(shown).flat_map(Row::of);
        let mut rows: Vec<Row<'a>> =
            all.filter(|row| filter.is_empty() || row.matches(&filter)).collect();
        rows.sort_by(|a, b| a.compare(b, self.sort).then_with(|| a.key().cmp(&b.key())));
        if self.reversed {
            rows.reverse();
        }
        rows
    }

    pub fn position(&self, rows: &[Row<'_>]) -> usize {
        rows.iter().position(|row| Some(row.key()) == self.selected).unwrap_or(0)
    }

    pub fn next_sort(&mut self) {
        self.sort = Sort::ALL[cycled(self.sort as usize, 1, Sort::ALL.len())];
    }
}
