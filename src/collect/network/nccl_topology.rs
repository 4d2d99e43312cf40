//! Reads the file in which a cloud tells NCCL how a virtual machine's devices are really wired.

use std::collections::BTreeMap;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::driver::Host;
use crate::sample::{BusId, NodeId};

const VARIABLE: &str = "NCCL_TOPO_FILE";
const USUAL_FILE: &str = "/var/run/nvidia-topologyd/virtualTopology.xml";
/// Real files are about six deep, and name about fifty devices.
const DEEPEST_NESTING: usize = 32;
const MOST_DEVICES: usize = 4096;

/// A device's place in the PCIe tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DevicePlace {
    pub node: Option<NodeId>,
    /// NCCL's file does not name host bridges.
    pub host_bridge: Option<String>,
    /// The topmost switch comes first.
    pub switches: Vec<String>,
}

/// Gives `None` if there is no file, or if it cannot be understood.
pub fn read(host: &dyn Host) -> Option<BTreeMap<BusId, DevicePlace>> {
    let path = named_file(host).unwrap_or_else(|| USUAL_FILE.to_owned());
    let places = parse(&host.read(&path)?);
    if places.is_none() {
        tracing::warn!(path, "NCCL's topology file cannot be understood");
    }
    places
}

/// This looks where NCCL does: in the environment, then in the user's settings and the system's.
fn named_file(host: &dyn Host) -> Option<String> {
    let users = std::env::var("NCCL_CONF_FILE")
        .or_else(|_| std::env::var("HOME").map(|home| format!("{home}/.nccl.conf")));
    let mut settings = users.into_iter().chain(["/etc/nccl.conf".to_owned()]);
    let in_environment = std::env::var(VARIABLE).ok().filter(|path| !path.is_empty());
    in_environment.or_else(|| settings.find_map(|path| file_named_in(&host.read(&path)?)))
}

fn file_named_in(settings: &str) -> Option<String> {
    settings.trim_start_matches('\u{feff}').lines().find_map(|line| {
        let (name, value) = line.split_once('=')?;
        (name.trim() == VARIABLE).then(|| value.trim().trim_matches('"').to_owned())
    })
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    Some(element.try_get_attribute(name).ok()??.value.trim().to_owned())
}

fn parse(text: &str) -> Option<BTreeMap<BusId, DevicePlace>> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut places = BTreeMap::new();
    // Each element that is open has an entry here, which is the place of whatever it contains.
    let mut open = vec![DevicePlace::default()];
    while open.len() <= DEEPEST_NESTING && places.len() <= MOST_DEVICES {
        match reader.read_event().ok()? {
            Event::Start(element) => open.push(enter(&element, open.last()?, &mut places)),
            Event::End(_) => _ = open.pop(),
            Event::Eof => return (open.len() == 1 && !places.is_empty()).then_some(places),
            _ => {}
        }
    }
    None
}

/// Notes where an element is, and gives the place of those inside it.
fn enter(
    element: &BytesStart<'_>,
    place: &DevicePlace,
    places: &mut BTreeMap<BusId, DevicePlace>,
) -> DevicePlace {
    let mut inside = place.clone();
    if let Some(node) = attribute(element, "numaid") {
        inside.node = node.parse().ok().map(NodeId);
    }
    if let Some(address) = attribute(element, "busid") {
        places.extend(BusId::parse(&address).map(|device| (device, place.clone())));
        inside.switches.push(address);
    }
    inside
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "\u{feff}<system version=\"1\">\r\n<!-- one switch -->\r\n\
                        <cpu numaid='1'><pci busid=\"ffff:ff:01.0\" class=\"0x060400\">\
                        <pci busid=\"000B:00:00.0\"><gpu dev=\"0\"/></pci>\
                        <pci busid=\"0101:00:00.0\" /></pci></cpu></system>";

    #[test]
    fn devices_are_placed_below_their_switch_and_their_node() {
        let places = parse(FILE).unwrap();
        let expected = DevicePlace {
            node: Some(NodeId(1)),
            host_bridge: None,
            switches: vec!["ffff:ff:01.0".to_owned()],
        };
        for device in ["0000000b:00:00.0", "0101:00:00.0"] {
            assert_eq!(places[&BusId::parse(device).unwrap()], expected);
        }
    }

    #[test]
    fn a_file_that_is_cut_short_or_too_deep_tells_nothing() {
        let deep = "<pci busid='0:0:0.0'>".repeat(100_000);
        for text in [&FILE[..FILE.len() - 15], &deep, "", "not XML", "<system/>"] {
            assert_eq!(parse(text), None);
        }
    }

    #[test]
    fn settings_name_the_file_as_people_type_them() {
        let settings =
            "NCCL_DEBUG=WARN\r\n#NCCL_TOPO_FILE=/old\r\n NCCL_TOPO_FILE = /opt/a.xml\r\n";
        assert_eq!(file_named_in(settings).as_deref(), Some("/opt/a.xml"));
    }
}
