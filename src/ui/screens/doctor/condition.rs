//! What the driver says of the selected GPU's own condition, for the Doctor tab.

use crate::sample::{EccErrors, Fabric, GpuFrame, Health, Reading, RowRemapping, TimeSlowed};
use crate::ui::screens::scene::Scene;
use crate::ui::widgets::Document;
use crate::ui::words;
use crate::units::rough_duration;

const LABEL_WIDTH: usize = 14;

pub fn describe(page: &mut Document, scene: Scene<'_>) {
    let frame = &scene.gpu.frame;
    let health = &frame.health;
    let is_confidential = scene.model.machine.host.confidential == Some(true);
    let confidential = if is_confidential { ", confidential" } else { "" };
    page.heading(&format!("The driver on {}", scene.gpu.id()));
    add_entry(page, "Clock", clock(health));
    add_entry(page, "Power limit", health.power_limit.map(|limit| limit.to_string()));
    add_entry(page, "Time slowed", health.time_slowed.map(time_slowed));
    add_entry(page, "ECC errors", health.ecc.map(ecc));
    add_entry(page, "Row remapping", health.row_remapping.map(row_remapping));
    add_entry(page, "Recovery", health.recovery_action.map(|action| action.to_string()));
    add_entry(page, "Fabric", fabric(frame));
    add_entry(
        page,
        "Compute mode",
        health.compute_mode.map(|mode| format!("{mode}{confidential}")),
    );
}

fn add_entry(page: &mut Document, label: &str, value: Reading<String>) {
    page.entry(label, LABEL_WIDTH, &words::reading(value, |text| text));
}

fn clock(health: &Health) -> Reading<String> {
    let mut parts = vec![match health.max_sm_clock() {
        Ok(most) => format!("{} of {most}", health.sm_clock()?),
        Err(_) => health.sm_clock()?.to_string(),
    }];
    parts.extend(
        health.slowed_by().unwrap_or_default().iter().map(|cause| cause.phrase().to_owned()),
    );
    Ok(parts.join(", "))
}

fn time_slowed(times: TimeSlowed) -> String {
    let parts: Vec<String> = (TimeSlowed::CAUSES.into_iter())
        .filter_map(|cause| {
            Some(format!("{} {}", cause.phrase(), rough_duration(times.by(cause).ok()?)))
        })
        .collect();
    parts.join(", ")
}

fn ecc(errors: EccErrors) -> String {
    let kinds = [("uncorrectable", Ok(errors.uncorrectable)), ("corrected", errors.correctable)];
    let parts: Vec<String> = (kinds.into_iter())
        .filter_map(|(kind, count)| {
            let count = count.ok()?;
            Some(format!("{} {kind} (total {})", count.gained, count.driver_total))
        })
        .collect();
    parts.join(", ")
}

pub fn row_remapping(rows: RowRemapping) -> String {
    let state = match (rows.failed, rows.pending) {
        (Ok(true), _) => "failed",
        (_, true) => "waits for a reset",
        (_, false) => "none pending",
    };
    match rows.correctable.and_then(|correctable| Ok(correctable + rows.uncorrectable?)) {
        Ok(replaced) => format!("{state}, {replaced} in all"),
        Err(_) => state.to_owned(),
    }
}

pub fn fabric(frame: &GpuFrame) -> Reading<String> {
    let state = frame.fabric?;
    let mut parts = vec![state.word().to_owned()];
    match &frame.health.fabric {
        Ok(health) if health.problems.is_empty() && state == Fabric::Ready => {
            parts.push("healthy".to_owned());
        }
        Ok(health) => parts.extend(health.problems.iter().map(ToString::to_string)),
        Err(_) => {}
    }
    Ok(parts.join(", "))
}
