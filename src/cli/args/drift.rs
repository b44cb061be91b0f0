//! The arguments of `status`, `accept` and `watch`.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use clap::Args;

use super::{Format, StackArgs};
use crate::plan::Id;

#[derive(Args)]
pub struct StatusArgs {
    /// Only this VMID, address, group or module
    pub id: Option<Id>,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Exit with 2 for drift or a pending restart, and else with 4 if something could not be read
    #[arg(long)]
    pub detailed_exitcode: bool,
    /// Leave out snapshots and backups, which take further requests for each guest
    #[arg(long)]
    pub quick: bool,
    /// Ask each VM without a static address for the one that it has now. A silent agent costs 3 s
    #[arg(long)]
    pub ask_agents: bool,
    #[command(flatten)]
    pub stack_args: StackArgs,
}

#[derive(Args)]
pub struct AcceptArgs {
    /// Only this VMID, address, group or module
    pub id: Option<Id>,
    /// Do not ask
    #[arg(short, long, visible_alias = "auto-approve")]
    pub yes: bool,
    #[command(flatten)]
    pub stack_args: StackArgs,
}

#[derive(Args)]
pub struct WatchArgs {
    /// The pause between two cycles
    #[arg(long, value_name = "TIME", default_value = "3m", value_parser = interval)]
    pub interval: Duration,
    /// Put drifted values back to what was last applied, where that needs no consent
    #[arg(long)]
    pub heal: bool,
    /// Serve Prometheus metrics at this port of loopback, or at an address such as 0.0.0.0:9470
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    pub listen: Option<SocketAddr>,
    /// End after N cycles, with the exit code of the last [default: run until stopped]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub cycles: Option<u64>,
    /// With json, stdout has one event on each line
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub stack_args: StackArgs,
}

fn interval(text: &str) -> Result<Duration, String> {
    let duration = crate::resource::parse_duration(text).filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| "expected a duration above 0, such as 30s or 3m".to_owned())
}

/// A port alone is one of loopback.
fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text);
    let on_loopback = port.parse().map(|port: u16| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    on_loopback
        .or(text.parse())
        .map_err(|_| "expected a port, or an IP address and a port such as 0.0.0.0:9470".to_owned())
}
