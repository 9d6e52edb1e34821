//! Any bytes as a manifest or a node list: no panic, and no control character in the text.

#![no_main]

use std::sync::LazyLock;

use spreadguard::internals::Sandbox;

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(spreadguard_fuzz::sandbox);

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let (_, text) = SANDBOX.preview(file);
    let own_colours = ["\x1b[0m", "\x1b[1m", "\x1b[2m", "\x1b[31m", "\x1b[32m"];
    let plain = own_colours.iter().fold(text, |text, code| text.replace(code, ""));
    assert!(!plain.contains(|c: char| c.is_control() && c != '\n'));
});
