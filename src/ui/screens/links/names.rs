//! The names that a GPU goes by.

use crate::model::{Gpu, Model};
use crate::sample::GpuId;

/// The last names are left out if they would not all fit in `width`.
pub fn all_names(model: &Model, gpu: &Gpu, width: u16) -> String {
    let bus_id = gpu.info.bus_id.as_ref().map(ToString::to_string);
    let mut names = vec![gpu.id().to_string()];
    names.extend(cuda_name(model, gpu.id()));
    names.extend(bus_id.filter(|bus_id| !bus_id.is_empty()));
    while names.join("  ").len() > width.into() {
        names.pop();
    }
    names.join("  ")
}

/// This gives `None` until CUDA is in use, since only CUDA knows its order.
pub fn cuda_name(model: &Model, gpu: GpuId) -> Option<String> {
    model.frame.loads.cuda_index(gpu).map(|index| format!("cuda:{index}"))
}
