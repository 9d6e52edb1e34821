//! One value, typed in any of the ways that people and their tools do.

use fastrand::Rng;
use serde_json::Value;

/// The fields that `fix` may edit.
const EDITABLE: [&str; 4] = ["affinity", "topologySpreadConstraints", "nodeSelector", "strategy"];

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Block,
    /// Brackets over many lines, with comments and trailing commas.
    Brackets,
    Json,
    TightJson,
}

pub struct Typist {
    rng: Rng,
    syntax: Syntax,
    step: usize,
    list_step: usize,
    item_step: usize,
    /// Each with whether an edit may change it.
    pub lines: Vec<(String, bool)>,
}

impl Typist {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let syntax = [Syntax::Brackets, Syntax::Json, Syntax::TightJson].get(rng.usize(..8)).copied();
        let (step, list_step, item_step) = (rng.usize(1..=4), 2 * rng.usize(..3), [2, 2, 4][rng.usize(..3)]);
        Self { rng, syntax: syntax.unwrap_or(Syntax::Block), step, list_step, item_step, lines: Vec::new() }
    }

    pub fn document(&mut self, value: &Value) {
        if self.is_yaml() {
            self.lines.push(("---".to_owned(), false));
        }
        match self.syntax {
            Syntax::Block => self.block(value, 0, false),
            Syntax::TightJson => self.lines.push((value.to_string(), value["kind"] != "ConfigMap")),
            Syntax::Brackets | Syntax::Json => self.bracketed("", value, 0, "", false),
        }
    }

    fn is_yaml(&self) -> bool {
        matches!(self.syntax, Syntax::Block | Syntax::Brackets)
    }

    fn parts<'a>(&mut self, value: &'a Value) -> Vec<(Option<&'a str>, &'a Value)> {
        let mut fields: Vec<_> =
            value.as_object().into_iter().flatten().map(|(key, one)| (Some(&**key), one)).collect();
        self.rng.shuffle(&mut fields);
        fields.into_iter().chain(value.as_array().into_iter().flatten().map(|one| (None, one))).collect()
    }

    fn line(&mut self, column: usize, text: &str, is_editable: bool) {
        let number = self.lines.len();
        let ending = match self.rng.usize(..20) {
            0 | 1 if self.is_yaml() => format!("  # beside {number}: {{ - é"),
            2 => "  ".to_owned(),
            _ => String::new(),
        };
        let margin = if self.syntax == Syntax::Json && self.step == 1 { "\t" } else { " " };
        self.lines.push((format!("{}{text}{ending}", margin.repeat(column)), is_editable));
    }

    fn aside(&mut self, column: usize, is_editable: bool) {
        match self.rng.usize(..16) {
            0 | 1 if self.is_yaml() => {
                let column = [0, column, column + 2][self.rng.usize(..3)];
                self.lines.push((format!("{:column$}# above {}", "", self.lines.len()), is_editable));
            }
            2 => self.lines.push((String::new(), is_editable)),
            _ => {}
        }
    }

    fn text(&mut self, text: &str) -> String {
        let is_plain = text.len() > 5 && text.starts_with(char::is_alphabetic) && !text.contains([' ', '\n', ',']);
        match self.rng.usize(..6) {
            0 if self.is_yaml() && !text.contains(['\n', '\'']) => format!("'{text}'"),
            2.. if self.is_yaml() && is_plain => text.to_owned(),
            _ => Value::from(text).to_string(),
        }
    }

    fn lead(&mut self, key: Option<&str>) -> String {
        key.map(|key| self.text(key) + ": ").unwrap_or_default()
    }

    fn one_line(&mut self, value: &Value) -> String {
        let each = self.parts(value).into_iter().map(|(key, part)| self.lead(key) + &self.one_line(part));
        let inside = each.collect::<Vec<_>>().join(", ");
        match value {
            Value::Object(_) if self.step == 3 => format!("{{ {inside} }}"),
            Value::Object(_) => format!("{{{inside}}}"),
            Value::Array(_) => format!("[{inside}]"),
            Value::String(text) => self.text(text),
            other => other.to_string(),
        }
    }

    fn wants_one_line(&mut self, value: &Value, is_editable: bool) -> bool {
        self.parts(value).is_empty() || (is_editable && self.rng.usize(..5) == 0)
    }

    fn block(&mut self, value: &Value, column: usize, is_inside: bool) {
        for (key, part) in self.parts(value) {
            let is_editable = is_inside || key.is_some_and(|key| EDITABLE.contains(&key));
            self.aside(column, is_inside);
            let lead = if key.is_some() { self.lead(key) } else { format!("{:1$}", "-", self.item_step) };
            if let Some(script) = part.as_str().filter(|text| text.ends_with('\n') && key.is_some()) {
                self.line(column, &format!("{lead}|"), is_editable);
                script.lines().for_each(|line| self.lines.push((format!("{:column$}  {line}", ""), is_editable)));
                self.lines.push((format!("{:column$}# after a script", ""), is_editable));
            } else if part.is_null() && self.rng.bool() {
                self.line(column, lead.trim_end(), is_editable);
            } else if self.wants_one_line(part, is_editable) {
                let text = self.one_line(part);
                self.line(column, &(lead + &text), is_editable);
            } else if key.is_some() {
                self.line(column, lead.trim_end(), is_editable);
                self.block(part, column + if part.is_array() { self.list_step } else { self.step }, is_editable);
            } else {
                let first = self.lines.len();
                self.block(part, column + lead.len(), is_editable);
                let is_typed =
                    |(line, _): &&mut (String, bool)| !line.is_empty() && !line.trim_start().starts_with('#');
                self.lines[first..].iter_mut().find(is_typed).unwrap().0.replace_range(column..=column, "-");
            }
        }
    }

    fn bracketed(&mut self, lead: &str, value: &Value, column: usize, comma: &str, is_editable: bool) {
        if self.wants_one_line(value, is_editable) {
            let text = self.one_line(value);
            return self.line(column, &format!("{lead}{text}{comma}"), is_editable);
        }
        let ((open, close), parts) = (if value.is_array() { ('[', ']') } else { ('{', '}') }, self.parts(value));
        self.line(column, &format!("{lead}{open}"), is_editable);
        for (at, (key, part)) in parts.iter().enumerate() {
            let has_comma = at + 1 < parts.len() || (self.is_yaml() && self.list_step > 0);
            self.aside(column + self.step, is_editable);
            let (lead, is_inside) = (self.lead(*key), is_editable || key.is_some_and(|key| EDITABLE.contains(&key)));
            self.bracketed(&lead, part, column + self.step, if has_comma { "," } else { "" }, is_inside);
        }
        self.line(column, &format!("{close}{comma}"), is_editable);
    }
}
