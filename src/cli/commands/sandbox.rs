//! `pxctl sandbox`.

use crate::cli::args::{CaptureArgs, ServeArgs};
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::saved_run::open_stack_if_any;
use crate::engine::Capture;
use crate::render::rehearsal::capture_text;
use crate::sandbox::{self, Options};

pub async fn serve(console: &Console, args: ServeArgs) -> Outcome {
    console.catch_signals();
    let ServeArgs { listen, nodes, pve, latency, task_time, log, folder, from } = args;
    let original = from.as_deref().map(Capture::read).transpose()?.map(|capture| capture.original());
    let latency = latency.unwrap_or_default();
    let task_time = task_time.unwrap_or_default();
    let failed = |error| Failure::new(format!("cannot serve the sandbox: {error}"));
    let server = sandbox::start(Options { listen, nodes, major: pve, latency, task_time, log, folder, original })
        .await
        .map_err(failed)?;
    let line =
        serde_json::json!({ "endpoint": server.endpoint, "token": server.token, "fingerprint": server.fingerprint });
    console.print(&format!("{line}\n"));
    console.interrupt.cancelled().await;
    server.stop().await.map_err(failed)?;
    Ok(Exit::Done)
}

pub async fn capture(console: &Console, args: CaptureArgs) -> Outcome {
    let workspace = open_stack_if_any(console, &args.stack_args)?;
    if workspace.is_simulated() && !args.stack_args.sandbox && args.stack_args.sandbox_from.is_none() {
        return Err(Failure::refusal("nothing was captured: the cluster last used here is a simulated one")
            .hint("to capture the real one, pass -f, with every other flag that it needs"));
    }
    workspace.refuse_overwriting(&args.out)?;
    console.catch_signals();
    let capture = workspace.capture().await?;
    capture.write(&args.out)?;
    console.print(&capture_text(&capture, &args.out));
    Ok(Exit::Done)
}
