//! Every metric's name and help. `docs/prometheus.md` lists them with their labels.

use super::families::{MetricDescriptor, TrafficMetrics};

const fn metric(name: &'static str, help: &'static str) -> MetricDescriptor {
    MetricDescriptor { name, help }
}

pub const PCIE: TrafficMetrics = TrafficMetrics {
    bytes: metric("pcie_bytes_total", "Bytes counted on the link to the host. rx is into the GPU."),
    seconds: metric(
        "pcie_covered_seconds_total",
        "The time during which those bytes were counted.",
    ),
};
pub const PCIE_ESTIMATED: TrafficMetrics = TrafficMetrics {
    bytes: metric(
        "pcie_estimated_bytes_total",
        "Bytes extrapolated from 20 ms windows, not counted.",
    ),
    seconds: metric(
        "pcie_estimated_covered_seconds_total",
        "The time that the estimate stands for.",
    ),
};
pub const NVLINK: TrafficMetrics = TrafficMetrics {
    bytes: metric("nvlink_bytes_total", "Payload bytes on all of a GPU's NVLinks."),
    seconds: metric(
        "nvlink_covered_seconds_total",
        "The longest time that any of its links covers.",
    ),
};
pub const LINK: TrafficMetrics = TrafficMetrics {
    bytes: metric("nvlink_link_bytes_total", "Payload bytes on one NVLink."),
    seconds: metric(
        "nvlink_link_covered_seconds_total",
        "The time during which the link was counted.",
    ),
};
pub const PORT: TrafficMetrics = TrafficMetrics {
    bytes: metric("network_bytes_total", "Bytes on a network port. rx is into this host."),
    seconds: metric("network_covered_seconds_total", "The time during which the port was counted."),
};
pub const VRAM: TrafficMetrics = TrafficMetrics {
    bytes: metric("vram_bytes_total", "Bytes read from and written to GPU memory."),
    seconds: metric("vram_covered_seconds_total", "The time during which GPU memory was counted."),
};

pub const INFO: MetricDescriptor =
    metric("info", "The exporter, and whether its data is simulated.");
pub const SAMPLE_AGE: MetricDescriptor =
    metric("sample_age_seconds", "The age of the frame that this scrape shows.");
pub const INTERVAL: MetricDescriptor =
    metric("sample_interval_seconds", "The time between frames, as configured.");
pub const GPU_INFO: MetricDescriptor = metric("gpu_info", "What names a GPU.");
pub const GPU_STATUS: MetricDescriptor =
    metric("gpu_status", "1 for the GPU's status: ok, stale or lost.");
pub const UTILIZATION: MetricDescriptor =
    metric("gpu_utilization_ratio", "The share of time that a kernel or a copy ran.");
pub const KERNEL_TIME: MetricDescriptor =
    metric("gpu_kernel_seconds_total", "The time for which a kernel ran, without copies.");
pub const KERNEL_TIME_COVERED: MetricDescriptor =
    metric("gpu_kernel_covered_seconds_total", "The time during which the kernels were watched.");
pub const PCIE_INFO: MetricDescriptor =
    metric("pcie_info", "The kind of host link, and the source of its traffic.");
pub const PCIE_ERRORS: MetricDescriptor =
    metric("pcie_errors_total", "PCIe errors since the exporter started.");
pub const LINK_UP: MetricDescriptor =
    metric("nvlink_link_up", "1 for a link that is active or asleep.");
pub const LINK_CEILING: MetricDescriptor =
    metric("nvlink_link_ceiling_bytes_per_second", "The most that one link carries each way.");
pub const LINK_ERRORS: MetricDescriptor =
    metric("nvlink_link_errors_total", "A link's errors since the exporter started.");
pub const PORT_INFO: MetricDescriptor =
    metric("network_info", "What names a network port, and its nearest GPUs.");
pub const PORT_UP: MetricDescriptor = metric("network_up", "1 for a port that is active.");
pub const PORT_CEILING: MetricDescriptor =
    metric("network_ceiling_bytes_per_second", "The most that a port carries each way.");
pub const PORT_ERRORS: MetricDescriptor =
    metric("network_errors_total", "A port's errors since the exporter started.");
pub const PORT_CONGESTION: MetricDescriptor =
    metric("network_congestion_total", "A port's signs of congestion since the exporter started.");
pub const CONFIDENTIAL: MetricDescriptor =
    metric("confidential", "1 while confidential computing is on.");
pub const SM_CLOCK: MetricDescriptor =
    metric("gpu_sm_clock_hertz", "The clock of the streaming multiprocessors.");
pub const MAX_SM_CLOCK: MetricDescriptor =
    metric("gpu_max_sm_clock_hertz", "The highest that clock can be.");
pub const SLOWED: MetricDescriptor =
    metric("gpu_slowed", "1 while this cause holds the clock down.");
pub const TIME_SLOWED: MetricDescriptor =
    metric("gpu_slowed_seconds_total", "The time for which this cause has held the clock down.");
pub const ECC_ERRORS: MetricDescriptor =
    metric("ecc_errors_total", "ECC errors since the exporter started.");
pub const ECC_DRIVER_TOTAL: MetricDescriptor =
    metric("ecc_errors_since_reset", "ECC errors since the GPU was last reset.");
pub const RECOVERY_ACTION: MetricDescriptor =
    metric("gpu_recovery_action", "1 for what the driver asks to be done.");
pub const COMPUTE_MODE: MetricDescriptor =
    metric("gpu_compute_mode", "1 for the GPU's compute mode.");
pub const PROCESSES: MetricDescriptor =
    metric("gpu_processes", "The processes that the driver lists.");
pub const FINDINGS: MetricDescriptor = metric("findings", "How many findings the doctor has.");
pub const FINDING: MetricDescriptor =
    metric("finding", "1 for each finding and GPU or port that it concerns.");
pub const LOAD: MetricDescriptor =
    metric("load_payload_bytes_total", "Bytes delivered by a simulated load.");

/// A gauge whose value is a field of a GPU in `stat`'s JSON.
pub struct FieldGauge {
    pub path: &'static str,
    pub metric: MetricDescriptor,
}

const fn gauge(path: &'static str, name: &'static str, help: &'static str) -> FieldGauge {
    FieldGauge { path, metric: metric(name, help) }
}

#[rustfmt::skip]
pub const FIELD_GAUGES: &[FieldGauge] = &[
    gauge("pcie.ceiling_bytes_per_s", "pcie_ceiling_bytes_per_second", "The most that the host link carries each way."),
    gauge("pcie.generation", "pcie_generation", "The PCIe generation now, which falls at rest."),
    gauge("pcie.width", "pcie_lanes", "The PCIe lanes in use."),
    gauge("pcie.max_generation", "pcie_max_generation", "The best generation of card and slot."),
    gauge("pcie.max_width", "pcie_max_lanes", "The most lanes of card and slot."),
    gauge("nvlink.ceiling_bytes_per_s", "nvlink_ceiling_bytes_per_second", "The most that the links carry each way."),
    gauge("nvlink.links_up", "nvlink_links_up", "The NVLinks that are active or asleep."),
    gauge("nvlink.link_count", "nvlink_links", "The NVLinks that the GPU has."),
    gauge("nvlink.partial", "nvlink_partial", "1 while a link that is up is missing from the GPU's total."),
    gauge("vram.ceiling_bytes_per_s", "vram_ceiling_bytes_per_second", "The peak bandwidth of GPU memory."),
    gauge("memory.total_bytes", "memory_size_bytes", "The size of GPU memory."),
    gauge("memory.used_bytes", "memory_used_bytes", "GPU memory in use, without the driver's reserve."),
    gauge("memory.reserved_bytes", "memory_reserved_bytes", "The driver's reserve."),
    gauge("memory.unattributed_bytes", "memory_unattributed_bytes", "Used memory that no listed process holds."),
    gauge("bar1.total_bytes", "bar1_size_bytes", "The size of BAR1."),
    gauge("bar1.used_bytes", "bar1_used_bytes", "BAR1 in use."),
    gauge("power_watts", "gpu_power_watts", "The power drawn."),
    gauge("power_limit_watts", "gpu_power_limit_watts", "The power limit in force."),
    gauge("row_remapping.pending", "row_remapping_pending", "1 while bad memory waits for a reset to be replaced."),
    gauge("row_remapping.failed", "row_remapping_failed", "1 if bad memory could not be replaced."),
    gauge("fabric.ready", "fabric_ready", "1 once the GPU has joined its NVLink fabric."),
    gauge("fabric.healthy", "fabric_healthy", "1 while the driver finds nothing wrong with the fabric."),
    gauge("pcie.degraded", "pcie_degraded", "1 while the link runs below what the card and its slot can do."),
    gauge("stretched_interval_s", "gpu_stretched_interval_seconds", "The time between readings, while the driver is too slow for the interval."),
    gauge("temperature_celsius", "gpu_temperature_celsius", "The GPU's temperature."),
];
