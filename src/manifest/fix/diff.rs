//! A file's fixes as a diff that `git apply` takes.

use std::fmt::Write;

use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, capture_diff_slices, group_diff_ops};

use super::Change;
use crate::manifest::{Remark, Source, repository};

/// As many as git shows.
const CONTEXT_LINES: usize = 3;

impl Change {
    pub fn diff(&self) -> Result<String, Remark> {
        let as_saved = |source: &Source| {
            let text = String::from_utf8(source.bytes()).ok().filter(|text| !text.contains('\0'));
            text.ok_or_else(|| Remark::on_file(&source.name, "git takes no diff of UTF-16; run fix without --diff"))
        };
        let old = self.old.as_deref().map(as_saved).transpose()?.unwrap_or_default();
        let new = as_saved(&self.new)?;
        let path = repository::name_of(&self.new);
        let [a, b] = ["a", "b"].map(|side| quoted(&format!("{side}/{}", path.trim_start_matches('/'))));
        // A tab ends a name that has a space in it.
        let end = if path.contains(' ') { "\t" } else { "" };
        let before =
            if self.old.is_some() { format!("--- {a}{end}") } else { "new file mode 100644\n--- /dev/null".to_owned() };
        let mut text = format!("diff --git {a} {b}\n{before}\n+++ {b}{end}\n");

        // To git, only LF ends a line.
        let [old, new] = [&old, &new].map(|whole| whole.split_inclusive('\n').collect::<Vec<_>>());
        // `TextDiff` does the same, but compiles every algorithm several times over.
        for hunk in group_diff_ops(capture_diff_slices(Algorithm::Myers, &old, &new), CONTEXT_LINES) {
            let _ = writeln!(text, "{}", UnifiedHunkHeader::new(&hunk));
            for change in hunk.iter().flat_map(|operation| operation.iter_changes(&old, &new)) {
                let ending = if change.value().ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
                let _ = write!(text, "{}{}{ending}", change.tag(), change.value());
            }
        }
        Ok(text)
    }
}

/// As git quotes a name: C's escapes, with bytes in octal.
fn quoted(name: &str) -> String {
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && !b"\"\\".contains(&byte);
    if name.bytes().all(is_plain) {
        return name.to_owned();
    }
    let each = name.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("\\{byte:03o}") });
    format!("\"{}\"", each.collect::<String>())
}
