//! Users' YAML and JSON files as values, and the way back from a value to its line.

use std::cell::OnceCell;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, MessageFormatter, NonFiniteFloatPolicy, Options, UserMessageFormatter};

use super::lines::Lines;
use super::outline::{Detail, Outline};
use super::prune::{self, Manifest, Whole};
use super::{Remark, repository};
use crate::limits;
use crate::workload::Invalid;

pub struct Source {
    pub name: String,
    /// `None` for standard input.
    pub path: Option<PathBuf>,
    text: String,
    /// The encoding that its byte-order mark names, if it has one.
    mark: Option<&'static Encoding>,
    /// Positions take a second, slower reading, which only a file with something wrong in it needs.
    outline: OnceCell<Option<Outline>>,
    line_starts: OnceCell<Vec<usize>>,
    has_a_merge_key: OnceCell<bool>,
}

impl Source {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, Remark> {
        let name = Self::name_of(path);
        if path == Path::new("-") {
            return Self::read(&name, std::io::stdin().lock());
        }
        let file = File::open(path).map_err(|error| Remark::on_file(&name, error))?;
        Ok(Self { path: Some(path.to_owned()), ..Self::read(&name, file)? })
    }

    /// A file that does not exist yet.
    pub(super) fn unsaved(path: &Path, text: String) -> Self {
        Self {
            name: Self::name_of(path),
            path: Some(path.to_owned()),
            text,
            mark: None,
            outline: OnceCell::new(),
            line_starts: OnceCell::new(),
            has_a_merge_key: OnceCell::new(),
        }
    }

    /// Named by its path from the working directory.
    pub(super) fn shown_from_here(self) -> Self {
        Self { name: self.path.as_deref().map_or(self.name, repository::shown), ..self }
    }

    /// SOPS keeps its own data in a field at the top.
    pub(super) fn is_encrypted(&self) -> bool {
        self.text.contains("ENC[")
            && (self.text.contains("\"sops\":") || self.text.lines().any(|line| line.starts_with("sops:")))
    }

    pub(super) fn has_a_merge_key(&self) -> bool {
        *self.has_a_merge_key.get_or_init(|| self.text.contains("<<"))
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
        let (text, encoding, is_malformed) = UTF_8.decode(&bytes);
        if let Some(position) = text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
            let message = format!("not {} text; save the file as UTF-8", encoding.name());
            return Err(Remark {
                line: Some(text[..position].split('\n').count() as u64),
                ..Remark::on_file(name, message)
            });
        }
        let mark = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
        Ok(Self {
            name: name.to_owned(),
            path: None,
            text: text.into_owned(),
            mark,
            outline: OnceCell::new(),
            line_starts: OnceCell::new(),
            has_a_merge_key: OnceCell::new(),
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The same file, in the same encoding.
    pub(super) fn with_text(&self, text: String) -> Self {
        Self {
            name: self.name.clone(),
            path: self.path.clone(),
            text,
            mark: self.mark,
            outline: OnceCell::new(),
            line_starts: OnceCell::new(),
            has_a_merge_key: OnceCell::new(),
        }
    }

    /// As it is saved. `encoding_rs` does not write UTF-16.
    pub fn bytes(&self) -> Vec<u8> {
        let text = [if self.mark.is_some() { "\u{feff}" } else { "" }, &self.text].concat();
        match self.mark {
            Some(mark) if mark == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Some(mark) if mark == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into_bytes(),
        }
    }

    /// The documents that are not empty, without the bulk that placement never needs.
    pub fn manifests(&self) -> Result<Vec<Value>, Remark> {
        Ok(self.documents::<Manifest>(limits::KEPT_BYTES)?.into_iter().map(|one| one.0).collect())
    }

    /// The same documents, with all that is in them.
    pub fn whole(&self) -> Result<Vec<Value>, Remark> {
        Ok(self.documents::<Whole>(limits::EDITED_BYTES)?.into_iter().map(|one| one.0).collect())
    }

    /// YAML documents that may have been appended with no `---`. `T` is given every key, even one that repeats.
    pub(super) fn appended_documents<T: DeserializeOwned>(&self) -> Result<Vec<T>, Remark> {
        let mut options = options(&self.text);
        options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
        self.yaml(options, 0)
    }

    pub(super) fn count_documents(&self) -> Result<usize, Remark> {
        Ok(self.documents::<IgnoredAny>(0)?.len())
    }

    fn documents<T: DeserializeOwned>(&self, limit: usize) -> Result<Vec<T>, Remark> {
        // JSON is YAML, but its own parser is many times faster, and `jq` prints objects with nothing between them.
        let as_json =
            || prune::counting(limit, || serde_json::Deserializer::from_str(&self.text).into_iter().collect());
        match self.may_be_json().then(as_json) {
            Some(Ok(documents)) => Ok(documents),
            Some(Err(error)) if serde_json::Error::is_data(&error) => Err(Remark::on_file(&self.name, error)),
            _ => self.yaml(options(&self.text), limit),
        }
    }

    fn may_be_json(&self) -> bool {
        self.text.trim_start().starts_with(['{', '['])
    }

    pub(super) fn is_json(&self) -> bool {
        self.json_values().is_some()
    }

    /// The stretches that the YAML parser can read: each value of a stream of JSON, or else all of it.
    pub(super) fn pieces(&self) -> Vec<Range<usize>> {
        self.json_values().unwrap_or_else(|| std::iter::once(0..self.text.len()).collect())
    }

    fn json_values(&self) -> Option<Vec<Range<usize>>> {
        let mut stream = serde_json::Deserializer::from_str(&self.text).into_iter::<IgnoredAny>();
        let each = std::iter::from_fn(|| {
            let start = self.text.len() - self.text[stream.byte_offset()..].trim_start().len();
            stream.next().map(|value| value.ok().map(|_| start..stream.byte_offset()))
        });
        self.may_be_json().then(|| each.collect()).flatten()
    }

    /// The documents that are not empty, of a file in a format of our own.
    pub fn settings(&self) -> Result<Vec<Value>, Remark> {
        let mut options = options(&self.text);
        options.strict_booleans = true; // `off` is a word here.
        Ok(self.yaml::<Whole>(options, limits::KEPT_BYTES)?.into_iter().map(|one| one.0).collect())
    }

    /// Places a fault at its field, or at the nearest parent that is in the file.
    pub fn remark(&self, document: usize, fault: &Invalid) -> Remark {
        Remark { line: self.line_of(document, &fault.path), ..Remark::on_file(&self.name, fault) }
    }

    pub fn line_of(&self, document: usize, path: &[String]) -> Option<u64> {
        let (start, _) = self.outline()?.find(document, path)?;
        Some(self.line_at(start))
    }

    /// The number of the line that a byte is on.
    pub(super) fn line_at(&self, byte: usize) -> u64 {
        let starts = self.line_starts.get_or_init(|| Lines(&self.text).starts().collect());
        starts.partition_point(|start| *start <= byte) as u64
    }

    /// A scalar as it was typed: `1.10`, where its value is 1.1.
    pub fn spelling(&self, document: usize, path: &[String]) -> Option<&str> {
        let (_, node) = self.outline()?.find(document, path)?;
        self.text.get(node.range.clone()).filter(|typed| !typed.is_empty())
    }

    pub(super) fn outline(&self) -> Option<&Outline> {
        self.outline.get_or_init(|| Outline::of(self, Detail::WithoutBulk)).as_ref()
    }

    fn yaml<T: DeserializeOwned>(&self, options: Options, limit: usize) -> Result<Vec<T>, Remark> {
        let documents = prune::counting(limit, || serde_saphyr::from_str_multiple_with_options(&self.text, options));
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
        Error::DuplicateMappingKey { key: Some(key), .. }
            if ["apiVersion", "kind", "metadata"].contains(&key.as_str()) =>
        {
            format!("the key `{key}` is there twice; is a `---` missing between two objects?")
        }
        Error::DuplicateMappingKey { key: Some(key), .. } => format!("the key `{key}` is there twice"),
        other => UserMessageFormatter.format_message(other).into_owned(),
    }
}

/// The parser's own budgets are too small for a cluster's nodes. Ours grow with the file, so a small one stays cheap.
fn options(text: &str) -> Options {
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
    // As kubectl reads them.
    options.legacy_octal_numbers = true;
    options.ignore_binary_tag_for_string = true;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options.with_snippet = false;
    options
}
