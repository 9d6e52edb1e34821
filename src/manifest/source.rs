//! Users' YAML and JSON files as values, and the way back from a value to its line.

use std::cell::OnceCell;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, MessageFormatter, NonFiniteFloatPolicy, Options, UserMessageFormatter};

use super::Remark;
use super::locate::{self, Located, Place};
use super::prune::{self, Manifest, Whole};
use crate::limits;
use crate::workload::Invalid;

pub struct Source {
    pub name: String,
    text: String,
    /// Positions take a second, slower reading, which only a file with something wrong in it needs.
    located: OnceCell<Vec<Located>>,
}

impl Source {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, Remark> {
        let name = Self::name_of(path);
        if path == Path::new("-") {
            return Self::read(&name, std::io::stdin().lock());
        }
        Self::read(&name, File::open(path).map_err(|error| Remark::on_file(&name, error))?)
    }

    pub fn name_of(path: &Path) -> String {
        if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
    }

    pub fn read(name: &str, reader: impl Read) -> Result<Self, Remark> {
        let mut bytes = Vec::new();
        reader
            .take(limits::FILE_BYTES as u64 + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| Remark::on_file(name, error))?;
        if bytes.len() > limits::FILE_BYTES {
            return Err(Remark::on_file(name, format!("over the limit of {} MiB", limits::FILE_BYTES / limits::MIB)));
        }
        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if let Some(position) = text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
            let message = format!("not {} text; save the file as UTF-8", encoding.name());
            return Err(Remark {
                line: Some(text[..position].split('\n').count() as u64),
                ..Remark::on_file(name, message)
            });
        }
        Ok(Self { name: name.to_owned(), text: text.into_owned(), located: OnceCell::new() })
    }

    /// The documents that are not empty, without the bulk that placement never needs.
    pub fn manifests(&self) -> Result<Vec<Value>, Remark> {
        // JSON is YAML, but its own parser is many times faster, and `jq` prints objects with nothing between them.
        let as_json = || prune::counting(|| serde_json::Deserializer::from_str(&self.text).into_iter().collect());
        let documents: Vec<Manifest> = match self.text.trim_start().starts_with(['{', '[']).then(as_json) {
            Some(Ok(documents)) => documents,
            Some(Err(error)) if serde_json::Error::is_data(&error) => return Err(Remark::on_file(&self.name, error)),
            _ => self.yaml(options(&self.text, DuplicateKeyPolicy::LastWins))?,
        };
        Ok(documents.into_iter().map(|one| one.0).collect())
    }

    /// The documents that are not empty, of a file in a format of our own.
    pub fn settings(&self) -> Result<Vec<Value>, Remark> {
        let mut options = options(&self.text, DuplicateKeyPolicy::Error);
        options.strict_booleans = true; // `off` is a word here.
        Ok(self.yaml::<Whole>(options)?.into_iter().map(|one| one.0).collect())
    }

    /// Places a fault at its field, or at the nearest parent that is in the file.
    pub fn remark(&self, document: usize, fault: &Invalid) -> Remark {
        let line = self.locate(document, &fault.path).map(|place| place.line.into());
        Remark { line, ..Remark::on_file(&self.name, fault) }
    }

    /// A scalar as it was typed: `1.10`, where its value is 1.1.
    pub fn spelling(&self, document: usize, path: &[String]) -> Option<&str> {
        let Place { start, end, .. } = self.locate(document, path)?;
        self.text.get(start as usize..end as usize).filter(|typed| !typed.is_empty())
    }

    fn locate(&self, document: usize, path: &[String]) -> Option<Place> {
        let read = || self.yaml(options(&self.text, DuplicateKeyPolicy::LastWins)).unwrap_or_default();
        Some(locate::find(self.located.get_or_init(read).get(document)?, path))
    }

    fn yaml<T: DeserializeOwned>(&self, options: Options) -> Result<Vec<T>, Remark> {
        let documents = prune::counting(|| serde_saphyr::from_str_multiple_with_options(&self.text, options));
        documents.map_err(|error| self.syntax_error(&error))
    }

    fn syntax_error(&self, error: &Error) -> Remark {
        Remark { line: error.location().map(|at| at.line()), ..Remark::on_file(&self.name, describe(error)) }
    }
}

/// The parser's message for a limit gives its own counters, which mean nothing to a user.
fn describe(error: &Error) -> String {
    match error.without_snippet() {
        Error::AliasError { error, .. } => describe(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("nested deeper than the limit of {} levels", limits::FILE_DEPTH)
        }
        Error::Budget {
            breach: BudgetBreach::Events { .. } | BudgetBreach::Nodes { .. } | BudgetBreach::Documents { .. },
            ..
        } => {
            format!("over the limit of {} values", limits::FILE_VALUES)
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } | Error::AliasExpansionLimitExceeded { .. } => {
            "its YAML aliases expand past the limit".to_owned()
        }
        other => UserMessageFormatter.format_message(other).into_owned(),
    }
}

/// The parser's own budgets are too small for a cluster's nodes. Ours grow with the file, so a small one stays cheap.
fn options(text: &str, duplicate_keys: DuplicateKeyPolicy) -> Options {
    let alias_events = limits::ALIAS_EVENTS + text.len() / 4;
    let mut budget = serde_saphyr::Budget::default();
    budget.max_depth = limits::FILE_DEPTH;
    budget.max_total_scalar_bytes = limits::ALIAS_BYTES + 2 * text.len();
    budget.max_recorded_anchor_events = alias_events;
    budget.max_nodes = limits::FILE_VALUES;
    budget.max_events = 2 * limits::FILE_VALUES;
    budget.max_documents = limits::FILE_VALUES;
    budget.max_aliases = alias_events;
    budget.max_anchors = alias_events;
    budget.max_merge_keys = alias_events;
    budget.enforce_alias_anchor_ratio = false;
    let mut options = Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = alias_events;
    options.duplicate_keys = duplicate_keys;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options.with_snippet = false;
    options
}
