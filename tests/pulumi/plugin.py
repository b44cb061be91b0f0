"""The provider's process, and as much of an engine as drives it, with the client and serialiser of Pulumi's SDK."""

import asyncio
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
import pulumi
from cluster import PROGRAMS
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime import rpc, settings
from pulumi.runtime.proto import (
    engine_pb2_grpc,
    errors_pb2,
    provider_pb2,
    provider_pb2_grpc,
    resource_pb2,
    resource_pb2_grpc,
    status_pb2,
)

LIMITS = [(f"grpc.max_{way}_message_length", 400 << 20) for way in ("send", "receive")]
UNKNOWN = rpc.UNKNOWN


@dataclass
class Secret:
    value: object


def pack(properties):
    """As the SDK serialises a program's values."""

    def lift(value):
        if isinstance(value, Secret):
            return pulumi.Output.secret(value.value)
        if isinstance(value, dict):
            return {name: lift(member) for name, member in value.items()}
        return pulumi.output.UNKNOWN if value == UNKNOWN else value

    async def serialise():
        settings.SETTINGS.monitor_features = {resource_pb2.RESOURCE_MONITOR_FEATURE_SECRETS}
        return await rpc.serialize_properties(lift(properties), {})

    return asyncio.run(serialise())


def unpack(struct):
    """As the SDK reads a provider's values. A secret within a map makes the whole map secret there."""

    def lower(value):
        if rpc.is_rpc_secret(value):
            return Secret(lower(rpc.unwrap_rpc_secret(value)))
        if isinstance(value, dict):
            return {name: lower(member) for name, member in value.items()}
        return UNKNOWN if isinstance(value, pulumi.output.Unknown) else value

    return {name: lower(rpc.deserialize_property(value, keep_unknowns=True)) for name, value in struct.items()}


def detail(error, kind):
    status = status_pb2.Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"])
    assert status.details[0].type_url.endswith(kind.DESCRIPTOR.full_name)
    return kind.FromString(status.details[0].value)


def faulty_properties(error):
    return {entry.property_path: entry.reason for entry in detail(error, errors_pb2.InputPropertiesError).errors}


def urn_of(kind, name, stack="dev"):
    return f"urn:pulumi:{stack}::lab::pxctl:index:{kind}::{name}"


@dataclass
class State:
    """What an engine stores of a resource."""

    urn: str
    id: str
    inputs: Struct
    outputs: Struct

    def __getitem__(self, name):
        return unpack(self.outputs)[name]


class Engine(engine_pb2_grpc.EngineServicer, resource_pb2_grpc.ResourceMonitorServicer):
    """Takes a provider's log, and makes or updates the children that it registers."""

    def __init__(self, plugin):
        self.plugin, self.messages, self.registered, self.states, self.preview = plugin, [], {}, {}, False

    def Log(self, request, context):
        self.messages.append(request.message)
        return Empty()

    def RegisterResource(self, request, context):
        parent = "pxctl:index:Module$" if request.custom else ""
        urn = f"urn:pulumi:dev::lab::{parent}{request.type}::{request.name}"
        self.registered[request.name] = request
        if not request.custom:
            return resource_pb2.RegisterResourceResponse(urn=urn)
        old = self.states.get(urn)
        state = (
            self.plugin.update(old, request.object) if old else self.plugin.create(urn, request.object, self.preview)
        )
        if not self.preview:
            self.states[urn] = state
        return resource_pb2.RegisterResourceResponse(urn=urn, id=state.id, object=state.outputs)

    def RegisterResourceOutputs(self, request, context):
        self.outputs = MessageToDict(request.outputs)
        return Empty()


class Plugin:
    def __init__(self, folder, environment):
        self.engine, self.server = Engine(self), grpc.server(ThreadPoolExecutor(32))
        engine_pb2_grpc.add_EngineServicer_to_server(self.engine, self.server)
        resource_pb2_grpc.add_ResourceMonitorServicer_to_server(self.engine, self.server)
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()
        self.stderr = tempfile.TemporaryFile("w+")  # noqa: SIM115
        command = [PROGRAMS / "pulumi-resource-pxctl", "--logtostderr", "--tracing", "file:x", self.address]
        self.process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=self.stderr
        )
        options = [*LIMITS, ("grpc.enable_http_proxy", 0), ("grpc.absolute_max_metadata_size", 16 << 20)]
        self.channel = grpc.insecure_channel(f"127.0.0.1:{int(self.process.stdout.readline())}", options)
        self.stub = provider_pb2_grpc.ResourceProviderStub(self.channel)

    def stop(self):
        """Kills it, and gives what it wrote to stderr."""
        self.process.kill()
        self.process.wait()
        self.server.stop(None)
        self.stderr.seek(0)
        return self.stderr.read()

    def said(self, phrase):
        return any(phrase in message for message in self.engine.messages)

    def configure(self, config):
        checked = self.stub.CheckConfig(provider_pb2.CheckRequest(news=pack({**config, "version": "0.1.0"})))
        assert not checked.failures
        return self.stub.Configure(provider_pb2.ConfigureRequest(args=checked.inputs, acceptSecrets=True))

    def check(self, urn, inputs):
        return self.stub.Check(
            provider_pb2.CheckRequest(urn=urn, news=inputs if isinstance(inputs, Struct) else pack(inputs))
        )

    def checked(self, urn, inputs):
        response = self.check(urn, inputs)
        assert not response.failures
        return response.inputs

    def start_create(self, urn, inputs, preview=False):
        request = provider_pb2.CreateRequest(urn=urn, properties=self.checked(urn, inputs), preview=preview)
        return self.stub.Create.future(request)

    def create(self, urn, inputs, preview=False):
        response = self.start_create(urn, inputs, preview).result()
        return State(urn, response.id, self.checked(urn, inputs), response.properties)

    def diff(self, state, inputs=None, **more):
        news = self.checked(state.urn, state.inputs if inputs is None else inputs)
        return self.stub.Diff(
            provider_pb2.DiffRequest(urn=state.urn, id=state.id, olds=state.outputs, news=news, **more)
        )

    def is_settled(self, state, inputs=None, **more):
        return self.diff(state, inputs, **more).changes == provider_pb2.DiffResponse.DIFF_NONE

    def update(self, state, inputs=None, preview=False):
        news = self.checked(state.urn, state.inputs if inputs is None else inputs)
        request = provider_pb2.UpdateRequest(urn=state.urn, id=state.id, olds=state.outputs, news=news, preview=preview)
        return State(state.urn, state.id, news, self.stub.Update(request).properties)

    def read(self, state):
        request = provider_pb2.ReadRequest(urn=state.urn, id=state.id, properties=state.outputs, inputs=state.inputs)
        response = self.stub.Read(request)
        return State(state.urn, response.id, response.inputs, response.properties)

    def take(self, urn, id):
        return self.read(State(urn, id, None, None))

    def delete(self, state):
        self.stub.Delete(provider_pb2.DeleteRequest(urn=state.urn, id=state.id, properties=state.outputs))

    def invoke(self, name, arguments):
        return self.stub.Invoke(provider_pb2.InvokeRequest(tok=f"pxctl:index:{name}", args=pack(arguments)))

    def construct(self, inputs, preview=False, **options):
        self.engine.preview = preview
        inputs = inputs if isinstance(inputs, Struct) else pack(inputs)
        request = provider_pb2.ConstructRequest(
            type="pxctl:index:Module",
            name="k8s",
            inputs=inputs,
            dryRun=preview,
            monitorEndpoint=self.address,
            **options,
        )
        return self.stub.Construct(request)

    def start_restart(self, urn, preview=False, **arguments):
        args = pack(arguments)
        args["__self__"] = {rpc._special_sig_key: rpc._special_resource_sig, "urn": urn}
        return self.stub.Call.future(
            provider_pb2.CallRequest(tok="pxctl:index:Module/restart", args=args, dryRun=preview)
        )

    def restart(self, urn, preview=False, **arguments):
        return unpack(getattr(self.start_restart(urn, preview, **arguments).result(), "return"))["restarted"]
