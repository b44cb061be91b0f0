"""An editing session through pygls, which checks each message against the protocol's types and applies the edits."""

import asyncio
import os
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient
from pygls.workspace import TextDocument

# Only turns a hang into a failure.
PATIENCE_SECONDS = 240

# For each format: a faulty text, the same as it is being typed, and then as it should end up.
TEXTS = {
    "yaml": (
        "vm:\r\n    web: {description: 🦀, corez: 2}\r\n",
        'vm:\r\n    web: {description: 🦀, cores: "${var.‸}"}\r\n',
        'vm:\r\n  web: { description: 🦀, cores: "${var.size}" }\r\n',
    ),
    "hcl": (
        'vm "web" {\n/* 🦀 */ corez=2\n}\n',
        'vm "web" {\n/* 🦀 */ cores=var.‸\n}\n',
        'vm "web" {\n  /* 🦀 */ cores = var.size\n}\n',
    ),
}


class Client(LanguageClient):
    def __init__(self) -> None:
        super().__init__("test", "1")
        self.published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()
        self.faults: list[Exception] = []
        self.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: self.published.put_nowait(params))

    def report_server_error(self, error: Exception, source: object) -> None:
        self.faults.append(error)

    async def diagnostics(self, document: TextDocument) -> list[types.Diagnostic]:
        while True:
            params = await self.published.get()
            if (params.uri, params.version) == (document.uri, document.version):
                return list(params.diagnostics)

    async def change(self, document: TextDocument, edit: types.TextEdit) -> list[types.Diagnostic]:
        document.apply_change(types.TextDocumentContentChangePartial(edit.range, edit.new_text))
        document.version += 1
        identifier = types.VersionedTextDocumentIdentifier(version=document.version, uri=document.uri)
        whole = types.TextDocumentContentChangeWholeDocument(document.source)
        self.text_document_did_change(types.DidChangeTextDocumentParams(identifier, [whole]))
        return await self.diagnostics(document)


def position_of(text: str, word: str) -> types.Position:
    lines = text[: text.index(word)].split("\n")
    return types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)


async def session(client: Client, folder: Path, language: str) -> None:
    faulty, typing, final = TEXTS[language]
    variables = folder / "variables.yaml"
    variables.write_text("variables:\n  size: { type: number, default: 2 }\n")
    start = types.InitializeParams(types.ClientCapabilities(), root_uri=folder.as_uri())
    assert (await client.initialize_async(start)).capabilities.hover_provider
    client.initialized(types.InitializedParams())

    document = TextDocument((folder / f"wéb server.{language}").as_uri(), faulty, version=1)
    name = types.TextDocumentIdentifier(document.uri)
    item = types.TextDocumentItem(document.uri, language, 1, faulty)
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    [fault] = await client.diagnostics(document)
    assert (fault.range.start, fault.severity) == (position_of(faulty, "corez"), types.DiagnosticSeverity.Error)
    assert "did you mean `cores`?" in fault.message

    everything = types.Range(types.Position(0, 0), types.Position(faulty.count("\n"), 0))
    assert await client.change(document, types.TextEdit(everything, typing.replace("‸", "")))
    [offer] = await client.text_document_completion_async(types.CompletionParams(name, position_of(typing, "‸")))
    assert await client.change(document, offer.text_edit) == []

    hover = await client.text_document_hover_async(types.HoverParams(name, position_of(document.source, "cores")))
    assert "- Type: number" in hover.contents.value
    use = types.DefinitionParams(name, position_of(document.source, "size"))
    declaration = types.Range(types.Position(1, 2), types.Position(1, 6))
    assert await client.text_document_definition_async(use) == types.Location(variables.as_uri(), declaration)

    options = types.FormattingOptions(tab_size=8, insert_spaces=False)
    [edit] = await client.text_document_formatting_async(types.DocumentFormattingParams(name, options))
    assert await client.change(document, edit) == []
    assert document.source == final
    await client.shutdown_async(None)


@pytest.mark.parametrize("language", TEXTS)
def test_a_fault_is_found_completed_explained_and_formatted(tmp_path: Path, language: str) -> None:
    async def run() -> None:
        client = Client()
        await client.start_io(os.environ["PXCTL_TEST_BINARY"], "lsp")
        try:
            await asyncio.wait_for(session(client, tmp_path.resolve(), language), PATIENCE_SECONDS)
        finally:
            client.exit(None)
            await client.stop()
        assert client.faults == []

    asyncio.run(run())
