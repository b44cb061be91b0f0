//! What Terraform has done outside the cluster for one of its instances.

use serde_json::Value as Json;

use crate::engine::import::Work;
use crate::kinds;

/// `instance` is its entry in the state.
pub fn of(resource_type: &str, instance: &Json) -> Vec<Work> {
    let work = |kind: &str, names: &[&str]| {
        let value = names.iter().find_map(|name| instance["attributes"][name].as_str()).map(str::to_owned);
        Some(Work { kind: kinds::by_name(kind)?, value })
    };
    if instance.get("deposed").is_some() {
        return Vec::new();
    }
    let own = match resource_type {
        "random_password" | "random_string" => work("secret", &["result"]),
        "tls_private_key" => work("secret", &["private_key_openssh"]),
        "local_file" | "local_sensitive_file" => work("local_file", &["content", "sensitive_content"]),
        _ => None,
    };
    // Any resource may have provisioners. It is tainted if one of them has failed.
    let provisioners = work("run", &[]).filter(|_| instance["status"] != "tainted");
    own.into_iter().chain(provisioners).collect()
}
