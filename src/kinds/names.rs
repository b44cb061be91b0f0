//! The names by which one kind refers to the objects of another.

use crate::model::KindName;

pub const GUEST: KindName = KindName::GUEST;
pub const NODE: KindName = KindName::NODE;
pub const ACME_ACCOUNT: KindName = KindName::new("acme_account");
pub const ACME_PLUGIN: KindName = KindName::new("acme_plugin");
pub const API_TOKEN: KindName = KindName::new("api_token");
pub const CEPH_POOL: KindName = KindName::new("ceph_pool");
pub const CPU_MODEL: KindName = KindName::new("cpu_model");
pub const DISK_POOL: KindName = KindName::new("disk_pool");
pub const GROUP: KindName = KindName::new("group");
pub const HA_GROUP: KindName = KindName::new("ha_group");
pub const HA_RULE: KindName = KindName::new("ha_rule");
pub const MAPPING: KindName = KindName::new("mapping");
pub const NODE_SETTINGS: KindName = KindName::new("node_settings");
pub const NOTIFICATION_TARGET: KindName = KindName::new("notification_target");
pub const POOL: KindName = KindName::new("pool");
pub const REALM: KindName = KindName::new("realm");
pub const REPLICATION: KindName = KindName::new("replication");
pub const ROLE: KindName = KindName::new("role");
pub const SDN_CONTROLLER: KindName = KindName::new("sdn_controller");
pub const SDN_DNS: KindName = KindName::new("sdn_dns");
pub const SDN_FABRIC: KindName = KindName::new("sdn_fabric");
pub const SDN_IPAM: KindName = KindName::new("sdn_ipam");
pub const SDN_VNET: KindName = KindName::new("sdn_vnet");
pub const SDN_ZONE: KindName = KindName::new("sdn_zone");
pub const STORAGE: KindName = KindName::new("storage");
pub const USER: KindName = KindName::new("user");

// Objects of several kinds can provide these, besides their own key.

/// A volume that one guest has attached without `multi_attach`.
pub const SOLE_ATTACHMENT: KindName = KindName::new("attachment");
/// A volume whose ID is not known yet.
pub const AWAITED_VOLUME: KindName = KindName::new("awaited");
/// An interface or a vnet that guests can be plugged into.
pub const BRIDGE: KindName = KindName::new("bridge");
/// A realm whose users can be synced.
pub const DIRECTORY_REALM: KindName = KindName::new("directory");
/// A disk pool by its type and name, on any node.
pub const DISK_POOL_NAME: KindName = KindName::new("pool_name");
/// The switch of the cluster's firewall.
pub const FIREWALL_SWITCH: KindName = KindName::new("firewall_switch");
/// One entry of the access control list.
pub const GRANT: KindName = KindName::new("grant");
/// A guest that is under HA.
pub const HA_RESOURCE: KindName = KindName::new("ha_resource");
/// A guest, by its kind and name.
pub const GUEST_NAME: KindName = KindName::new("named");
/// The Open vSwitch bridge that a physical port of one node is in, by the name of that port.
pub const OVS_BRIDGE_OF: KindName = KindName::new("ovs_bridge_of");
/// An interface of one node, as another names it.
pub const PORT: KindName = KindName::new("port");
/// A guest whose volumes can be replicated.
pub const REPLICABLE: KindName = KindName::new("replicable");
/// The routes that interfaces give their node, by the attribute that has their addresses.
pub const ROUTES: KindName = KindName::new("routes");
/// A file or a volume, by the ID that guests give it.
pub const VOLUME_ID: KindName = KindName::new("volid");
