//! The entries of `lifecycle.replace_with`.

use super::Repeat;
use super::document::one_or_many;
use crate::expr::{Expr, Reference, Target};
use crate::model::{Address, Diagnostic, Diagnostics, InstanceKey, Selector, Span};

const EXPECTED: &str =
    "replace_with takes addresses such as vm.db, vm.db[0] or vm.db[count.index], written without ${}";

/// An instance, group or module that a block is replaced along with.
#[derive(Clone, Debug)]
pub struct Companion {
    /// Relative to the block's module.
    selector: Selector,
    /// Each instance of the block means the member with its own key.
    is_paired: bool,
    pub span: Span,
}

impl Companion {
    /// Reads the value of `replace_with` in a block that repeats thus.
    pub(super) fn all_of(list: &Expr, repeat: &Repeat, diagnostics: &mut Diagnostics) -> Vec<Self> {
        let mut companions = Vec::new();
        for item in one_or_many(list).iter().filter(|item| !item.is_invalid()) {
            match Self::parse(item, repeat) {
                Ok(companion) => companions.push(companion),
                Err(message) => diagnostics.push(Diagnostic::error(message).at(item.span)),
            }
        }
        companions
    }

    fn parse(item: &Expr, repeat: &Repeat) -> Result<Self, &'static str> {
        let selector: Selector = item.as_str().and_then(|text| text.parse().ok()).ok_or(EXPECTED)?;
        let key = match &selector.resource {
            Some((.., InstanceKey::Name(name))) => name.as_str(),
            _ => "",
        };
        let is_paired = match (key, repeat) {
            ("count.index", Repeat::Count(_)) | ("each.key", Repeat::ForEach(_)) => true,
            ("count.index", _) => return Err("`count.index` needs a block with `count`"),
            ("each.key", _) => return Err("`each.key` needs a block with `for_each`"),
            _ => false,
        };
        Ok(Self { selector, is_paired, span: item.span })
    }

    /// The block or module that has to come first.
    pub(super) fn reference(&self) -> Option<Reference> {
        let target = match self.selector.module.first() {
            Some(step) => Target::Module(step.name.clone()),
            None => {
                let (kind, label, _) = self.selector.resource.clone()?;
                Target::Resource { kind, label }
            }
        };
        Some(Reference { target, attributes: Vec::new(), span: self.span })
    }

    /// What it names for the instance at `address`, from the root.
    pub fn selector_for(&self, address: &Address) -> Selector {
        let mut resource = self.selector.resource.clone();
        if self.is_paired
            && let Some((.., key)) = &mut resource
        {
            key.clone_from(&address.key);
        }
        Selector { module: [&address.module[..], &self.selector.module].concat(), resource }
    }
}
