//! The life of a flow's thread, from its first buffer to its last report.

use std::sync::Arc;

use super::copier::Copier;
use super::early_end::{EarlyEnd, FlowResult};
use super::resources::FlowResources;
use super::task::{FlowNews, FlowTask};
use super::{allocation_loop, copy_loop, verify};
use crate::driver::parse_cpu_list;
use crate::load::panics::catch_panic;
use crate::sample::Failure;
use crate::spec::{CopySpec, LoadSpec};

/// Tells the worker of the flow's end, unless it was abandoned with its buffers still in use.
pub fn run(task: &FlowTask) {
    let resources = FlowResources::new(task);
    let work_failure = failure_of(task, || work(task, &resources));
    if task.is_abandoned() {
        return;
    }
    let release_failure = failure_of(task, || {
        task.expect_setup("freeing its buffers");
        resources.release_all();
        Ok(())
    });
    task.report.lock().held_memory.clear();
    (task.tell_worker)(FlowNews::Ended(Arc::clone(&task.report)));
    task.registry.end_flow(&task.report, work_failure.or(release_failure));
}

/// Runs one phase of the flow. A panic in it is a failure too, and also disables loads.
fn failure_of(task: &FlowTask, phase: impl FnOnce() -> FlowResult<()>) -> Option<Failure> {
    match catch_panic(phase) {
        Ok(result) => result.err().and_then(EarlyEnd::into_failure),
        Err(bug) => {
            task.registry.disable(&bug);
            Some(bug)
        }
    }
}

fn work(task: &FlowTask, resources: &FlowResources<'_>) -> FlowResult<()> {
    let setup = task.control.setup_guard();
    task.expect_setup("setting up");
    match &task.control.request.spec {
        LoadSpec::Alloc(alloc) => allocation_loop::run(resources, alloc, setup),
        LoadSpec::Copy(copy) => {
            bind_to_numa_node(task, copy)?;
            let copier = Copier::new(resources, copy)?;
            verify::whole_buffer(&copier)?;
            copier.locate_pages()?;
            let end = task.start_with_other_flows(setup)?;
            copy_loop::run(&copier, end)
        }
    }
}

/// A memory policy belongs to a thread, and decides where the buffers made after it land.
fn bind_to_numa_node(task: &FlowTask, copy: &CopySpec) -> FlowResult<()> {
    let Some(node) = &task.plan.node else { return Ok(()) };
    let host = &task.drivers.host;
    let is_required = copy.numa.is_some();
    let bound = host.bind_memory(node.id, is_required);
    // A node may have no CPUs, or none that this process was granted.
    _ = host.bind_thread(&parse_cpu_list(&node.cpus));
    match bound {
        Err(error) if is_required => {
            let message = format!(
                "binding memory to NUMA node {} is not allowed here ({error}); a container needs \
                 CAP_SYS_NICE, and a cpuset must include the node",
                node.id
            );
            Err(Failure::refused(message).into())
        }
        _ => Ok(()),
    }
}
