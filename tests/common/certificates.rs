//! Certificates for `first.example`, `second.example` and `zq7k.example`, and the one key that they share, which guards
//! nothing. Each macro takes what ends a line, since a manifest on one line has to escape that.

macro_rules! first {
    ($end:literal) => {
        concat!(
            "-----BEGIN CERTIFICATE-----",
            $end,
            "MIIBRjCB7qADAgECAgEBMAoGCCqGSM49BAMCMBgxFjAUBgNVBAMMDWZpcnN0LmV4YW1wbGUwIBcNMjcwMTAxMDQ1MDA1WhgPMjEy",
            "NjEyMDgwNDUwMDVaMBgxFjAUBgNVBAMMDWZpcnN0LmV4YW1wbGUwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAASI9vXdAgTbdAoc",
            "5QZk6CrgOsfQOrK+oX1bMyTlT/j3qh6ily7GlbBzzDJoe08GL3P9Esygq7LaKTRa+w+KCXcPoycwJTAYBgNVHREEETAPgg1maXJz",
            "dC5leGFtcGxlMAkGA1UdEwQCMAAwCgYIKoZIzj0EAwIDRwAwRAIfa7DI1w0r6+niKQKMEkyeVdIpCoZxEDEriUEmC4HgDwIhAJhw",
            "8z4BijGcB3UVsy6ubaGjjilCYfExIpe/aHrlxtPd",
            $end,
            "-----END CERTIFICATE-----",
        )
    };
}

macro_rules! second {
    ($end:literal) => {
        concat!(
            "-----BEGIN CERTIFICATE-----",
            $end,
            "MIIBSzCB8aADAgECAgEBMAoGCCqGSM49BAMCMBkxFzAVBgNVBAMMDnNlY29uZC5leGFtcGxlMCAXDTI3MDEwMTA0NTAwNVoYDzIx",
            "MjYxMjA4MDQ1MDA1WjAZMRcwFQYDVQQDDA5zZWNvbmQuZXhhbXBsZTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABIj29d0CBNt0",
            "ChzlBmToKuA6x9A6sr6hfVszJOVP+PeqHqKXLsaVsHPMMmh7TwYvc/0SzKCrstopNFr7D4oJdw+jKDAmMBkGA1UdEQQSMBCCDnNl",
            "Y29uZC5leGFtcGxlMAkGA1UdEwQCMAAwCgYIKoZIzj0EAwIDSQAwRgIhAOV6V/imK0TCA6IdKwmeRute8j2KgQ9+RKZYK0KdCghQ",
            "AiEAgB8N8AiISnRdlSyzXklb64g3amjsqKX8sJTFIvLS0/g=",
            $end,
            "-----END CERTIFICATE-----",
        )
    };
}

macro_rules! third {
    ($end:literal) => {
        concat!(
            "-----BEGIN CERTIFICATE-----",
            $end,
            "MIIBRTCB66ADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDHpxN2suZXhhbXBsZTAgFw0yNzAxMDEwNDUwMDVaGA8yMTI2",
            "MTIwODA0NTAwNVowFzEVMBMGA1UEAwwMenE3ay5leGFtcGxlMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEiPb13QIE23QKHOUG",
            "ZOgq4DrH0DqyvqF9WzMk5U/496oeopcuxpWwc8wyaHtPBi9z/RLMoKuy2ik0WvsPigl3D6MmMCQwFwYDVR0RBBAwDoIMenE3ay5l",
            "eGFtcGxlMAkGA1UdEwQCMAAwCgYIKoZIzj0EAwIDSQAwRgIhALtQJTCp8StRQVTHkWocgkOemqpMey+OcRe2h71LXx/YAiEAk68F",
            "8FmmXFUVmgQAAbC2q20iDn/Cu5MtiULFisFyya0=",
            $end,
            "-----END CERTIFICATE-----",
        )
    };
}

macro_rules! key {
    ($end:literal) => {
        concat!(
            "-----BEGIN PRIVATE KEY-----",
            $end,
            "MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQgNCU5pH8cusjiTat5wq9q1sOzh0CZxBg6B0n0jBX7ehuhRANCAASI",
            "9vXdAgTbdAoc5QZk6CrgOsfQOrK+oX1bMyTlT/j3qh6ily7GlbBzzDJoe08GL3P9Esygq7LaKTRa+w+KCXcP",
            $end,
            "-----END PRIVATE KEY-----",
        )
    };
}

pub const FIRST: &str = first!("\n");
pub const SECOND: &str = second!("\n");
pub const THIRD: &str = third!("\n");
pub const KEY: &str = key!("\n");

/// The attributes of a `certificate` of pve2, and an edit of them.
pub const BODY: &str = concat!("node: pve2, certificate: \"", first!("\\n"), "\", key: \"", key!("\\n"), "\"");
pub const EDIT: (&str, &str) = (first!("\\n"), second!("\\n"));
