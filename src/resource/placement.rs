//! Picking the nodes that manifests leave open, or that a drain overrides.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;

use super::{Desired, Live, Reader};
use crate::model::Key;
use crate::pve::{Cluster, Result};

/// What a plan has settled about where an instance goes. The texts are its kind's.
#[derive(Clone, Default)]
pub struct Choices {
    /// The node for the object if it is made, or has to leave its own.
    pub node: Option<String>,
    /// Why it is that node, if there was a choice.
    pub explanation: Option<String>,
    /// What the node has too little of.
    pub shortage: Option<String>,
    /// Why only a drained node would do.
    pub dead_end: Option<String>,
    /// The nodes that the stack keeps off.
    pub drained: Vec<String>,
    /// The object is taken off a drained node, and nothing else about it is changed.
    pub only_moves: bool,
}

impl Choices {
    pub fn is_drained(&self, node: &str) -> bool {
        self.drained.iter().any(|drained| drained == node)
    }
}

/// What a plan has given to nodes so far, and what else it has that bears on the next choice.
#[derive(Default)]
pub struct Placed {
    /// By node.
    pub loads: HashMap<String, Load>,
    /// Bytes, by [`Cluster::place`].
    pub space: HashMap<String, u64>,
    /// The objects that a drain is to move.
    pub leaving: HashSet<Key>,
    /// The node that each object which migrates has been given.
    pub moves: HashMap<Key, String>,
    /// The instances that the plan makes or changes, by each key that they provide.
    pub coming: HashMap<Key, Arc<Desired>>,
}

/// What is assigned to a node.
#[derive(Clone, Copy, Default)]
pub struct Load {
    /// In bytes.
    pub memory: u64,
    pub objects: usize,
}

/// One member of a group that is being placed.
pub struct GroupMember<'a> {
    pub desired: &'a mut Desired,
    /// The node that it is on.
    pub node: Option<&'a str>,
    /// Absent too if [`Placement::place_alone`] has placed it.
    pub live: Option<&'a Live>,
}

/// Picks the nodes of a kind's objects.
#[async_trait]
pub trait Placement: Sync {
    /// Places an instance that is now on `node`, if that takes no look at other instances. Returns whether it did.
    fn place_alone(&self, desired: &mut Desired, node: Option<&str>) -> bool;

    /// Places all the members of one group.
    async fn place_group(&self, reader: &Reader, members: &mut [GroupMember<'_>], placed: &mut Placed) -> Result<()>;

    /// The objects that the cluster lists on `node`, whoever owns them.
    fn listed_on(&self, cluster: &Cluster, node: &str) -> Vec<Key>;

    /// Leaves of `desired` only what it takes to migrate the object, and has all else left as it is.
    fn restrict_to_move(&self, desired: &mut Desired);
}
