//! The labels and annotations that are spreadguard's interface.

pub const MODE_LABEL: &str = "spreadguard.io/mode";
pub const REMEDY_LABEL: &str = "spreadguard.io/remedy";
pub const REMEDY_HARD: &str = "hard";
pub const SKIP: &str = "spreadguard.io/skip";
pub const MERGE_TERMS: &str = "spreadguard.io/merge-terms";
pub const APPLIED: &str = "spreadguard.io/applied";
pub const PREVIEW: &str = "spreadguard.io/preview";
/// How the name of our entry in a `MutatingWebhookConfiguration` ends.
pub const WEBHOOK_SUFFIX: &str = "spreadguard.io";
