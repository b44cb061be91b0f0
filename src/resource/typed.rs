//! The context, query and observation as one kind sees them, with its own types for what it reads and remembers.

use std::ops::Deref;
use std::sync::Arc;

use super::{Live, Observation, Query, ResourceContext};

/// A [`ResourceContext`] with what the kind observed (`O`) and what it remembers (`M`).
pub struct KindContext<'a, O, M> {
    pub(super) resource: ResourceContext<'a>,
    pub observed: &'a O,
    pub memory: &'a M,
}

impl<'a, O, M> Deref for KindContext<'a, O, M> {
    type Target = ResourceContext<'a>;

    fn deref(&self) -> &ResourceContext<'a> {
        &self.resource
    }
}

/// A [`Query`] with what the kind remembers.
pub struct KindQuery<'a, M> {
    pub query: Query<'a>,
    pub memory: &'a M,
}

impl<'a, M> Deref for KindQuery<'a, M> {
    type Target = Query<'a>;

    fn deref(&self) -> &Query<'a> {
        &self.query
    }
}

/// An [`Observation`] with what else the kind has read, and will need when it decides.
pub struct KindObservation<O> {
    pub observation: Observation,
    pub observed: O,
}

impl<O> KindObservation<O> {
    pub fn present(live: Live, observed: O) -> Self {
        Self { observation: Observation::Present(Arc::new(live)), observed }
    }

    pub fn absent(observed: O) -> Self {
        Self { observation: Observation::absent(), observed }
    }
}

impl<O: Default> From<Observation> for KindObservation<O> {
    fn from(observation: Observation) -> Self {
        Self { observation, observed: O::default() }
    }
}
