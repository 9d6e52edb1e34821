//! Any bytes as a manifest or a node list: no panic, no control character in the text, and a fix that is final.

#![no_main]

use std::sync::LazyLock;

use spreadguard::internals::Sandbox;

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(spreadguard_fuzz::sandbox);

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let ((before, preview), (fixed, report)) = (SANDBOX.preview(file), SANDBOX.fix(file));
    let own_colours = ["\x1b[0m", "\x1b[1m", "\x1b[2m", "\x1b[31m", "\x1b[32m"];
    let plain = own_colours.iter().fold(preview + &report, |text, code| text.replace(code, ""));
    assert!(!plain.contains(|c: char| c.is_control() && c != '\n'));
    if fixed != file {
        let errors = |report: &serde_json::Value| report["errors"].as_array().map(Vec::len);
        assert_eq!(errors(&SANDBOX.preview(&fixed).0), errors(&before));
        assert!(SANDBOX.fix(&fixed).0 == fixed, "a second run changed it again");
    }
});
