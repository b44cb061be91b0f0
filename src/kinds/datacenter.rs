//! `datacenter`: the cluster's options.

use async_trait::async_trait;

use super::text::{EMAIL, KEYBOARDS};
use crate::pve::{Result, Version};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, OtherColumns, RestContext, Table};
use crate::resource::{Diff, Lifecycle, row};
use crate::schema::{Attributes, Cost, Field, Format, Problem, Schema, Type, When};

#[rustfmt::skip]
const LANGUAGES: &[&str] = &[
    "ar", "ca", "da", "de", "en", "es", "eu", "fa", "fr", "he", "hr", "it", "ja", "ka", "kr", "nb", "nl", "nn", "pl",
    "pt_BR", "ru", "sl", "sv", "tr", "ukr", "zh_CN", "zh_TW",
];
const COLOURS: &str = r"(\w[\w+.-]*(:[0-9A-Fa-f]{6}){1,2}(;\b|$))*";
/// Proxmox stores a list of the one tag `0`, and then fails to read its options at all.
const TAG: Type = Type::pattern(r"[A-Za-z1-9_]|\w[\w+.-]+", "a tag other than `0`");

pub struct Datacenter;

#[async_trait]
impl Table for Datacenter {
    const ENDPOINT: Endpoint = Endpoint {
        other_columns: OtherColumns::SettingsBut(&["allowed-tags"]),
        ..Endpoint::new("/cluster/options", "")
    };

    fn schema() -> Schema {
        let choice = |name, words, doc| Field::new(name, Type::Enum(words), doc);
        let map = |name, fields: &[Field], doc| Field::new(name, Type::Props(fields.to_vec()), doc);
        let tags = |name, doc| Field::new(name, Type::set(TAG, ';'), doc);
        let limit = |name| Field::new(name, Type::Number(0.0, f64::MAX), "In KiB/s.");
        let prefix = Type::pattern("[0-9A-F][02468ACE](:[0-9A-F]{2}){0,2}:?", "a unicast prefix in capitals: BC:24:11");
        let unencrypted = Cost::Loses("the encryption of this traffic");
        let channel = choice("type", &["secure", "insecure"], "`secure` goes through SSH.").bare().required().kept();
        let network = Field::new("network", Type::Text(Format::Network), "The network that it goes over.");
        let traffic = [channel.on(When::Becomes("insecure"), unencrypted), network];
        let policies = &["conditional", "freeze", "failover", "migrate"];
        let ha = [choice("shutdown_policy", policies, "What becomes of HA guests when their node shuts down.")];
        let crs = [
            choice("ha", &["basic", "static", "dynamic"], "How HA picks a node. `dynamic` needs 9.2."),
            Field::new("ha_rebalance_on_start", Type::Bool, "Pick one at each start.").wire("ha-rebalance-on-start"),
        ];
        let next_id =
            [Field::new("lower", Type::VMID, "The first."), Field::new("upper", Type::VMID, "Past the last.")];
        let colours = Type::pattern(COLOURS, "tags with their colours, such as web:FF0000;db:000000:FFFFFF");
        let tag_style = [
            choice("shape", &["circle", "full", "dense", "none"], "How the tree shows tags."),
            choice("ordering", &["alphabetical", "config"], "How a guest's tags are sorted."),
            Field::new("case_sensitive", Type::Bool, "Tell tags apart by case.").wire("case-sensitive"),
            Field::new("color_map", colours, "Colours: `tag:RRGGBB[:RRGGBB];…`.").wire("color-map"),
        ];
        let tag_access = [
            choice("user_allow", &["free", "existing", "list", "none"], "Which tags users may set.").wire("user-allow"),
            tags("user_allow_list", "Those of `list` and `existing`.").wire("user-allow-list"),
        ];
        let fields = vec![
            Field::new("description", Type::Text(Format::Notes(64 * 1024)), "The datacenter's notes."),
            choice("keyboard", KEYBOARDS, "The layout for VNC."),
            choice("language", LANGUAGES, "The web UI's default."),
            choice("console", &["html5", "vv", "xtermjs"], "The default viewer."),
            Field::new("email_from", EMAIL, "Who mail is from."),
            Field::new("http_proxy", Type::pattern("http://[ -~]*", "an http:// URL"), "For downloads.").write_only(),
            Field::new("mac_prefix", prefix, "What new MACs start with.").default("BC:24:11"),
            Field::new("max_workers", Type::POSITIVE, "How many tasks a bulk action runs on a node."),
            map("bwlimit", &["default", "clone", "migration", "move", "restore"].map(limit), "Limits, by operation."),
            map("migration", &traffic, "How guests migrate."),
            map("replication", &traffic, "How volumes are replicated.").since(9, 0),
            map("ha", &ha, "High availability."),
            map("crs", &crs, "The scheduling of HA guests."),
            map("next_id", &next_id, "The range of the VMIDs that Proxmox suggests.").wire("next-id"),
            map("tag_style", &tag_style, "How tags look.").wire("tag-style"),
            map("user_tag_access", &tag_access, "Who may set which tags.").wire("user-tag-access"),
            tags("registered_tags", "Tags that take Sys.Modify on `/` to set.").wire("registered-tags"),
            Lifecycle::field(),
        ];
        let doc = "The cluster's options. Those that are not declared stay, and removing the block changes nothing.";
        Schema::new("datacenter", doc, fields).singleton()
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, diff: &Diff) -> Result<()> {
        // The options that are set are there before the block has claimed them.
        let mut present = Attributes::default();
        row::read(&mut present, "", Self::schema().fields(), &resource.observed.json);
        let after = diff.outcome(&present);
        let bound = |path: &str, default: u32| if after.has(path) { after.number(path) } else { Some(default) };
        if bound("next_id.lower", 100).zip(bound("next_id.upper", 1_000_000)).is_some_and(|(low, high)| low > high) {
            let problem = Problem::new("next_id", "`next_id.lower` cannot be above `next_id.upper`");
            preflight.problems.push(problem.hint("`upper` is 1000000 unless it is set"));
        }
        if diff.touches("crs.ha") && after.text("crs.ha") == Some("dynamic") {
            preflight.version("crs.ha", "`dynamic`", Version(9, 2));
        }
        Ok(())
    }
}
