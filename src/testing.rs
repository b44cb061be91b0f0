//! What the end-to-end tests need to know of the library. It is no stable interface.

/// The name of every kind in the registry whose objects are not on this machine.
pub fn kind_names() -> Vec<&'static str> {
    crate::kinds::remote().map(|kind| kind.name()).collect()
}

/// The names of the other kinds.
pub fn local_kind_names() -> Vec<&'static str> {
    crate::kinds::names().into_iter().filter(|name| !kind_names().contains(name)).collect()
}

/// The name of every top-level attribute of a VM or a container.
pub fn guest_attributes() -> Vec<&'static str> {
    let guests = crate::kinds::all().filter(|kind| kind.key_kind() == crate::kinds::names::GUEST);
    guests.flat_map(|kind| kind.schema().fields()).map(|field| field.name).collect()
}
