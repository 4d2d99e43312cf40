//! Network traffic that cannot be counted, or that takes a slower way than it could. The way is the
//! job's own choice, so it is never a fault of the node.

use super::examination::Examination;
use super::finding::{Finding, FindingId, Severity};
use super::words::{names, port_names};
use crate::model::facts::gpus_of_each_job;
use crate::model::network::{TcpFallback, UnevenPorts, like_sets, tcp_fallback, uneven_ports};
use crate::model::{Gpu, Model, Port};
use crate::sample::{GpuId, Group, Missing, PortKind, grouped};

fn is_active_rdma(port: &Port) -> bool {
    port.is_rdma() && port.frame.is_active()
}

fn is_up_or_silent(port: &Port) -> bool {
    port.frame.is_active() || port.frame.state == Err(Missing::Stale)
}

pub fn counted(exam: &mut Examination<'_>) {
    let reasons = exam.gather_ports(is_up_or_silent, |port| Ok(port.why_uncounted())).into_iter();
    for Group { key: why, members: ports } in
        grouped(reasons.filter_map(|it| Some((it.evidence?, it.port))))
    {
        let is_silent = ports[0].frame.state.is_err();
        let severity = if is_silent { Severity::Warning } else { Severity::Note };
        let summary = format!("The traffic of {} is unknown.", port_names(&ports));
        let finding =
            Finding::new(FindingId::PortUncounted, severity, [], summary).on_ports(&ports);
        exam.report(finding.evidence(why.cause).next(why.remedy));
    }
}

fn skip_for_want_of_rates(exam: &mut Examination<'_>, why: Missing) {
    exam.skip(None, &format!("the ports' traffic is not known ({why})"));
}

/// One job may span hosts while its neighbour stays on this one, so each is judged by itself.
pub fn even(exam: &mut Examination<'_>) {
    let model = exam.model;
    // Our own copies never use the network, and would otherwise pass for the job.
    let is_ours = |gpu: &Gpu| gpu.frame.listed_processes().iter().any(|one| model.is_own(one));
    for working in gpus_of_each_job(model.gpus.iter().filter(|gpu| !is_ours(gpu))) {
        even_for_job(exam, &working);
    }
}

fn even_for_job(exam: &mut Examination<'_>, working: &[GpuId]) {
    let model = exam.model;
    let are_all_working =
        working.len() == model.gpus.len() && model.machine.host.unwatched_gpus == 0;
    for like in
        like_sets(&model.ports).iter().filter(|like| like.len() > 1 && is_for_gpus(model, like))
    {
        match uneven_ports(like, working, are_all_working, model.now()) {
            Ok(uneven) => {
                exam.mark_checked();
                if let Some(uneven) = uneven {
                    exam.report(left_idle(&uneven));
                }
            }
            Err(why) => skip_for_want_of_rates(exam, why),
        }
    }
}

/// Storage ports are often uneven by design. They are those away from the GPUs where others are
/// beside them, and otherwise those of any set but the largest.
fn is_for_gpus(model: &Model, like: &[&Port]) -> bool {
    let mut active = model.ports.iter().filter(|port| is_active_rdma(port));
    if active.any(|port| port.info.shares_a_switch_with_a_gpu()) {
        return like[0].info.shares_a_switch_with_a_gpu();
    }
    like_sets(&model.ports).iter().all(|other| other.len() <= like.len())
}

fn left_idle(uneven: &UnevenPorts<'_>) -> Finding {
    let UnevenPorts { busiest, busiest_rate, idle, most_on_an_idle_port } = uneven;
    let summary = format!("The job leaves {} idle, while like ports are busy.", port_names(idle));
    Finding::new(FindingId::PortsUneven, Severity::Warning, [], summary)
        .on_ports(idle)
        .evidence(format!(
            "{} carries {busiest_rate}, and no idle port more than {most_on_an_idle_port}.",
            port_names(&[busiest])
        ))
        .next(
            "Check that NCCL_IB_HCA names every port. With NCCL_DEBUG=INFO, the lines with NET/ \
             show which ports the job found.",
        )
        .suspected()
}

pub fn uses_rdma(exam: &mut Examination<'_>) {
    let model = exam.model;
    let working = model.gpus_with_jobs();
    // iWARP comes unasked with many ordinary Ethernet cards, and NCCL is not meant to use it.
    let could_use_rdma = model
        .ports
        .iter()
        .any(|port| is_active_rdma(port) && port.info.kind != PortKind::OtherRdma);
    if working.is_empty() || !could_use_rdma {
        return;
    }
    match tcp_fallback(&model.ports, model.now()) {
        Ok(fallback) => {
            exam.mark_checked();
            if let Some(fallback) = fallback {
                exam.report(over_tcp(&fallback, &working));
            }
        }
        Err(why) => skip_for_want_of_rates(exam, why),
    }
}

fn over_tcp(fallback: &TcpFallback<'_>, working: &[GpuId]) -> Finding {
    let TcpFallback { interfaces, over_tcp, over_rdma } = fallback;
    let summary = format!("The job on {} seems to use TCP instead of RDMA.", names(working));
    Finding::new(FindingId::TcpFallback, Severity::Warning, [], summary)
        .on_ports(interfaces)
        .evidence(format!(
            "{} takes in {} and sends {}, as ranks do that exchange gradients. RDMA carries \
             {over_rdma}. No counter tells whose traffic it is.",
            port_names(interfaces),
            over_tcp.rx,
            over_tcp.tx
        ))
        .next(
            "Run it with NCCL_DEBUG=INFO, and look for NET/Socket. Unset NCCL_IB_DISABLE, and give \
             a container /dev/infiniband, libibverbs and `--ulimit memlock=-1`.",
        )
        .suspected()
}
