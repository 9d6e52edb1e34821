//! One file a rule, and one line for it here. `explain` and the manual list them in this order.

use super::Rule;

macro_rules! rules {
    ($($file:ident,)*) => {
        $(mod $file;)*
        pub static ALL: &[&Rule] = &[$(&$file::RULE),*];
    };
}

rules! {
    dead_anti_affinity,
    dead_spread,
    shared_host,
    no_spread,
    split_terms,
    namespace_selector,
    dead_selector,
    unusable_domain,
    dead_affinity,
    untolerated_taint,
    too_few_domains,
    rollout_deadlock,
    blocked_drain,
    stacked_replicas,
    unschedulable,
}
