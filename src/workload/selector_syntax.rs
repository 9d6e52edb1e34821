//! A label selector as kubectl's `--selector` takes it.

use std::str::FromStr;

use super::labels::{is_label_key, is_label_value};
use super::{Operator, Requirement, Selector, UnknownFields};

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut is_in_parentheses = false;
        let parts = text.split(|c: char| {
            is_in_parentheses = c == '(' || (is_in_parentheses && c != ')');
            c == ',' && !is_in_parentheses
        });
        let each = parts.map(str::trim).map(|part| {
            requirement(part).ok_or_else(|| {
                format!("{part:?} is none of KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A,B) and KEY notin (A,B)")
            })
        });
        Ok(Self { match_expressions: each.collect::<Result<_, _>>()?, ..Self::default() })
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    let (key, operator, values) = if let Some((start, list)) = text.split_once('(') {
        let (key, word) = start.trim().rsplit_once(' ')?;
        let operator = match word {
            "in" => Operator::In,
            "notin" => Operator::NotIn,
            _ => return None,
        };
        (key, operator, list.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, Operator::NotIn, vec![value])
    } else if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
        (key, Operator::In, vec![value])
    } else if let Some(key) = text.strip_prefix('!') {
        (key, Operator::DoesNotExist, Vec::new())
    } else {
        (text, Operator::Exists, Vec::new())
    };
    let values: Vec<String> = values.into_iter().map(|value| value.trim().to_owned()).collect();
    let is_valid = is_label_key(key.trim()) && values.iter().all(|value| is_label_value(value));
    is_valid.then(|| Requirement { key: key.trim().to_owned(), operator, values, unknown: UnknownFields::new() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_kubectl_takes() {
        let selector: Selector = "a=1, b==2,c!=3,d in (x, y),e notin (z),f,!g,h=".parse().unwrap();
        let clauses: Vec<String> = selector.clauses().map(|clause| clause.to_string()).collect();
        assert_eq!(
            clauses,
            ["a=1", "b=2", "c NotIn (3)", "d In (x,y)", "e NotIn (z)", "f Exists", "g DoesNotExist", "h="]
        );
        for bad in ["", "a=1,", "a in (b", "a within (b)", "a b", "a=b=c"] {
            assert!(bad.parse::<Selector>().is_err(), "{bad}");
        }
    }
}
