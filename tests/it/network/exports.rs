//! Ports in the real binary's output, live and replayed.

use serde_json::{Value, json};

use crate::cli::Home;
use crate::simulation::{assert_near, quiet};

const WATCH: &str = "--demo=m.toml --interval 200ms";

fn busy_node() -> Home {
    let more = "[[job]]\nmemory = '1GiB'\nnetwork = [{ in = '20GB/s', out = '10GB/s' }]\n\
                [[fault]]\nkind = 'port-down'\nports = ['mlx5_3']";
    Home::new().with("m.toml", quiet("hgx-h100", more))
}

fn figure(value: &Value) -> f64 {
    value.as_f64().expect("a number")
}

#[test]
fn stat_lists_each_port_and_a_replay_lists_the_same() {
    let home = busy_node();
    let live = home.json(&format!("{WATCH} --record run.glt stat --count 1"), 0);
    let (rail, down) = (&live["network"][0], &live["network"][3]);
    assert_eq!(
        [&rail["name"], &rail["port"], &rail["kind"], &rail["state"], &rail["ceiling_bytes_per_s"]]
            .map(ToString::to_string),
        ["\"mlx5_0\"", "1", "\"infiniband\"", "\"active\"", "50000000000"]
    );
    assert!(rail["nearest_gpus"].as_array().unwrap().contains(&json!(0)));
    assert_near(figure(&rail["rx_bytes_per_s"]), 20e9, 0.2);
    assert_eq!((&down["state"], &down["rx_bytes_per_s"]), (&json!("down"), &Value::Null));
    assert_eq!(home.json("--replay run.glt stat --count 1", 0)["network"], live["network"]);

    let csv = home.text("--replay run.glt stat --ports --count 1 --format csv", 0);
    assert_eq!(csv.lines().count(), 1 + 9);
    let table = home.text("--replay run.glt stat --ports --count 1", 0);
    assert!(table.contains("mlx5_7") && table.contains("400 Gb/s"), "{table}");
}

#[test]
fn a_quiet_interface_has_a_rate_before_its_reading_rests() {
    let row = Home::new().json("--demo=h100-vm --interval 200ms stat --count 1", 0);
    assert_eq!(row["network"][0]["rx_bytes_per_s"], 0);
}

#[test]
fn a_summary_adds_up_each_ports_bytes() {
    let summary = busy_node().json(&format!("{WATCH} summary --for 1s"), 0);
    let (rail, seconds) = (&summary["network"][0], figure(&summary["seconds"]));
    assert_near(figure(&rail["traffic"]["tx_bytes"]), 10e9 * seconds, 0.25);
    assert_eq!(summary["network"][3]["unavailable"]["traffic"], "inactive");
}

#[test]
fn topo_places_each_port_against_each_gpu() {
    let home = busy_node();
    let topo = home.json("--demo=m.toml topo", 0);
    assert_eq!(topo["network_pairing"], "sysfs");
    let labels = &topo["network"][0]["gpus"];
    assert_eq!([&labels[0]["closeness"], &labels[7]["closeness"]], ["pix", "sys"]);
    let text = home.text("--demo=h100-vm topo", 0);
    assert!(text.contains("eth0") && text.contains("unknown"), "{text}");
}
