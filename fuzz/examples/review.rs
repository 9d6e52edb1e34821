//! Any bytes as an AdmissionReview: no panic, no refusal, a patch that applies, and none on a second pass.

#![no_main]

use std::sync::LazyLock;

use base64::Engine;
use serde_json::Value;
use spreadguard::internals::Sandbox;

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(spreadguard_fuzz::sandbox);

fn patch_for(body: &[u8]) -> Option<json_patch::Patch> {
    let answer: Value = serde_json::from_slice(&SANDBOX.review(body)?).unwrap();
    assert_eq!(answer["response"]["allowed"], true);
    let patch = base64::engine::general_purpose::STANDARD.decode(answer["response"]["patch"].as_str()?).unwrap();
    Some(serde_json::from_slice(&patch).unwrap())
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    // Fields that the reader skips may hold what no Value can, such as 1e999.
    let (Some(patch), Ok(mut review)) = (patch_for(body), serde_json::from_slice::<Value>(body)) else { return };
    json_patch::patch(&mut review["request"]["object"], &patch).unwrap();
    assert_eq!(patch_for(review.to_string().as_bytes()), None);
});
