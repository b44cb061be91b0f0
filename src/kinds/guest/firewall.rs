//! A guest's `firewall`.

use super::config::Guest;
use crate::kinds::preflight::Preflight;
use crate::kinds::{Case, Desired, Diff, Links, Live, Query, Reader, Step};
use crate::pve::Result;
use crate::schema::{Field, Leaves};

/// What was read of it, beyond its leaves.
#[derive(Clone, Default)]
pub struct Observed {}

pub fn fields() -> Vec<Field> {
    Vec::new()
}

/// Checks what involves several fields.
pub fn validate(_leaves: &mut Leaves) -> Vec<crate::schema::Problem> {
    Vec::new()
}

pub fn links(_desired: &Desired, _links: &mut Links) {}

pub async fn observe(_reader: &Reader, _query: &Query<'_>, _guest: &Guest, _live: &mut Live) -> Result<Observed> {
    Ok(Observed::default())
}

/// Adds to what comparing leaves has shown, for a guest that is there or is to be made.
pub fn refine(_case: &Case, _desired: &Desired, _diff: &mut Diff) {}

pub async fn check(_preflight: &mut Preflight<'_>, _case: &Case<'_>, _diff: &Diff) -> Result<()> {
    Ok(())
}

/// Comes before the guest is started or made a template.
pub fn step(_case: &Case, _desired: &Desired, guest: &Guest, _diff: &Diff) -> Option<Step> {
    let Observed {} = &guest.firewall;
    None
}
