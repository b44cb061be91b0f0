use super::Kind;

pub(super) fn kinds() -> Vec<Box<dyn Kind>> {
    Vec::new()
}
