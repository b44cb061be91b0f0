//! The Pulumi provider. It turns the protocol into calls of [`crate::engine::objects`].
//!
//! In this folder, "Pulumi" is the program that calls the provider, and "the engine" is pxctl's own.

mod component;
mod consents;
mod error;
mod log;
mod names;
mod provider;
mod resource;
mod restart;
mod schema;
mod service;
mod wire;
mod wording;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use pulumi_gestalt_proto::pulumi::pulumirpc as rpc;
use rpc::resource_provider_server::ResourceProviderServer;
use tonic::transport::server::{Server, TcpIncoming};

const PACKAGE: &str = "pxctl";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// What Pulumi allows.
const LARGEST_MESSAGE: usize = 400 << 20;

/// Pulumi's address is the one argument that is neither a flag nor the value of `--tracing`.
fn pulumi_address() -> Option<String> {
    let arguments: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let is_it = |pair: &&[String]| !pair[1].starts_with('-') && pair[0].trim_start_matches('-') != "tracing";
    arguments.windows(2).find(is_it).map(|pair| pair[1].clone())
}

async fn serve() -> Result<(), Box<dyn std::error::Error>> {
    let readable =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let provider = Arc::new(provider::Provider::new(pulumi_address(), readable.collect()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    // A terminal's Ctrl-C reaches this process too. Pulumi decides what follows, and says so with `Cancel`.
    tokio::spawn(async { while tokio::signal::ctrl_c().await.is_ok() {} });
    writeln!(std::io::stdout(), "{}", listener.local_addr()?.port())?;
    let service = ResourceProviderServer::new(service::Service(provider))
        .max_decoding_message_size(LARGEST_MESSAGE)
        .max_encoding_message_size(LARGEST_MESSAGE);
    Ok(Server::builder().serve_with_incoming(service, TcpIncoming::from(listener).with_nodelay(Some(true))).await?)
}

/// Serves Pulumi's provider protocol on loopback until the process is ended. The port is the first line of stdout.
pub fn run_pulumi_provider() -> ExitCode {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(8 << 20).build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(serve())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            _ = writeln!(std::io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}
