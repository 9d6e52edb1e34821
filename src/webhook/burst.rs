//! A ReplicaSet's pods arrive in bursts, and are all alike. A verdict is a pure function of its inputs, so each worker
//! keeps its last one for as long as every input stays the same.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use super::verdict::Verdict;
use crate::policy::{Facts, Need, Settings};
use crate::topology::Topology;
use crate::workload::{Kind, Mode, Workload};

pub struct Inputs<'a> {
    pub workload: &'a Rc<Workload>,
    pub facts: &'a Facts,
    pub mode: &'a Mode,
    pub topology: &'a Arc<Topology>,
    pub settings: &'a Arc<Settings>,
}

struct Last {
    workload: Rc<Workload>,
    facts: Facts,
    mode: Mode,
    /// Weak, so that an old index is freed, while its address cannot be taken by a new one.
    topology: Weak<Topology>,
    settings: Weak<Settings>,
    verdict: Rc<Verdict>,
}

thread_local! {
    static LAST: RefCell<Option<Last>> = const { RefCell::new(None) };
}

impl Inputs<'_> {
    pub fn recall_or(&self, decide: impl FnOnce() -> Result<Verdict, Need>) -> Result<Rc<Verdict>, Need> {
        if let Some(verdict) =
            LAST.with_borrow(|last| last.as_ref().filter(|last| self.are(last)).map(|last| last.verdict.clone()))
        {
            return Ok(verdict);
        }
        let verdict = Rc::new(decide()?);
        // For other kinds, the old object is an input too.
        if self.workload.kind == Kind::Pod {
            LAST.set(Some(Last {
                workload: self.workload.clone(),
                facts: self.facts.clone(),
                mode: self.mode.clone(),
                topology: Arc::downgrade(self.topology),
                settings: Arc::downgrade(self.settings),
                verdict: verdict.clone(),
            }));
        }
        Ok(verdict)
    }

    fn are(&self, last: &Last) -> bool {
        last.topology.as_ptr() == Arc::as_ptr(self.topology)
            && last.settings.as_ptr() == Arc::as_ptr(self.settings)
            && (&last.workload, &last.facts, &last.mode) == (self.workload, self.facts, self.mode)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::patch::Decision;
    use crate::webhook::review::Response;
    use crate::workload::parse;

    #[test]
    fn recalls_only_while_every_input_is_the_same() {
        let pod = |json: &str| Rc::new(Workload::read(Kind::Pod, &parse(json).unwrap(), "a").unwrap());
        let (plain, labelled) =
            (pod(r#"{"metadata": {}, "spec": {}}"#), pod(r#"{"metadata": {"labels": {"a": "b"}}, "spec": {}}"#));
        let (topology, settings) = (Arc::default(), Arc::default());
        let same = Inputs {
            workload: &plain,
            facts: &Facts::default(),
            mode: &Mode::Enforce,
            topology: &topology,
            settings: &settings,
        };
        let verdict = |inputs: &Inputs| {
            inputs.recall_or(|| Ok(Verdict { decision: Decision::default(), response: Response::default() })).unwrap()
        };
        assert!(Rc::ptr_eq(&verdict(&same), &verdict(&same)));
        for other in [
            Inputs { workload: &labelled, ..same },
            Inputs { facts: &Facts { replaces_rescued: true, ..Facts::default() }, ..same },
            Inputs { mode: &Mode::Preview, ..same },
            Inputs { topology: &Arc::default(), ..same },
            Inputs { settings: &Arc::default(), ..same },
        ] {
            assert!(!Rc::ptr_eq(&verdict(&same), &verdict(&other)));
        }
    }
}
