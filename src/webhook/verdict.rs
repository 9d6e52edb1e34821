//! What admission makes of one object, given the facts. Pure, like the plan beneath it.

use super::review::{Request, Response};
use super::warnings;
use crate::names::MODE_LABEL;
use crate::patch::{self, Decision};
use crate::policy::{Case, Need};
use crate::workload::{Kind, Mode};

pub struct Verdict {
    pub decision: Decision,
    pub response: Response,
}

pub fn decide(case: Case, mode: &Mode, request: &Request) -> Result<Verdict, Need> {
    let mut decision = if *mode == Mode::Enforce { patch::enforce(case) } else { patch::preview(case) }?;
    match case.workload.kind {
        Kind::DaemonSet if request.keeps_template() => {
            if !decision.patch.is_empty() && !decision.was_patched {
                decision.plan.withhold(&case.workload.placement, "until the template next changes");
            }
            decision.patch.clear();
        }
        Kind::Pod | Kind::DaemonSet => {}
        // Its pods are patched instead, so GitOps sees no drift and nothing restarts.
        _ => decision.patch.clear(),
    }
    if let Mode::Other(value) = mode {
        decision
            .plan
            .notes
            .push(format!("{MODE_LABEL}: {value:?} is neither enforce nor preview, and acts as preview"));
    }
    Ok(Verdict { response: Response::allow(&decision.patch, &warnings::of(&decision.plan)), decision })
}
