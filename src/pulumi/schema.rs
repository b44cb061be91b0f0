//! The package's schema, from the field tables. Pulumi generates the SDKs from it.

use serde_json::{Map, Value as Json, json};

use super::names::{MODULE, RESTART, camel, function_token, is_choice_of_node, pascal, resource_token};
use super::{PACKAGE, VERSION};
use crate::eval::catalogue;
use crate::kinds;
use crate::schema::{Field, FieldMode, Schema, Type};

#[derive(Default)]
struct Builder {
    types: Map<String, Json>,
}

fn any() -> Json {
    json!({ "$ref": "pulumi.json#/Any" })
}

fn plain(name: &str) -> Json {
    json!({ "type": name })
}

fn map_of(values: Json) -> Json {
    json!({ "type": "object", "additionalProperties": values })
}

fn described(mut ty: Json, doc: &str) -> Json {
    ty["description"] = doc.into();
    ty
}

/// Pulumi has aliases for moves, and decides by itself in which order resources are replaced.
fn is_offered(field: &Field) -> bool {
    !["moved_from", "replace_with", "create_before_destroy"].contains(&field.name)
}

impl Builder {
    fn object<'a>(&mut self, name: &str, doc: &str, fields: impl Iterator<Item = &'a Field>) -> Json {
        let (token, mut properties) = (format!("{PACKAGE}:index:{name}"), Map::new());
        for field in fields.filter(|field| is_offered(field)) {
            if !properties.contains_key(&camel(field.name)) {
                properties.insert(camel(field.name), self.property(name, field));
            }
        }
        // A function shares the types of its resource, which come first and have the secrets too.
        let ty = json!({ "type": "object", "description": doc, "properties": properties });
        self.types.entry(token.clone()).or_insert(ty);
        json!({ "$ref": format!("#/types/{token}") })
    }

    fn ty(&mut self, name: &str, doc: &str, ty: &Type) -> Json {
        match ty {
            Type::Bool => plain("boolean"),
            // Pulumi's integers have 32 bits in some languages.
            Type::Int(_, most) if *most > i64::from(i32::MAX) && *most != i64::MAX => plain("number"),
            Type::Int(..) => plain("integer"),
            Type::Number(..) => plain("number"),
            Type::Text(_) | Type::Enum(_) | Type::Size(_) => plain("string"),
            Type::Set(item, _) | Type::List(item, _) => json!({ "type": "array", "items": self.ty(name, doc, item) }),
            Type::Props(fields) | Type::Object(fields) => self.object(name, doc, fields.iter()),
            // One type serves every slot of a map, unless their attributes clash.
            Type::Slots(slots) if are_alike(slots) => {
                map_of(self.object(name, doc, slots.iter().flat_map(Field::children)))
            }
            Type::Slots(_) => map_of(any()),
            Type::Rows(columns) => json!({ "type": "array", "items": self.object(name, doc, columns.iter()) }),
            Type::Keyed(_, columns) => map_of(self.object(name, doc, columns.iter())),
            Type::Open => map_of(plain("string")),
            Type::Any => any(),
        }
    }

    fn property(&mut self, parent: &str, field: &Field) -> Json {
        let mut doc = field.doc.to_owned();
        match &field.ty {
            Type::Enum(words) => doc += &format!(" One of `{}`.", words.join("`, `")),
            Type::Slots(slots) => {
                doc += &format!(" The slots are {}.", slots.iter().map(Field::label).collect::<Vec<_>>().join(", "))
            }
            _ => {}
        }
        doc.extend(field.default.map(|text| format!(" Proxmox assumes `{text}`.")));
        let mut property = described(self.ty(&format!("{parent}{}", pascal(field.name)), field.doc, &field.ty), &doc);
        if field.write_only {
            property["secret"] = true.into();
        }
        property
    }

    /// A block's inputs, and its outputs. `id` is a resource's own in Pulumi.
    fn block(&mut self, schema: &Schema) -> (Json, Json) {
        let (mut inputs, mut outputs, parent) = (Map::new(), Map::new(), pascal(schema.name()));
        for field in schema.fields().iter().filter(|field| field.name != "id") {
            let mut property = self.property(&parent, field);
            let alone = |ty: Json| json!({ "oneOf": [plain("string"), ty] });
            let doc = property["description"].take();
            property.as_object_mut().map(|property| property.remove("description"));
            let (mut input, mut output) = match &field.ty {
                _ if is_choice_of_node(field) => (alone(property), plain("string")),
                // As in a manifest, `cpu: "host"` and `agent: true` are short for a map.
                Type::Props(fields) if let Some(bare) = fields.iter().find(|field| field.bare) => {
                    let short = plain(if matches!(bare.ty, Type::Bool) { "boolean" } else { "string" });
                    (json!({ "oneOf": [short, property] }), property)
                }
                _ => (property.clone(), property),
            };
            (input["description"], output["description"]) = (doc.clone(), doc);
            inputs.extend((field.mode != FieldMode::Computed).then(|| (camel(field.name), input)));
            outputs.extend((field.name != "lifecycle").then(|| (camel(field.name), output)));
        }
        let required: Vec<String> =
            schema.fields().iter().filter(|field| field.required).map(|field| camel(field.name)).collect();
        // A guest may lack a name, which to it is just another option.
        let is_sure =
            |name: &&str| schema.field(name).is_some_and(|field| *name != "name" || field.mode != FieldMode::Managed);
        // A data source of its own always gives what it computes.
        let is_read = |field: &&Field| field.mode == FieldMode::Computed && kinds::by_name(schema.name()).is_none();
        let read = schema.fields().iter().filter(is_read).map(|field| camel(field.name));
        let known = ["vmid", "volid", "name"].into_iter().filter(is_sure).map(str::to_owned);
        let known: std::collections::BTreeSet<String> = known.chain(required.iter().cloned()).chain(read).collect();
        (json!({ "properties": inputs, "required": required }), json!({ "properties": outputs, "required": known }))
    }
}

fn are_alike(slots: &[Field]) -> bool {
    let all = || slots.iter().flat_map(Field::children);
    let shape = |field: &Field| Builder::default().ty("", "", &field.ty);
    slots.iter().all(Field::is_branch)
        && all().all(|field| all().all(|other| other.name != field.name || shape(other) == shape(field)))
}

fn module() -> Json {
    json!({
        "description": "A folder of pxctl manifests, whose resources become this component's children.",
        "isComponent": true,
        "inputProperties": {
            "source": described(plain("string"), "The folder or file, from the program's folder."),
            "inputs": described(map_of(any()), "Values for the module's variables."),
        },
        "requiredInputs": ["source"],
        "properties": { "outputs": described(map_of(any()), "The module's outputs.") },
        "required": ["outputs"],
        "methods": { "restart": RESTART },
    })
}

fn restart() -> Json {
    let all = "Restart every running guest, and not only those with changes that await it.";
    let restarted = described(json!({ "type": "array", "items": plain("integer") }), "The VMIDs that were restarted.");
    json!({
        "description": "Restarts the module's guests as a rollout, within each group's `max_unavailable`.",
        "inputs": {
            "properties": { "__self__": { "$ref": format!("#/resources/{MODULE}") }, "all": described(plain("boolean"), all) },
            "required": ["__self__"],
        },
        "outputs": { "properties": { "restarted": restarted }, "required": ["restarted"] },
    })
}

pub fn schema() -> Json {
    let (mut builder, mut resources, mut functions) = (Builder::default(), Map::new(), Map::new());
    for schema in kinds::remote().map(|kind| kind.schema()) {
        let (inputs, outputs) = builder.block(schema);
        let resource = json!({
            "description": schema.root().doc,
            "inputProperties": inputs["properties"], "requiredInputs": inputs["required"],
            "properties": outputs["properties"], "required": outputs["required"],
        });
        resources.insert(resource_token(schema), resource);
    }
    for schema in crate::data::sources().filter(|source| !source.reads_states()).map(|source| source.schema()) {
        let (inputs, mut outputs) = builder.block(schema);
        // The Python SDK cannot take a result without a type.
        for field in schema.fields().iter().filter(|field| matches!(field.ty, Type::Any)) {
            outputs["properties"][camel(field.name)] = described(map_of(any()), field.doc);
        }
        functions.insert(
            function_token(schema),
            json!({ "description": schema.root().doc, "inputs": inputs, "outputs": outputs }),
        );
    }
    resources.insert(MODULE.to_owned(), module());
    functions.insert(RESTART.to_owned(), restart());
    // A stack's configuration is text, so a list of endpoints is one too, with commas.
    let setting = |field: &Field| {
        let mut property =
            described(plain(if matches!(field.ty, Type::Bool) { "boolean" } else { "string" }), field.doc);
        property["secret"] = field.write_only.into();
        (camel(field.name), property)
    };
    let cluster = catalogue().filter(|(name, _)| name == "cluster").flat_map(|(_, schema)| schema.fields());
    let settings: Map<String, Json> = cluster.map(setting).collect();
    json!({
        "name": PACKAGE,
        "version": VERSION,
        "description": "Proxmox VE guests, storage, networks, firewalls, HA and accounts, with checks against collisions.",
        "license": env!("CARGO_PKG_LICENSE"),
        "config": { "variables": settings },
        "provider": { "description": "How to reach the cluster.", "inputProperties": settings },
        "resources": resources,
        "functions": functions,
        "types": builder.types,
        "language": {
            "nodejs": { "respectSchemaVersion": true },
            "python": { "respectSchemaVersion": true, "pyproject": { "enabled": true } },
        },
    })
}
