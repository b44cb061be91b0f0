//! A node's `/etc/hosts`, which Proxmox reads and writes whole.

use std::collections::BTreeMap;
use std::net::IpAddr;

/// The text of the file.
#[derive(Clone, Default)]
pub struct Hosts(pub String);

/// The address and the names of a line that has them.
fn entry(line: &str) -> Option<(IpAddr, Vec<&str>)> {
    let mut words = line.split('#').next()?.split_whitespace();
    Some((words.next()?.parse().ok()?, words.collect()))
}

pub fn is_name(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}

/// Whether every installation has a line for this address.
pub fn is_standard(address: IpAddr) -> bool {
    address.is_loopback() || matches!(address, IpAddr::V6(v6) if v6.is_multicast() || v6.segments()[0] == 0xfe00)
}

impl Hosts {
    /// The names of each address, from all of its lines.
    pub fn entries(&self) -> BTreeMap<IpAddr, Vec<&str>> {
        let mut entries: BTreeMap<IpAddr, Vec<&str>> = BTreeMap::new();
        for (address, names) in self.0.lines().filter_map(entry).filter(|(_, names)| !names.is_empty()) {
            entries.entry(address).or_default().extend(names);
        }
        entries
    }

    /// The address under which the cluster's services find the node called `name`.
    pub fn address_of(&self, name: &str) -> Option<IpAddr> {
        let mut entries = self.0.lines().filter_map(entry).filter(|(address, _)| !address.is_loopback());
        Some(entries.find(|(_, names)| names.iter().any(|it| it.eq_ignore_ascii_case(name)))?.0)
    }

    /// Gives `address` one line with these names, or none. All other lines stay as they are.
    pub fn set(&mut self, address: IpAddr, names: Option<&str>) {
        let mut new_line = names.map(|names| format!("{address} {names}\n"));
        let mut text = String::new();
        for line in self.0.lines() {
            if entry(line).is_some_and(|(own, _)| own == address) {
                text.extend(new_line.take());
            } else {
                text.extend([line, "\n"]);
            }
        }
        text.extend(new_line);
        self.0 = text;
    }

    /// The number of the first line that Proxmox refuses to write: one that is indented or ends in a comment, say.
    pub fn refused_line(&self) -> Option<usize> {
        let is_accepted = |line: &str| {
            let mut words = line.split(char::is_whitespace);
            let is_entry = words.next().is_some_and(|word| word.parse::<IpAddr>().is_ok()) && words.all(is_name);
            is_entry || line.trim().is_empty() || line.trim_start().starts_with('#')
        };
        self.0.lines().position(|line| !is_accepted(line)).map(|index| index + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_every_other_line() {
        let mut hosts = Hosts("# ours\n::1 a\n192.0.2.1\tb  c\n\n0:0::1 d\n192.0.2.2 e".into());
        let address = |text: &str| text.parse().unwrap();
        assert_eq!(hosts.entries()[&address("::1")], ["a", "d"]);
        hosts.set(address("::1"), Some("f"));
        hosts.set(address("192.0.2.2"), None);
        hosts.set(address("192.0.2.3"), Some("g h"));
        assert_eq!(hosts.0, "# ours\n::1 f\n192.0.2.1\tb  c\n\n192.0.2.3 g h\n");
    }

    #[test]
    fn proxmox_takes_only_plain_lines() {
        assert_eq!(Hosts(" # a\n\n::1\ta  b \n".into()).refused_line(), None);
        for line in [" ::1 a", "::1 a # b", "::1 a_b", "a b"] {
            assert_eq!(Hosts(format!("# a\n{line}\n")).refused_line(), Some(2), "{line}");
        }
    }
}
