//! `firewall_group`: a security group, which is a rule list that other lists include.

use async_trait::async_trait;

use super::rule::{self, List};
use super::{Owner, cluster_lock, dependents, names, validate, weakening};
use crate::kinds::guest::usage;
use crate::kinds::text::COMMENT;
use crate::pve::{Method, Request, Result, route};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, IdCase, RestContext, Rows, Table};
use crate::resource::row::Reset;
use crate::resource::{AttributeDiff, Diff, Lifecycle, Links, Live, Lock, Query, Reader, Step};
use crate::schema::{Attributes, Field, Problem, Schema, Type};

pub struct Groups;

fn path(name: &str) -> String {
    route!("/cluster/firewall/groups/{}", name)
}

#[derive(Default)]
pub struct Content {
    rules: List,
    /// No list includes it, so it filters nothing.
    is_dormant: bool,
}

/// A short list is quicker to fill with care than it is to find out whether anything includes it.
const SHORT_LIST: usize = 32;

/// Whether an apply is about to put many rules into a group that nothing includes.
async fn is_dormant(reader: &Reader, query: &Query<'_>) -> Result<bool> {
    let cluster = reader.cluster();
    let wanted = query.goal.desired().and_then(|desired| desired.attributes.value("rules").as_items());
    Ok(reader.is_applying()
        && wanted.unwrap_or_default().len() > SHORT_LIST.max(cluster.guest_count())
        && dependents::doubt(&cluster, query.key).is_none()
        && usage::sees_all_guests(reader).await?
        && dependents::of(reader, query.key).await?.is_empty())
}

#[async_trait]
impl Table<Content> for Groups {
    const ENDPOINT: Endpoint = Endpoint {
        id_case: IdCase::Ignored,
        reset: Reset::Blank,
        special: &["rules"],
        ..Endpoint::new("/cluster/firewall/groups", "group")
    };

    fn schema() -> Schema {
        let name = r"[A-Za-z][A-Za-z0-9_-]{1,17}";
        let name = Type::pattern(name, "2 to 18 letters, digits, `_` and `-`, starting with a letter");
        let fields = vec![
            Field::new("name", name, "Its case does not count.").wire("group").identity(),
            Field::new("comment", COMMENT, "A description."),
            rule::field(),
            Lifecycle::field(),
        ];
        Schema::new("firewall_group", "A security group: rules that a rule of `type: group` includes.", fields)
    }

    /// A comment changes by renaming the group to the name that it has.
    fn request(method: Method, name: &str) -> Request {
        let post = Request::post(Self::ENDPOINT.path).with(Self::ENDPOINT.id, name);
        match method {
            Method::POST => post,
            Method::PUT => post.with("rename", name),
            _ => Request::new(method, path(name)),
        }
    }

    fn locks() -> Vec<Lock> {
        vec![cluster_lock()]
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = validate::rules(attributes, "rules", Owner::Group);
        problems.extend(validate::comment("comment", attributes.text("comment")));
        problems
    }

    fn links(attributes: &Attributes) -> Links {
        Links { uses: names::uses(attributes.value("rules")), ..Links::default() }
    }

    async fn enrich(reader: &Reader, query: &Query<'_>, _: &Rows, live: &mut Live) -> Result<Content> {
        let path = path(query.key.id());
        let list = List::new(path.clone(), &reader.get(path).await?);
        list.flatten("rules", query, &mut live.attributes);
        Ok(Content { is_dormant: list.rules.is_empty() && is_dormant(reader, query).await?, rules: list })
    }

    /// A group that is deleted is in no list, so only emptying one weakens anything.
    fn refine(resource: &RestContext<'_, Content>, diff: &mut Diff) {
        if resource.live().is_some() {
            weakening::add_losses(("", &[rule::field()]), &diff.attributes.clone(), diff);
        }
    }

    /// Only an empty group can be deleted.
    fn special(_: &str, resource: &RestContext<'_, Content>, diff: &Diff) -> Option<Step> {
        let emptying = resource.goal.destroys().then(|| AttributeDiff::new("rules", None, None));
        let Content { rules, is_dormant } = &resource.observed.extra;
        rules.next(emptying.as_ref().or(diff.attribute("rules"))?, *is_dormant)
    }

    async fn check(preflight: &mut Preflight<'_>, _: &RestContext<'_, Content>, diff: &Diff) -> Result<()> {
        names::check(preflight, diff.attribute("rules"), names::GuestNames::NONE).await
    }
}
