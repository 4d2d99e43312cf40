//! `topo`: how the GPUs and the host are joined.

use std::io::{self, Write};

use super::field::{Field, object};
use super::format::Format;
use super::heading::Heading;
use super::page::Page;
use super::{gpu, port, topo_text};
use crate::model::topology::{self, Branch, BranchKind, Pair};
use crate::model::{Gpu, Model};
use crate::sample::{Keyword, PeerAccess};

pub fn write_topo(
    out: &mut dyn Write,
    format: Format,
    heading: &Heading,
    model: &Model,
    ascii: bool,
) -> io::Result<()> {
    match format {
        Format::Json => heading.fields().and(fields(model)).write_indented(out),
        Format::Table | Format::Markdown => {
            let mut page = Page::new(format);
            heading.introduce(&mut page);
            topo_text::gpus(&mut page, model);
            topo_text::wiring(&mut page, model, ascii);
            page.write(out)
        }
        Format::Csv | Format::Line => Err(format.refused_by("topo")),
    }
}

fn fields(model: &Model) -> Field {
    let tree = topology::tree(&model.machine);
    // Scripts rely on each of these lines leading to a GPU. A port's own path is in `network`.
    let above_gpus = tree.iter().filter(|line| !line.gpus.is_empty());
    object! {
        "gpus": Field::list(model.gpus.iter().map(|one| gpu_wiring(model, one))),
        "pairs": Field::list(topology::pairs(&model.machine).iter().map(pair)),
        "pcie_tree": Field::list(above_gpus.map(|line| branch(model, line))),
        "network": port::list(model, &model.ports, port::wiring),
        "network_pairing": port::pairing(model),
    }
}

fn gpu_wiring(model: &Model, one: &Gpu) -> Field {
    let hops = object! {
        "hops": Field::list(one.info.hops.iter().map(gpu::hop)),
        "narrowest_hop": topology::narrowest_hop(&one.info).map(|hop| &hop.port),
    };
    let nvlink = one.nvlinks().map(|links| {
        object! {
            "ceiling_bytes_per_s": one.nvlink_ceiling(),
            "links": Field::list(links.iter().map(|link| gpu::link_wiring(one, link))),
        }
    });
    let wiring = object! {
        "status": one.frame.status,
        "pcie": gpu::host_link_state(one).and(hops),
        "nvlink": nvlink,
    };
    gpu::identity(model, one).and(wiring).with_reasons()
}

fn pair(pair: &Pair) -> Field {
    object! {
        "from": pair.from,
        "to": pair.to,
        "label": pair.label.as_str(),
        "route": pair.route,
        "ceiling_bytes_per_s": pair.ceiling,
        "peer_access": pair.access.map(|access| access == PeerAccess::Allowed),
        "peer_access_reason": why_no_peer_access(pair),
    }
}

/// Peer access does not apply to a pair that includes the host, so that needs no reason.
fn why_no_peer_access(pair: &Pair) -> Option<&'static str> {
    let is_between_gpus = pair.from.gpu().is_some() && pair.to.gpu().is_some();
    match pair.access {
        Ok(PeerAccess::Allowed) => None,
        Ok(refusal) => Some(refusal.word()),
        Err(why) => is_between_gpus.then(|| why.word()),
    }
}

fn branch(model: &Model, branch: &Branch) -> Field {
    let (kind, node, port) = match &branch.kind {
        BranchKind::Node(node) => ("node", *node, None),
        BranchKind::Uplink(port) => ("uplink", None, Some(port)),
        BranchKind::Gpu(_) => ("gpu", None, None),
        BranchKind::Port(_) => ("network-port", None, None),
    };
    let ports = branch.ports.iter().filter_map(|id| model.port(*id));
    object! {
        "depth": branch.depth,
        "kind": kind,
        "numa_node": node,
        "port": port,
        "link": branch.link.map(gpu::pcie_link),
        "narrowest": branch.narrowest,
        "gpus": Field::list(branch.gpus.iter().copied()),
        "network_ports": Field::list(ports.map(|port| port.info.name.to_string())),
    }
}
