//! `spreadguard explain`.

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::PossibleValuesParser;

use super::{Status, emit};
use crate::policy::Rule;
use crate::report::{PLAIN, Page, STRONG};

const RULES: &str = include_str!("../../docs/rules.md");

#[derive(Args)]
pub struct Explain {
    /// Without one, all rules are listed
    #[arg(value_parser = PossibleValuesParser::new(Rule::ALL.map(Rule::name)))]
    rule: Option<String>,
}

impl Explain {
    pub fn run(self) -> Result<Status> {
        let mut page = Page::default();
        if let Some(rule) = &self.rule {
            page.line(0, STRONG, rule);
            page.gap();
            section(rule)?.lines().for_each(|line| page.line(0, PLAIN, line));
        } else {
            for rule in Rule::ALL.map(Rule::name) {
                page.line(0, PLAIN, format!("{rule:20}{}", section(rule)?.lines().next().unwrap_or_default()));
            }
            page.gap();
            page.line(0, PLAIN, "`spreadguard explain RULE` says more.");
        }
        emit(&page.0).map(|()| Status::Clean)
    }
}

fn section(rule: &str) -> Result<&'static str> {
    let found =
        RULES.split("\n## ").filter_map(|section| section.split_once('\n')).find(|(heading, _)| heading.trim() == rule);
    found.map(|(_, text)| text.trim()).with_context(|| format!("{rule} is not documented"))
}
