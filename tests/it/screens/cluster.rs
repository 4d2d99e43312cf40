//! The overview of a cluster, drawn from hosts whose standings the test sets.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use gpulinktop::cluster::{ClusterModel, GpuCounts, HostBrief, HostStanding, HostState};
use gpulinktop::sample::{HostTrouble, HostTroubleKind, Source};
use gpulinktop::ui::{
    ClusterApp, ClusterCommand, ClusterStatus, ClusterView, LocalZone, ScreenBuffer,
};
use proptest::collection::vec;
use proptest::sample::select;
use ratatui::layout::Size;

use super::desk::{COLOR, key_for, text_of};
use crate::cluster::findings::brief_of;
use crate::property::check;
use crate::simulation::based;
use crate::synthetic::at;

const SECOND: Duration = Duration::from_secs(1);
const SMALL: Size = Size::new(80, 24);
const LARGE: Size = Size::new(200, 50);

static HEALTHY: LazyLock<Arc<HostBrief>> =
    LazyLock::new(|| brief_of(&based("hgx-h100", "")).into());
static FAULTY: LazyLock<Arc<HostBrief>> =
    LazyLock::new(|| brief_of(&based("slow-link", "")).into());

fn standing(number: usize, second: u64) -> HostStanding {
    let brief = Some(Arc::clone(if number == 7 { &FAULTY } else { &HEALTHY }));
    let trouble = HostTrouble::new(HostTroubleKind::Lost, "The cable was cut.", "Mend it.");
    let state = match (number, second) {
        (3, 40..) | (2, 20..40) => HostState::Failed { trouble, retry_in: Some(SECOND * 4) },
        _ => HostState::Answering,
    };
    HostStanding { state, brief, recording_trouble: None }
}

/// A minute in which host 2 is away for a while, host 3 is lost, and host 7 has a slow link.
fn cluster_of(count: usize) -> ClusterModel {
    let names = (1..=count).map(|number| format!("n{number:03}").into());
    let mut model = ClusterModel::new(names.collect(), SECOND, GpuCounts::Alike);
    for second in [20, 40, 60] {
        model.update((1..=count).map(|number| standing(number, second - 1)).collect());
        model.extend_history(at(second), SECOND * 20);
    }
    model
}

struct ClusterDesk<'a> {
    app: ClusterApp,
    model: &'a ClusterModel,
    status: ClusterStatus,
}

impl<'a> ClusterDesk<'a> {
    fn at(model: &'a ClusterModel) -> Self {
        let (zone, time) = (LocalZone::default(), jiff::Timestamp::UNIX_EPOCH);
        let status = ClusterStatus {
            title: "job 48213".into(),
            source: Source::Live,
            zone,
            time,
            replay: None,
        };
        let mut app = ClusterApp::new(COLOR);
        app.observe(ClusterView { model, status: &status });
        Self { app, model, status }
    }

    /// Returns the command of the last key.
    fn keys(&mut self, keys: &str) -> Option<ClusterCommand> {
        let view = ClusterView { model: self.model, status: &self.status };
        keys.chars().fold(None, |_, typed| self.app.handle(&key_for(typed), Some(view)))
    }

    fn screen(&mut self, size: Size) -> String {
        let mut buffer = ScreenBuffer::blank(size);
        self.app.draw(Some(ClusterView { model: self.model, status: &self.status }), &mut buffer);
        text_of(&buffer)
    }

    fn listed(&mut self) -> Vec<String> {
        let screen = self.screen(SMALL);
        let rows = screen.lines().skip(3).take_while(|line| line.starts_with('│'));
        rows.map(|row| row.chars().skip(2).take(4).collect()).collect()
    }
}

pub fn every_view_of(model: &ClusterModel) -> String {
    let mut desk = ClusterDesk::at(model);
    let views = ["", "h", "f"].map(|keys| {
        desk.keys(keys);
        desk.screen(Size::new(160, 40))
    });
    views.concat()
}

#[test]
fn the_table_names_the_odd_hosts_and_shows_a_gap_as_a_gap() {
    let model = cluster_of(12);
    let mut desk = ClusterDesk::at(&model);
    insta::assert_snapshot!("cluster_small", desk.screen(SMALL));
    desk.keys("n+");
    let large = desk.screen(LARGE);
    let away = large.lines().find(|line| line.contains("n002")).unwrap();
    assert!(away.contains("▇····") && away.contains("····▇"), "{away}");
    insta::assert_snapshot!("cluster_large", large);
}

#[test]
fn hosts_are_sorted_and_filtered_and_enter_opens_the_one_that_is_selected() {
    let model = cluster_of(12);
    let mut desk = ClusterDesk::at(&model);
    desk.keys("s");
    assert_eq!(desk.listed()[..3], ["n003", "n007", "n001"]);
    desk.keys("r");
    assert_eq!(desk.listed()[0], "n012");
    desk.keys("/ PCIE-link\n");
    assert_eq!(desk.listed(), ["n007"]);
    assert_eq!(desk.keys("\n"), Some(ClusterCommand::Open(6)));
    assert_eq!(desk.keys("\x1b/quiz\n\n"), None);
    assert!(desk.screen(SMALL).contains("No host matches"));
}

#[test]
fn hundreds_of_hosts_become_a_heat_map_that_shows_them_all() {
    let model = cluster_of(256);
    let mut desk = ClusterDesk::at(&model);
    assert!(desk.screen(LARGE).contains("n256"));
    insta::assert_snapshot!("cluster_heat_map", desk.screen(SMALL));
    assert_eq!(desk.keys("↓→\n"), Some(ClusterCommand::Open(2 + 32 + 1)));
}

#[test]
fn no_keys_and_no_window_break_the_overview() {
    let models = [cluster_of(1), cluster_of(9), cluster_of(130)];
    let keys = vec(select("↑↓←→\n\t\x1bnfsrh/+-?x".chars().collect::<Vec<_>>()), 0..12);
    check(
        "cluster keys",
        150,
        &(0..3_usize, keys, 55..220_u16, 14..60_u16),
        |(model, keys, width, height)| {
            let mut desk = ClusterDesk::at(&models[model]);
            for key in keys {
                desk.keys(&key.to_string());
                let screen = desk.screen(Size::new(width, height));
                assert!(screen.contains("simulated") || screen.contains("too small"), "{screen}");
            }
        },
    );
}
