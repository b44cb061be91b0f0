//! `Construct`: a manifest module as a component, whose children are ordinary resources.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use tonic::transport::Channel;

use super::error::{CallError, Result};
use super::provider::Call;
use super::resource::{FOLDER, Resource, WANTS, state};
use super::restart::Member;
use super::rpc::register_resource_request::{CustomTimeouts, PropertyDependencies};
use super::rpc::resource_monitor_client::ResourceMonitorClient;
use super::rpc::{self, Alias, CheckFailure, ConstructResponse, RegisterResourceRequest, alias, construct_response};
use super::wire::{self, Properties};
use super::wording::sentence;
use super::{LARGEST_MESSAGE, PACKAGE, VERSION, log, names};
use crate::eval::Stack;
use crate::eval::Variables;
use crate::eval::component::{self, Child, Host, Names};
use crate::model::{Address, Diagnostic, InstanceKey, Value};
use crate::resource::{Proof, Reader};
use crate::schema::Field;
use crate::{engine, eval, pve};

/// A component whose children are being registered.
struct Parent<'a> {
    call: &'a Call<'a>,
    request: &'a rpc::ConstructRequest,
    monitor: ResourceMonitorClient<Channel>,
    urn: String,
    guests: RefCell<Vec<Member>>,
}

/// `k8s-node-a` for `vm.node["a"]` in the component `k8s`.
fn child_name(component: &str, address: &Address) -> String {
    let steps = address.module.iter().map(|step| (&step.name, &step.key)).chain([(&address.label, &address.key)]);
    let step = |(name, key): (&String, &InstanceKey)| match key {
        InstanceKey::None => format!("-{name}"),
        InstanceKey::Index(index) => format!("-{name}-{index}"),
        InstanceKey::Name(key) => format!("-{name}-{key}"),
    };
    component.to_owned() + &steps.map(step).collect::<String>()
}

fn refused(status: &tonic::Status) -> eval::Error {
    eval::Error::Cluster(pve::Error::other(status.message()))
}

/// `value` with every field that it lacks as null or as unknown, so that any reference to one finds something.
fn complete(field: &Field, value: &Value, absent: &Value) -> Value {
    let Some(declared) = value.as_map().filter(|_| field.is_branch()) else { return value.clone() };
    let lacking = field
        .children()
        .iter()
        .filter(|child| child.slots.is_none())
        .map(|child| (child.name.to_owned(), absent.clone()));
    let member = |(name, value): (&String, &Value)| {
        (name.clone(), field.child(name).map_or(value.clone(), |child| complete(child, value, absent)))
    };
    Value::map(lacking.chain(declared.iter().map(member))).marked(value.marks)
}

impl Parent<'_> {
    fn inputs(Child { kind, desired, body, .. }: &Child) -> Properties {
        let mut inputs = names::inputs(kind.schema(), body);
        // Its name comes from its address in the module, and not from its name in Pulumi.
        if let Some((attribute, name)) = kind.naming(desired) {
            inputs.entry(attribute.to_owned()).or_insert(name.into());
        }
        if ["source", "secret_file"].iter().any(|path| desired.attributes.has(path)) {
            inputs.insert(FOLDER.to_owned(), desired.folder.to_string_lossy().as_ref().into());
        }
        let wanted: Vec<Value> = desired.referenced_values.iter().map(|name| Value::from(*name)).collect();
        if !wanted.is_empty() {
            inputs.insert(WANTS.to_owned(), Value::list(wanted));
        }
        inputs
    }

    fn registration(&self, child: &Child, inputs: &Properties) -> RegisterResourceRequest {
        let request = self.request;
        let former = |address: &Address| {
            let spec = alias::Spec { name: child_name(&request.name, address), ..alias::Spec::default() };
            Alias { alias: Some(alias::Alias::Spec(spec)) }
        };
        let sources = |(name, urns): (&String, &Names)| {
            (names::camel(name), PropertyDependencies { urns: Vec::from_iter(urns.clone()) })
        };
        let timeouts = request.custom_timeouts.clone().map(|it| CustomTimeouts {
            create: it.create,
            update: it.update,
            delete: it.delete,
        });
        RegisterResourceRequest {
            r#type: names::resource_token(child.kind.schema()),
            name: child_name(&request.name, &child.desired.address),
            parent: self.urn.clone(),
            custom: true,
            object: Some(wire::structure(inputs)),
            dependencies: Vec::from_iter(child.after.iter().chain(&request.dependencies).cloned().collect::<Names>()),
            property_dependencies: child.sources.iter().map(sources).collect(),
            provider: request.providers.get(PACKAGE).cloned().unwrap_or_default(),
            version: VERSION.to_owned(),
            aliases: child.former.iter().map(former).collect(),
            custom_timeouts: timeouts,
            ..options(request)
        }
    }
}

/// The options that hold for a component and for its children alike.
fn options(request: &rpc::ConstructRequest) -> RegisterResourceRequest {
    RegisterResourceRequest {
        protect: request.protect,
        retain_on_delete: request.retain_on_delete,
        deleted_with: request.deleted_with.clone(),
        alias_specs: true,
        accept_secrets: true,
        supports_partial_values: true,
        ..RegisterResourceRequest::default()
    }
}

impl Host for Parent<'_> {
    async fn register(&self, child: Child<'_>) -> eval::Result<(String, Value)> {
        let schema = child.kind.schema();
        let inputs = Self::inputs(&child);
        let registered = self.monitor.clone().register_resource(self.registration(&child, &inputs)).await;
        let registered = registered.map_err(|status| refused(&status))?.into_inner();
        let mut outputs = wire::properties(registered.object.as_ref());
        let is_new = self.is_preview() && registered.id.is_empty();
        if child.kind.capabilities().proof() == Proof::Marker
            && let Ok(resource) = Resource::new(self.call.provider, &registered.urn, &inputs)
            && let Ok(Some(state)) = state::read(&outputs)
        {
            let group = child.desired.address.with_key(InstanceKey::None);
            self.guests.borrow_mut().push(Member { group, resource, state });
        }
        outputs.insert("id".to_owned(), if is_new { wire::unknown() } else { registered.id.into() });
        outputs.retain(|name, _| name != "id" || schema.field(name).is_some());
        let absent = if is_new { wire::unknown() } else { Value::NULL };
        Ok((registered.urn, complete(schema.root(), &names::body(schema, &outputs), &absent)))
    }

    async fn reader(&self) -> pve::Result<Reader> {
        self.call.engine(&self.urn).reader().await
    }

    fn is_preview(&self) -> bool {
        self.request.dry_run
    }

    fn warn(&self, text: &str) {
        self.call.provider.log.warn(&self.urn, text);
    }
}

/// A fault in a variable's value is that input's, and any other the module's.
fn module_error(stack: &Stack, error: eval::Error) -> CallError {
    let failure = |diagnostic: &Diagnostic| {
        let variable = diagnostic.attribute.as_deref().and_then(|path| path.strip_prefix("var."));
        let file =
            diagnostic.span.and_then(|span| Some((stack.sources.get(span.file).filter(|it| !it.confidential)?, span)));
        let place = file.map(|(file, span)| format!("{}:{}: ", file.path.display(), file.locate(span.start).line));
        CheckFailure {
            property: variable.map_or("source".to_owned(), |name| format!("inputs.{name}")),
            reason: place.unwrap_or_default() + &sentence(diagnostic),
        }
    };
    match error {
        eval::Error::Cluster(error) => engine::Error::from(error).into(),
        eval::Error::Invalid(diagnostics) => {
            CallError::Inputs(diagnostics.iter().filter(|it| it.is_error()).map(failure).collect())
        }
    }
}

fn load(call: &Call, inputs: &Properties) -> Result<Stack> {
    if let Some(name) =
        inputs.keys().find(|name| !["source", "inputs"].contains(&name.as_str()) && !name.starts_with("__"))
    {
        return Err(CallError::input(name, format!("a module has no `{name}`; its variables go in `inputs`")));
    }
    let source = inputs.get("source").and_then(Value::as_str);
    let source =
        source.ok_or_else(|| CallError::input("source", "a module needs a `source` that is known in a preview"))?;
    let variables = match inputs.get("inputs").filter(|value| !value.is_null()) {
        None => Properties::new(),
        Some(given) => {
            let entries = given.as_map().ok_or_else(|| {
                CallError::input("inputs", "`inputs` must be a map whose keys are known in a preview")
            })?;
            entries.iter().map(|(name, value)| (name.clone(), value.clone().marked(given.marks))).collect()
        }
    };
    let mut stack = Stack::component(Path::new(source), &variables, call.provider.secrets.clone());
    stack.other_stacks = Some(call.engine("").other_stacks());
    stack.survey(Variables::Required).map_err(|error| module_error(&stack, error))?;
    Ok(stack)
}

pub async fn construct(call: &Call<'_>, request: rpc::ConstructRequest) -> Result<ConstructResponse> {
    if request.r#type != names::MODULE {
        return Err(CallError::failed(format!("there is no component `{}`", request.r#type)));
    }
    let inputs = wire::properties(request.inputs.as_ref());
    let stack = load(call, &inputs)?;
    let channel = log::channel(&request.monitor_endpoint)
        .ok_or_else(|| CallError::failed("the engine named no resource monitor"))?;
    let mut monitor = ResourceMonitorClient::new(channel)
        .max_decoding_message_size(LARGEST_MESSAGE)
        .max_encoding_message_size(LARGEST_MESSAGE);
    let own = RegisterResourceRequest {
        r#type: request.r#type.clone(),
        name: request.name.clone(),
        parent: request.parent.clone(),
        dependencies: request.dependencies.clone(),
        providers: request.providers.clone(),
        aliases: request.aliases.clone(),
        ..options(&request)
    };
    let urn =
        monitor.register_resource(own).await.map_err(|status| CallError::failed(status.message()))?.into_inner().urn;

    let apart = request.inputs.as_ref().and_then(|inputs| wire::member_dependencies(inputs.fields.get("inputs")?));
    let dependencies = apart.unwrap_or_else(|| {
        let all: Names = request.input_dependencies.values().flat_map(|it| it.urns.clone()).collect();
        inputs
            .get("inputs")
            .and_then(Value::as_map)
            .into_iter()
            .flatten()
            .map(|(name, _)| (name.clone(), all.clone()))
            .collect()
    });
    let parent =
        Parent { call, request: &request, monitor: monitor.clone(), urn: urn.clone(), guests: RefCell::default() };
    let outputs = component::walk(&stack, &dependencies, &parent).await.map_err(|error| module_error(&stack, error))?;
    call.provider.earlier_calls().guests.insert(urn.clone(), parent.guests.take());

    let values: Properties = outputs.iter().map(|(name, (value, _))| (name.clone(), value.clone())).collect();
    let registered = Properties::from([("outputs".to_owned(), Value::map(values))]);
    let done = rpc::RegisterResourceOutputsRequest { urn: urn.clone(), outputs: Some(wire::structure(&registered)) };
    monitor.register_resource_outputs(done).await.map_err(|status| CallError::failed(status.message()))?;

    // Each output also stands by itself, since the protocol has dependencies only for whole properties.
    let mut state = wire::structure(&registered);
    let mut state_dependencies = HashMap::new();
    let listed = |urns: Names| construct_response::PropertyDependencies { urns: Vec::from_iter(urns) };
    for (name, (value, urns)) in outputs.iter().filter(|(name, _)| !["urn", "id", "outputs"].contains(&name.as_str())) {
        state.fields.insert(name.clone(), wire::write(value));
        state_dependencies.insert(name.clone(), listed(urns.clone()));
    }
    state_dependencies
        .insert("outputs".to_owned(), listed(outputs.values().flat_map(|(_, urns)| urns.clone()).collect()));
    if request.accepts_output_values {
        state.fields.insert("outputs".to_owned(), wire::outputs(outputs.iter()));
    }
    Ok(ConstructResponse { urn, state: Some(state), state_dependencies })
}
