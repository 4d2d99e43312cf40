//! Jobs of each shape on a simulated machine, through the real collector, scope and analysis.

use std::time::Duration;

use gpulinktop::collect::SourceChoice;
use gpulinktop::doctor::{Finding, FindingId, Severity};
use gpulinktop::model::job::{Bound, JobAnalysis, LikelyCause, Trace};
use gpulinktop::sample::{GpuId, GpuStatus, Missing, TrafficSource};
use gpulinktop::session::Options;
use gpulinktop::sim::{Injected, Overlaps, builtin_machines};

use crate::diagnosis::{alarms, fault};
use crate::simulation::{Simulation, assert_near, based, quiet};

use Bound::{Compute, Host, Link, SlowCopies, Unclear};
use LikelyCause::{
    FreshHostMemory, ManagedMemory, PageableMemory, SlowLoader, SmallCopies, TinyKernels,
    TooManyBytes,
};

const SPAN: Duration = Duration::from_secs(2);
const FIELD_CALL: &str = "nvmlDeviceGetFieldValues";
const EIGHT: [u32; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

const HIDDEN_COPIES: &str = "[{ time = '42ms', in = '3.9GB/s', kernels = 'products' }, \
                             { time = '76ms', kernels = 'products' }]";
const LAUNCHES: &str = "[{ time = '15ms', in = '0.12GB/s', kernels = 'tiny', busy = 14 }]";

/// What the scope should make of a job.
#[derive(Clone, Copy)]
struct Shape {
    bound: Bound,
    likeliest: Option<LikelyCause>,
    step_milliseconds: Option<f64>,
}

const fn shape(bound: Bound, likeliest: Option<LikelyCause>, step: Option<f64>) -> Shape {
    Shape { bound, likeliest, step_milliseconds: step }
}

/// These are the jobs of `--demo=job-shapes`, by GPU.
const SHAPES: [Shape; 8] = [
    shape(SlowCopies, Some(PageableMemory), Some(62.0)),
    shape(Compute, None, Some(25.0)),
    shape(Host, Some(SlowLoader), Some(125.0)),
    shape(Link, Some(TooManyBytes), Some(3.8)),
    shape(SlowCopies, Some(FreshHostMemory), Some(206.0)),
    shape(Compute, None, None),
    shape(SlowCopies, Some(SmallCopies), Some(27.0)),
    shape(SlowCopies, Some(ManagedMemory), Some(161.0)),
];

fn one_job(base: &str, step: &str) -> String {
    quiet(base, &format!("[[job]]\nmemory = '1GiB'\nstep = {step}"))
}

fn take_scope(simulation: &mut Simulation, gpus: &[u32]) {
    let asked = simulation.session.start_scope(gpus.iter().copied().map(GpuId).collect(), SPAN);
    simulation.session.finish_scope(asked);
}

fn scoped(machine: &str, gpus: &[u32]) -> Simulation {
    let mut simulation = Simulation::new(machine);
    // The first frame has no rates, so `scope` too begins after the second.
    simulation.session.next_frame();
    take_scope(&mut simulation, gpus);
    simulation
}

fn trace(simulation: &Simulation, gpu: u32) -> &Trace {
    simulation.gpu(gpu).job.trace().expect("the GPU has been traced")
}

fn analysis(simulation: &Simulation, gpu: u32) -> JobAnalysis {
    simulation.gpu(gpu).job.traced().expect("the GPU has been traced")
}

fn bounds(simulation: &Simulation) -> [Bound; 8] {
    EIGHT.map(|gpu| analysis(simulation, gpu).bound())
}

fn sample_milliseconds(simulation: &Simulation, gpu: u32) -> f64 {
    trace(simulation, gpu).resolution().expect("the trace has samples").as_secs_f64() * 1e3
}

fn step_milliseconds(simulation: &Simulation, gpu: u32) -> Option<f64> {
    trace(simulation, gpu).steps().map(|steps| steps.period.as_secs_f64() * 1e3)
}

#[track_caller]
fn assert_verdict(simulation: &Simulation, gpu: u32, wanted: Shape) {
    let found = analysis(simulation, gpu);
    let verdict = (found.bound(), found.causes().first().copied());
    assert_eq!(verdict, (wanted.bound, wanted.likeliest), "gpu{gpu}: {found:?}");
}

#[track_caller]
fn assert_shape(simulation: &Simulation, gpu: u32, wanted: Shape) {
    assert_verdict(simulation, gpu, wanted);
    match (step_milliseconds(simulation, gpu), wanted.step_milliseconds) {
        (Some(found), Some(wanted)) => assert_near(found, wanted, 0.05),
        (found, wanted) => assert_eq!(found, wanted, "the step of gpu{gpu}"),
    }
}

#[test]
fn each_shape_gets_its_verdict_its_likeliest_cause_and_its_step() {
    let mut simulation = Simulation::new(&based("job-shapes", ""));
    for (gpu, wanted) in EIGHT.into_iter().zip(SHAPES) {
        take_scope(&mut simulation, &[gpu]);
        assert_near(sample_milliseconds(&simulation, gpu), 1.0, 0.01);
        assert_shape(&simulation, gpu, wanted);
    }
}

#[test]
fn slow_copies_behind_kernels_are_no_problem_and_launches_are_not_copies() {
    let hidden = scoped(&one_job("h100-vm", HIDDEN_COPIES), &[0]);
    assert_shape(&hidden, 0, shape(Compute, None, Some(118.0)));
    let launches = scoped(&one_job("h100-vm", LAUNCHES), &[0]);
    assert_shape(&launches, 0, shape(Host, Some(TinyKernels), None));
}

/// The first rate is that of a real job on an H200 whose host is quick to supply pages.
#[test]
fn fresh_memory_on_a_quick_host_is_still_told_from_pageable_memory() {
    for (rate, cause) in [("2.14GB/s", FreshHostMemory), ("4GB/s", PageableMemory)] {
        let step = format!(
            "[{{ time = '25ms', kernels = 'mixed' }}, {{ time = '80ms', out = '{rate}' }}]"
        );
        let simulation = scoped(&one_job("h100-vm", &step), &[0]);
        assert_verdict(&simulation, 0, shape(SlowCopies, Some(cause), None));
    }
}

#[test]
fn a_step_with_several_evenly_spaced_copies_is_one_step() {
    let phases =
        ["12ms", "3ms", "3ms"].into_iter().zip(["18ms", "27ms", "27ms"]).map(|(copy, work)| {
            format!(
                "{{ time = '{copy}', in = '40GB/s' }}, {{ time = '{work}', kernels = 'mixed' }}"
            )
        });
    let step = format!("[{}]", phases.collect::<Vec<_>>().join(", "));
    assert_shape(&scoped(&one_job("h100-vm", &step), &[0]), 0, shape(Compute, None, Some(90.0)));
}

#[test]
fn the_pageable_demo_gives_the_figures_of_the_real_job() {
    let found = analysis(&scoped(&based("pageable-job", ""), &[0]), 0);
    let inward = found.link_use().expect("a trace").directions.rx;
    assert_near(inward.active_share, 0.64, 0.03);
    assert_near(inward.active_rate.expect("copies").in_gb(), 4.2, 0.03);
    assert_eq!(found.link_use().expect("a trace").directions.tx.active_rate, None);
    assert_near(found.activity().kernel_share().expect("GPM"), 0.32, 0.05);
    // The same loop takes 25 ms a step from pinned memory.
    assert_near(found.possible_speedup().expect("a gain"), 62.0 / 25.0, 0.1);
}

#[test]
fn a_job_that_gives_only_its_utilisation_computes_for_that_share_of_the_time() {
    let jobs = "[[job]]\ngpus = [0, 1, 2, 3, 5, 6, 7]\nutilization = 99\n\
                traffic = [{ from = 'gpu0', to = 'gpu1', rate = '50GB/s' }]\n\
                [[job]]\ngpus = [4]\nutilization = 35\n\
                traffic = [{ from = 'host', to = 'gpu4', rate = '100GB/s' }]";
    let simulation = scoped(&quiet("hgx-h100", jobs), &EIGHT);
    assert_eq!(bounds(&simulation), EIGHT.map(|gpu| if gpu == 4 { Link } else { Compute }));
    assert_near(analysis(&simulation, 4).activity().kernel_share().expect("GPM"), 0.35, 0.01);
    assert_eq!(simulation.gpu(7).job.spinning_since(), None);
}

#[test]
fn without_gpm_the_verdict_goes_only_as_far_as_utilisation_allows() {
    let a100 = "[gpu]\nmodel = 'a100'\nmemory = '140GiB'\n[nvlink]\nswitches = [2, 2, 2, 2, 2, 2]";
    let mut simulation = Simulation::new(&based("job-shapes", a100));
    for gpu in EIGHT {
        take_scope(&mut simulation, &[gpu]);
        assert_eq!(analysis(&simulation, gpu).activity().kernel_share(), Err(Missing::Unsupported));
    }
    // The streamed weights keep the GPU fully utilised, just as kernels with hidden copies would.
    let wanted = [SlowCopies, Compute, Host, Unclear, SlowCopies, Compute, SlowCopies, SlowCopies];
    assert_eq!(bounds(&simulation), wanted);
    assert_shape(&simulation, 0, SHAPES[0]);
    assert!(!analysis(&simulation, 7).causes().contains(&ManagedMemory), "only GPM shows stalls");
    assert_eq!(analysis(&scoped(&one_job("dgx-a100", HIDDEN_COPIES), &[0]), 0).bound(), Unclear);
}

#[test]
fn windows_give_a_coarse_trace_that_never_leads_to_a_wrong_verdict() {
    let options = Options { pcie_source: SourceChoice::Window, eager: false, ..Options::default() };
    let mut simulation = Simulation::with(&based("job-shapes", ""), &options);
    take_scope(&mut simulation, &EIGHT);
    for (gpu, wanted) in EIGHT.into_iter().zip(SHAPES) {
        assert_eq!(trace(&simulation, gpu).source(), Ok(TrafficSource::Window));
        assert_near(sample_milliseconds(&simulation, gpu), 42.0, 0.01);
        // In samples this long, slow copies look like short and fast ones.
        let bound = if wanted.bound == SlowCopies { Unclear } else { wanted.bound };
        assert_eq!(analysis(&simulation, gpu).bound(), bound, "gpu{gpu}");
        assert_eq!(step_milliseconds(&simulation, gpu), None, "gpu{gpu} has too short a step");
    }

    let long_step = "[{ time = '150ms', in = '40GB/s' }, { time = '270ms', kernels = 'mixed' }]";
    let mut simulation = Simulation::with(&one_job("h100-vm", long_step), &options);
    take_scope(&mut simulation, &[0]);
    assert_near(step_milliseconds(&simulation, 0).expect("a step of ten samples"), 420.0, 0.05);
}

#[test]
fn a_gh200_has_no_trace_and_is_judged_by_its_kernels() {
    let pageable = "[{ time = '40ms', in = '3.9GB/s' }, { time = '22ms', kernels = 'mixed' }]";
    for (step, bound) in [(HIDDEN_COPIES, Compute), (pageable, Unclear)] {
        let simulation = scoped(&one_job("gh200", step), &[0]);
        assert_eq!(trace(&simulation, 0).source(), Err(Missing::Unsupported));
        assert!(trace(&simulation, 0).points().is_empty());
        assert_eq!(analysis(&simulation, 0).bound(), bound);
    }
}

/// The training run takes four rounds of seven seconds to get through a checkpoint.
const WHOLE_TRAINING_CYCLE: f64 = 28.0;

#[test]
fn the_default_demo_shows_its_steps_at_every_moment() {
    let mut simulation = Simulation::new(&based("hgx-h100", ""));
    simulation.session.hold_scope_on(Some(GpuId(5)));
    simulation.wait(1.0);
    simulation.each_frame(WHOLE_TRAINING_CYCLE, |simulation| {
        assert_shape(simulation, 5, shape(Compute, None, Some(100.0)));
    });
}

#[test]
fn the_training_run_never_seems_to_wait_and_computes_wherever_gpm_can_tell() {
    for name in builtin_machines().iter().map(|machine| machine.name).take(11) {
        let mut simulation = scoped(&based(name, ""), &[0]);
        simulation.each_frame(7.0, |simulation| {
            for gpu in &simulation.model().gpus {
                let activity = gpu.job.latest().expect("a frame");
                let bound = gpu.job.judge(activity).bound();
                let is_excused = bound == Unclear && activity.kernel_share().is_err();
                assert!(bound == Compute || is_excused, "{name}: {bound}, from {activity:?}");
            }
        });
    }
}

fn findings(simulation: &Simulation, id: FindingId) -> Vec<Finding> {
    let report = simulation.session.findings.report(simulation.model());
    assert!(alarms(&report).is_empty(), "{report:#?}");
    report.findings.into_iter().filter(|finding| finding.id == id).collect()
}

#[test]
fn the_doctor_gives_each_verdict_as_a_note() {
    let simulation = scoped(&based("job-shapes", ""), &EIGHT);
    let notes = findings(&simulation, FindingId::JobBound);
    for (gpu, wanted) in EIGHT.into_iter().zip(SHAPES) {
        assert_verdict(&simulation, gpu, wanted);
        let note = notes.iter().find(|note| note.gpus.contains(&GpuId(gpu))).expect("a note");
        assert_eq!(note.severity, Severity::Note);
        assert!(note.evidence.contains(&format!("`{}`", wanted.bound)), "{note:#?}");
    }
    assert_eq!(notes.len(), 7, "the two jobs that compute share a note");
}

fn watched_slowly(machine: &str) -> Simulation {
    let options = Options { interval: Duration::from_secs(2), eager: false, ..Options::default() };
    Simulation::with(machine, &options)
}

#[test]
fn a_job_looks_hung_after_two_minutes_and_that_is_only_a_note() {
    let mut simulation = watched_slowly(&based("hung-job", ""));
    simulation.wait(115.0);
    assert!(findings(&simulation, FindingId::JobLooksHung).is_empty());
    simulation.wait(10.0);
    let notes = findings(&simulation, FindingId::JobLooksHung);
    assert_eq!(notes.len(), 1, "{notes:#?}");
    assert_eq!((notes[0].severity, &notes[0].gpus[..]), (Severity::Note, &EIGHT.map(GpuId)[..]));
    take_scope(&mut simulation, &[0]);
    assert_eq!(analysis(&simulation, 0).bound(), Unclear, "kernels that wait do not compute");
}

#[test]
fn no_other_shape_looks_hung() {
    let others = [HIDDEN_COPIES, LAUNCHES].map(|step| one_job("h100-vm", step));
    for machine in others.into_iter().chain([based("job-shapes", ""), based("h100-vm", "")]) {
        let mut simulation = watched_slowly(&machine);
        simulation.wait(130.0);
        assert!(findings(&simulation, FindingId::JobLooksHung).is_empty(), "{machine}");
    }
}

fn field_calls(simulation: &Simulation) -> u64 {
    simulation.sim.calls()[FIELD_CALL]
}

#[test]
fn eight_traces_take_turns_within_one_core_and_leave_the_frames_on_time() {
    // Calls can overlap only if they take time. A poll then takes that and 450 us for its counters.
    const POLL_TIME: Duration = Duration::from_micros(500);
    for base in ["job-shapes", "dgx-a100"] {
        let mut simulation = Simulation::new(&based(base, "[host]\ncall-time = '50us'"));
        let calls_before = field_calls(&simulation);
        let asked = simulation.session.start_scope(EIGHT.map(GpuId).to_vec(), SPAN * 2);
        let frames = simulation.each_frame(SPAN.as_secs_f64() * 2.0, |simulation| {
            for gpu in &simulation.model().gpus {
                assert!(gpu.frame.status == GpuStatus::Ok && gpu.traffic.host.is_ok(), "{base}");
            }
            simulation.model().now()
        });
        for pair in frames.windows(2) {
            assert_near(pair[1].since(pair[0]).as_secs_f64(), 0.5, 0.1);
        }
        let calls = u32::try_from(field_calls(&simulation) - calls_before).expect("a few thousand");
        let share_of_a_core = (POLL_TIME * calls).div_duration_f64(SPAN * 2);
        assert!((0.5..0.9).contains(&share_of_a_core), "{base}: {share_of_a_core}");
        simulation.session.finish_scope(asked);
        assert_eq!(simulation.sim.overlaps(), Overlaps::default(), "{base}");
        for gpu in EIGHT {
            assert!(sample_milliseconds(&simulation, gpu) < 7.0, "{base}");
        }
    }
}

fn field_calls_in_a_minute(simulation: &mut Simulation) -> u64 {
    let before = field_calls(simulation);
    simulation.wait(60.0);
    field_calls(simulation) - before
}

#[test]
fn nothing_polls_once_the_scope_has_ended() {
    let mut simulation = Simulation::new(&based("pageable-job", ""));
    let usual = field_calls_in_a_minute(&mut simulation);

    // This scope is left to end by itself.
    simulation.session.start_scope(vec![GpuId(0)], SPAN);
    simulation.wait(3.0);
    assert!(field_calls_in_a_minute(&mut simulation) <= usual);

    simulation.session.hold_scope_on(Some(GpuId(0)));
    simulation.wait(1.0);
    simulation.session.hold_scope_on(None);
    assert!(field_calls_in_a_minute(&mut simulation) <= usual);
    assert!(trace(&simulation, 0).is_finished());
}

#[test]
fn a_gpu_that_is_lost_or_hangs_ends_its_own_trace_and_no_other() {
    for (kind, status) in [("lost-gpu", GpuStatus::Lost), ("stuck-calls", GpuStatus::Stale)] {
        let broken = fault(kind, "gpus = [2]; after = '1500ms'");
        let mut simulation = Simulation::new(&based("job-shapes", &broken));
        let began = simulation.session.clock().now();
        take_scope(&mut simulation, &[0, 2]);
        let took = simulation.session.clock().now().since(began);
        assert!(took < SPAN + Duration::from_secs(4), "{kind}: {took:?}");
        assert_eq!(simulation.gpu(2).frame.status, status);
        assert!(trace(&simulation, 0).is_finished(), "{kind}");
        assert_shape(&simulation, 0, SHAPES[0]);

        take_scope(&mut simulation, &[0, 2]);
        assert_shape(&simulation, 0, SHAPES[0]);
        assert_eq!(analysis(&simulation, 2).bound(), Unclear, "{kind}");
    }
}

#[test]
fn a_poll_that_never_returns_does_not_keep_the_scope_waiting() {
    let mut simulation = Simulation::new(&based("pageable-job", ""));
    let asked = simulation.session.start_scope(vec![GpuId(0)], SPAN);
    simulation.sim.inject(FIELD_CALL, 700, 1, Injected::Hang);
    simulation.session.finish_scope(asked);
    assert!(simulation.session.clock().now().since(asked) < SPAN + Duration::from_secs(4));
    assert_eq!(simulation.gpu(0).frame.status, GpuStatus::Stale);
    assert!(!trace(&simulation, 0).points().is_empty(), "what came before the hang is kept");
}
