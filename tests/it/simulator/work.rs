//! What NVML says of a GPU's work: kernels, utilisation, power and energy.

use gpulinktop::driver::cuda::Kernel;
use gpulinktop::driver::nvml::{Quantity, metric};
use gpulinktop::sample::GpuId;

use super::bare_machine::{BareMachine, LARGE, assert_near, assert_within};
use super::counters::gpm;

const FIRST: GpuId = GpuId(0);
const ENERGY_MILLIJOULES: u32 = 83;

fn reading(bare: &BareMachine, gpu: u32, which: Quantity) -> f64 {
    bare.nvml.quantity(GpuId(gpu), which).expect("an answer").into()
}

/// The percents are utilisation, kernels, multiprocessors, the busiest arithmetic unit and VRAM.
fn percents_over(bare: &BareMachine, gpu: u32, seconds: f64) -> [f64; 5] {
    let ids = [metric::KERNELS_RUNNING, metric::MULTIPROCESSORS_BUSY, metric::VRAM_BANDWIDTH];
    let means = gpm(bare, gpu, seconds, &[&ids[..], &metric::ARITHMETIC].concat());
    let arithmetic = means[3..].iter().copied().fold(0.0, f64::max);
    assert_eq!(means.len(), 8, "every metric is supported");
    [reading(bare, gpu, Quantity::UtilizationPercent), means[0], means[1], arithmetic, means[2]]
}

#[test]
fn the_shapes_read_as_the_real_jobs_did_on_an_h200() {
    let measured = [
        ([33.0, 32.0, 28.0, 10.0, 10.0], 262.0),
        ([94.0, 80.0, 71.0, 26.0, 25.0], 494.0),
        ([20.0, 16.0, 14.0, 5.0, 5.0], 199.0),
        ([96.0, 1.0, 1.0, 0.0, 2.0], 139.0),
        ([8.0, 10.0, 8.0, 3.0, 3.0], 166.0),
        ([97.0, 98.0, 94.0, 91.0, 16.0], 688.0),
        ([17.0, 16.0, 4.0, 4.0, 1.0], 171.0),
        ([32.0, 37.0, 37.0, 0.07, 0.1], 131.0),
    ];
    let bare = BareMachine::new("job-shapes", "");
    for (gpu, (percents, watts)) in (0..).zip(measured) {
        let found = percents_over(&bare, gpu, 4.0);
        // Page faults count as neither kernels nor copies in the real utilisation, but do here.
        let points = if gpu == 7 { 12.0 } else { 4.0 };
        assert!((found[0] - percents[0]).abs() <= points, "gpu{gpu}: {found:?}");
        for (found, wanted) in found.into_iter().zip(percents).skip(1) {
            assert!((found - wanted).abs() <= 1.5, "gpu{gpu}: {found}, not {wanted}");
        }
        assert_near(reading(&bare, gpu, Quantity::PowerMilliwatts) / 1e3, watts, "power");
    }
}

#[test]
fn the_kernel_share_follows_the_phases_and_is_a_true_mean() {
    let job = "[[job]]\nstep = [{ time = '250ms', kernels = 'mixed' }, { time = '750ms' }]";
    let bare = BareMachine::new("h100-vm", job);
    for (seconds, percent) in [(0.2, 100.0), (0.2, 25.0), (0.6, 0.0), (2.0, 25.0)] {
        let found = gpm(&bare, 0, seconds, &[metric::KERNELS_RUNNING])[0];
        assert_within(1e-6, found, percent, "kernels");
    }
}

#[test]
fn our_own_copies_count_in_utilisation_and_only_our_kernels_count_as_kernels() {
    let bare = BareMachine::new("h100-vm", "");
    let copier = bare.inward(0, LARGE);
    bare.start(&copier, 200);
    bare.pass(0.2);
    assert_eq!(percents_over(&bare, 0, 1.0)[..2], [100.0, 0.0]);

    let module = bare.cuda.load_kernels().expect("the kernels load");
    let kernel = Kernel::Copy { to: copier.transfer.to, from: copier.transfer.from, size: LARGE };
    (0..400).for_each(|_| bare.cuda.launch(module, kernel, copier.stream).expect("a launch"));
    bare.pass(2.0);
    assert_within(1e-6, percents_over(&bare, 0, 1.0)[1], 100.0, "kernels");
    bare.pass(5.0);
    assert_eq!(percents_over(&bare, 0, 1.0)[..], [0.0; 5]);
}

#[test]
fn the_energy_is_the_integral_of_the_power() {
    let cap = "[[fault]]\nkind = 'power-limit'\nwatts = 200\nafter = '3s'\nuntil = '5s'";
    for base in ["dgx1-v100", "hgx-h100"] {
        let bare = BareMachine::of(&format!("base = '{base}'\n{cap}"));
        let before = bare.nvml.field(FIRST, ENERGY_MILLIJOULES, 0).expect("a count");
        let mut millijoules = 0.0;
        for _ in 0..140 {
            millijoules += reading(&bare, 0, Quantity::PowerMilliwatts) * 0.05;
            bare.pass(0.05);
        }
        let after = bare.nvml.field(FIRST, ENERGY_MILLIJOULES, 0).expect("a count");
        assert_within(1e-4, (after - before) as f64, millijoules, base);
    }
}

#[test]
fn the_background_copies_one_fast_batch_at_the_start_of_each_step() {
    let bare = BareMachine::of("base = 'hgx-h100'");
    for _ in 0..70 {
        let gains: Vec<f64> = (0..100).map(|_| gb_in_next_millisecond(&bare)).collect();
        assert_within(0.1, gains[0] * 1e3, 50.0, "the batch's rate");
        assert!(gains.is_sorted_by(|earlier, later| *later <= earlier + 1e-8), "{gains:?}");
        assert!(gains[90] < 1e-8, "{gains:?}");
    }
}

fn gb_in_next_millisecond(bare: &BareMachine) -> f64 {
    let before = bare.simulator.payload_moved()[0].host_in;
    bare.pass(0.001);
    (bare.simulator.payload_moved()[0].host_in - before).as_f64() / 1e9
}
