//! Blocks whose values are given rather than written in a manifest.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::engine::{Error, Result};
use crate::eval::Variables;
use crate::eval::{GraphNodeId, Stack, Values};
use crate::expr::{Expr, Target};
use crate::manifest::{Block, Manifest, Module, Repeat};
use crate::model::{Address, InstanceKey, Key, Secrets, SourceFile, Sources, Span, Value};
use crate::plan::{Consent, Consents, Id};
use crate::resource::{AnyKind, Desired, ReferencedValues};

/// The block comes after `stack` and `cluster`.
const BLOCK: GraphNodeId = 2;

/// One resource, as the front end's program declares it.
#[derive(Clone)]
pub struct Declaration {
    /// The front end's name for it, which no resource of any other stack has.
    pub id: String,
    /// The stack, as markers name it.
    pub stack: String,
    pub kind: &'static dyn AnyKind,
    pub address: Address,
    /// Its attributes, as a manifest would spell them.
    pub body: Value,
    /// Where its relative paths start.
    pub folder: PathBuf,
    pub referenced_values: ReferencedValues,
    /// What the user has allowed. Only a consent with this object's own ID or address counts.
    pub consents: Consents,
}

/// A declaration that has been evaluated.
pub(super) struct Evaluated {
    pub stack: Stack,
    pub desired: Desired,
    /// Its key, if that is declared.
    pub key: Option<Key>,
}

impl Declaration {
    pub(super) fn evaluate(&self, secrets: &Secrets) -> Result<Evaluated> {
        self.refuse_stack_settings()?;
        let stack = self.block(vec![(&self.address, &self.body)]).into_stack(secrets);
        let instance = stack.survey(Variables::Required)?.instances.pop();
        let (desired, key) = instance.ok_or_else(|| Error::failed("it has no attributes that can be read"))?;
        Ok(Evaluated { stack, desired, key })
    }

    /// Refuses the settings that take a state which holds the whole stack, and is written at every step.
    fn refuse_stack_settings(&self) -> Result<()> {
        let setting = |name: &str| self.body.as_map()?.get("lifecycle")?.as_map()?.get(name);
        if setting("replace_with").is_some_and(|value| !value.is_null()) {
            return Err(Error::failed("`lifecycle.replace_with` works only when pxctl itself applies a manifest")
                .hint("name an attribute that changes with the other resource in `lifecycle.replace_on`"));
        }
        if setting("create_before_destroy").and_then(Value::as_bool) == Some(true) {
            let message = "`lifecycle.create_before_destroy` works only when pxctl itself applies a manifest";
            return Err(Error::failed(message).hint("declare the successor as a resource of its own"));
        }
        Ok(())
    }

    /// A block of resources with this one's surroundings.
    pub(super) fn block<'a>(&'a self, instances: Vec<(&'a Address, &'a Value)>) -> GivenBlock<'a> {
        let referenced_values = self.referenced_values.clone();
        GivenBlock { section: Section::Resources, instances, folder: &self.folder, referenced_values }
    }

    /// Whether the user has given `consent` for it, as the object at `key`.
    pub(super) fn allows(&self, consent: Consent, key: &Key) -> bool {
        let ids = [Id::of(&self.address, Some(key)), Id::of(&self.address, None)];
        self.consents.0.iter().any(|(given, id)| *given == consent && ids.contains(id))
    }

    /// The token of an object whose create has not ended. The next create of this resource can tell it without a state.
    pub(super) fn provisional_token(&self) -> String {
        hex::encode(&Sha256::digest(format!("unfinished {}", self.id))[..16])
    }
}

/// The part of a manifest that a block would be in.
pub(super) enum Section {
    Resources,
    Data,
}

/// The one block of a stack.
pub(super) struct GivenBlock<'a> {
    pub section: Section,
    /// Each with its body. They share a kind and a label, and have names as keys unless there is just one.
    pub instances: Vec<(&'a Address, &'a Value)>,
    pub folder: &'a Path,
    pub referenced_values: ReferencedValues,
}

impl GivenBlock<'_> {
    /// `None` if it has no instances.
    fn to_block(&self, span: Span) -> Option<Block> {
        let (Address { kind, label, key, .. }, body) = *self.instances.first()?;
        let keyed = |(address, body): &(&Address, &Value)| match &address.key {
            InstanceKey::Name(name) => Some((name.clone(), (*body).clone())),
            _ => None,
        };
        let (repeat, body) = if *key == InstanceKey::None {
            (Repeat::Once, Expr::literal(body.clone(), span))
        } else {
            let bodies = Value::map(self.instances.iter().filter_map(keyed));
            (Repeat::ForEach(Expr::literal(bodies, span)), Expr::each_value(span))
        };
        Some(Block {
            kind: kind.clone(),
            label: label.clone(),
            span,
            repeat,
            depends_on: Vec::new(),
            moved_from: Vec::new(),
            replace_with: Vec::new(),
            body,
        })
    }

    pub fn into_stack(self, secrets: &Secrets) -> Stack {
        let mut sources = Sources::default();
        let file = sources.add(SourceFile { path: self.folder.join("-"), text: "".into(), confidential: true });
        let blocks = Vec::from_iter(self.to_block(Span::new(file, 0..0)));
        let root = match self.section {
            Section::Resources => Module { resources: blocks, ..Module::default() },
            Section::Data => Module { data: blocks, ..Module::default() },
        };
        let manifest = Manifest { files: Vec::new(), stack: None, cluster: None, root };
        let mut stack = Stack::new(manifest, sources, HashMap::new(), Vec::new(), secrets.clone());
        if let Some(node) = stack.graph.nodes.get_mut(BLOCK) {
            node.referenced = true;
            node.referenced_values.clone_from(&self.referenced_values);
        }
        stack
    }
}

/// An instance of such a stack, as references would see it.
pub(super) fn value_of(values: &Values, Address { kind, label, key, .. }: &Address) -> Value {
    let targets = [
        Target::Resource { kind: kind.clone(), label: label.clone() },
        Target::Data { kind: kind.clone(), label: label.clone() },
    ];
    let block = targets.iter().find_map(|target| values.get(0, target)).unwrap_or(Value::NULL);
    match (key, block.as_map()) {
        (InstanceKey::Name(name), Some(members)) => members.get(name).cloned().unwrap_or(Value::NULL),
        _ => block,
    }
}
