//! Which files of sysfs hold a port's counters, and in what units.

use crate::sample::{CongestionSign, Duplex, PortError};

/// InfiniBand's own counters stay at their highest value once they reach it.
const HIGHEST_4_BIT: Option<u64> = Some(0xf);
const HIGHEST_8_BIT: Option<u64> = Some(0xff);
const HIGHEST_16_BIT: Option<u64> = Some(0xffff);
const HIGHEST_32_BIT: Option<u64> = Some(0xffff_ffff);

/// A counter is the sum of its files, which lie below the port's directory.
#[derive(Clone, Copy)]
pub struct CounterFiles {
    pub paths: &'static [&'static str],
    pub sticks_at: Option<u64>,
}

const fn wide(paths: &'static [&'static str]) -> CounterFiles {
    CounterFiles { paths, sticks_at: None }
}

const fn narrow(paths: &'static [&'static str], sticks_at: Option<u64>) -> CounterFiles {
    CounterFiles { paths, sticks_at }
}

#[derive(Clone, Copy)]
pub struct TrafficFiles {
    pub files: Duplex<CounterFiles>,
    pub bytes_per_count: u64,
}

/// Of these, a port uses the first that it has.
pub const RDMA_TRAFFIC: &[TrafficFiles] = &[
    // Old releases of Mellanox's driver keep their 64-bit counters apart from the standard ones.
    TrafficFiles {
        files: Duplex {
            rx: wide(&["counters_ext/port_rcv_data_64"]),
            tx: wide(&["counters_ext/port_xmit_data_64"]),
        },
        bytes_per_count: 4,
    },
    TrafficFiles {
        files: Duplex {
            rx: narrow(&["counters/port_rcv_data"], HIGHEST_32_BIT),
            tx: narrow(&["counters/port_xmit_data"], HIGHEST_32_BIT),
        },
        bytes_per_count: 4,
    },
    // These are EFA's and Broadcom's.
    TrafficFiles {
        files: Duplex { rx: wide(&["hw_counters/rx_bytes"]), tx: wide(&["hw_counters/tx_bytes"]) },
        bytes_per_count: 1,
    },
    // These are Intel's.
    TrafficFiles {
        files: Duplex {
            rx: wide(&["hw_counters/ip4InOctets", "hw_counters/ip6InOctets"]),
            tx: wide(&["hw_counters/ip4OutOctets", "hw_counters/ip6OutOctets"]),
        },
        bytes_per_count: 1,
    },
];

pub const INTERFACE_TRAFFIC: &[TrafficFiles] = &[TrafficFiles {
    files: Duplex { rx: wide(&["statistics/rx_bytes"]), tx: wide(&["statistics/tx_bytes"]) },
    bytes_per_count: 1,
}];

#[derive(Clone, Copy)]
pub struct ErrorFiles {
    pub kind: PortError,
    pub files: CounterFiles,
}

const fn errors(kind: PortError, files: CounterFiles) -> ErrorFiles {
    ErrorFiles { kind, files }
}

pub const RDMA_ERRORS: &[ErrorFiles] = &[
    errors(PortError::LinkDowned, narrow(&["counters/link_downed"], HIGHEST_8_BIT)),
    errors(PortError::Recoveries, narrow(&["counters/link_error_recovery"], HIGHEST_8_BIT)),
    errors(PortError::Symbols, narrow(&["counters/symbol_error"], HIGHEST_16_BIT)),
    errors(PortError::Integrity, narrow(&["counters/local_link_integrity_errors"], HIGHEST_4_BIT)),
    errors(
        PortError::Overruns,
        narrow(&["counters/excessive_buffer_overrun_errors"], HIGHEST_4_BIT),
    ),
    errors(PortError::Receive, narrow(&["counters/port_rcv_errors"], HIGHEST_16_BIT)),
    errors(PortError::Discards, narrow(&["counters/port_xmit_discards"], HIGHEST_16_BIT)),
];

/// `rx_errors` is left out, since it also counts packets that were only too long or unwanted.
pub const INTERFACE_ERRORS: &[ErrorFiles] = &[
    errors(PortError::LinkDowned, wide(&["carrier_down_count"])),
    errors(PortError::Receive, wide(&["statistics/rx_crc_errors"])),
];

#[derive(Clone, Copy)]
pub struct CongestionFiles {
    pub sign: CongestionSign,
    pub files: CounterFiles,
}

pub const INFINIBAND_CONGESTION: &[CongestionFiles] = &[CongestionFiles {
    sign: CongestionSign::Waits,
    files: narrow(&["counters/port_xmit_wait"], HIGHEST_32_BIT),
}];

/// These are the names that Mellanox, Broadcom and Intel give to one counter.
pub const ROCE_CONGESTION: &[CongestionFiles] = &[
    CongestionFiles { sign: CongestionSign::Notices, files: wide(&["hw_counters/rp_cnp_handled"]) },
    CongestionFiles { sign: CongestionSign::Notices, files: wide(&["hw_counters/rx_cnp_pkts"]) },
    CongestionFiles { sign: CongestionSign::Notices, files: wide(&["hw_counters/cnpHandled"]) },
];

pub const EFA_CONGESTION: &[CongestionFiles] = &[CongestionFiles {
    sign: CongestionSign::Resends,
    files: wide(&["hw_counters/retrans_pkts"]),
}];
