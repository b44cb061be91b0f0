//! A container template that a node pulls from an OCI registry.

use url::Url;

use crate::pve::{Json, JsonExt, Request, Result, route};
use crate::resource::Step;
use crate::resource::preflight::Preflight;
use crate::schema::{Attributes, Field, FieldMode, Problem, Type};

pub const PATH: &str = "oci";
/// What Proxmox adds to the name of every image.
pub const EXTENSION: &str = ".tar";
pub const PRIVILEGE: &str = "Sys.AccessNetwork";
/// The type of the task that pulls an image.
pub const TASK: &str = "ociregistrypull";

const REFERENCE: &str = concat!(
    r"([a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?)*(:[0-9]+)?/)?",
    r"[a-z0-9]+(([._/]|__|-+)[a-z0-9]+)*:[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}",
);

pub fn field() -> Field {
    let ty = Type::pattern(REFERENCE, "an image with a tag and no digest, such as docker.io/library/nginx:1.27");
    Field::new(PATH, ty, "A container image for the node to pull: `docker.io/library/nginx:1.27`.")
        .mode(FieldMode::Origin)
        .since(9, 1)
}

/// What rules out an `oci` among these attributes.
pub fn conflict(attributes: &Attributes) -> Option<Problem> {
    if !attributes.has(PATH) {
        return None;
    }
    if attributes.text("content").is_some_and(|content| content != "vztmpl") {
        return Some(Problem::new("content", "an `oci` image is `vztmpl` content"));
    }
    let checksum = Problem::new("checksum", "Proxmox cannot check an `oci` image against a `checksum`");
    attributes.has("checksum").then(|| checksum.in_key())
}

pub fn pull(node: &str, storage: &str, name: &str, reference: &str) -> Step {
    let request = Request::post(route!("/nodes/{}/storage/{}/oci-registry-pull", node, storage))
        .with("reference", reference)
        .with("filename", name.strip_suffix(EXTENSION).unwrap_or(name));
    Step::new(format!("pulling {name}"), request).task(node, name)
}

/// Checks that the node can pull the image. An apply asks this only before it deletes the file that the image is to
/// replace, so the registry then has to have the tag.
pub async fn check(preflight: &mut Preflight<'_>, node: &str, attributes: &Attributes) -> Result<()> {
    preflight.privilege(PATH, &[&format!("/nodes/{node}")], &[PRIVILEGE]);
    let reader = preflight.reader;
    let Some((repository, tag)) = attributes.text(PATH).and_then(|it| it.rsplit_once(':')) else { return Ok(()) };
    let is_simulated = Url::parse(&format!("https://{repository}")).is_ok_and(|url| reader.outside.simulates(&url));
    if !reader.is_applying() || is_simulated {
        return Ok(());
    }
    if attributes.value(PATH).marks.is_secret() {
        reader.secrets().add(repository);
    }
    let tags = reader.query(route!("/nodes/{}/query-oci-repo-tags", node), "reference", repository).await?;
    if !tags.rows().iter().filter_map(Json::as_str).any(|known| known == tag) {
        preflight.problems.push(Problem::new(PATH, format!("the registry has no image {}", attributes.value(PATH))));
    }
    Ok(())
}
