//! The gRPC service: each method, and the thread that it runs on.

use std::sync::Arc;

use tonic::{Request, Response, Status};

use super::error::Result;
use super::provider::{self, Call, Provider};

use super::resource::{change, diff, inspect};
use super::rpc::diff_response::DiffChanges;
use super::rpc::resource_provider_server::ResourceProvider;
use super::{VERSION, component, restart, rpc, schema, wire};

type Reply<T> = std::result::Result<Response<T>, Status>;

/// The provider, as tonic serves it.
pub struct Service(pub Arc<Provider>);

impl Service {
    fn reply<T>(&self, outcome: Result<T>) -> Reply<T> {
        outcome.map(Response::new).map_err(|error| error.into_status(&self.0.secrets))
    }

    /// Planning and applying stay on one thread, so each call gets its own, and none waits for another.
    async fn run<Q: Send + 'static, R: Send + 'static>(
        &self,
        request: Request<Q>,
        work: impl AsyncFnOnce(&Call<'_>, Q) -> Result<R> + Send + 'static,
    ) -> Reply<R> {
        let provider = self.0.clone();
        let interrupt = provider.cancelled.child_token();
        // If Pulumi is gone, no further step starts.
        let _waiting = interrupt.clone().drop_guard();
        let outcome = tokio::task::spawn_blocking(move || {
            let call = Call { provider: &provider, interrupt };
            tokio::runtime::Handle::current().block_on(Box::pin(work(&call, request.into_inner())))
        });
        let outcome = outcome.await.map_err(|error| Status::internal(error.to_string()))?;
        self.0.log.flush().await;
        self.reply(outcome)
    }

    fn checked_config(&self, request: &rpc::CheckRequest) -> Result<rpc::CheckResponse> {
        let news = wire::properties(request.news.as_ref());
        let failures = provider::check_configuration(&news)
            .map_or_else(|error| error.into_failures(&self.0.secrets), |()| Ok(Vec::new()))?;
        Ok(rpc::CheckResponse { inputs: Some(wire::structure(&provider::concealed(&news))), failures })
    }
}

#[tonic::async_trait]
impl ResourceProvider for Service {
    async fn handshake(
        &self,
        request: Request<rpc::ProviderHandshakeRequest>,
    ) -> Reply<rpc::ProviderHandshakeResponse> {
        self.0.log.attach(request.into_inner().engine_address);

        Ok(Response::new(rpc::ProviderHandshakeResponse {
            accept_secrets: true,
            accept_resources: true,
            accept_outputs: true,
            ..Default::default()
        }))
    }

    async fn attach(&self, request: Request<rpc::PluginAttach>) -> Reply<()> {
        self.0.log.attach(request.into_inner().address);
        Ok(Response::new(()))
    }

    async fn get_plugin_info(&self, _: Request<()>) -> Reply<rpc::PluginInfo> {
        Ok(Response::new(rpc::PluginInfo { version: VERSION.to_owned() }))
    }

    async fn get_schema(&self, _: Request<rpc::GetSchemaRequest>) -> Reply<rpc::GetSchemaResponse> {
        Ok(Response::new(rpc::GetSchemaResponse { schema: schema::schema().to_string() }))
    }

    async fn check_config(&self, request: Request<rpc::CheckRequest>) -> Reply<rpc::CheckResponse> {
        self.reply(self.checked_config(request.get_ref()))
    }

    /// No change of the connection replaces anything. Each resource knows its cluster, and refuses another.
    async fn diff_config(&self, request: Request<rpc::DiffRequest>) -> Reply<rpc::DiffResponse> {
        let request = request.into_inner();
        let olds = wire::properties(request.old_inputs.as_ref().or(request.olds.as_ref()));
        let news = wire::properties(request.news.as_ref());
        let text = |properties: &wire::Properties, name: &str| properties.get(name).map(|value| value.unmarked());
        let names: std::collections::BTreeSet<&String> = olds.keys().chain(news.keys()).collect();
        let differs = |name: &&String| !name.starts_with("__") && text(&olds, name) != text(&news, name);
        let diffs: Vec<String> = names.into_iter().filter(differs).cloned().collect();
        let changes = if diffs.is_empty() { DiffChanges::DiffNone } else { DiffChanges::DiffSome };
        Ok(Response::new(rpc::DiffResponse { changes: changes.into(), diffs, ..Default::default() }))
    }

    async fn configure(&self, request: Request<rpc::ConfigureRequest>) -> Reply<rpc::ConfigureResponse> {
        let response = rpc::ConfigureResponse {
            accept_secrets: true,
            supports_preview: true,
            accept_resources: true,
            accept_outputs: true,
            ..Default::default()
        };
        self.reply(self.0.configure(&wire::properties(request.get_ref().args.as_ref())).map(|()| response))
    }

    async fn check(&self, request: Request<rpc::CheckRequest>) -> Reply<rpc::CheckResponse> {
        self.run(request, inspect::check).await
    }

    async fn diff(&self, request: Request<rpc::DiffRequest>) -> Reply<rpc::DiffResponse> {
        self.run(request, diff::diff).await
    }

    async fn read(&self, request: Request<rpc::ReadRequest>) -> Reply<rpc::ReadResponse> {
        self.run(request, inspect::read).await
    }

    async fn invoke(&self, request: Request<rpc::InvokeRequest>) -> Reply<rpc::InvokeResponse> {
        self.run(request, inspect::invoke).await
    }

    async fn create(&self, request: Request<rpc::CreateRequest>) -> Reply<rpc::CreateResponse> {
        self.run(request, change::create).await
    }

    async fn update(&self, request: Request<rpc::UpdateRequest>) -> Reply<rpc::UpdateResponse> {
        self.run(request, change::update).await
    }

    async fn delete(&self, request: Request<rpc::DeleteRequest>) -> Reply<()> {
        self.run(request, change::delete).await
    }

    async fn construct(&self, request: Request<rpc::ConstructRequest>) -> Reply<rpc::ConstructResponse> {
        self.run(request, component::construct).await
    }

    async fn call(&self, request: Request<rpc::CallRequest>) -> Reply<rpc::CallResponse> {
        self.run(request, restart::call).await
    }

    /// Steps under way end, and a guest that is mid-restart comes back.
    async fn cancel(&self, _: Request<()>) -> Reply<()> {
        self.0.cancelled.cancel();
        Ok(Response::new(()))
    }

    async fn parameterize(&self, _: Request<rpc::ParameterizeRequest>) -> Reply<rpc::ParameterizeResponse> {
        Err(Status::unimplemented("this provider takes no parameters"))
    }

    async fn get_mapping(&self, _: Request<rpc::GetMappingRequest>) -> Reply<rpc::GetMappingResponse> {
        Ok(Response::new(Default::default()))
    }

    async fn get_mappings(&self, _: Request<rpc::GetMappingsRequest>) -> Reply<rpc::GetMappingsResponse> {
        Ok(Response::new(Default::default()))
    }
}
