//! Random faults at random places on random machines, and healthy machines with uneven rates.

use gpulinktop::sample::{GpuId, Keyword};
use proptest::prelude::{Just, Strategy, any, prop_oneof};
use proptest::sample::{Index, select, subsequence};
use proptest::strategy::Union;

use crate::diagnosis::{Look, alarms, examine_some, fault};
use crate::property::check;
use crate::simulation::based;

#[derive(Clone, Copy, Debug)]
struct Base {
    name: &'static str,
    gpus: u32,
    /// The NVLinks that are up on every GPU, counting from 0.
    links: u32,
}

const HGX_H100: Base = Base { name: "hgx-h100", gpus: 8, links: 18 };
const HGX_B200: Base = Base { name: "hgx-b200", gpus: 8, links: 18 };
const A100_NV4: Base = Base { name: "a100-nv4", gpus: 4, links: 12 };
const PCIE_16: Base = Base { name: "pcie-16", gpus: 16, links: 0 };
const BASES: [Base; 8] = [
    HGX_H100,
    HGX_B200,
    Base { name: "dgx-a100", gpus: 8, links: 12 },
    Base { name: "dgx1-v100", gpus: 8, links: 6 },
    A100_NV4,
    Base { name: "h100-nvl", gpus: 2, links: 4 },
    Base { name: "rtx4090-x8", gpus: 8, links: 0 },
    PCIE_16,
];

/// A fault as a machine file gives it, and the finding that it must cause.
#[derive(Clone, Debug)]
struct Defect {
    kind: &'static str,
    details: String,
    finding: &'static str,
}

impl Defect {
    fn new(kind: &'static str, details: impl Into<String>, finding: &'static str) -> Self {
        Self { kind, details: details.into(), finding }
    }

    fn on_gpu(&self, gpu: u32) -> String {
        fault(self.kind, &format!("gpus = [{gpu}]; {}", self.details))
    }
}

fn defects_of_any_gpu() -> impl Strategy<Value = Defect> {
    let narrow_links = (1..=2_u32, select(&[2, 4, 8, 16][..]))
        .prop_map(|(generation, width)| format!("link = 'gen{generation} x{width}'"));
    let onsets = (0..1500_u32).prop_map(|time| format!("after = '{time}ms'"));
    let sizes = (1200..4000_u32).prop_map(|size| format!("memory = '{size}MiB'"));
    let periods = (5..200_u32).prop_map(|time| format!("every = '{time}ms'"));
    prop_oneof![
        narrow_links.prop_map(|link| Defect::new("slow-link", link, "pcie-link-slow")),
        onsets.clone().prop_map(|onset| Defect::new("lost-gpu", onset, "gpu-lost")),
        onsets.prop_map(|onset| Defect::new("stuck-calls", onset, "gpu-not-answering")),
        sizes.prop_map(|size| Defect::new("orphan-memory", size, "orphaned-memory")),
        periods.prop_map(|period| Defect::new("pcie-replays", period, "pcie-errors")),
        Just(Defect::new("xid", "code = 119; after = '1500ms'", "xid")),
    ]
}

fn defects_of_an_nvlink(base: Base) -> impl Strategy<Value = Defect> {
    // A lone pair that both lack a link has no sibling to differ from.
    let link_down = if base.gpus == 2 { "nvlink-partial" } else { "nvlink-down" };
    let links = (0..base.links).prop_map(|link| format!("links = [{link}]"));
    prop_oneof![
        links.clone().prop_map(|link| {
            Defect::new("link-errors", link + "; every = '400ms'", "nvlink-errors")
        }),
        links.prop_map(move |link| Defect::new("links-down", link, link_down)),
    ]
}

/// The defects that watching alone reveals. The weights make each kind as likely as any other.
fn visible_defects(base: Base) -> impl Strategy<Value = Defect> {
    let mut kinds = vec![(6, defects_of_any_gpu().boxed())];
    if base.links > 0 {
        kinds.push((2, defects_of_an_nvlink(base).boxed()));
    }
    Union::new_weighted(kinds)
}

#[test]
fn the_gpu_with_the_fault_is_the_one_named() {
    let cases =
        select(&BASES[..]).prop_flat_map(|base| (Just(base), 0..base.gpus, visible_defects(base)));
    check("one visible fault", 60, &cases, |(base, gpu, defect)| {
        let report = examine_some(&based(base.name, &defect.on_gpu(gpu)), "all", Look::Watch(2.0));
        let alarms = alarms(&report);
        let findings: Vec<_> = alarms.iter().map(|alarm| alarm.id.word()).collect();
        assert_eq!(findings, [defect.finding], "{report:#?}");
        // One dead link of a mesh is down at both ends, and nothing tells them apart.
        let most = if defect.kind == "links-down" { 2 } else { 1 };
        let named = &alarms[0].gpus;
        assert!(named.contains(&GpuId(gpu)) && named.len() <= most, "{report:#?}");
    });
}

/// A few GPUs of a machine, so that an active test is quick.
#[derive(Debug)]
struct FewGpus {
    /// All of them, as `--gpus` takes them.
    list: String,
    /// The one that gets the fault or the noise.
    chosen: u32,
}

fn three_gpus_of(base: Base) -> impl Strategy<Value = FewGpus> {
    let all: Vec<u32> = (0..base.gpus).collect();
    let count = all.len().min(3);
    (subsequence(all, count), any::<Index>()).prop_map(|(gpus, chosen)| {
        let numbers: Vec<String> = gpus.iter().map(u32::to_string).collect();
        FewGpus { list: numbers.join(","), chosen: *chosen.get(&gpus) }
    })
}

fn defects_of_copies() -> impl Strategy<Value = Defect> {
    let crawls = (1000..3000_u32).prop_map(|rate| format!("rate = '{rate}MB/s'"));
    prop_oneof![
        Just(Defect::new("lost-data", "", "data-loss")),
        Just(Defect::new("peer-map-fails", "", "peer-access-fails")),
        crawls.prop_map(|rate| Defect::new("slow-peer", rate, "peer-copy-crawls")),
    ]
}

#[test]
fn an_active_test_names_the_gpu_whose_copies_go_wrong() {
    let cases = select(vec![HGX_H100, HGX_B200, A100_NV4, PCIE_16])
        .prop_flat_map(|base| (Just(base), three_gpus_of(base), defects_of_copies()));
    check("one fault in copying", 10, &cases, |(base, gpus, defect)| {
        let machine = based(base.name, &defect.on_gpu(gpus.chosen));
        let report = examine_some(&machine, &gpus.list, Look::Active);
        let named: Vec<_> =
            alarms(&report).iter().map(|alarm| (alarm.id.word(), alarm.gpus.clone())).collect();
        assert_eq!(named, [(defect.finding, vec![GpuId(gpus.chosen)])], "{report:#?}");
    });
}

/// The keys of traffic that comes and goes, and so takes a different bite out of each sample.
fn bursts() -> impl Strategy<Value = String> {
    (500..3000_u32, 2..9_u32, 9..40_u32)
        .prop_map(|(rate, on, off)| format!("rate = '{rate}MB/s', burst = '{on}ms/{off}ms'"))
}

/// Traffic both ways between the host and a GPU, which no process explains.
fn unexplained_traffic(gpu: u32, bursts: &str) -> String {
    format!(
        "[[job]]\ngpus = [{gpu}]\nstays = true\nlisted = false\nutilization = 0\ntraffic = [\
         {{ from = 'host', to = 'gpu{gpu}', {bursts} }}, \
         {{ from = 'gpu{gpu}', to = 'host', {bursts} }}]"
    )
}

#[test]
fn healthy_machines_with_noise_raise_no_warning() {
    for base in BASES {
        check(base.name, 2, &(three_gpus_of(base), bursts()), |(gpus, bursts)| {
            let machine = based(base.name, &unexplained_traffic(gpus.chosen, &bursts));
            for (watched, look) in [("all", Look::Watch(4.0)), (&*gpus.list, Look::Active)] {
                let report = examine_some(&machine, watched, look);
                assert!(alarms(&report).is_empty(), "{report:#?}");
            }
        });
    }
}
