use super::*;

#[test]
fn the_server_keeps_to_its_life_cycle() {
    let lab = Lab::new();
    let mut editor = Editor::spawn(&lab);
    assert_eq!(editor.call("textDocument/hover", json!({}))["error"]["code"], -32002);
    let capabilities = json!({ "workspace": { "didChangeWatchedFiles": { "dynamicRegistration": true } } });
    let result = editor.request("initialize", json!({ "capabilities": capabilities }));
    assert_eq!(result["serverInfo"]["name"], "pxctl");
    editor.notify("initialized", json!({}));
    let watch = editor.wait(|message| message["method"] == "client/registerCapability");
    editor.send(json!({ "jsonrpc": "2.0", "id": watch["id"], "result": null }));
    assert_eq!(editor.request("shutdown", Value::Null), Value::Null);
    assert_eq!(editor.call("textDocument/hover", json!({}))["error"]["code"], -32600);
    editor.notify("exit", Value::Null);
    assert_eq!(editor.server.0.wait().unwrap().code(), Some(0));

    let mut abandoned = Editor::start(&lab);
    drop(abandoned.server.0.stdin.take());
    assert_eq!(abandoned.server.0.wait().unwrap().code(), Some(1));
}

#[test]
fn a_faulty_message_gets_an_error_and_the_next_an_answer() {
    let lab = Lab::new();
    let mut editor = Editor::start(&lab);
    let faulty: [(&[u8], i64); 6] = [
        (b"Content-Length: 3\r\n\r\n{\"a", -32700),
        (b"Content-Length: 2\r\n\r\n\xff\xfe", -32700),
        (b"Content-Type: text\r\n\r\n{}", -32700),
        (b"Content-Length: 99999999999999\r\n\r\n{}", -32700),
        (b"Content-Length: -1\r\n\r\n", -32700),
        (b"content-length:2\n\n[]", -32600),
    ];
    for (bytes, code) in faulty {
        editor.write(bytes);
        assert_eq!(editor.wait(|message| message["error"].is_object())["error"]["code"], code);
        assert_eq!(editor.call("no/such", json!({}))["error"]["code"], -32601);
    }
    assert_eq!(editor.call("textDocument/hover", json!([1]))["error"]["code"], -32602);
    editor.notify("textDocument/didOpen", json!({ "textDocument": 1 }));
    editor.notify("textDocument/didOpen", json!({ "textDocument": { "uri": "untitled:1", "text": "vm:" } }));
    editor.notify("textDocument/didChange", json!({ "textDocument": { "uri": editor.uri("never.yaml") } }));
    editor.open("a.yaml", "vm: {}");
    for uri in [editor.uri("a.yaml"), editor.uri("never.yaml"), "untitled:1".to_owned(), "%".to_owned()] {
        let parameters = json!({ "textDocument": { "uri": uri }, "position": { "line": 7, "character": 900 } });
        assert_eq!(editor.request("textDocument/definition", parameters), Value::Null);
    }
}

#[test]
fn every_beginning_of_a_manifest_gets_its_answers() {
    let yaml = "x-a: &a { b: [1, 'é''', \"\\\"🦀\"] }\nvm:\n  ? w\n  é:\n    <<: *a # c\n    tags:\n    - \"${vm.é[*].a}\"\n    name: >-\n      ${f({\n";
    let hcl = "vm é {\n  a = [{ \"b\" : \"🦀\\\"${vm.é[0].*.c}%{ if x ~}\" }] /* d */\n  e = <<-E\n  ${var.\n  E\n}\n";
    let lab = Lab::new();
    let mut editor = Editor::start(&lab);
    for (name, text) in [("yaml/cluster.yaml", yaml), ("hcl/cluster.hcl", hcl)] {
        for (before, after) in text.char_indices().map(|(at, _)| text.split_at(at)) {
            editor.ask("completion", name, &format!("{before}‸"));
            editor.ask("hover", name, &format!("{before}‸{after}"));
            editor.ask("definition", name, &format!("‸{after}"));
        }
    }
    for (name, nesting) in [("yaml/cluster.yaml", "vm: [{"), ("hcl/cluster.hcl", "a = [\"${")] {
        editor.ask("completion", name, &format!("{}‸", nesting.repeat(20_000)));
        assert_eq!(editor.problems(name).len(), 1);
    }
}
