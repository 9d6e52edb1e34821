//! The commands that cure a workload, or the reason that none can.

use serde::Serialize;

use crate::cluster::Access;
use crate::names::MODE_LABEL;
use crate::output::Entry;
use crate::policy::risk::Risk;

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
    pub risks: &'a [Risk],
    /// Whether admission would change a new pod, or the DaemonSet.
    pub needs_admission: bool,
    pub is_enforced: bool,
    pub restart: Restart<'a>,
}

/// How a workload gets new pods.
pub enum Restart<'a> {
    /// With the Pending pods that the rollout would wait for instead of replacing.
    Rollout(Vec<&'a str>),
    /// Its owner replaces these pods if they are removed.
    Delete(Vec<&'a str>),
    Unknown,
}

impl Situation<'_> {
    pub fn cure(&self, access: &Access) -> Cure {
        let Entry { kind, namespace, name, .. } = self.entry;
        let risk = self.risks.iter().find(|risk| risk.is_avoidable);
        let without_commands = |caveat: String| Cure { commands: Vec::new(), caveat: Some(caveat) };
        if let Some(risk) = risk.filter(|risk| risk.is_pinned_by_volumes) {
            let place = format!("{} {}", risk.with.word(), risk.domain);
            return without_commands(format!(
                "a restart cannot part them: their volumes pin them to {place}; move one member's data at a time"
            ));
        }
        if !self.needs_admission && risk.is_none() {
            return Cure::default();
        }
        if self.needs_admission && namespace == "kube-system" {
            return without_commands(
                "the webhook never acts in kube-system; make the change in the manifest".to_owned(),
            );
        }

        let mut cure = Cure::default();
        if self.needs_admission && !self.is_enforced {
            cure.commands.push(kubectl(
                access,
                &["label", "namespace", namespace, &format!("{MODE_LABEL}=enforce"), "--overwrite"],
            ));
        }
        let doomed = match &self.restart {
            Restart::Rollout(stuck) => {
                let target = format!("{}/{name}", kind.to_lowercase());
                cure.commands.push(kubectl(access, &["-n", namespace, "rollout", "restart", &target]));
                if self.entry.findings.iter().any(|item| item.rule == "rollout-deadlock") {
                    cure.caveat = Some("mend the rollout-deadlock first, or the restart will not start".to_owned());
                }
                stuck.as_slice()
            }
            Restart::Delete(pods) => {
                let rest = if pods.len() > MOST_DELETIONS { "; then do the same for the others" } else { "" };
                cure.caveat = Some(format!("delete one pod at a time, and wait until its replacement is ready{rest}"));
                pods
            }
            Restart::Unknown => {
                cure.caveat =
                    Some("nothing is known to replace these pods; create them again by whatever made them".to_owned());
                &[]
            }
        };
        let deletions =
            doomed.iter().take(MOST_DELETIONS).map(|pod| kubectl(access, &["-n", namespace, "delete", "pod", pod]));
        cure.commands.extend(deletions);
        if let Some(risk) = risk.filter(|risk| !self.needs_admission && !risk.is_against_its_rules) {
            cure.caveat
                .get_or_insert(format!("to be sure that they part, first add a spread constraint on {}", risk.key));
        }
        cure
    }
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
