//! What the tests in the sandbox and those on a real cluster both walk through.

// Each of the two suites uses a part.
#![allow(dead_code)]

pub mod certificates;
pub mod ova;
pub mod reference;
pub mod samples;
pub mod starts;
pub mod walk;
