//! What the end-to-end tests need to know of the library. It is no stable interface.

/// The name of every kind in the registry.
pub fn kind_names() -> Vec<&'static str> {
    crate::kinds::names()
}

/// The name of every top-level attribute of a VM or a container.
pub fn guest_attributes() -> Vec<&'static str> {
    let guests = crate::kinds::all().filter(|kind| kind.key_kind() == crate::kinds::names::GUEST);
    guests.flat_map(|kind| kind.schema().fields()).map(|field| field.name).collect()
}
