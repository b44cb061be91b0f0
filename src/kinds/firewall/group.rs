//! `firewall_group`: a security group, which is a rule list that other lists include.

use async_trait::async_trait;

use super::rule::{self, List};
use super::{Owner, cluster_lock, names, validate, weakening};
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

#[async_trait]
impl Table<Option<List>> for Groups {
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

    async fn enrich(reader: &Reader, query: &Query<'_>, _: &Rows, live: &mut Live) -> Result<Option<List>> {
        let path = path(query.key.id());
        let list = List::new(path.clone(), &reader.get(path).await?);
        list.flatten("rules", query, &mut live.attributes);
        Ok(Some(list))
    }

    /// A group that is deleted is in no list, so only emptying one weakens anything.
    fn refine(resource: &RestContext<'_, Option<List>>, diff: &mut Diff) {
        if resource.live().is_some() {
            weakening::add_losses(("", &[rule::field()]), &diff.attributes.clone(), diff);
        }
    }

    /// Only an empty group can be deleted.
    fn special(_: &str, resource: &RestContext<'_, Option<List>>, diff: &Diff) -> Option<Step> {
        let emptying = resource.goal.destroys().then(|| AttributeDiff::new("rules", None, None));
        resource.observed.extra.as_ref()?.next(emptying.as_ref().or(diff.attribute("rules"))?, false)
    }

    async fn check(preflight: &mut Preflight<'_>, _: &RestContext<'_, Option<List>>, diff: &Diff) -> Result<()> {
        names::check(preflight, diff.attribute("rules"), None).await
    }
}
