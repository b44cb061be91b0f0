//! `check` blocks, preconditions and postconditions, which all become checks.

use super::configuration::Resource;
use super::pass::{Attempt, Pass};
use super::references::{Binding, Scope};
use super::source::Item;
use super::tree::{Entry, Map, Node};
use super::{Concern, code};

pub fn is_condition(item: &Item) -> bool {
    matches!(item.name.as_str(), "precondition" | "postcondition")
}

impl Pass<'_> {
    /// One check for each assertion. In Terraform those only warn.
    pub fn check_block(&mut self, block: &Item) -> Attempt<Vec<Entry>> {
        self.unless_rejected(block)?;
        if block.items.iter().any(|item| item.name != "assert") {
            return Err("a check of pxctl has no data source of its own".to_owned());
        }
        let mut entries = vec![Entry { comments: block.comments.clone(), ..Entry::default() }];
        for assertion in &block.items {
            entries.push(self.check_or_comment(block.label(0), assertion, |pass, body| {
                pass.add_condition(assertion, &Scope::default(), body)?;
                body.push(Entry::new("level", code::quoted("warning")));
                Ok(())
            }));
        }
        Ok(entries)
    }

    /// The checks of a resource's `lifecycle`, which repeat as the resource does.
    pub fn resource_checks(&mut self, resource: &Resource) -> Vec<Entry> {
        let block = &resource.block;
        let conditions = block.get("lifecycle").into_iter().flat_map(|it| &it.items).filter(|it| is_condition(it));
        let convert = |item: &Item| {
            self.check_or_comment(&format!("{}_{}", resource.label, item.name), item, |pass, body| {
                let scope = pass.add_repetition(block, &Scope::default(), body)?;
                pass.add_condition(item, &scope.with("self", Binding::Own(block.address())), body)?;
                if item.name == "precondition" && pass.may_await_apply(item) {
                    let reason =
                        "it is a check now. If only the apply can judge it, the resource does not wait for that";
                    pass.note(Concern::Differs, item, reason);
                }
                Ok(())
            })
        };
        conditions.map(convert).collect()
    }

    /// The checks of an output's preconditions.
    pub fn output_checks(&mut self, block: &Item) -> Vec<Entry> {
        let convert = |item: &Item| {
            let name = format!("{}_{}", block.label(0), item.name);
            self.check_or_comment(&name, item, |pass, body| pass.add_condition(item, &Scope::default(), body))
        };
        block.items.iter().filter(|item| is_condition(item)).map(convert).collect()
    }

    fn check_or_comment(
        &mut self,
        wanted: &str,
        item: &Item,
        fill: impl FnOnce(&mut Self, &mut Map) -> Attempt<()>,
    ) -> Entry {
        let mut body = Map::default();
        if let Err(reason) = self.unless_rejected(item).and_then(|()| self.attempt(|pass| fill(pass, &mut body))) {
            return self.leave_out(Concern::NotConverted, item, &reason);
        }
        let wanted = code::name_from(wanted);
        let mut names = std::iter::once(wanted.clone()).chain((1..).map(|number| format!("{wanted}_{number}")));
        let name = names.find(|name| self.check_names.insert(name.clone())).unwrap_or_default();
        let mut entry = Entry::new(format!("check {}", code::quoted(&name)), Node::Body(body)).of(item);
        entry.comments.follows_blank_line = true;
        entry
    }

    fn add_condition(&mut self, block: &Item, scope: &Scope, into: &mut Map) -> Attempt<()> {
        for item in &block.items {
            into.push(Entry::new(&item.name, self.value_of(item, scope)?).of(item));
        }
        into.close_with(&block.closing);
        Ok(())
    }

    /// Whether a condition reads something that can be unknown in a plan.
    fn may_await_apply(&self, block: &Item) -> bool {
        let condition = block.code_of("condition").unwrap_or_default();
        let mut addresses = self.module().resources.keys();
        addresses.any(|address| code::mentions(condition, address))
            || ["local.", "module."].iter().any(|start| condition.contains(start))
            || !self.is_root() && condition.contains("var.")
    }
}
