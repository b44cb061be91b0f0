//! The options of an emulated CPU, which a VM and a custom model both have.

use crate::schema::{Field, Type};

/// All but the model. `flag` says which flags may be set.
pub fn options(flag: Type) -> Vec<Field> {
    let vendor_id = Type::pattern("[A-Za-z0-9]{1,12}", "up to 12 letters and digits");
    let bits = Type::pattern(r"host|[89]|[1-5]\d|6[0-4]", "8 to 64, or `host`");
    vec![
        Field::new("flags", Type::set(flag, ';'), "Features to add or remove."),
        Field::new("hidden", Type::Bool, "Hide the hypervisor from the guest.").default("0"),
        Field::new("hv_vendor_id", vendor_id, "The Hyper-V vendor ID.").wire("hv-vendor-id"),
        Field::new("phys_bits", bits, "Physical address bits, or `host`.").wire("phys-bits"),
        Field::new("guest_phys_bits", Type::Int(32, 64), "Address bits open to the guest.")
            .wire("guest-phys-bits")
            .since(9, 0),
        Field::new("level", Type::Int(0, u32::MAX.into()), "The highest basic CPUID leaf that it reports.").since(9, 2),
    ]
}
