//! The PCI devices of a node. Every node has the same few.

use serde_json::{Value, json};

use super::call::{Answer, Call, list, merged};
use super::router::{Route, get};
use crate::sandbox::error::Result;
use crate::sandbox::state::Cluster;
use crate::sandbox::text::split_list;

/// Memory controllers, bridges and processors.
const HIDDEN_CLASSES: &str = "05;06;0b";

pub fn routes() -> Vec<Route> {
    vec![
        get("/nodes/{node}/hardware/pci", pci_devices)
            .takes("pci-class-blacklist verbose:bool")
            .needs("/", "Sys.Audit|Sys.Modify"),
    ]
}

/// What each device always shows, and what it shows when asked to be verbose.
fn devices() -> [(Value, Value); 3] {
    let details = |vendor_name: &str, device_name: &str, vendor: &str, device: &str| {
        json!({
            "vendor_name": vendor_name, "device_name": device_name,
            "subsystem_vendor": vendor, "subsystem_device": device,
        })
    };
    [
        (
            json!({ "id": "0000:00:00.0", "class": "0x060000", "vendor": "0x8086", "device": "0x29c0", "iommugroup": -1 }),
            details("Intel Corporation", "Simulated host bridge", "0x8086", "0x0000"),
        ),
        (
            json!({
                "id": "0000:01:00.0", "class": "0x030000", "vendor": "0x10de", "device": "0x2204", "iommugroup": 14,
                "mdev": 1,
            }),
            details("NVIDIA Corporation", "Simulated graphics card", "0x10de", "0x147d"),
        ),
        (
            json!({ "id": "0000:02:00.0", "class": "0x020000", "vendor": "0x8086", "device": "0x1533", "iommugroup": 15 }),
            details("Intel Corporation", "Simulated network card", "0x8086", "0x0001"),
        ),
    ]
}

fn pci_devices(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    cluster.reach(call.node())?;
    let hidden = call.get("pci-class-blacklist").unwrap_or(HIDDEN_CLASSES);
    let is_verbose = call.optional_flag("verbose").unwrap_or(true);
    let devices = match cluster.captured_rows(&format!("{}?pci-class-blacklist=", call.path)) {
        Some(rows) => rows.iter().map(|row| (row.clone(), Value::Null)).collect(),
        None => Vec::from(devices()),
    };
    let shown = devices.into_iter().filter(|(row, _)| {
        let class = row["class"].as_str().unwrap_or_default();
        !split_list(hidden).any(|start| class.starts_with(&format!("0x{start}")))
    });
    list(shown.map(|(row, details)| if is_verbose { merged(row, details) } else { row }))
}
