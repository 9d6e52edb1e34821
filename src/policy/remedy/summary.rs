//! What a remedy does on each key, as one phrase.

use crate::text::listing;

#[derive(Default)]
pub(super) struct RemedySummary(Vec<Part>);

struct Part {
    /// Such as "hard spread over".
    action: &'static str,
    key: String,
    remark: String,
}

impl RemedySummary {
    /// It takes the place of what was said of that key before.
    pub fn say(&mut self, action: &'static str, key: &str) {
        self.0.retain(|part| part.key != key);
        self.0.push(Part { action, key: key.to_owned(), remark: String::new() });
    }

    pub fn remark(&mut self, key: &str, remark: &str) {
        self.0.iter_mut().filter(|part| part.key == key).for_each(|part| part.remark.push_str(remark));
    }

    /// Neighbours that differ only in their key are said together.
    pub fn phrase(&self) -> String {
        let phrases = self.0.chunk_by(|a, b| a.action == b.action && a.remark == b.remark).map(|parts| {
            let keys = listing(parts.iter().map(|part| &part.key), parts.len());
            format!("{} {keys}{}", parts[0].action, parts[0].remark)
        });
        phrases.collect::<Vec<_>>().join(", and ")
    }
}
