//! Sizes. Every unit is binary, as in Proxmox.

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

const UNITS: [(char, u64); 4] = [('T', 1 << 40), ('G', GIB), ('M', MIB), ('K', 1 << 10)];

/// Reads `4G`, `4GB`, `4 GiB`, `1.5g` or a bare number of `bare_unit`s, rounding up to a byte.
pub fn parse_size(text: &str, bare_unit: u64) -> Option<u64> {
    let text = text.trim();
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let suffix = suffix.trim_start().to_ascii_uppercase();
    let spells = |letter: char| suffix.strip_prefix(letter).is_some_and(|rest| matches!(rest, "" | "B" | "I" | "IB"));
    let unit = match suffix.as_str() {
        "" => bare_unit,
        "B" => 1,
        _ => UNITS.iter().find(|(letter, _)| spells(*letter))?.1,
    };
    let bytes = (number.parse::<f64>().ok()? * unit as f64).ceil();
    (bytes < (1u64 << 53) as f64).then_some(bytes as u64)
}

/// In the largest unit that is exact.
pub fn format_size(bytes: u64) -> String {
    match UNITS.iter().find(|(_, unit)| bytes >= *unit && bytes.is_multiple_of(*unit)) {
        Some((letter, unit)) => format!("{}{letter}", bytes / unit),
        None => format!("{bytes}B"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_size_are_equal() {
        for text in ["4G", "4GB", "4 GiB", "4096M", "4g", "4Gi", "4096", "0.00390625T"] {
            assert_eq!(parse_size(text, MIB), Some(4 * GIB), "{text}");
        }
        assert_eq!(format_size(1024 * GIB), "1T");
        assert_eq!(format_size(1536 * MIB), "1536M");
    }

    #[test]
    fn refuses_what_is_no_size() {
        for text in ["", "G", "-4G", "4X", "4,5G", "1.2.3", "99999999999T", "4é"] {
            assert_eq!(parse_size(text, MIB), None, "{text}");
        }
    }
}
