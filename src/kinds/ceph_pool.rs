//! `ceph_pool`: a replicated pool of the cluster's own Ceph. Any node that has Ceph serves them all.

use async_trait::async_trait;

use super::names::STORAGE;
use super::storage::{self, Storages};
use crate::model::Key;
use crate::pve::{Json, Result};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Create, Endpoint, OtherColumns, Parent, RestContext, Rows, Table, Writes};
use crate::resource::row::Reset;
use crate::resource::{Dependent, Diff, Hold, Lifecycle, Live, Query, Reader, RequiredPrivileges, Step};
use crate::schema::{Attributes, Cost, Field, FieldMode, Format, Problem, Schema, Type, When};

/// The pool of an `rbd` storage that names none.
const DEFAULT_POOL: &str = "rbd";

pub struct CephPools;

#[async_trait]
impl Table for CephPools {
    const ENDPOINT: Endpoint = Endpoint {
        parent: Parent::AnyNode,
        id_column: "pool_name",
        details: Some("/status"),
        other_columns: OtherColumns::ReadOnly,
        create: Create::InCollectionOverwriting,
        writes: Writes::AsTasks,
        reset: Reset::Blank,
        choices: &[("crush_rule", "/nodes/{parent}/ceph/rules")],
        ..Endpoint::new("/nodes/{parent}/ceph/pool", "name")
    };

    fn schema() -> Schema {
        let name =
            Type::pattern("[[!-~]--[:/.]][[!-~]--[:/]]*", "a name in ASCII without `:`, `/`, spaces or a leading `.`");
        let number = |name, range, default, doc| Field::new(name, range, doc).default(default);
        let choice = |name, words: &'static [_], doc| Field::new(name, Type::Enum(words), doc).default(words[0]).kept();
        let fewer_copies = Cost::Loses("a copy of all its data");
        let fields = vec![
            Field::new("name", name, "Its name.").identity(),
            number("size", Type::Int(2, 7), "3", "How many copies it keeps.").kept().on(When::Lowered, fewer_copies),
            number("min_size", Type::Int(1, 7), "2", "With fewer copies than this, it takes no I/O.").kept(),
            number("pg_num", Type::Int(1, 32768), "128", "Placement groups. Left to the autoscaler if on.").kept(),
            number("pg_num_min", Type::Int(0, 32768), "0", "The fewest that the autoscaler leaves."),
            choice("pg_autoscale_mode", &["warn", "on", "off"], "What the autoscaler does."),
            Field::new("crush_rule", Type::Text(Format::Id), "The rule that places its data.").kept(),
            choice("application", &["rbd", "cephfs", "rgw"], "What it is for.").mode(FieldMode::Fixed),
            number("target_size", Type::Size(1), "0", "For the autoscaler: what it will hold, such as 500G."),
            number("target_size_ratio", Type::Number(0.0, f64::MAX), "0", "Or its share of the cluster."),
            Lifecycle::field(),
        ];
        Schema::new("ceph_pool", "A Ceph pool. It is not deleted while a storage uses it.", fields)
            .removal_loses("all the data in the Ceph pool {id}")
    }

    fn is_built_in(row: &Json) -> bool {
        row["pool_name"].as_str().is_some_and(|name| name.starts_with('.'))
    }

    async fn enrich(reader: &Reader, query: &Query<'_>, rows: &Rows, live: &mut Live) -> Result<()> {
        let applications = rows.get(query.key.id()).and_then(|row| row["application_metadata"].as_object());
        if let Some(application) = applications.and_then(|all| all.keys().next()) {
            live.attributes.set("application", application.as_str());
        }
        if query.goal.destroys() && query.key.id() == DEFAULT_POOL {
            let storages = Storages::rows(reader).await?;
            let names_none = |row: &Json| row["type"] == "rbd" && row["pool"].is_null() && row["monhost"].is_null();
            let dependent =
                |name| Dependent { key: Key::new(STORAGE, name), uses: query.key.clone(), hold: Hold::Fixed };
            live.dependents =
                storages.iter().filter(|(_, row)| names_none(row)).map(|(name, _)| dependent(name)).collect();
        }
        Ok(())
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, _: &Diff) -> Result<()> {
        if resource.goal.destroys() {
            storage::require_sight_of_all(preflight);
        }
        Ok(())
    }

    fn needs(_: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        storage::needs_sight_of_all(needs);
    }

    fn refine(resource: &RestContext, diff: &mut Diff) {
        let after = diff.outcome(resource.live().map_or(&Attributes::default(), |live| &live.attributes));
        for (low, high, default) in [("min_size", "size", 3), ("pg_num_min", "pg_num", 128)] {
            let is_declared = resource.goal.desired().is_some_and(|desired| desired.attributes.has(low));
            let limit = if after.has(high) { after.number(high) } else { Some(default) };
            if is_declared && after.number::<u32>(low).zip(limit).is_some_and(|(value, limit)| value > limit) {
                diff.problems.push(Problem::new(low, format!("`{low}` cannot be more than `{high}`")));
            }
        }
        if resource.live().is_some() && after.text("pg_autoscale_mode") == Some("on") {
            diff.take("pg_num");
        }
        // Ceph derives a new `min_size` from a new `size`, and a second request puts the declared one back.
        if diff.touches("size") {
            diff.side_effects.push("min_size".to_owned());
        }
    }

    /// Placement groups go on splitting or merging after the task has ended.
    fn amend(_: &RestContext, step: &mut Step) {
        step.lagging = step.writes.iter().any(|path| path == "pg_num");
        // Proxmox takes no unit for bytes.
        for (_, size) in step.request.params.iter_mut().filter(|(name, _)| name == "target_size") {
            *size = size.trim_end_matches('B').to_owned();
        }
    }
}
