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
        Ok(self.documents::<Manifest>(options(DuplicateKeyPolicy::LastWins))?.into_iter().map(|one| one.0).collect())
    }

    /// The documents that are not empty, of a file in a format of our own.
    pub fn settings(&self) -> Result<Vec<Value>, Remark> {
        let mut options = options(DuplicateKeyPolicy::Error);
        options.strict_booleans = true; // `off` is a word here.
        let documents = serde_saphyr::from_str_multiple_with_options::<Whole, Vec<_>>(&self.text, options);
        Ok(documents.map_err(|error| self.syntax_error(&error))?.into_iter().map(|one| one.0).collect())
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
        let read = || serde_saphyr::from_str_multiple_with_options(&self.text, options(DuplicateKeyPolicy::LastWins));
        Some(locate::find(self.located.get_or_init(|| read().unwrap_or_default()).get(document)?, path))
    }

    fn documents<T: DeserializeOwned>(&self, options: Options) -> Result<Vec<T>, Remark> {
        // JSON is YAML, but this is many times faster, and `jq` prints objects with nothing between them.
        let json = self.text.trim_start().starts_with(['{', '[']);
        match json.then(|| serde_json::Deserializer::from_str(&self.text).into_iter().collect()) {
            Some(Ok(documents)) => Ok(documents),
            Some(Err(error)) if error.is_data() => Err(Remark::on_file(&self.name, error)),
            _ => serde_saphyr::from_str_multiple_with_options(&self.text, options)
                .map_err(|error| self.syntax_error(&error)),
        }
    }

    fn syntax_error(&self, error: &Error) -> Remark {
        let location = error.location();
        let mut message = error.without_snippet().render_with_formatter(&UserMessageFormatter);
        if let Some(at) = location {
            message = message.replace(&format!(" at line {}, column {}", at.line(), at.column()), "");
        }
        Remark { line: location.map(|at| at.line()), ..Remark::on_file(&self.name, message) }
    }
}

/// The parser's own budgets suit a configuration file, and are too small for a cluster's nodes.
fn options(duplicate_keys: DuplicateKeyPolicy) -> Options {
    let mut budget = serde_saphyr::Budget::default();
    budget.max_depth = limits::FILE_DEPTH;
    budget.max_total_scalar_bytes = limits::FILE_BYTES;
    budget.max_nodes = limits::FILE_VALUES;
    budget.max_events = 2 * limits::FILE_VALUES;
    budget.max_documents = limits::FILE_VALUES;
    budget.max_aliases = limits::ALIAS_EVENTS;
    budget.max_anchors = limits::ALIAS_EVENTS;
    budget.max_merge_keys = limits::ALIAS_EVENTS;
    budget.enforce_alias_anchor_ratio = false;
    let mut options = Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = limits::ALIAS_EVENTS;
    options.duplicate_keys = duplicate_keys;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options.with_snippet = false;
    options
}
