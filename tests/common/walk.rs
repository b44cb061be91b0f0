//! The attribute walk: each attribute is given values on its own, and then taken out again.

use serde_json::{Value, json};

use super::reference::Attribute;

const SSH_KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f Grüße, 100%";

/// Values for the attributes that few ordinary ones fit, by the end of `KIND.ATTRIBUTE`.
const FITTING: &[(&str, &[&str])] = &[
    ("cputype", &["host", "x86-64-v3"]),
    ("reported_model", &["Haswell"]),
    ("phys_bits", &["host", "40"]),
    ("vm.affinity", &["0-1"]),
    ("trunks", &["10-20"]),
    ("ip", &["dhcp"]),
    ("ip6", &["auto", "2001:DB8:0::7/64"]),
    ("mac", &["bc:24:11:0a:0b:0c"]),
    ("hostpci0.host", &["02:00"]),
    ("dev0.path", &["/dev/null"]),
    ("vendor_id", &["0x10DE"]),
    ("device_id", &["0x1234"]),
    ("ssh_keys", &[SSH_KEY]),
    ("slot", &["sata5"]),
    ("user_data", &["#cloud-config\n"]),
    ("legacy", &["cdn"]),
    ("machine.type", &["pc-q35-8.1"]),
    ("tags", &["Upper"]),
    ("timezone", &["Europe/Oslo", "host"]),
    ("acme_plugin.api", &["pdns"]),
    ("domains[].domain", &["b.example"]),
    ("domains[].alias", &["_c.example"]),
    ("features.mount", &["nfs"]),
    ("rules[].action", &["DROP"]),
    ("rules[].iface", &["net0"]),
    ("rules[].proto", &["udp", "47"]),
    ("sport", &["1000:2000"]),
    ("dport", &["https"]),
    ("icmp_type", &["echo-request", "8"]),
    ("privs", &["VM.Clone"]),
    ("roles", &["NoAccess"]),
    ("user.password", &["long enough Grüße"]),
    ("cidr6", &["FD00:0::7/64"]),
    ("ovs_options", &["vlan_mode=native-untagged b=1,2"]),
    ("rt_import", &["65000:1"]),
    ("isis_net", &["49.0001.1921.6800.2002.00"]),
    ("nodes[].ip", &["198.18.0.9"]),
    ("ip_prefix", &["198.18.0.0/15"]),
    ("area", &["0.0.0.9"]),
    ("bridge_vids", &["10-20"]),
    ("dhcp_ranges[].start", &["192.0.2.100"]),
    ("dhcp_ranges[].end", &["192.0.2.199"]),
    ("schedule", &["mon..fri 02:30"]),
    ("content_dirs", &["backup=dumps"]),
    ("blocksize", &["16k"]),
    ("notification_matcher.targets", &["mail-to-root"]),
    ("match_field", &["exact:type=a, b", "regex:type=^a{1,2} b"]),
    ("match_calendar", &["Mon..fri,sun 8-17:30", "9:05-9:05"]),
    ("notification_target.url", &["https://[::1]:8443/a b?c={{ secrets.d }}"]),
    ("mailto_user", &["nobody@pve"]),
    ("issuer_url", &["https://id.example/a"]),
    ("sync_attributes", &["email=mail, firstname=givenName"]),
    ("is_mountpoint", &["yes"]),
    ("map[].id", &["10DE:ABCD"]),
    ("subsystem_id", &["10de:5678"]),
    ("mac_prefix", &["02:00:0a"]),
    ("color_map", &["a:FFFFFF:000000"]),
    ("next_id.upper", &["900000"]),
];

/// What became of an edit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// The plan refused it, and nothing changed.
    Refused,
    /// It applied, and the next plan was empty.
    Settled,
    /// Anything else. The object is as it was at the start of the walk again.
    Failed,
}

pub struct Walk<'a, F> {
    kind: &'a str,
    label: &'a str,
    original: Value,
    /// The original, with the edits that the plan refused to take back.
    base: Value,
    /// Takes a description of the edit, and the manifest.
    apply: F,
}

impl<'a, F: FnMut(&str, &Value) -> Outcome> Walk<'a, F> {
    /// The manifest has been applied.
    pub fn new(kind: &'a str, label: &'a str, manifest: Value, apply: F) -> Self {
        Self { kind, label, original: manifest.clone(), base: manifest, apply }
    }

    /// Tries the `alternatives` until the plan takes one, and then each of the `others`. Says whether any was set.
    pub fn visit(&mut self, attribute: &Attribute, alternatives: &[String], others: &[String]) -> bool {
        let (mut standing, mut was_set) = (None, false);
        for value in alternatives {
            let outcome = self.set(attribute, value, &mut standing);
            was_set |= outcome == Outcome::Settled;
            if outcome != Outcome::Refused {
                break;
            }
        }
        for value in others {
            was_set |= self.set(attribute, value, &mut standing) == Outcome::Settled;
        }
        if let Some(edited) = standing {
            match (self.apply)(&format!("{} taken back", attribute.name()), &self.base) {
                Outcome::Settled => {}
                Outcome::Refused => self.base = edited,
                Outcome::Failed => self.base = self.original.clone(),
            }
        }
        was_set
    }

    /// `standing` is the edited manifest that the object matches, if any.
    fn set(&mut self, attribute: &Attribute, value: &str, standing: &mut Option<Value>) -> Outcome {
        let mut edited = self.base.clone();
        *attribute.place(&mut edited[self.kind][self.label]) = json!(value);
        if edited == *standing.as_ref().unwrap_or(&self.base) {
            return Outcome::Refused;
        }
        let outcome = (self.apply)(&format!("{} = {value:?}", attribute.name()), &edited);
        match outcome {
            Outcome::Refused => {}
            Outcome::Settled => *standing = Some(edited),
            Outcome::Failed => (*standing, self.base) = (None, self.original.clone()),
        }
        outcome
    }
}

/// Whether an edit of it leaves the same object, in the same place, with the same volumes.
pub fn changes_in_place(attribute: &Attribute) -> bool {
    let identifies = ["name", "vmid", "node", "type", "secret_file", "template"].contains(&attribute.name().as_str());
    let is_set_once = ["*computed*", "*fixed*", "*origin*"].iter().any(|mark| attribute.meaning.contains(mark));
    let is_volume = ["volume", "cdrom"].contains(&attribute.path.last().unwrap().as_str());
    !(identifies || is_set_once || is_volume || attribute.path[0] == "clone")
}

/// The words of an attribute that is a choice.
pub fn choices(attribute: &Attribute) -> Vec<&str> {
    attribute.ty.split('`').skip(1).step_by(2).collect()
}

/// Values of many shapes, of which one is likely to fit.
pub fn ordinary_values(attribute: &Attribute) -> Vec<String> {
    const TEXTS: &str = "a-word 192.0.2.7 192.0.2.7/24 2001:db8::7 2001:db8::7/64 22 pve1 shared /srv/a a@example.net \
        0x5000c500a1b2c3d4 BC:24:11:00:00:09 +aes q35 5/second SSH scsi0 socket 12345678-1234-1234-1234-123456789abc 0660";
    let values = match (attribute.path.last().unwrap().as_str(), attribute.ty.as_str()) {
        // Only Proxmox checks these two.
        ("schedule", _) => vec!["weekly"],
        ("ipam", _) => vec!["pve"],
        (_, "text") => TEXTS.split_whitespace().collect(),
        (_, "boolean") => vec![if attribute.default == "true" { "false" } else { "true" }],
        (_, "number") => vec!["2", "1400", "40", "5000", "40000"],
        (_, "size") => vec!["2G", "256M"],
        _ => choices(attribute).into_iter().filter(|word| *word != attribute.default).collect(),
    };
    values.into_iter().map(str::to_owned).collect()
}

/// The values that `FITTING` has for this attribute of this kind.
pub fn fitting_values(kind: &str, attribute: &Attribute) -> Vec<String> {
    let name = format!(".{kind}.{}", attribute.name());
    let fitting = FITTING.iter().find(|(end, _)| name.ends_with(&format!(".{end}")));
    fitting.iter().flat_map(|(_, values)| *values).map(|it| (*it).to_owned()).collect()
}

/// Values that Proxmox is apt to refuse, respell or ignore, defaults among them.
pub fn awkward_values(attribute: &Attribute) -> Vec<String> {
    const TEXTS: [&str; 7] = ["-a-b-", "two words", " padded ", "0", "Grüße 日本", "a,b=c;d:%41#&", "two\nlines"];
    let values = match attribute.ty.as_str() {
        "text" => TEXTS.to_vec(),
        "boolean" => vec![if attribute.default == "true" { "true" } else { "false" }],
        "number" => vec!["0", "1.5", "-1"],
        "size" => vec!["0"],
        _ => {
            // A longer list is one of languages or keyboards, which are all alike.
            let words = choices(attribute);
            let stride = if words.len() > 14 { 12 } else { 1 };
            words.into_iter().step_by(stride).collect()
        }
    };
    values.into_iter().map(str::to_owned).collect()
}
