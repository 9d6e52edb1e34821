//! Replicas drawn by node, in one line however many there are of either.

use crate::analysis::{NodeReplicas, ReplicasByNode};
use crate::text::{count, shorten};

const WIDTH: usize = 72;
const MOST_DOTS: usize = 8;
const NAME_BYTES: usize = 48;

/// Lays out several tallies in the same columns.
pub struct Drawing {
    cell: usize,
}

impl Drawing {
    pub fn fitting<'a>(tallies: impl IntoIterator<Item = &'a ReplicasByNode>) -> Self {
        let cells = tallies.into_iter().flat_map(|tally| tally.nodes.iter().take(6)).map(cell);
        Self { cell: cells.map(|cell| cell.chars().count()).max().unwrap_or(0) + 3 }
    }

    pub fn line(&self, tally: &ReplicasByNode) -> String {
        let (shown, hidden) = tally.nodes.split_at(tally.nodes.len().min((WIDTH / self.cell).max(2)));
        let mut parts: Vec<String> = shown.iter().map(|node| format!("{:<1$}", cell(node), self.cell)).collect();
        let more = tally.usable_nodes.saturating_sub(shown.len());
        match hidden.iter().map(|node| node.replicas).sum::<usize>() {
            0 if more == 0 => {}
            0 => parts.push(format!("+{}   ", count(more, "empty node"))),
            replicas => parts.push(format!(
                "+{replicas} on {}   ",
                count(hidden.iter().filter(|node| node.replicas > 0).count(), "more node")
            )),
        }
        if tally.pending > 0 {
            parts.push(format!("Pending {}", dots("○", tally.pending)));
        }
        parts.concat()
    }
}

fn cell(node: &NodeReplicas) -> String {
    let away = node.away.map(|absence| format!(" ({})", absence.word())).unwrap_or_default();
    format!("{}{away} {}", shorten(node.name.to_string(), NAME_BYTES), dots("●", node.replicas))
}

fn dots(dot: &str, number: usize) -> String {
    if number <= MOST_DOTS { dot.repeat(number) } else { format!("{dot}×{number}") }
}
