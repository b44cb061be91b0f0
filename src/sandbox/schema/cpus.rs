//! The CPU models and flags that a VM can have.

use crate::sandbox::text::split_list;

/// QEMU's models, by vendor.
const MODELS: [(&str, &str); 3] = [
    (
        "GenuineIntel",
        "486 Broadwell Broadwell-IBRS Broadwell-noTSX Broadwell-noTSX-IBRS Cascadelake-Server
        Cascadelake-Server-noTSX Cascadelake-Server-v2 Cascadelake-Server-v4 Cascadelake-Server-v5 ClearwaterForest
        Conroe Cooperlake Cooperlake-v2 GraniteRapids GraniteRapids-v2 GraniteRapids-v3 Haswell Haswell-IBRS
        Haswell-noTSX Haswell-noTSX-IBRS Icelake-Client Icelake-Client-noTSX Icelake-Server Icelake-Server-noTSX
        Icelake-Server-v3 Icelake-Server-v4 Icelake-Server-v5 Icelake-Server-v6 Icelake-Server-v7 IvyBridge
        IvyBridge-IBRS KnightsMill Nehalem Nehalem-IBRS Penryn SandyBridge SandyBridge-IBRS SapphireRapids
        SapphireRapids-v2 SapphireRapids-v3 SapphireRapids-v4 SierraForest SierraForest-v2 SierraForest-v3
        Skylake-Client Skylake-Client-IBRS Skylake-Client-noTSX-IBRS Skylake-Client-v4 Skylake-Server
        Skylake-Server-IBRS Skylake-Server-noTSX-IBRS Skylake-Server-v4 Skylake-Server-v5 Westmere Westmere-IBRS
        core2duo coreduo pentium pentium2 pentium3",
    ),
    (
        "AuthenticAMD",
        "EPYC EPYC-Genoa EPYC-Genoa-v2 EPYC-IBPB EPYC-Milan EPYC-Milan-v2 EPYC-Milan-v3 EPYC-Rome EPYC-Rome-v2
        EPYC-Rome-v3 EPYC-Rome-v4 EPYC-Rome-v5 EPYC-Turin EPYC-v3 EPYC-v4 EPYC-v5 Opteron_G1 Opteron_G2 Opteron_G3
        Opteron_G4 Opteron_G5 athlon phenom",
    ),
    ("default", "host kvm32 kvm64 max qemu32 qemu64"),
];

/// The models that Proxmox builds from another and a set of flags.
pub const ABSTRACT_CPU_MODELS: [&str; 4] = ["x86-64-v2", "x86-64-v2-AES", "x86-64-v3", "x86-64-v4"];

pub const FLAGS: &str = "aes, amd-no-ssb, amd-ssbd, hv-evmcs, hv-tlbflush, ibpb, md-clear, nested-virt, pcid, pdpe1gb, \
    spec-ctrl, ssbd, virt-ssbd";

/// Each built-in model, with its vendor.
pub fn cpu_models() -> impl Iterator<Item = (&'static str, &'static str)> {
    let own = MODELS.into_iter().flat_map(|(vendor, names)| split_list(names).map(move |name| (name, vendor)));
    own.chain(ABSTRACT_CPU_MODELS.map(|name| (name, "default")))
}
