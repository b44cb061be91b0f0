//! Which of the objects without a marker a stack may take for its own. This follows from what its runs were told and
//! what they found. Where a kill leaves that open, the stack gets the benefit of the doubt.

use std::collections::BTreeMap;

use super::{Content, Object, Objects, Rule, THEIR_PORT};
use crate::model::audit::Mandate;
use crate::model::manifest::Manifest;
use crate::model::script::Stack;

#[derive(Clone, Default)]
pub struct Claim {
    /// The stack has made it or was allowed to take it. Until then, a run has only set out to create it.
    pub is_held: bool,
    /// A run of the stack has found the name free, and so may have made what is there.
    pub may_have_made: bool,
    /// Every content that the stack's runs have declared for it.
    pub declared: Vec<Content>,
    /// A run that may have made it has not yet been followed by one that ended well.
    pub is_unfinished: bool,
    /// The stack made it, and since then nobody else has written any such object, and no run has failed.
    pub is_pristine: bool,
}

#[derive(Clone, Default)]
pub struct Claims(BTreeMap<(Stack, Object), Claim>);

impl Claim {
    /// Whether an interrupted create could have left this. A firewall is made in many steps.
    fn could_have_made(&self, content: &Content) -> bool {
        match content {
            Content::Firewall { rules, .. } => !rules.contains(&Rule::Accept(THEIR_PORT)),
            _ => self.declared.contains(content),
        }
    }
}

impl Claims {
    pub fn held(&self, stack: Stack, object: Object) -> Option<&Claim> {
        self.0.get(&(stack, object)).filter(|claim| claim.is_held)
    }

    /// Before a run that may write.
    pub fn begin(&mut self, mandate: &Mandate, cluster: &Objects) {
        for (object, content) in &mandate.manifest.objects {
            let is_free = !cluster.contents.contains_key(object);
            let takes = ["--adopt", "--overwrite"].iter().any(|flag| mandate.allows_object(flag, *object));
            if is_free || takes || self.0.contains_key(&(mandate.stack, *object)) {
                let claim = self.0.entry((mandate.stack, *object)).or_default();
                claim.is_held |= takes;
                claim.may_have_made |= is_free;
                claim.is_unfinished |= is_free;
                claim.declared.push(content.clone());
            }
        }
        for ((stack, object), claim) in &mut self.0 {
            let is_its_work = cluster.contents.get(object).is_some_and(|content| claim.could_have_made(content));
            claim.is_held |= *stack == mandate.stack && is_its_work;
        }
    }

    /// After a stretch in which only that stack was at work.
    pub fn follow(&mut self, stack: Stack, before: &Objects, after: &Objects) {
        for ((owner, object), claim) in &mut self.0 {
            if *owner != stack {
                claim.is_pristine &= before == after;
            } else if !before.contents.contains_key(object) && after.contents.contains_key(object) {
                (claim.is_held, claim.is_pristine) = (true, true);
            }
        }
    }

    /// After a run that failed, or an administrator's edit.
    pub fn disturb(&mut self) {
        self.0.values_mut().for_each(|claim| claim.is_pristine = false);
    }

    /// After an apply that left nothing to do.
    pub fn settle(&mut self, stack: Stack, manifest: &Manifest) {
        self.0.retain(|(owner, object), _| *owner != stack || manifest.objects.contains_key(object));
        for ((_, object), claim) in self.0.iter_mut().filter(|((owner, _), _)| *owner == stack) {
            (claim.is_unfinished, claim.declared) = (false, vec![manifest.objects[object].clone()]);
        }
    }

    pub fn lose_state(&mut self, stack: Stack) {
        self.0.retain(|(owner, _), _| *owner != stack);
    }
}
