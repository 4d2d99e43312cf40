//! The simulated CUDA moves real contents, and refuses what a real one would.

use gpulinktop::driver::cuda::{CudaError, Kernel, Ordinal, Transfer};
use gpulinktop::driver::{Address, Content, chain};
use gpulinktop::sample::GpuId;
use gpulinktop::sim::Injected;
use gpulinktop::units::Bytes;

use super::bare_machine::BareMachine;

const SIZE: Bytes = Bytes::mib(1);
const WORD: Bytes = Bytes(8);
const PATTERN: Content = Content::Pattern(7);

#[test]
fn bytes_arrive_when_the_copy_ends_and_only_where_it_went() {
    let bare = BareMachine::new("h100-vm", "");
    let (inward, outward) = (bare.inward(0, SIZE), bare.outward(0, SIZE));
    let (back, half) = (outward.transfer.to, Bytes(SIZE.0 / 2));
    bare.host.write(inward.transfer.from, SIZE, PATTERN).unwrap();
    bare.cuda.copy(inward.transfer, inward.stream).unwrap();
    let second_half = Transfer { from: inward.transfer.to + half, size: half, ..outward.transfer };
    bare.cuda.copy(second_half, inward.stream).unwrap();
    assert!(!bare.host.holds(back, half, PATTERN.at(half)).unwrap());
    bare.cuda.synchronize(inward.stream).unwrap();
    assert!(bare.host.holds(back, half, PATTERN.at(half)).unwrap());
    assert!(!bare.host.holds(back, half, PATTERN).unwrap());
    assert!(!bare.host.holds(back, half + WORD, PATTERN.at(half)).unwrap());
    let too_long = Transfer { size: SIZE + Bytes(1), ..inward.transfer };
    assert_eq!(bare.cuda.copy(too_long, inward.stream), Err(CudaError::INVALID_VALUE));
}

/// Runs the kernels, and says whether they take `word` from zero to `wanted`.
fn kernels_leave(bare: &BareMachine, kernels: &[Kernel], word: Address, wanted: u64) -> bool {
    let stream = bare.cuda.create_stream().expect("a stream");
    let module = bare.cuda.load_kernels().expect("the kernels");
    bare.host.write(word, WORD, Content::Filled(0)).expect("a host buffer");
    for kernel in kernels {
        bare.cuda.launch(module, *kernel, stream).expect("a launch");
    }
    bare.cuda.synchronize(stream).expect("the kernels end");
    bare.host.holds(word, WORD, Content::Pattern(wanted)).expect("a host buffer")
}

#[test]
fn kernels_sum_and_chase() {
    let bare = BareMachine::new("h100-vm", "");
    bare.enter(0);
    let (buffer, word) = (bare.pinned(SIZE), bare.pinned(WORD));
    bare.host.write(buffer, SIZE, PATTERN).unwrap();
    let read = Kernel::Read { sum: word, from: buffer, size: SIZE };
    assert!(kernels_leave(&bare, &[read; 3], word, PATTERN.sum(SIZE.0 / 8).wrapping_mul(3)));
    let nodes = chain::nodes_in(SIZE);
    let chase = Kernel::Chase { position: word, buffer, steps: 5000 };
    assert!(kernels_leave(
        &bare,
        &[Kernel::Link { buffer, nodes }, chase, chase],
        word,
        chain::follow(0, 10_000, nodes)
    ));
}

#[test]
fn a_kernel_on_a_peers_memory_without_access_poisons_the_process() {
    let bare = BareMachine::new("hgx-h100", "");
    let copier = bare.staged(0, 1, SIZE);
    let Transfer { to, from, size, .. } = copier.transfer;
    let module = bare.cuda.load_kernels().unwrap();
    bare.cuda.launch(module, Kernel::Copy { to, from, size }, copier.stream).unwrap();
    assert_eq!(bare.cuda.synchronize(copier.stream), Err(CudaError::ILLEGAL_ADDRESS));
    assert_eq!(bare.cuda.alloc(SIZE), Err(CudaError::ILLEGAL_ADDRESS));
}

#[test]
fn the_ninth_peer_needs_an_nvswitch() {
    for (more, ninth) in [
        ("", Err(CudaError::TOO_MANY_PEERS)),
        ("[gpu]\nmodel = 'h100'\n[nvlink]\nswitches = [18]", Ok(())),
    ] {
        let bare = BareMachine::new("pcie-16", more);
        let peers: Vec<_> = (1..=9).map(|gpu| bare.enter(gpu)).collect();
        bare.enter(0);
        assert!(peers[..8].iter().all(|peer| bare.cuda.enable_peer(*peer).is_ok()));
        assert_eq!(bare.cuda.enable_peer(peers[8]), ninth);
        bare.cuda.disable_peer(peers[0]).unwrap();
        assert_eq!(bare.cuda.enable_peer(peers[0]), Ok(()));
    }
}

#[test]
fn cuda_needs_a_context_and_counts_in_its_own_order() {
    let bare = BareMachine::new("h100-nvl", "");
    assert_eq!(bare.ordinal(1), Ordinal(0));
    assert_eq!(bare.cuda.alloc(SIZE), Err(CudaError::INVALID_CONTEXT));
}

#[test]
fn releasing_a_context_frees_its_memory_but_hides_no_leak() {
    let bare = BareMachine::new("h100-vm", "");
    bare.enter(0);
    bare.cuda.free(bare.alloc(SIZE)).unwrap();
    assert_eq!(bare.simulator.leaks(), ["context on gpu0"]);
    bare.alloc(SIZE);
    bare.cuda.create_stream().unwrap();
    bare.cuda.release_context(bare.ordinal(0)).unwrap();
    assert_eq!(bare.simulator.leaks(), ["Device buffer of 1 MiB on gpu0", "stream on gpu0"]);
    assert_eq!(bare.nvml.memory(GpuId(0)).unwrap().used, 0);
}

#[test]
fn virtual_memory_is_usable_only_once_mapped_and_allowed() {
    let (bare, size) = (BareMachine::new("h100-vm", ""), Bytes::mib(4));
    let (device, cuda) = (bare.ordinal(0), &bare.cuda);
    let stream = bare.local(0, WORD).stream;
    let before = (bare.simulator.leaks(), cuda.free_memory());
    assert_eq!(cuda.vmm_create(device, SIZE), Err(CudaError::INVALID_VALUE));
    let (start, memory) = (cuda.vmm_reserve(size).unwrap(), cuda.vmm_create(device, size).unwrap());
    cuda.vmm_map(start, size, memory).unwrap();
    assert!(cuda.fill(start, size, 1, stream).is_err());
    cuda.vmm_allow(start, size, device).unwrap();
    cuda.vmm_release(memory).unwrap();
    cuda.fill(start, size, 1, stream).unwrap();
    assert!(cuda.vmm_unreserve(start, size).is_err());
    cuda.vmm_unmap(start, size).unwrap();
    cuda.vmm_unreserve(start, size).unwrap();
    assert_eq!((bare.simulator.leaks(), cuda.free_memory()), before);
}

#[test]
fn an_injection_spoils_just_the_calls_that_it_names() {
    let bare = BareMachine::new("h100-vm", "");
    bare.enter(0);
    bare.simulator.inject("cuMemAlloc", 1, 2, Injected::Code(2));
    assert_eq!([(); 4].map(|()| bare.cuda.alloc(SIZE).is_ok()), [true, false, false, true]);
    assert_eq!(bare.simulator.calls()["cuMemAlloc"], 4);
    bare.simulator.inject("nvmlDeviceGetMemoryInfo", 0, 1, Injected::Absurd);
    assert_eq!(bare.nvml.memory(GpuId(0)).unwrap().used, u64::MAX);
}
