//! The flags of `init`.

use std::path::PathBuf;

use clap::Args;

use super::Syntax;

#[derive(Args)]
pub struct InitArgs {
    /// The manifest to write, which must not exist [default: cluster.yaml or cluster.hcl]
    #[arg(short, long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// The syntax to write [default: that of the file's name, else yaml]
    #[arg(long, value_enum)]
    pub format: Option<Syntax>,
    /// The stack's name [default: that of the manifest's folder]
    #[arg(long, value_name = "NAME")]
    pub stack: Option<String>,
    /// The address of a node [default: PXCTL_ENDPOINT, else it asks]
    #[arg(long, value_name = "URL")]
    pub endpoint: Option<String>,
    /// The SHA-256 fingerprint of the node's certificate [default: PXCTL_FINGERPRINT, else it asks]
    #[arg(long, value_name = "SHA256")]
    pub fingerprint: Option<String>,
    /// Write a manifest for the simulated cluster, and ask nothing
    #[arg(long, conflicts_with_all = ["endpoint", "fingerprint"])]
    pub sandbox: bool,
}
