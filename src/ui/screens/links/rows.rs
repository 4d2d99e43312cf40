//! What the table of links says of the link to the host, and of each NVLink.

use crate::model::Gpu;
use crate::sample::{
    Duplex, FarEnd, LinkErrors, LinkInfo, LinkState, Missing, PcieErrors, Reading,
};
use crate::ui::screens::traffic::channels;
use crate::ui::theme::Role;
use crate::ui::words::{self, Phrase, phrase};
use crate::units::Rate;

#[derive(Clone, Copy)]
pub struct LinkErrorFigures {
    pub since_watching: u64,
    pub last_minute: u64,
    pub driver_total: Option<u64>,
}

pub struct LinkRow {
    pub name: String,
    pub role: Role,
    pub state: Phrase,
    /// It is not up, and has no figures at all.
    pub is_down: bool,
    pub version: Phrase,
    pub speed: Reading<Rate>,
    pub far_end: String,
    pub rates: Reading<Duplex<Rate>>,
    /// This stands before the rates when they are not exact.
    pub mark: &'static str,
    pub errors: Reading<LinkErrorFigures>,
    pub error_kinds: String,
}

impl LinkRow {
    /// Its errors are replays, since those are what the other kinds lead to.
    pub fn of_host_link(gpu: &Gpu) -> Self {
        let (channel, errors) = (gpu.host_channel(), gpu.frame.pcie_errors);
        Self {
            name: words::route_name(gpu.info.host_route()).to_owned(),
            role: channels::role(&channel),
            state: words::host_link(gpu),
            is_down: false,
            version: host_link_version(gpu),
            speed: channel.ceiling,
            far_end: gpu.info.node.map_or("host".to_owned(), |node| format!("host node {node}")),
            rates: channel.rates,
            mark: channels::mark(&channel),
            errors: errors.map(|errors| LinkErrorFigures {
                since_watching: errors.replays,
                last_minute: gpu.watch.pcie_replays_lately(),
                driver_total: errors.driver_total_replays,
            }),
            error_kinds: errors.map(pcie_error_kinds).unwrap_or_default(),
        }
    }

    pub fn of_nvlink(gpu: &Gpu, link: &LinkInfo) -> Self {
        let frame = gpu.frame.links.iter().find(|frame| frame.link == link.link);
        let frame = frame.ok_or_else(|| why_unread(gpu, link));
        let errors = frame.and_then(|frame| frame.errors);
        Self {
            name: format!("NV {}", link.link),
            role: if link.active { Role::Nvlink } else { Role::Muted },
            state: frame.and_then(|frame| frame.state).map_or_else(words::missing, nvlink_state),
            is_down: matches!(errors, Err(Missing::Inactive)),
            version: words::reading(link.version.clone(), |version| version.to_string()),
            speed: link.speed,
            far_end: far_end(link),
            rates: frame.and_then(|_| gpu.traffic.link(link.link)),
            mark: "",
            errors: errors.map(|errors| LinkErrorFigures {
                since_watching: errors.total(),
                last_minute: gpu.watch.link_errors_lately(link.link),
                driver_total: errors.driver_total,
            }),
            error_kinds: errors.map(nvlink_error_kinds).unwrap_or_default(),
        }
    }
}

fn host_link_version(gpu: &Gpu) -> Phrase {
    match gpu.info.c2c {
        Some(_) => phrase("", Role::Text),
        None => words::reading(gpu.info.best_link, |link| format!("{}.0", link.generation)),
    }
}

/// Why a link is not in the GPU's frame.
fn why_unread(gpu: &Gpu, link: &LinkInfo) -> Missing {
    let while_gpu_answers = if link.active { Missing::Gap } else { Missing::Inactive };
    gpu.frame.status.missing().unwrap_or(while_gpu_answers)
}

fn nvlink_state(state: LinkState) -> Phrase {
    match state {
        LinkState::Active => phrase("up", Role::Text),
        LinkState::Asleep => phrase("asleep", Role::Muted),
        LinkState::Inactive => words::missing(Missing::Inactive),
    }
}

fn far_end(link: &LinkInfo) -> String {
    let bus_id = link.far_bus_id.as_ref().map(ToString::to_string).unwrap_or_default();
    match link.far_end {
        _ if !link.active => String::new(),
        FarEnd::Gpu(other) => other.to_string(),
        FarEnd::Switch => format!("switch {}", bus_and_device(&bus_id)),
        FarEnd::HiddenGpu => "another GPU".to_owned(),
        FarEnd::Cpu => "CPU".to_owned(),
        FarEnd::Unknown if bus_id.is_empty() => "not named".to_owned(),
        FarEnd::Unknown => bus_id,
    }
}

/// Gives `3b:00` for `0000:3b:00.0`, which is enough to tell one switch from another.
fn bus_and_device(bus_id: &str) -> &str {
    let without_function = bus_id.rsplit_once('.').map_or(bus_id, |(rest, _function)| rest);
    without_function.split_once(':').map_or("", |(_domain, rest)| rest)
}

fn pcie_error_kinds(errors: PcieErrors) -> String {
    list_of_kinds([
        count_of(errors.uncorrectable.unwrap_or(0), "uncorrectable"),
        count_of(errors.replays, "replay"),
        count_of(errors.correctable.unwrap_or(0), "correctable"),
    ])
}

fn nvlink_error_kinds(errors: LinkErrors) -> String {
    list_of_kinds([
        count_of(errors.recoveries, "recovery"),
        count_of(errors.replays.unwrap_or(0), "replay"),
        count_of(errors.crc, "CRC"),
    ])
}

fn count_of(count: u64, kind: &str) -> Option<String> {
    (count > 0).then(|| format!("{count} {kind}"))
}

fn list_of_kinds(counts: [Option<String>; 3]) -> String {
    counts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
