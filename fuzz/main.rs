//! Coverage-guided fuzzing of the parsers that pxctl has of its own. `fuzz/run` builds and starts it.

#![no_main]

use std::sync::LazyLock;

use pxctl::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("PXCTL_FUZZ_TARGET").unwrap_or_default();
    match TARGETS.iter().find(|(name, _)| *name == wanted) {
        Some((_, target)) => *target,
        None => panic!("PXCTL_FUZZ_TARGET is none of {:?}", TARGETS.map(|(name, _)| name)),
    }
});

libfuzzer_sys::fuzz_target!(|text: &str| TARGET(text));
