// The kernels behind `engine=kernel`, `engine=read` and `engine=chase`.
// They use no CUDA header, so plain clang builds them: see scripts/kernels.

#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE static inline __attribute__((device))

typedef unsigned long long u64;
typedef u64 Element __attribute__((ext_vector_type(2)));

DEVICE u64 thread_index() {
    return (u64)__nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() + __nvvm_read_ptx_sreg_tid_x();
}

DEVICE u64 thread_count() {
    return (u64)__nvvm_read_ptx_sreg_nctaid_x() * __nvvm_read_ptx_sreg_ntid_x();
}

// One 16-byte element a thread, which beats a grid-stride loop inside the GPU.
KERNEL copy(Element *to, const Element *from, u64 bytes) {
    u64 index = thread_index();
    if (index < bytes / 16) {
        to[index] = from[index];
    } else if (index == bytes / 16) {
#pragma nounroll
        for (u64 byte = index * 16; byte < bytes; byte++) ((char *)to)[byte] = ((const char *)from)[byte];
    }
}

// Reads everything and keeps only a sum, which proves that it was read.
KERNEL read(u64 *sum, const Element *from, u64 bytes) {
    u64 total = 0;
    for (u64 index = thread_index(); index < bytes / 16; index += thread_count()) {
        Element element = from[index];
        total += element.x + element.y;
    }
    // One atomic a warp: one a thread would take longer than the reading.
    for (int lanes = 16; lanes > 0; lanes /= 2) {
        u64 low = (unsigned)__nvvm_shfl_sync_down_i32(~0u, (int)total, lanes, 31);
        u64 high = (unsigned)__nvvm_shfl_sync_down_i32(~0u, (int)(total >> 32), lanes, 31);
        total += high << 32 | low;
    }
    if (__nvvm_read_ptx_sreg_laneid() == 0) __nvvm_atom_add_gen_ll((long long *)sum, total);
}

// Joins 128-byte nodes into one cycle in an order that no prefetcher follows.
KERNEL link(u64 *buffer, u64 nodes) {
    u64 node = thread_index();
    if (node < nodes) buffer[node * 16] = (node * 1664525 + 1013904223) & (nodes - 1);
}

KERNEL chase(u64 *position, const volatile u64 *buffer, u64 steps) {
    u64 node = *position;
#pragma nounroll
    for (u64 step = 0; step < steps; step++) node = buffer[node * 16];
    *position = node;
}
