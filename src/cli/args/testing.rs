//! The flags of `test` and `console`.

use std::path::PathBuf;

use clap::Args;

use super::StackArgs;

#[derive(Args)]
pub struct TestArgs {
    /// Test files, or folders of them [default: tests, beside the first manifest]
    #[arg(value_name = "TEST")]
    pub tests: Vec<PathBuf>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// A manifest, or a folder of them [default: those last used here, else cluster.yaml or cluster.hcl]
    #[arg(short = 'f', long = "file", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// The stack's name [default: `stack:`, else the file's or folder's name]
    #[arg(long, value_name = "NAME")]
    pub stack: Option<String>,
    /// Set a variable, unless a test sets it
    #[arg(long = "var", value_name = "NAME=VALUE")]
    pub vars: Vec<String>,
    /// Set variables from a YAML, JSON or .tfvars file, unless a test sets them
    #[arg(long = "var-file", value_name = "FILE")]
    pub var_files: Vec<PathBuf>,
    /// Start each sandbox from this capture, unless its test names another
    #[arg(long, value_name = "FILE")]
    pub sandbox_from: Option<PathBuf>,
}

#[derive(Args)]
pub struct ConsoleArgs {
    /// Evaluate only this. Without it, each line of the input is one expression
    #[arg(short, long, value_name = "EXPR", allow_hyphen_values = true)]
    pub expression: Option<String>,
    #[command(flatten)]
    pub stack_args: StackArgs,
}
