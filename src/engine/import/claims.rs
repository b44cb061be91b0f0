//! Keeping a new block from claiming what another block of the stack has.

use std::collections::HashMap;

use super::blocks::Instance;
use super::find::Found;
use crate::kinds;
use crate::model::{Address, Key};
use crate::pve::Cluster;
use crate::resource::export::{Block, Omission, Reason};
use crate::resource::{Claim, Desired, Links, Proof, UniqueValue};

/// What the instances of a stack declare that bears on a new one.
pub struct Claims<'a> {
    cluster: &'a Cluster,
    /// What only one may declare, such as an IP address.
    exclusive: HashMap<UniqueValue, Address>,
    /// Their own keys.
    owned: HashMap<Key, Address>,
    /// The keys that none may have, such as the VMID that a volume bears.
    avoided: HashMap<Key, Address>,
}

impl<'a> Claims<'a> {
    pub fn of(cluster: &'a Cluster, instances: &[(Desired, Option<Key>)]) -> Self {
        let mut claims = Self { cluster, exclusive: HashMap::new(), owned: HashMap::new(), avoided: HashMap::new() };
        for (desired, key) in instances {
            if let Some(kind) = kinds::by_name(&desired.address.kind) {
                claims.add(&desired.address, key.as_ref(), kind.links(desired, cluster));
            }
        }
        claims
    }

    fn add(&mut self, address: &Address, key: Option<&Key>, links: Links) {
        self.owned.extend(key.map(|key| (key.clone(), address.clone())));
        self.exclusive.extend(links.claims.into_iter().map(|claim| (claim.value, address.clone())));
        self.avoided.extend(links.avoids.into_iter().map(|(key, _)| (key, address.clone())));
    }

    /// The block for an object, as it fits beside the others. Of two guests with one IP address, the second leaves
    /// its own undeclared.
    pub fn block(&self, Found { kind, key, live, .. }: &Found, address: &Address) -> Result<Block, String> {
        let mut block = Block::of(*kind, key, live, address, self.cluster)?;
        let Links { claims: exclusive, avoids, .. } = kind.links(&block.desired, self.cluster);
        if let Some(other) = self.avoided.get(key) {
            return Err(format!("{other} bears {key}, and would be destroyed with it"));
        }
        if let Some((key, other)) = avoids.iter().find_map(|(key, _)| Some((key, self.owned.get(key)?))) {
            return Err(format!("{key} is that of {other}, so this is part of that guest"));
        }
        for Claim { value: key, path } in &exclusive {
            if let Some(other) = self.exclusive.get(key)
                && !(kind.capabilities().proof() == Proof::Marker && block.leave_out(path, Reason::Duplicate))
            {
                return Err(format!("{other} declares {key} already"));
            }
        }
        // Two NICs of one guest may have the same address too.
        for (index, Claim { value: key, path }) in exclusive.iter().enumerate() {
            if exclusive[..index].iter().any(|earlier| earlier.value == *key) {
                block.leave_out(path, Reason::Duplicate);
            }
        }
        Ok(block)
    }

    /// Adds a block to the stack. `omissions` are those that its kind reported.
    pub fn admit(&mut self, found: &Found, mut block: Block, mut omissions: Vec<Omission>) -> Instance {
        self.add(&block.desired.address, Some(&found.key), found.kind.links(&block.desired, self.cluster));
        block.shorten();
        omissions.append(&mut block.omissions);
        for path in &found.withheld {
            if !omissions.iter().any(|omission| omission.name == *path) {
                omissions.push(Omission::new(path, Reason::Sensitive));
            }
        }
        Instance { address: block.desired.address, kind: found.kind, attributes: block.attributes, omissions }
    }
}
