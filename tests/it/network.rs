//! Network ports: on a tree of real files, on the simulator, and in the exports.

mod exports;
mod findings;
mod sysfs;
mod sysfs_tree;
mod watching;

use gpulinktop::model::{Model, Port};

#[track_caller]
fn port<'a>(model: &'a Model, name: &str) -> &'a Port {
    let found = model.ports.iter().find(|port| port.info.name.to_string() == name);
    found.unwrap_or_else(|| panic!("{name} is not among {:?}", port_names(model)))
}

fn port_names(model: &Model) -> Vec<String> {
    model.ports.iter().map(|port| port.info.name.to_string()).collect()
}
