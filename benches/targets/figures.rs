//! Prints a figure as its median and spread, beside its target.

use crate::measure::Cost;

pub fn figure(name: &str, unit: &str, values: impl IntoIterator<Item = f64>, target: &str) {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
    let digits = if median < 10.0 { 2 } else { usize::from(median < 100.0) };
    let spread = format!("({:.digits$} to {:.digits$})", values[0], values[last]);
    let target = if target.is_empty() { String::new() } else { format!("target: {target}") };
    println!("{}", format!("  {name:<30} {median:>8.digits$} {unit:<2} {spread:<20} {target}").trim_end());
}

pub fn time(name: &str, costs: &[Cost], target: &str) {
    let (unit, scale) = if costs[0].seconds < 1.0 { ("ms", 1000.0) } else { ("s", 1.0) };
    figure(name, unit, costs.iter().map(|cost| cost.seconds * scale), target);
}

/// The baseline's time, then tfwatch's over it, pair by pair.
pub fn beside(name: &str, watched: &[Cost], baseline: &[Cost], target: &str) {
    time(name, baseline, "");
    let ratios = watched.iter().zip(baseline).map(|(watched, baseline)| watched.seconds / baseline.seconds);
    figure(&format!("tfwatch / {name}"), "x", ratios, target);
}

/// Nothing is printed for a command that ended before it could be sampled.
pub fn memory(costs: &[Cost], target: &str) {
    if costs.iter().any(|cost| cost.own_memory == 0) {
        return;
    }
    figure("tfwatch's peak memory", "MB", costs.iter().map(|cost| cost.own_memory as f64 / 1e6), target);
}

pub fn disk(name: &str, costs: &[Cost], target: &str) {
    figure(name, "MB", costs.iter().map(|cost| cost.disk as f64 / 1e6), target);
}

pub fn cpu_share(costs: &[Cost]) {
    let share = |cost: &Cost| 100.0 * cost.own_cpu / (cost.all_cpu - cost.own_cpu);
    figure("its CPU / Terraform's", "%", costs.iter().map(share), "under 1");
}
