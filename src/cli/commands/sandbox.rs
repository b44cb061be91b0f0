//! `pxctl sandbox`.

use crate::cli::args::ServeArgs;
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::sandbox::{self, Options};

pub async fn serve(console: &Console, args: ServeArgs) -> Outcome {
    console.catch_signals();
    let ServeArgs { listen, nodes, pve, latency, task_time, log, folder } = args;
    let latency = latency.unwrap_or_default();
    let task_time = task_time.unwrap_or_default();
    let failed = |error| Failure::new(format!("cannot serve the sandbox: {error}"));
    let server =
        sandbox::start(Options { listen, nodes, major: pve, latency, task_time, log, folder }).await.map_err(failed)?;
    let line =
        serde_json::json!({ "endpoint": server.endpoint, "token": server.token, "fingerprint": server.fingerprint });
    console.print(&format!("{line}\n"));
    console.interrupt.cancelled().await;
    server.stop().await.map_err(failed)?;
    Ok(Exit::Done)
}
