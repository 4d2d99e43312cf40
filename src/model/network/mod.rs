//! The network ports: each port, what has been learnt of it over time, and their traffic together.

mod port;
mod port_watch;
mod traffic;
mod uncounted;

pub use port::{CongestionRate, Port};
pub use traffic::{TcpFallback, UnevenPorts, busy_rate, like_sets, tcp_fallback, uneven_ports};
pub use uncounted::Uncounted;
