//! The arguments of `pxctl convert`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct ConvertArgs {
    /// The folder that you run Terraform or OpenTofu in. It is only read
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// A new or empty folder for the manifests
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
}
