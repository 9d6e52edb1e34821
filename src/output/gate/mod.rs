//! `preview` as a check in CI: its findings in the services' formats, and the baseline of those that are known.

mod baseline;
mod github;
mod gitlab;
mod sarif;

use std::collections::HashMap;
use std::fmt::Write;

use aws_lc_rs::digest::{SHA256, digest};

pub use self::baseline::{Baseline, Known};
pub use self::github::github;
pub use self::gitlab::gitlab;
pub use self::sarif::sarif;
use super::preview::{Preview, Round};
use super::{Item, Shown};
use crate::manifest::repository;
use crate::policy::Severity;
use crate::text::{json, printable};

/// A finding that counts.
pub struct Located<'a> {
    preview: &'a Preview,
    item: &'a Item,
    /// From the repository's root.
    path: String,
    line: u64,
    /// Stays the same when lines move, and differs between any two findings of a run.
    fingerprint: String,
}

/// Worst first, since the services keep only so many.
pub fn located(rounds: &[Round], shown: Shown) -> Vec<Located<'_>> {
    let (mut all, mut seen) = (Vec::new(), HashMap::new());
    for preview in rounds.iter().flat_map(|round| &round.previews) {
        let counts = |item: &&Item| item.silenced.is_none() && (shown == Shown::All || item.severity != Severity::Info);
        for item in preview.entry.findings.iter().filter(counts) {
            let path = repository::name_of(&preview.source);
            let identity = json(&(&path, preview.title(), item.rule, &item.finding.fault.problem));
            let occurrence = *seen.entry(identity.clone()).and_modify(|count| *count += 1).or_insert(0);
            let hash = digest(&SHA256, format!("{identity}{occurrence}").as_bytes());
            let fingerprint = hash.as_ref()[..16].iter().fold(String::new(), |mut hex, byte| {
                let _ = write!(hex, "{byte:02x}");
                hex
            });
            all.push(Located { preview, item, path, line: item.line.unwrap_or(1), fingerprint });
        }
    }
    all.sort_by_key(|one| one.item.severity);
    all
}

impl Located<'_> {
    fn message(&self) -> String {
        printable(&format!("{}: {}", self.preview.title(), self.item.message)).into_owned()
    }
}
