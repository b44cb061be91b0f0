//! The tokens that an apply has left objects with, for the records of those that are replaced along with them.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::model::{Address, Record};
use crate::plan::Change;

#[derive(Default)]
pub struct Tokens(Mutex<HashMap<Address, String>>);

impl Tokens {
    /// Takes the token of the finished `record`, and gives it those that its companions have now.
    pub fn exchange(&self, change: &Change, record: &mut Record) {
        let mut tokens = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let renewed = change.companions.keys().filter_map(|address| tokens.get_key_value(address));
        record.companions.extend(renewed.map(|(address, token)| (address.clone(), token.clone())));
        tokens.insert(record.address.clone(), record.token.clone());
    }
}
