//! `datacenter`: the cluster's options.

use async_trait::async_trait;
use ipnet::IpNet;

use super::text::EMAIL;
use crate::pve::{Result, Version};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, OtherColumns, RestContext, Table};
use crate::resource::{Diff, ImportPolicy, Lifecycle, row};
use crate::schema::{Attributes, Cost, Field, Format, Problem, Schema, Type, When};

#[rustfmt::skip]
const KEYBOARDS: &[&str] = &[
    "da", "de", "de-ch", "en-gb", "en-us", "es", "fi", "fr", "fr-be", "fr-ca", "fr-ch", "hu", "is", "it", "ja", "lt",
    "mk", "nl", "no", "pl", "pt", "pt-br", "sl", "sv", "tr",
];
#[rustfmt::skip]
const LANGUAGES: &[&str] = &[
    "ar", "ca", "da", "de", "en", "es", "eu", "fa", "fr", "he", "hr", "it", "ja", "ka", "kr", "nb", "nl", "nn", "pl",
    "pt_BR", "ru", "sl", "sv", "tr", "ukr", "zh_CN", "zh_TW",
];

const COLOURS: Type = Type::pattern(
    r"([A-Za-z0-9_][A-Za-z0-9_+.-]*(:[0-9A-Fa-f]{6}){1,2}(;[A-Za-z0-9_][A-Za-z0-9_+.-]*(:[0-9A-Fa-f]{6}){1,2})*)?",
    "tags with their colours, such as web:FF0000;db:000000:FFFFFF",
);
const DYNAMIC_SINCE: Version = Version(9, 2);

pub struct Datacenter;

#[async_trait]
impl Table for Datacenter {
    const ENDPOINT: Endpoint = Endpoint {
        other_columns: OtherColumns::SettingsBut(&["allowed-tags"]),
        import: ImportPolicy::OnRequest,
        ..Endpoint::new("/cluster/options", "")
    };

    fn schema() -> Schema {
        let choice = |name, words, doc| Field::new(name, Type::Enum(words), doc);
        let map = |name, fields: &[Field], doc| Field::new(name, Type::Props(fields.to_vec()), doc);
        let tags = |name, doc| Field::new(name, Type::set(Type::Text(Format::Tag), ';'), doc);
        let limit = |name| Field::new(name, Type::Number(0.0, f64::MAX), "In KiB/s.");
        let prefix = r"[0-9A-F][02468ACE](:[0-9A-F]{2}){0,2}:?";
        let prefix = Type::pattern(prefix, "up to three octets of a unicast address, in upper case, such as BC:24:11");
        let unencrypted = Cost::Loses("the encryption of this traffic");
        let channel = choice("type", &["secure", "insecure"], "`secure` goes through SSH.").bare().required().kept();
        let network = Field::new("network", Type::Text(Format::Cidr), "The network that it goes over.");
        let traffic = [channel.on(When::Becomes("insecure"), unencrypted), network];
        let policies = &["conditional", "freeze", "failover", "migrate"];
        let ha = [choice("shutdown_policy", policies, "What becomes of HA guests when their node shuts down.")];
        let crs = [
            choice("ha", &["basic", "static", "dynamic"], "How HA picks a node. `dynamic` needs 9.2."),
            Field::new("ha_rebalance_on_start", Type::Bool, "Pick one at each start.").wire("ha-rebalance-on-start"),
        ];
        let next_id =
            [Field::new("lower", Type::VMID, "The first."), Field::new("upper", Type::VMID, "Past the last.")];
        let tag_style = [
            choice("shape", &["circle", "full", "dense", "none"], "How the tree shows tags."),
            choice("ordering", &["alphabetical", "config"], "How a guest's tags are sorted."),
            Field::new("case_sensitive", Type::Bool, "Tell tags apart by case.").wire("case-sensitive"),
            Field::new("color_map", COLOURS, "Colours: `tag:RRGGBB[:RRGGBB];…`.").wire("color-map"),
        ];
        let tag_access = [
            choice("user_allow", &["free", "existing", "list", "none"], "Which tags users may set.").wire("user-allow"),
            tags("user_allow_list", "Those of `list` and `existing`.").wire("user-allow-list"),
        ];
        let fields = vec![
            Field::new("description", Type::Text(Format::Lines), "The datacenter's notes."),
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

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = Vec::new();
        let is_network = |text: &str| text.parse::<IpNet>().is_ok_and(|network| network.prefix_len() >= 8);
        for path in ["migration.network", "replication.network"] {
            if attributes.text(path).is_some_and(|text| !is_network(text)) {
                problems.push(Problem::new(path, format!("`{path}` needs a prefix length of at least 8")));
            }
        }
        // Proxmox would store it, and then fail to read its options at all.
        for path in ["user_tag_access.user_allow_list", "registered_tags"] {
            if attributes.texts(path) == ["0"] {
                problems.push(Problem::new(path, format!("Proxmox cannot read `{path}` if its only tag is `0`")));
            }
        }
        let notes = attributes.text("description").map(|text| text.replace(['\r', '\n', '\t'], " "));
        if let Some(expected) = notes.and_then(|text| Format::Comment(64 * 1024).fault(&text)) {
            problems.push(Problem::new("description", format!("`description`: expected {expected}")));
        }
        problems
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, diff: &Diff) -> Result<()> {
        // The options that are set are there before the block has claimed them.
        let mut present = Attributes::default();
        row::read(&mut present, "", Self::schema().fields(), &resource.observed.json);
        let after = diff.outcome(&present);
        let bound = |path: &str, default: u32| if after.has(path) { after.number(path) } else { Some(default) };
        if let Some((lower, upper)) = bound("next_id.lower", 100).zip(bound("next_id.upper", 1_000_000))
            && lower > upper
        {
            let problem = Problem::new("next_id", "`next_id.lower` cannot be above `next_id.upper`");
            preflight.problems.push(problem.hint("`upper` is 1000000 unless it is set"));
        }
        let version = resource.cluster.version;
        if diff.touches("crs.ha") && after.text("crs.ha") == Some("dynamic") && version < DYNAMIC_SINCE {
            let message = format!("`dynamic` needs Proxmox VE {DYNAMIC_SINCE}, and this cluster runs {version}");
            preflight.problems.push(Problem::new("crs.ha", message));
        }
        Ok(())
    }
}
