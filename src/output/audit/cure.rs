//! The commands that cure a workload, or the reason that none can.

use serde::Serialize;

use crate::cluster::Access;
use crate::forecast::Outlook;
use crate::names::MODE_LABEL;
use crate::output::Entry;
use crate::policy::risk::Risk;
use crate::snapshot::Snapshot;
use crate::workload::Mode;

const MOST_DELETIONS: usize = 10;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cure {
    /// To be run in order, in a POSIX shell.
    pub commands: Vec<String>,
    /// Why a restart cannot cure it, or what else it takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
}

pub struct Situation<'a> {
    pub entry: &'a Entry,
    pub snapshot: &'a Snapshot,
    /// The stacking that is to end.
    pub risk: Option<&'a Risk>,
    pub replacing: Replacing<'a>,
    pub outlook: Outlook,
}

/// How a workload gets new pods.
pub enum Replacing<'a> {
    /// With the Pending pods that the rollout would wait for instead of replacing.
    Rollout(Vec<&'a str>),
    /// Its owner replaces these pods if they are removed.
    Delete(Vec<&'a str>),
    Unknown,
}

impl Situation<'_> {
    pub fn cure(&self, access: &Access) -> Cure {
        let needs_admission = !self.entry.patch.is_empty();
        if !needs_admission && self.risk.is_none() {
            return Cure::default();
        }
        if let Some(why) = self.why_none_would_work(needs_admission) {
            return Cure { commands: Vec::new(), caveat: Some(why) };
        }
        let (mut commands, mut caveats) = (Vec::new(), Vec::new());
        if needs_admission {
            opt_in(self.snapshot, &self.entry.namespace, access, &mut commands, &mut caveats);
        }
        self.replace(access, &mut commands, &mut caveats);
        if let Outlook::Doubtful(why) = &self.outlook {
            caveats.push(why.clone());
        }
        Cure { commands, caveat: (!caveats.is_empty()).then(|| caveats.join("; ")) }
    }

    fn why_none_would_work(&self, needs_admission: bool) -> Option<String> {
        let namespace = &self.entry.namespace;
        match (self.risk.filter(|risk| risk.is_pinned_by_volumes), &self.outlook, &self.replacing) {
            (Some(risk), ..) => Some(format!(
                "a restart cannot part them: their volumes pin them to {} {}; move one member's data at a time",
                risk.unit(),
                risk.domain
            )),
            _ if needs_admission && self.snapshot.excludes(namespace) => {
                Some(format!("the webhook is not called for {namespace}; make the change in the manifest"))
            }
            (_, Outlook::Futile(why), _) => Some(why.clone()),
            (.., Replacing::Unknown) => {
                Some("nothing is known to replace these pods; create them again by whatever made them".to_owned())
            }
            _ => None,
        }
    }

    fn replace(&self, access: &Access, commands: &mut Vec<String>, caveats: &mut Vec<String>) {
        let Entry { kind, namespace, name, .. } = self.entry;
        let doomed: &[&str] = match &self.replacing {
            Replacing::Rollout(stuck) => {
                let target = format!("{}/{name}", kind.to_lowercase());
                commands.push(kubectl(access, &["-n", namespace, "rollout", "restart", &target]));
                if self.entry.findings.iter().any(|item| item.rule == "rollout-deadlock") {
                    caveats.push("mend the rollout-deadlock first, or the restart will not start".to_owned());
                }
                stuck
            }
            Replacing::Delete(pods) => {
                let rest = if pods.len() > MOST_DELETIONS { ", and then do the same for the others" } else { "" };
                caveats.push(format!("delete one pod at a time, and wait until its replacement is ready{rest}"));
                pods
            }
            Replacing::Unknown => &[],
        };
        let deletions = doomed.iter().take(MOST_DELETIONS);
        commands.extend(deletions.map(|pod| kubectl(access, &["-n", namespace, "delete", "pod", pod])));
    }
}

/// The label is for every workload in the namespace, so it is tried out first.
pub fn opt_in(
    snapshot: &Snapshot,
    namespace: &str,
    access: &Access,
    commands: &mut Vec<String>,
    caveats: &mut Vec<String>,
) {
    let modes: &[&str] = match snapshot.namespaces.get(namespace).and_then(|known| known.mode.as_ref()) {
        Some(Mode::Enforce) => return,
        Some(_) => &["enforce"],
        None => &["preview", "enforce"],
    };
    commands.extend(modes.iter().map(|mode| label(access, namespace, MODE_LABEL, mode)));
    caveats.push(format!("stay in preview until the Events in {namespace} hold no surprise"));
}

pub fn label(access: &Access, namespace: &str, key: &str, value: &str) -> String {
    kubectl(access, &["label", "namespace", namespace, &format!("{key}={value}"), "--overwrite"])
}

/// Aimed at the cluster that was audited, whatever the reader's current context is.
fn kubectl(access: &Access, words: &[&str]) -> String {
    let kubeconfig = access.kubeconfig.as_ref().map(|path| ["--kubeconfig".into(), path.to_string_lossy()]);
    let context = access.context.as_ref().map(|name| ["--context".into(), name.into()]);
    let flags: Vec<_> = kubeconfig.into_iter().chain(context).flatten().collect();
    let all = std::iter::once("kubectl").chain(flags.iter().map(|flag| &**flag)).chain(words.iter().copied());
    // shlex would quote the harmless `=` too.
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c));
    let quoted = all.map(|word| if is_plain(word) { word.into() } else { shlex::try_quote(word).unwrap_or_default() });
    quoted.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text_in_a_shell() {
        let access = Access { kubeconfig: Some("my files/config".into()), context: Some("prod; rm -rf $HOME".into()) };
        let command = kubectl(&access, &["label", "a=b"]);
        let words = ["kubectl", "--kubeconfig", "my files/config", "--context", "prod; rm -rf $HOME", "label", "a=b"];
        assert_eq!(shlex::split(&command).unwrap(), words);
        assert!(command.contains("'prod; rm -rf $HOME'"));
    }
}
