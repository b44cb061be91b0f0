//! What the end-to-end tests need to know of the library. It is no stable interface.

/// The name of every kind in the registry.
pub fn kind_names() -> Vec<&'static str> {
    crate::kinds::names()
}
