//! Reading the policy file.

use std::path::Path;

use super::{Remark, Source};
use crate::policy::Settings;
use crate::text::nearest;
use crate::workload::{Invalid, parse};

/// Without a path, the defaults.
pub fn load_policy(path: Option<&Path>) -> Result<Settings, Remark> {
    path.map_or_else(|| Ok(Settings::default()), |path| read_policy(&Source::open(path)?))
}

pub fn read_policy(source: &Source) -> Result<Settings, Remark> {
    let mut documents = source.settings()?;
    // Helm, and every other reader of YAML 1.1, turns an unquoted `off` into `false`.
    let actions = documents.iter_mut().filter_map(|document| document.get_mut("rules")?.as_object_mut());
    actions
        .flat_map(|rules| rules.values_mut())
        .filter(|action| **action == false)
        .for_each(|action| *action = "off".into());
    match documents.as_slice() {
        [] => Ok(Settings::default()),
        [document] if document.is_object() => {
            parse(&document.to_string()).map_err(|fault| source.remark(0, &with_hint(fault)))
        }
        [_] => Err(source.remark(0, &Invalid::new(&[], "expected a mapping of policy fields"))),
        _ => Err(source.remark(1, &Invalid::new(&[], "a policy is one YAML document, and this is a second"))),
    }
}

/// serde's message quotes the unknown name and then every valid one.
fn with_hint(mut fault: Invalid) -> Invalid {
    let mut quoted = fault.cause.split('`').skip(1).step_by(2);
    if fault.cause.starts_with("unknown ")
        && let Some(unknown) = quoted.next()
        && let Some(meant) = nearest(unknown, quoted)
    {
        let (is_key, rest) = (fault.path.last().is_some_and(|last| last == unknown), fault.cause.split_once("`, "));
        let valid = rest.map_or("", |(_, valid)| valid);
        let what = if is_key { "field" } else { "value" };
        fault.cause = format!("unknown {what} `{unknown}`; did you mean `{meant}`? ({valid})");
    }
    fault
}
