//! A workload's replicas by failure domain, in a few rows however large the cluster is.
//!
//! ```text
//! rack a   hypervisor esx-01   worker-1 ●   worker-2 ●
//! rack b   hypervisor esx-02   worker-4 ●
//! no replica in rack c
//! ```

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::page::unbroken;
use super::{DIM, PLAIN, Page};
use crate::analysis::{NodeLayout, NodeReplicas, ReplicasByNode};
use crate::snapshot::{Level, NodeAbsence};
use crate::text::{count, domain_name, listing_with, shorten};

const MOST_ROWS: usize = 6;
const MOST_IN_A_ROW: usize = 6;
const MOST_DOTS: usize = 8;
const NAME_BYTES: usize = 64;

#[derive(Serialize)]
pub(super) struct Picture {
    rows: Vec<Row>,
    /// The pods that have no node, as dots.
    pending: String,
    /// What the rows leave out.
    remarks: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    /// Widest first. One that is the same as in the row above is empty.
    domains: Vec<String>,
    /// Such as "worker-1 ●●".
    nodes: Vec<String>,
}

/// What a picture has to show even if it leaves out other things.
#[derive(Clone, Copy, Default)]
pub(super) struct Focus<'a> {
    /// The key of a level.
    pub key: Option<&'a str>,
    pub event: Option<EventOnNode<'a>>,
}

/// For the name of a node that a drill takes away, a word that says how.
type EventOnNode<'a> = &'a dyn Fn(&str) -> Option<&'static str>;

/// The names of a node's failure domains, widest first.
type Place = Vec<String>;

impl Picture {
    pub fn new(tally: &ReplicasByNode, layout: &NodeLayout, focus: Focus) -> Self {
        let mut occupied: Vec<&NodeReplicas> = tally.nodes.iter().filter(|node| node.replicas > 0).collect();
        occupied.sort_by_key(|node| focus.event_on(node).is_none());
        let is_used = |level: &&Level| occupied.iter().any(|node| label(layout, node, level).is_some());
        let mut levels: Vec<&Level> = layout.levels.iter().filter(is_used).collect();
        let mut places = by_place(&occupied, layout, &levels, focus);
        while places.len() > MOST_ROWS && levels.len() > 1 && focus.key != levels.last().map(|level| &*level.key) {
            levels.pop();
            places = by_place(&occupied, layout, &levels, focus);
        }

        let (shown, hidden) = places.split_at(places.len().min(MOST_ROWS));
        let mut rows = Vec::new();
        let mut above: &[String] = &[];
        for (place, nodes) in shown {
            let mut domains = place.clone();
            let repeated = place.iter().zip(above).take_while(|(own, other)| own == other).count();
            domains[..repeated].fill(String::new());
            rows.push(Row { domains, nodes: cells(nodes, focus) });
            above = place;
        }
        let hidden: Vec<&NodeReplicas> = hidden.iter().flat_map(|(_, nodes)| nodes).copied().collect();
        let remarks = [the_rest(&hidden), empty_domains(tally, layout, &levels)];
        Self { rows, pending: dots("○", tally.pending), remarks: remarks.into_iter().flatten().collect() }
    }

    pub fn print(&self, page: &mut Page, depth: usize) {
        let width_of = |column: usize| self.rows.iter().map(|row| row.domains[column].chars().count()).max();
        for row in &self.rows {
            let mut cells = Vec::new();
            for (column, domain) in row.domains.iter().enumerate() {
                cells.push(unbroken(&format!("{domain:<0$}", width_of(column).unwrap_or(0))));
            }
            cells.extend(row.nodes.iter().map(|node| unbroken(&page.with_short_names(node))));
            page.line(depth, PLAIN, cells.join("   "));
        }
        if !self.pending.is_empty() {
            page.line(depth, PLAIN, format!("Pending {}", self.pending));
        }
        self.remarks.iter().for_each(|remark| page.line(depth, DIM, remark));
    }
}

impl Focus<'_> {
    fn event_on(&self, node: &NodeReplicas) -> Option<&'static str> {
        self.event.and_then(|event| event(&node.name))
    }
}

/// The nodes that have a replica, and the Pending pods, on one line.
pub(super) fn by_node(page: &mut Page, tally: &ReplicasByNode) -> String {
    let occupied: Vec<&NodeReplicas> = tally.nodes.iter().filter(|node| node.replicas > 0).collect();
    let mut cells = cells(&occupied, Focus::default());
    if tally.pending > 0 {
        cells.push(format!("Pending {}", dots("○", tally.pending)));
    }
    cells.iter().map(|cell| unbroken(&page.with_short_names(cell))).collect::<Vec<_>>().join("   ")
}

fn label<'a>(layout: &'a NodeLayout, node: &NodeReplicas, level: &Level) -> Option<&'a str> {
    layout.topology.node(&node.name)?.label(&level.key)
}

/// At each level, the domains that a drill takes away come first, and then the fullest.
fn by_place<'a>(
    nodes: &[&'a NodeReplicas],
    layout: &NodeLayout,
    levels: &[&Level],
    focus: Focus,
) -> Vec<(Place, Vec<&'a NodeReplicas>)> {
    let mut places: BTreeMap<Place, Vec<&NodeReplicas>> = BTreeMap::new();
    let mut weights: BTreeMap<Place, (bool, usize)> = BTreeMap::new();
    for node in nodes {
        let mut place = Place::new();
        for level in levels {
            place.push(match label(layout, node, level) {
                Some(value) => domain_name(level.name(), value),
                None => format!("no {}", level.name()),
            });
            let (is_in_focus, replicas) = weights.entry(place.clone()).or_default();
            *is_in_focus |= focus.event_on(node).is_some();
            *replicas += node.replicas;
        }
        places.entry(place).or_default().push(node);
    }
    let mut places: Vec<(Place, Vec<&NodeReplicas>)> = places.into_iter().collect();
    places.sort_by_cached_key(|(place, _)| {
        (0..place.len()).map(|depth| (Reverse(weights[&place[..=depth]]), place[depth].clone())).collect::<Vec<_>>()
    });
    places
}

fn cells(nodes: &[&NodeReplicas], focus: Focus) -> Vec<String> {
    let (shown, hidden) = nodes.split_at(nodes.len().min(MOST_IN_A_ROW));
    let cell = |node: &&NodeReplicas| {
        let cell = format!("{} {}", shorten(node.name.to_string(), NAME_BYTES), dots("●", node.replicas));
        match focus.event_on(node).or(node.away.map(NodeAbsence::word)) {
            Some(remark) => format!("{cell} ({remark})"),
            None => cell,
        }
    };
    shown.iter().map(cell).chain(the_rest(hidden)).collect()
}

fn the_rest(nodes: &[&NodeReplicas]) -> Option<String> {
    let replicas: usize = nodes.iter().map(|node| node.replicas).sum();
    (replicas > 0).then(|| format!("and {replicas} more on {}", count(nodes.len(), "node")))
}

/// The widest domains that it could use and does not. That is known only if the tally names every usable node.
fn empty_domains(tally: &ReplicasByNode, layout: &NodeLayout, levels: &[&Level]) -> Option<String> {
    if tally.nodes.len() < tally.usable_nodes {
        return None;
    }
    levels.iter().find_map(|level| {
        let (empty, occupied): (Vec<_>, Vec<_>) = tally.nodes.iter().partition(|node| node.replicas == 0);
        let domains = |nodes: Vec<&NodeReplicas>| -> BTreeSet<&str> {
            nodes.into_iter().filter_map(|node| label(layout, node, level)).collect()
        };
        let unused = &domains(empty) - &domains(occupied);
        let names = listing_with("or", unused.iter().map(|value| domain_name(level.name(), value)), unused.len());
        (!unused.is_empty()).then(|| format!("no replica in {names}"))
    })
}

fn dots(dot: &str, number: usize) -> String {
    if number <= MOST_DOTS { dot.repeat(number) } else { format!("{dot}×{number}") }
}
