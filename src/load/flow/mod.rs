//! One flow's thread, which sets up, verifies, runs, and frees everything. It starts in `thread`.

mod allocation_loop;
mod allocator;
mod batch_queue;
mod buffer;
mod buffer_range;
mod copier;
mod copy_loop;
mod early_end;
mod pace;
mod resources;
mod staging;
mod task;
mod thread;
mod verify;

pub use task::{FlowNews, FlowTask};
pub use thread::run;
