//! Made-up records of a busy machine, for tests and benchmarks that need many or exact ones.

use std::sync::Arc;
use std::time::Duration;

use gpulinktop::model::Model;
use gpulinktop::sample::{
    AllocStats, Bar1, Basis, BusId, Closeness, Conclusion, Duplex, Expected, Fabric, FarEnd,
    FlowEnds, FlowState, FlowStatus, Frame, GpuFrame, GpuId, GpuInfo, GpuStatus, Hop, HostInfo,
    HostTraffic, Identity, Judgement, LinkErrors, LinkFrame, LinkInfo, LinkState, LoadId, Machine,
    Measurement, Memory, Missing, NodeId, PcieErrors, PcieLink, PeerAccess, PeerInfo, PoolUse,
    Process, ProcessKind, Proof, Record, Route, Source, Text, Totals, TrafficSource, Verdict, Wire,
};
use gpulinktop::units::{Bytes, Moment, Rate};

/// Every name that redaction must remove holds this word.
pub const SECRET: &str = "secret";
const LINK: PcieLink = PcieLink { generation: 5, width: 16 };

pub fn at(seconds: u64) -> Moment {
    Moment::START + Duration::from_secs(seconds)
}

fn bus_id(bus: u32) -> Option<BusId> {
    BusId::parse(&format!("{bus:02x}:00.0"))
}

fn hop(port: u32) -> Hop {
    Hop { port: bus_id(port).unwrap_or_default(), link: Ok(LINK), best: Ok(LINK), claimed: None }
}

fn link_to_switch(link: u32) -> LinkInfo {
    LinkInfo {
        link,
        active: true,
        dropped: false,
        version: Ok("4.0".into()),
        speed: Ok(Rate::gb(25.0)),
        far_end: FarEnd::Switch,
        far_bus_id: bus_id(0xc0),
    }
}

fn peer(gpu: u32) -> PeerInfo {
    PeerInfo { gpu: GpuId(gpu), closeness: Ok(Closeness::System), access: Ok(PeerAccess::Allowed) }
}

fn info(id: u32, gpus: u32, links: u32) -> GpuInfo {
    GpuInfo {
        uuid: Some(format!("GPU-{SECRET}-{id}").into()),
        name: Some("NVIDIA H100 80GB HBM3".into()),
        bus_id: bus_id(0x40 + id),
        best_link: Ok(LINK),
        vram_peak: Ok(Rate::gb(3350.0)),
        node: Some(NodeId(id / 4)),
        hops: vec![hop(id / 2), hop(0x20 + id)],
        links: Ok((0..links).map(link_to_switch).collect()),
        peers: (0..gpus).filter(|other| *other != id).map(peer).collect(),
        ..GpuInfo::silent(GpuId(id), Missing::Unsupported)
    }
}

fn first_link_frame(info: &LinkInfo) -> LinkFrame {
    LinkFrame {
        link: info.link,
        state: Ok(LinkState::Active),
        traffic: Ok(Totals::default()),
        errors: Ok(LinkErrors::default()),
    }
}

fn first_frame(info: &GpuInfo) -> GpuFrame {
    let none = Totals::default();
    let identity = Identity {
        user: Some(format!("{SECRET}-user").into()),
        command: Some(format!("/opt/{SECRET}-trainer --config {SECRET}/run.yaml").into()),
        job: Some(format!("slurm {SECRET}-17").into()),
        start_ticks: 5,
        certain: true,
    };
    let process = Process {
        pid: 4000 + info.id.0,
        kind: ProcessKind::Compute,
        used: Ok(Bytes::gib(20)),
        identity: Some(identity.into()),
        resident: Some(Bytes::gib(3)),
        utilization_percent: None,
        cpu_percent: None,
        awaits_lookup: false,
    };
    GpuFrame {
        host_traffic: Ok(HostTraffic {
            source: TrafficSource::Gpm,
            counted: none,
            estimated: none,
        }),
        vram_traffic: Ok(none),
        links: info.all_links().iter().map(first_link_frame).collect(),
        pcie_link: Ok(LINK),
        full_performance: Ok(true),
        bar1: Ok(Bar1 { total: Bytes::gib(128), used: Bytes::mib(4) }),
        processes: Ok(vec![process]),
        pcie_errors: Ok(PcieErrors {
            replays: 0,
            correctable: Some(0),
            uncorrectable: None,
            driver_total_replays: Some(2),
        }),
        fabric: Ok(Fabric::Ready),
        xids: Ok(Vec::new()),
        ..GpuFrame::silent(info.id, GpuStatus::Ok, Moment::START)
    }
}

pub fn flow(id: u64, spec: &str) -> FlowStatus {
    let spec = spec.parse().expect("a valid spec");
    FlowStatus {
        state: FlowState::Running,
        route: Route::Pcie,
        size: Bytes::mib(64),
        verified: Some(true),
        ..FlowStatus::starting(LoadId(id), spec, false, Moment::START)
    }
}

/// A healthy result at 50 GB/s, or one of 2 microseconds for an allocation load.
pub fn result(at: Moment, experiment: &str, spec: &str) -> Measurement {
    let mut flow = flow(9, spec);
    let FlowEnds { from, to } = flow.ends.expect("one pair");
    let is_copy = flow.spec.moves_payload();
    let (median, used) = (Duration::from_micros(2), Bytes::mib(640));
    let pool = Some(PoolUse { used, used_peak: used, reserved: used, reserved_peak: used });
    flow.alloc =
        (!is_copy).then_some(AllocStats { median, p99: median * 3, access: Rate::gb(900.0), pool });
    let judgement = Judgement {
        ceiling: Some(LINK.ceiling()),
        expected: Some(Expected { low: Rate::gb(44.0), high: Rate::gb(56.0), from_link: true }),
        verdict: Some(Verdict::Normal),
        reason: None,
    };
    let (wire, seen) = (Some(Wire::Pcie), Some(Rate::gb(53.0)));
    Measurement {
        at,
        experiment: Text::from(experiment).into(),
        case: "plain".into(),
        from,
        to,
        concurrent: 1,
        rate: is_copy.then_some(Rate::gb(50.0)),
        seconds_per_op: Some(median.as_secs_f64()),
        spread: Some(0.01),
        samples: 8,
        proof: Proof { route: flow.route, basis: Basis::Counters, wire, seen, contended: false },
        judgement: if is_copy { judgement } else { Judgement::default() },
        link: Some(LINK),
        beside_job: false,
        is_retake: false,
        flow,
    }
}

/// A frame a second, in which every counter moves by a random amount.
pub struct Synthetic {
    pub model: Model,
    frame: Frame,
    random: fastrand::Rng,
}

/// Adds between half of `most` bytes and all of them in each direction.
fn grow(totals: &mut Totals, most: u64, time: Duration, random: &mut fastrand::Rng) {
    let range = most / 2048..most / 1024;
    let rx = Bytes::kib(random.u64(range.clone()));
    let tx = Bytes::kib(random.u64(range));
    *totals = totals.plus(Duplex { rx, tx }, time);
}

impl Synthetic {
    pub fn new(gpus: u32, links: u32) -> Self {
        let machine = Machine {
            source: Source::Demo,
            simulated: true,
            started: "2026-01-01T00:00:00Z".parse().expect("a time"),
            earlier_clocks: Vec::new(),
            interval: Duration::from_secs(1),
            host: HostInfo { name: format!("{SECRET}-node").into(), ..HostInfo::default() },
            gpus: (0..gpus).map(|id| Arc::new(info(id, gpus, links))).collect(),
            network: None,
        };
        let gpus = machine.gpus.iter().map(|info| first_frame(info)).collect();
        let mut frame = Frame { gpus, ..Frame::default() };
        frame.loads.flows.push(flow(1, "host:gpu0"));
        Self { model: Model::new(machine.into()), frame, random: fastrand::Rng::with_seed(7) }
    }

    pub fn machine(&self) -> Record {
        Record::Machine(Arc::clone(&self.model.machine))
    }

    /// The next frame as `change` leaves it, then the events that it reveals.
    pub fn second(&mut self, change: impl FnOnce(&mut Frame)) -> Vec<Record> {
        let (frame, random) = (&mut self.frame, &mut self.random);
        frame.at = frame.at + Duration::from_secs(1);
        for gpu in &mut frame.gpus {
            let time = Duration::from_nanos(random.u64(999_000_000..1_001_000_000));
            if let Ok(host) = &mut gpu.host_traffic {
                grow(&mut host.counted, 50_000_000_000, time, random);
            }
            if let Ok(vram) = &mut gpu.vram_traffic {
                grow(vram, 3_000_000_000_000, time, random);
            }
            for link in gpu.links.iter_mut().flat_map(|link| &mut link.traffic) {
                grow(link, 22_000_000_000, time, random);
            }
            // Each process takes or gives back a large buffer every few seconds.
            let used = Bytes::gib(20 + u64::from(random.u8(..10) == 0));
            gpu.processes.iter_mut().flatten().for_each(|process| process.used = Ok(used));
            let reserved = Some(Bytes::mib(500));
            gpu.memory = Ok(Memory { total: Bytes::gib(80), used: used + Bytes::mib(9), reserved });
            gpu.utilization_percent = Ok(random.u32(80..=100));
            gpu.power_milliwatts = Ok(random.u32(500_000..700_000));
            gpu.temperature_celsius = Ok(random.u32(60..70));
            gpu.at = frame.at;
        }
        for flow in &mut frame.loads.flows {
            flow.moved += Bytes(35_000_000_000);
            flow.operations += 521;
            flow.covered += Duration::from_secs(1);
        }
        change(frame);
        let record = Record::Frame(frame.clone().into());
        let events = self.model.apply(&record);
        [record].into_iter().chain(events.into_iter().map(Record::Event)).collect()
    }

    /// A short experiment's results and conclusion.
    pub fn experiment(&mut self, name: &str) -> Vec<Record> {
        let at = self.frame.at;
        let sentence = "All is well.".into();
        let records = vec![
            Record::Result(result(at, name, "host:gpu0").into()),
            Record::Result(result(at, name, "alloc:gpu0,allocator=pool").into()),
            Record::Conclusion(Conclusion {
                at,
                experiment: Text::from(name).into(),
                sentence,
                skipped: false,
            }),
        ];
        for record in &records {
            self.model.apply(record);
        }
        records
    }

    /// The machine and so many frames, with an experiment after the second.
    pub fn run(&mut self, seconds: u64) -> Vec<Record> {
        let mut records = vec![self.machine()];
        for second in 1..=seconds {
            records.extend(self.second(|_| {}));
            if second == 2 {
                records.extend(self.experiment("quick"));
            }
        }
        records
    }
}
