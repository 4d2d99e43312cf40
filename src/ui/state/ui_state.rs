//! The whole of what the dashboard remembers from one frame to the next.

use std::collections::VecDeque;
use std::time::Duration;

use super::compared::Compared;
use super::flow_list::flows;
use super::notice::Notice;
use super::overlay::Overlay;
use super::overview::OverviewView;
use super::processes::ProcessList;
use super::question::Question;
use super::scope::ScopeView;
use super::verdict_rows::VerdictRows;
use super::versus::Versus;
use crate::doctor::{Finding, Report, Severity};
use crate::model::facts::StarvedGpu;
use crate::model::{FlowView, Gpu, History, Model};
use crate::sample::GpuId;
use crate::ui::command::Key;
use crate::ui::keymap::Scope;
use crate::ui::layout::{Scroll, moved};
use crate::ui::tab::{LinksPane, Tab};
use crate::ui::view::Status;

/// The charts can show these spans of time, one for each level of zoom.
pub const SPANS: [Duration; 7] = [
    Duration::from_secs(20),
    Duration::from_mins(1),
    Duration::from_mins(2),
    Duration::from_mins(5),
    Duration::from_mins(15),
    Duration::from_hours(1),
    History::LONGEST,
];

/// Until the user zooms, the charts show the shortest span that holds this many frames.
pub const FRAMES_IN_A_CHART: u32 = 100;
/// The comparison is brief, so its charts hold fewer.
const FRAMES_IN_A_COMPARISON_CHART: u32 = 40;

#[derive(Default)]
pub struct UiState {
    pub tab: Tab,
    /// While the comparison is open, it is shown in place of the tab.
    pub versus: Option<Versus>,
    pub overview: OverviewView,
    pub overlay: Option<Overlay>,
    /// The first question is being asked, over everything else.
    pub questions: VecDeque<Question>,
    pub notice: Option<Notice>,
    /// The index of the selected GPU among the model's GPUs.
    pub gpu: usize,
    /// Until the user selects a GPU, the Traffic tab shows one that has a fault, and the Job tab
    /// opens on one that is starved.
    has_chosen_gpu: bool,
    /// The index of the selected flow in [`flows`].
    pub flow: usize,
    /// The index of the selected experiment in the Lab.
    pub experiment: usize,
    /// An index into [`SPANS`], which is `None` until the user zooms.
    chosen_zoom: Option<usize>,
    /// It is `None` until the user chooses what the strips compare.
    chosen_compared: Option<Compared>,
    /// This is the quantity that shows the worst finding or a starved GPU, while there is either.
    suggested_compared: Option<Compared>,
    pub links_pane: LinksPane,
    pub scroll: Scroll,
    pub processes: ProcessList,
    /// The findings that the user has had on screen.
    pub seen_findings: Vec<Finding>,
    pub starved: Vec<StarvedGpu>,
    pub scope: ScopeView,
    pub verdict_rows: VerdictRows,
}

impl UiState {
    pub fn selected_gpu<'a>(&self, model: &'a Model) -> Option<&'a Gpu> {
        model.gpus.get(self.gpu).or(model.gpus.last())
    }

    /// Selects the GPU at this index, as the user asked.
    pub fn choose_gpu(&mut self, index: usize) {
        self.gpu = index;
        self.has_chosen_gpu = true;
    }

    /// Selects a GPU of the worst finding, or else a starved one. The selection stays where it is
    /// once the user has chosen a GPU or turned to loads, since keys then act on it.
    pub fn follow_alarm(&mut self, report: &Report, model: &Model) {
        self.suggested_compared = self.most_telling_quantity(report, model);
        let is_at_rest = self.overlay.is_none() && self.questions.is_empty();
        if self.has_chosen_gpu
            || !self.shows(Tab::Traffic)
            || !is_at_rest
            || !model.flows.is_empty()
        {
            return;
        }
        let alarmed = report.first_alarm().and_then(|finding| gpu_concerned(finding, model));
        let concerned = alarmed.or_else(|| self.starved.first().map(|starved| starved.gpu));
        if let Some(index) = model.gpus.iter().position(|gpu| Some(gpu.id()) == concerned) {
            self.gpu = index;
        }
    }

    /// While our own loads are listed, the charts stay on the links that they use.
    fn most_telling_quantity(&self, report: &Report, model: &Model) -> Option<Compared> {
        let of_alarm = report.first_alarm().and_then(Compared::showing);
        let quantity = of_alarm.or(self.starved.first().map(|_| Compared::Kernels))?;
        let has_figures = model.gpus.iter().any(|gpu| quantity.exists_on(gpu));
        (has_figures && flows(model).is_empty()).then_some(quantity)
    }

    /// What the Traffic tab's strips compare.
    pub fn compared(&self) -> Compared {
        self.chosen_compared.or(self.suggested_compared).unwrap_or_default()
    }

    pub fn compare_next(&mut self, by: isize, model: &Model) {
        self.chosen_compared = Some(self.compared().cycled(by, model));
    }

    pub fn most_starved(&self) -> Option<&StarvedGpu> {
        self.starved.iter().min_by(|one, other| one.share.total_cmp(&other.share))
    }

    /// The GPU to select on opening the Job tab, if it is not to be the selected one.
    pub fn suggested_gpu(&self) -> Option<GpuId> {
        self.most_starved().filter(|_| !self.has_chosen_gpu).map(|starved| starved.gpu)
    }

    /// Whether this tab is on screen, which it is not while the comparison or the overview is open.
    pub fn shows(&self, tab: Tab) -> bool {
        self.tab == tab && self.versus.is_none() && !self.overview.is_open
    }

    pub fn selected_flow<'a>(&self, model: &'a Model) -> Option<&'a FlowView> {
        let flows = flows(model);
        flows.get(self.flow).or(flows.last()).copied()
    }

    /// The time that the charts show.
    pub fn span(&self, model: &Model) -> Duration {
        SPANS[self.zoom_level(model)]
    }

    pub fn zoom(&mut self, by: isize, model: &Model) {
        self.chosen_zoom = Some(moved(self.zoom_level(model), by, SPANS.len()));
    }

    fn zoom_level(&self, model: &Model) -> usize {
        let frames =
            if self.versus.is_some() { FRAMES_IN_A_COMPARISON_CHART } else { FRAMES_IN_A_CHART };
        let wanted = model.machine.interval.saturating_mul(frames);
        let shortest_fitting = SPANS.iter().position(|span| *span >= wanted);
        self.chosen_zoom.or(shortest_fitting).unwrap_or(SPANS.len() - 1)
    }

    /// A note never counts as new, because it is no cause for alarm.
    pub fn is_new(&self, finding: &Finding) -> bool {
        let was_seen = self.seen_findings.iter().any(|seen| {
            seen.id == finding.id && seen.severity == finding.severity && seen.gpus == finding.gpus
        });
        finding.severity > Severity::Note && !was_seen
    }

    /// The keymap's scopes that hold now, the most particular first.
    pub fn scopes(&self, status: &Status) -> Vec<Scope> {
        let mut scopes = match &self.overlay {
            _ if !self.questions.is_empty() => vec![Scope::Question],
            Some(Overlay::Sheet(..)) => vec![Scope::Sheet],
            Some(Overlay::Editor(_)) => vec![Scope::Editor],
            Some(Overlay::Filter) => vec![Scope::Filter],
            Some(Overlay::Time(_)) => vec![Scope::TypedTime],
            None if self.overview.is_open => vec![Scope::Overview, Scope::Replay, Scope::Screens],
            None if self.versus.is_some() => vec![Scope::Versus, Scope::Screens],
            None => vec![Scope::Tab(self.tab), Scope::of_source(status), Scope::Screens],
        };
        if status.cluster_host.is_some() && !self.has_somewhere_to_go_back_to() {
            scopes.insert(0, Scope::Host);
        }
        scopes.push(Scope::Always);
        scopes
    }

    fn has_somewhere_to_go_back_to(&self) -> bool {
        self.overlay.is_some()
            || !self.questions.is_empty()
            || self.versus.is_some()
            || (self.shows(Tab::Links) && self.links_pane != LinksPane::Overview)
            || (self.shows(Tab::Memory) && !self.processes.filter.text().is_empty())
    }

    /// Gives a key to the line of text that is being typed, if there is one.
    pub fn type_key(&mut self, key: Key) {
        match &mut self.overlay {
            _ if !self.questions.is_empty() => {}
            Some(Overlay::Editor(editor)) => editor.type_key(key),
            Some(Overlay::Filter) => _ = self.processes.filter.edit(key),
            Some(Overlay::Time(line)) => _ = line.edit(key),
            Some(Overlay::Sheet(..)) | None => {}
        }
    }
}

/// A finding about a port concerns the GPU that shares its switch.
fn gpu_concerned(finding: &Finding, model: &Model) -> Option<GpuId> {
    let ports = model.ports.iter().map(|port| &port.info);
    let mut beside_a_gpu = ports
        .filter(|port| finding.ports.contains(&port.name) && port.shares_a_switch_with_a_gpu());
    finding.gpus.first().copied().or_else(|| beside_a_gpu.next()?.nearest_gpus().first().copied())
}
