//! The rules across hosts, on simulated machines that each look healthy to their own doctor.

use gpulinktop::cluster::{ClusterReport, ComparedHost, GpuCounts, HostBrief, examine_hosts};
use gpulinktop::doctor::Severity;

use crate::diagnosis::fault;
use crate::simulation::{Simulation, based};

pub fn brief_of(machine: &str) -> HostBrief {
    let mut simulation = Simulation::new(machine);
    simulation.wait(6.0);
    HostBrief::of(simulation.model(), &simulation.session.report())
}

fn compare(briefs: &[&HostBrief], counts: GpuCounts) -> ClusterReport {
    let hosts = briefs.iter().zip(1..).map(|(brief, number)| ComparedHost {
        profile: brief.profile.clone(),
        findings: brief.findings.clone(),
        has_answered: true,
        ..ComparedHost::named(format!("n{number}").into())
    });
    examine_hosts(&hosts.collect::<Vec<_>>(), counts)
}

fn alarms(report: &ClusterReport) -> Vec<String> {
    let alarms = report.alarms();
    alarms
        .map(|one| format!("{} {} {}", one.finding.severity, one.finding.id, report.place_of(one)))
        .collect()
}

fn node(more: &str) -> HostBrief {
    brief_of(&based("hgx-h100", more))
}

#[test]
fn the_odd_host_is_named_once_with_its_device() {
    let ports = |more: &str| format!("[[port]]\nkind = 'infiniband'\n{more}");
    let cases = [
        ("[gpu]\ncount = 7\n".to_owned() + &ports("count = 8"), "fault fewer-gpus n3"),
        (
            "[pcie]\nslot = 'gen4 x16'\n".to_owned() + &ports("count = 8\ngigabits = 400"),
            "fault slower-pcie n3 gpu0-7",
        ),
        ("[nvlink]\nswitches = [4, 4, 4, 4]".to_owned(), "fault fewer-nvlinks n3 gpu0-7"),
        (ports("count = 7"), "fault fewer-ports n3 mlx5_7"),
        (ports("beside-each-gpu = true\ngigabits = 200"), "warning slower-port n3 8 ports"),
        (fault("locked-clock", "megahertz = 1200"), "warning lower-clock n3 gpu0-7"),
        ("[host]\ndriver = '570.86.15'".to_owned(), "warning other-driver n3"),
        // A host's own doctor has this one, so it is not said again.
        (fault("slow-link", "gpus = [5]; link = 'gen3 x16'"), "fault pcie-link-slow n3 gpu5"),
    ];
    let healthy = node("");
    for (more, expected) in cases {
        let report = compare(&[&healthy, &healthy, &node(&more), &healthy], GpuCounts::Alike);
        assert_eq!(alarms(&report), [expected], "{more}");
    }
}

#[test]
fn a_host_that_lacks_a_gpu_does_not_split_the_finding_of_another() {
    let (healthy, slow, short) =
        (node(""), node("[pcie]\nslot = 'gen4 x16'"), node("[gpu]\ncount = 7"));
    let report = compare(&[&healthy, &healthy, &healthy, &slow, &short], GpuCounts::MayDiffer);
    let mut about_pcie = alarms(&report);
    about_pcie.retain(|alarm| alarm.contains("slower-pcie"));
    assert_eq!(about_pcie, ["fault slower-pcie n4 gpu0-7"]);
}

#[test]
fn a_rank_that_waits_while_the_rest_compute_is_named_but_another_job_is_not() {
    let job = |command: &str, busy: u32| {
        brief_of(&based(
            "h100-nvl",
            &format!("[[job]]\ncommand = '{command}'\nmemory = '9GiB'\nutilization = {busy}"),
        ))
    };
    let rank = job("train --rank 0", 95);
    let report = compare(&[&rank, &rank, &job("train --rank 12", 30)], GpuCounts::Alike);
    assert_eq!(alarms(&report), ["warning other-verdict n3 gpu0-1"]);
    assert!(report.conclusion().starts_with("No hardware cause was seen on 3 hosts"));
    assert_eq!(alarms(&compare(&[&rank, &rank, &job("serve", 30)], GpuCounts::Alike)), [""; 0]);
    let (just_above, just_below) = (job("train", 73), job("train", 67));
    assert_eq!(
        alarms(&compare(&[&just_above, &just_above, &just_below], GpuCounts::Alike)),
        [""; 0]
    );
}

#[test]
fn hosts_that_differ_by_design_raise_no_fault() {
    let (eight, four, other) = (
        node(""),
        node("[gpu]\ncount = 4\n[[port]]\nkind = 'infiniband'\ncount = 8"),
        brief_of(&based("dgx-a100", "[host]\ndriver = '580.95.05'")),
    );
    assert_eq!(alarms(&compare(&[&eight, &eight, &eight, &other], GpuCounts::Alike)), [""; 0]);
    assert_eq!(alarms(&compare(&[&eight, &eight, &eight, &four], GpuCounts::MayDiffer)), [""; 0]);
    assert_eq!(
        compare(&[&eight, &eight, &four, &four], GpuCounts::Alike).worst(),
        Some(Severity::Warning)
    );
    let one_better = [&four, &four, &four, &four, &eight];
    assert_eq!(alarms(&compare(&one_better, GpuCounts::Alike)), [""; 0]);
}

#[test]
fn findings_that_hosts_share_are_folded_but_different_xids_are_not() {
    let xid = |code: u32| {
        brief_of(&based(
            "h100-nvl",
            &fault("xid", &format!("gpus = [1]; code = {code}; after = '1s'")),
        ))
    };
    let (healthy, first, second) = (brief_of(&based("h100-nvl", "")), xid(48), xid(79));
    let report = compare(&[&first, &first, &first, &healthy, &first, &second], GpuCounts::Alike);
    assert_eq!(alarms(&report), ["fault xid n6 gpu1", "fault xid n[1-3,5] gpu1"]);
}

#[test]
fn links_that_are_slow_in_different_ways_are_not_folded() {
    let slow = |link: &str| node(&fault("slow-link", &format!("gpus = [1]; link = '{link}'")));
    let report = compare(&[&slow("gen4 x16"), &slow("gen1 x1")], GpuCounts::Alike);
    assert_eq!(alarms(&report), ["fault pcie-link-slow n1 gpu1", "fault pcie-link-slow n2 gpu1"]);
}
