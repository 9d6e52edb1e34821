//! The commands that the manual shows, each with its output.

/// From a `console` block: a line that begins with `$ `, and the lines after it.
pub struct Shown {
    pub command: String,
    /// A line of `...` stands for any number of lines.
    pub output: String,
}

pub fn shown_in(page: &str) -> Vec<Shown> {
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut all: Vec<Shown> = Vec::new();
    for line in blocks.flat_map(|block| block.split_inclusive('\n')) {
        match line.strip_prefix("$ ") {
            Some(command) => all.push(Shown { command: command.trim().to_owned(), output: String::new() }),
            None => all.last_mut().unwrap().output.push_str(line),
        }
    }
    all
}

impl Shown {
    pub fn needs_no_cluster(&self) -> bool {
        self.command.contains(" --from ") || self.command.contains(" --nodes ")
    }

    pub fn compare_with(&self, printed: &str) -> Result<(), String> {
        let complaint = || format!("{} does not print\n{}\nbut\n{printed}", self.command, self.output);
        let mut excerpts = self.output.split("...\n");
        let mut rest = printed.strip_prefix(excerpts.next().unwrap()).ok_or_else(complaint)?;
        for excerpt in excerpts {
            rest = rest.split_once(excerpt).ok_or_else(complaint)?.1;
        }
        if rest.is_empty() || self.output.ends_with("...\n") { Ok(()) } else { Err(complaint()) }
    }
}
