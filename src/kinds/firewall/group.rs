//! `firewall_group`: a security group, which is a rule list that other lists include.

use async_trait::async_trait;

use super::rule::{self, List};
use super::{Owner, PRIVILEGES, cluster_lock, names, validate, weakening};
use crate::kinds::plain::{Rows, Table};
use crate::kinds::preflight::Preflight;
use crate::kinds::row::Reset;
use crate::kinds::{Case, Detail, Diff, LeafChange, Lifecycle, Links, Live, Lock, Query, Reader, Step};
use crate::pve::{Method, Request, Result, route};
use crate::schema::{Field, Leaves, Problem, Role, Schema, Type};

pub struct Groups;

fn path(name: &str) -> String {
    route!("/cluster/firewall/groups/{}", name)
}

#[async_trait]
impl Table for Groups {
    const COLLECTION: &str = "/cluster/firewall/groups";
    const ID: &str = "group";
    const PRIVILEGES: (&str, &str) = PRIVILEGES;
    const RESET: Reset = Reset::Blank;
    const SPECIAL: &[&str] = &["rules"];

    fn schema() -> Schema {
        let name = r"[A-Za-z][A-Za-z0-9_-]{1,17}";
        let name = Type::pattern(name, "2 to 18 letters, digits, `_` and `-`, starting with a letter");
        let fields = vec![
            Field::new("name", name, "Its case does not count.").wire("group").role(Role::Setting),
            Field::new("comment", Type::TEXT, "A description."),
            rule::field(),
            Lifecycle::field(false),
        ];
        Schema::new("firewall_group", "A security group: rules that a rule of `type: group` includes.", fields)
    }

    /// A comment changes by renaming the group to the name that it has.
    fn request(method: Method, name: &str) -> Request {
        let post = Request::post(Self::COLLECTION).with(Self::ID, name);
        match method {
            Method::POST => post,
            Method::PUT => post.with("rename", name),
            _ => Request::new(method, path(name)),
        }
    }

    fn locks() -> Vec<Lock> {
        vec![cluster_lock()]
    }

    fn complete(leaves: &mut Leaves) -> Vec<Problem> {
        validate::rules(leaves, "rules", Owner::Group)
    }

    fn links(leaves: &Leaves) -> Links {
        Links { uses: names::uses(leaves.value("rules")), ..Links::default() }
    }

    async fn enrich(reader: &Reader, query: &Query<'_>, _: &Rows, live: &mut Live) -> Result<()> {
        let path = path(query.key.id());
        let list = List::new(path.clone(), &reader.get(path).await?);
        list.flatten("rules", query, &mut live.leaves);
        live.detail = Detail::new(list);
        Ok(())
    }

    /// A group that is deleted is in no list, so only emptying one weakens anything.
    fn refine(case: &Case, diff: &mut Diff) {
        if case.live().is_some() {
            weakening::weigh(("", &[rule::field()]), &diff.leaves.clone(), diff);
        }
    }

    /// Only an empty group can be deleted.
    fn special(_: &str, case: &Case, diff: &Diff) -> Option<Step> {
        let emptying = case.goal.destroys().then(|| LeafChange::new("rules", None, None));
        case.detail::<List>()?.next(emptying.as_ref().or(diff.leaf("rules"))?, false)
    }

    async fn check(preflight: &mut Preflight<'_>, _: &Case<'_>, diff: &Diff) -> Result<()> {
        names::check(preflight, diff.leaf("rules"), None).await
    }
}
