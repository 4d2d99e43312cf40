//! The model as text, JSON, CSV, Markdown and Prometheus metrics.
//!
//! `gpu`, `port`, `flow` and `result` each describe their subject once, as a tree of fields. JSON is that
//! tree; CSV columns and Prometheus gauges are paths into it. Each command has a file that
//! chooses the format, and one ending in `_text` that writes what people read.

mod baseline_text;
mod bench;
mod bench_columns;
mod bench_text;
mod cluster;
mod csv;
mod doctor;
mod doctor_line;
mod doctor_text;
mod field;
mod flow;
mod format;
mod gpu;
mod heading;
mod health;
mod page;
mod port;
mod port_text;
mod prometheus;
mod result;
mod scope;
mod scope_text;
mod stat;
mod stat_text;
mod summary;
mod summary_content;
mod summary_sentence;
mod summary_text;
mod table;
mod ticket;
mod ticket_figures;
mod topo;
mod topo_text;

pub use bench::{BenchWriter, write_bench_rows_of_host};
pub use cluster::{ClusterDocument, ClusterStatWriter, HostSection, HostStatus, write_cluster};
pub use doctor::write_doctor;
pub use format::Format;
pub use heading::Heading;
pub use prometheus::Metrics;
pub use scope::write_scope;
pub use stat::{StatRows, StatWriter};
pub use summary::{write_summary, write_unwatched_run};
pub use summary_content::{CommandOutcome, Summary};
pub use ticket::Identities;
pub use topo::write_topo;
