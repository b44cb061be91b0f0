//! The data source `pci_devices`.

use async_trait::async_trait;

use super::{Found, Source, Surroundings, computed, marks_of, number, text, unreachable_node};
use crate::model::Value;
use crate::pve::{Json, JsonExt, Request, route};
use crate::resource::{Desired, RequiredPrivileges};
use crate::schema::{Attributes, Field, Format, Schema, Type};

const HEX: Type = Type::pattern("(0x)?[0-9A-Fa-f]+", "hexadecimal digits, such as \"03\" or \"10de\"");
/// Each filter, with Proxmox's name for what it looks at.
const FILTERS: [(&str, &str); 4] = [("class", "class"), ("vendor", "vendor"), ("device", "device"), ("path", "id")];

pub struct PciDevices(Schema);

impl PciDevices {
    pub fn new() -> Self {
        let device = vec![
            computed("path", Type::TEXT, "Its address: `0000:01:00.0`."),
            computed("id", Type::TEXT, "Its vendor and device, as a `mapping` takes them: `10de:2204`."),
            computed("subsystem_id", Type::TEXT, "The same of its subsystem."),
            computed("iommugroup", Type::COUNT, "Its IOMMU group, if it is in one."),
            computed("class", Type::TEXT, "Its class: `030000`."),
            computed("vendor_name", Type::TEXT, "Who makes it, if the node knows."),
            computed("device_name", Type::TEXT, "What it is called, if the node knows."),
            computed("mdev", Type::Bool, "Whether it can be split into mediated devices."),
        ];
        let fields = vec![
            Field::new("node", Type::Text(Format::Id), "The node to ask.").required(),
            Field::new("class", HEX, "Only those whose class starts so: `\"03\"` for graphics cards."),
            Field::new("vendor", HEX, "Only those whose vendor's ID starts so."),
            Field::new("device", HEX, "Only those whose device's ID starts so."),
            Field::new("path", Type::TEXT, "Only those whose address starts so."),
            Field::new(
                "exclude_classes",
                Type::list(HEX, ';'),
                "Classes to leave out. Without this or `class`: memory controllers, bridges and processors.",
            ),
            computed("devices", Type::Rows(device), "The devices, by their addresses."),
        ];
        Self(Schema::new("pci_devices", "The PCI devices of a node.", fields))
    }
}

fn digits(text: &str) -> String {
    text.trim_start_matches("0x").to_ascii_lowercase()
}

fn passes(row: &Json, filters: &Attributes) -> bool {
    FILTERS.iter().all(|(filter, column)| {
        let present = digits(row.text(column).unwrap_or_default());
        filters.text(filter).is_none_or(|start| present.starts_with(&digits(start)))
    })
}

fn device(row: &Json) -> Value {
    let pair = |vendor, device| Some(format!("{}:{}", digits(row.text(vendor)?), digits(row.text(device)?)));
    let group = row["iommugroup"].as_text().and_then(|group| group.parse().ok());
    Value::map([
        ("path", text(row.text("id"))),
        ("id", text(pair("vendor", "device").as_deref())),
        ("subsystem_id", text(pair("subsystem_vendor", "subsystem_device").as_deref())),
        ("iommugroup", number(group)),
        ("class", text(row.text("class").map(digits).as_deref())),
        ("vendor_name", text(row.text("vendor_name"))),
        ("device_name", text(row.text("device_name"))),
        ("mdev", row.flag("mdev").into()),
    ])
}

#[async_trait]
impl Source for PciDevices {
    fn schema(&self) -> &Schema {
        &self.0
    }

    async fn needs(&self, _: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.on("/", &["Sys.Audit"]);
    }

    async fn read(&self, Surroundings { reader, .. }: Surroundings<'_>, instance: &Desired) -> Found {
        let filters = &instance.attributes;
        let node = filters.text("node").unwrap_or_default();
        if let Some(problem) = unreachable_node(&reader.cluster(), node) {
            return Ok(Err(problem));
        }
        let mut request = Request::get(route!("/nodes/{}/hardware/pci", node));
        if filters.has("exclude_classes") || filters.has("class") {
            let excluded: Vec<String> = filters.texts("exclude_classes").into_iter().map(digits).collect();
            request = request.with("pci-class-blacklist", excluded.join(";"));
        }
        let reply = reader.envelope(&request).await?;
        let devices = reply["data"].rows().iter().filter(|row| passes(row, filters)).map(device);
        let mut all = filters.clone();
        all.set("devices", Value::list(devices).marked(marks_of(filters)));
        Ok(Ok(all.to_value(&self.0, &|_| Value::NULL)))
    }
}
