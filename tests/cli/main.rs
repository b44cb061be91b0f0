//! End-to-end tests: the real binary, over HTTPS, against `pxctl sandbox serve`.
//!
//! If `PXCTL_TEST_TRAFFIC` names a folder, pxctl's requests are appended to `pve8.jsonl` and `pve9.jsonl` there.

#![cfg(unix)]
#![allow(clippy::print_stderr)]

mod support;

mod commands;
mod connection;
mod copies;
mod examples;
mod guests;
mod import;
mod input;
mod ownership;
mod races;
mod recovery;
mod removal;
mod rounds;
mod state;
mod terminal;
