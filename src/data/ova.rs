//! The data source `ova`.

use async_trait::async_trait;

use super::{Found, Source, Surroundings, computed, marks_of, names, text, texts, unreachable_node};
use crate::kinds::guest::ova::metadata;
use crate::model::Value;
use crate::pve::{Error, Json, JsonExt};
use crate::resource::{Desired, RequiredPrivileges};
use crate::schema::{Field, Format, MIB, Problem, Schema, Type, format_size};

pub struct Ova(Schema);

impl Ova {
    pub fn new() -> Self {
        let volid = Type::pattern(r"[A-Za-z][\w.-]*:import/[^/]+\.ova", "an OVA as `STORAGE:import/NAME.ova`");
        let disk = vec![
            computed("import_from", Type::TEXT, "What a VM's disk gives to start from it."),
            computed("size", Type::Size(1), "Its size, if the OVA says."),
        ];
        let nic = vec![computed("model", Type::TEXT, "The card to emulate.")];
        let fields = vec![
            Field::new("node", Type::Text(Format::Id), "A node that has the file.").required(),
            Field::new("volid", volid, "The file: `local:import/NAME.ova`.").required(),
            computed("name", Type::TEXT, "The VM's name."),
            computed("cores", Type::COUNT, "Its cores."),
            computed("memory", Type::Size(MIB), "Its memory."),
            computed("ostype", Type::TEXT, "Its operating system."),
            computed("bios", Type::TEXT, "`seabios`, or `ovmf`, with which the VM needs an `efidisk0` too."),
            computed("boot", texts(), "The slots to boot from."),
            computed("disks", Type::Keyed(Format::Id, disk), "Its disks, by slot."),
            computed("networks", Type::Keyed(Format::Id, nic), "Its NICs, by slot."),
            computed("warnings", texts(), "Proxmox's words for what an import has to mind, such as `efi-state-lost`."),
        ];
        Self(Schema::new("ova", "The VM that an OVA describes, in the attributes of a `vm`.", fields))
    }

    fn option(&self, reply: &Json, name: &str) -> Value {
        let given = reply["create-args"][name].as_text().filter(|text| !text.is_empty());
        self.0.field(name).zip(given).map_or(Value::NULL, |(field, text)| field.ty.read(&text))
    }
}

fn slots(map: &Json, slot: impl Fn(&Json) -> Option<Value>) -> Value {
    Value::map(map.as_object().into_iter().flatten().filter_map(|(name, json)| Some((name, slot(json)?))))
}

/// An EFI disk is listed without a volume.
fn disk(json: &Json) -> Option<Value> {
    let size = json.integer("size").map(format_size);
    Some(Value::map([("import_from", json.text("volid")?.into()), ("size", text(size.as_deref()))]))
}

#[async_trait]
impl Source for Ova {
    fn schema(&self) -> &Schema {
        &self.0
    }

    async fn needs(&self, _: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.perhaps("/storage", &["Datastore.Audit"]);
    }

    async fn read(&self, Surroundings { reader, .. }: Surroundings<'_>, instance: &Desired) -> Found {
        let mut all = instance.attributes.clone();
        let [node, volid] = ["node", "volid"].map(|path| instance.attributes.text(path).unwrap_or_default());
        if let Some(problem) = unreachable_node(&reader.cluster(), node) {
            return Ok(Err(problem));
        }
        let reply = match metadata(reader, node, volid).await {
            Err(Error::Api { message, .. }) => {
                return Ok(Err(Problem::new("volid", format!("node {node} cannot read an OVA at {volid}: {message}"))));
            }
            reply => reply?,
        };
        for name in ["name", "cores", "memory", "ostype"] {
            all.set(name, self.option(&reply, name));
        }
        let options = &reply["create-args"];
        let order = options.text("boot").and_then(|boot| boot.strip_prefix("order="));
        all.set("bios", options.text("bios").unwrap_or("seabios"));
        all.set("boot", names(order.into_iter().flat_map(|order| order.split(';'))));
        all.set("disks", slots(&reply["disks"], disk));
        all.set("networks", slots(&reply["net"], |nic| Some(Value::map([("model", text(nic.text("model")))]))));
        all.set("warnings", names(reply["warnings"].rows().iter().filter_map(|warning| warning.text("type"))));
        Ok(Ok(all.to_value(&self.0, &|_| Value::NULL).marked(marks_of(&instance.attributes))))
    }
}
