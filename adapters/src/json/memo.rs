//! Remembers what was made from a schema: an assistant sends the same tools with every turn.

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::Json;

/// Counted in the schemas' own text.
const BYTES: u64 = 4 << 20;
const BYTES_PER_ENTRY: u64 = 256;

pub struct Memo<T>(Cache<String, T, BySize>);

#[derive(Clone)]
struct BySize;

impl<T> Weighter<String, T> for BySize {
    fn weight(&self, text: &String, _: &T) -> u64 {
        text.len() as u64 + BYTES_PER_ENTRY
    }
}

impl<T: Clone> Default for Memo<T> {
    fn default() -> Self {
        Self(Cache::with_weighter((BYTES / BYTES_PER_ENTRY / 4) as usize, BYTES, BySize))
    }
}

impl<T: Clone> Memo<T> {
    pub fn get_or_make(&self, schema: &Json, make: impl FnOnce() -> T) -> T {
        let Ok(made) = self
            .0
            .get_or_insert_with(schema.as_str(), || Ok::<_, std::convert::Infallible>(make()));
        made
    }
}
