//! The metrics of network ports.

use super::families::{Families, Labels, with_label};
use super::names;
use crate::export::page::or_blank;
use crate::model::Port;
use crate::sample::Missing;
use crate::units::ranges;

pub fn add_port(families: &mut Families, port: &Port) {
    let (info, frame) = (&port.info, &port.frame);
    let labels: Labels = vec![("port", info.name.to_string())];
    let about = vec![
        ("kind", info.kind.to_string()),
        ("board_id", or_blank(info.board.as_ref())),
        ("bus_id", or_blank(info.bus_id.as_ref())),
        ("nearest_gpus", ranges(info.nearest_gpus().iter().map(|gpu| gpu.0))),
    ];
    families.add(names::PORT_INFO, &[labels.clone(), about].concat(), true);
    if frame.state.is_ok() || frame.state == Err(Missing::Lost) {
        families.add(names::PORT_UP, &labels, frame.is_active());
    }
    families.add(names::PORT_CEILING, &labels, port.ceiling());
    if let Ok(totals) = frame.traffic {
        names::PORT.add_to(families, &labels, totals);
    }
    for errors in &frame.errors {
        let gained = errors.count.map(|count| count.gained);
        families.add(names::PORT_ERRORS, &with_label(&labels, "kind", &errors.kind), gained);
    }
    if let Ok(congestion) = frame.congestion {
        let labels = with_label(&labels, "sign", &congestion.sign);
        families.add(names::PORT_CONGESTION, &labels, congestion.gained);
    }
}
