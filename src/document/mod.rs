//! Users' YAML and JSON files as values, and the way back from a value to its line.

mod locate;
mod prune;

use std::cell::OnceCell;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, NonFiniteFloatPolicy, Options, Spanned, UserMessageFormatter};

use self::locate::Located;
pub use self::prune::STRING_MAPS;
use self::prune::{Manifest, Whole};
use crate::limits;
use crate::workload::Invalid;

/// Something to say about a place in a file.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Remark {
    pub file: String,
    pub line: Option<u64>,
    pub message: String,
}

impl Remark {
    pub fn on_file(file: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self { file: file.to_string(), line: None, message: message.to_string() }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(out, "{}: line {line}: {}", self.file, self.message),
            None => write!(out, "{}: {}", self.file, self.message),
        }
    }
}

impl std::error::Error for Remark {}

pub struct Source {
    pub name: String,
    text: String,
    /// Positions take a second, slower reading, which only a file with something wrong in it needs.
    located: OnceCell<Vec<Spanned<Located>>>,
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
        let line = self.locate(document, &fault.path).map(|(line, _)| line);
        Remark { line, ..Remark::on_file(&self.name, fault) }
    }

    /// A scalar as it was typed: `1.10`, where its value is 1.1.
    pub fn spelling(&self, document: usize, path: &[String]) -> Option<&str> {
        let span = self.locate(document, path)?.1.defined.span();
        let start = usize::try_from(span.byte_offset()?).ok()?;
        self.text.get(start..start + usize::try_from(span.byte_len()?).ok()?)
    }

    fn locate(&self, document: usize, path: &[String]) -> Option<(u64, &Spanned<Located>)> {
        let read = || self.yaml(options(&self.text, DuplicateKeyPolicy::LastWins)).unwrap_or_default();
        Some(locate::find(self.located.get_or_init(read).get(document)?, path))
    }

    fn yaml<T: DeserializeOwned>(&self, options: Options) -> Result<Vec<T>, Remark> {
        let documents = prune::counting(|| serde_saphyr::from_str_multiple_with_options(&self.text, options));
        documents.map_err(|error| self.syntax_error(&error))
    }

    fn syntax_error(&self, error: &Error) -> Remark {
        let location = error.location();
        let mut message = error.without_snippet().render_with_formatter(&UserMessageFormatter);
        if let Some(at) = location {
            message = message.replace(&format!(" at line {}, column {}", at.line(), at.column()), "");
        }
        // The parser prints its own counters after this.
        if let Some(at) = message.find(": limits breached") {
            let limit =
                ["Depth", "Anchor", "Alias", "ScalarBytes"].into_iter().position(|name| message[at..].contains(name));
            message = match limit {
                Some(0) => format!("nested deeper than the limit of {} levels", limits::FILE_DEPTH),
                Some(_) => "its YAML aliases expand past the limit".to_owned(),
                None => format!("over the limit of {} values", limits::FILE_VALUES),
            };
        }
        Remark { line: location.map(|at| at.line()), ..Remark::on_file(&self.name, message) }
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
