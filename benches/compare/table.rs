//! Figures, their goals, and the table that compares them.

use std::{io::Write, path::PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;
use tabwriter::TabWriter;

/// Something that is measured. Less is better.
#[derive(Clone, Copy)]
pub struct Figure {
    pub label: &'static str,
    pub unit: &'static str,
    pub goal: Goal,
}

#[derive(Clone, Copy)]
pub enum Goal {
    /// The other tool's figure is at least this many times kilter's.
    Ratio(f64),
    /// Of each of kilter's samples, in the figure's unit.
    AtMost(f64),
    Zero,
    Unset,
}

impl Figure {
    /// A time that has no goal.
    pub fn plain(label: &'static str) -> Self {
        Self { label, unit: "ms", goal: Goal::Unset }
    }

    /// Megabytes that have no goal.
    pub fn size(label: &'static str) -> Self {
        Self { label, unit: "MB", goal: Goal::Unset }
    }

    pub const fn new(label: &'static str, unit: &'static str, ratio: f64) -> Self {
        Self { label, unit, goal: Goal::Ratio(ratio) }
    }

    pub const fn time(label: &'static str, ratio: f64) -> Self {
        Self::new(label, "ms", ratio)
    }
}

/// For each figure, kilter's samples and the other tool's.
#[derive(Default)]
pub struct Table(IndexMap<&'static str, (Figure, [Vec<f64>; 2])>);

impl Table {
    pub fn add(&mut self, column: usize, samples: &[(Figure, f64)]) {
        for (figure, value) in samples {
            let (_, columns) = self.0.entry(figure.label).or_insert((*figure, Default::default()));
            columns[column].push(*value);
            columns[column].sort_by(f64::total_cmp);
        }
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn render(&self, tools: &[&PathBuf]) -> String {
        let name = |column: usize| tools.get(column)?.file_name()?.to_str();
        let [ours, theirs] = [0, 1].map(|column| name(column).unwrap_or("-"));
        let header = format!("median (least-most)\t{ours}\t{theirs}\tratio\tgoal\t");
        let rows = self.0.values().map(|(figure, columns)| row(figure, columns));
        let mut aligned = TabWriter::new(Vec::new());
        writeln!(aligned, "{header}\n{}", rows.format("\n")).expect("it writes to memory");
        String::from_utf8_lossy(&aligned.into_inner().expect("it writes to memory")).into_owned()
    }
}

fn row(figure: &Figure, [ours, theirs]: &[Vec<f64>; 2]) -> String {
    let ratio = median(theirs).zip(median(ours)).map(|(theirs, ours)| theirs / ours);
    let (goal, is_met) = match figure.goal {
        Goal::Ratio(goal) => (format!("{goal}x"), ratio.map(|ratio| ratio >= goal)),
        Goal::AtMost(limit) => {
            (format!("{limit} {}", figure.unit), ours.last().map(|most| *most <= limit))
        }
        Goal::Zero => ("none".into(), ours.last().map(|most| *most == 0.0)),
        Goal::Unset => ("-".into(), None),
    };
    let ratio =
        ratio.filter(|it| it.is_finite()).map_or("-".into(), |it| format!("{}x", short(it)));
    let verdict = is_met.map_or("", |is_met| if is_met { "met" } else { "MISSED" });
    let [ours, theirs] = [ours, theirs].map(|samples| cell(samples, figure.unit));
    format!("{}\t{ours}\t{theirs}\t{ratio}\t{goal}\t{verdict}", figure.label)
}

fn cell(sorted: &[f64], unit: &str) -> String {
    let Some(median) = median(sorted) else { return "-".into() };
    format!("{} {unit} ({}-{})", short(median), short(sorted[0]), short(sorted[sorted.len() - 1]))
}

fn median(sorted: &[f64]) -> Option<f64> {
    let last = sorted.len().checked_sub(1)?;
    Some(sorted[last / 2].midpoint(sorted[last.div_ceil(2)]))
}

/// About three digits.
fn short(value: f64) -> String {
    let decimals = match value {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}
