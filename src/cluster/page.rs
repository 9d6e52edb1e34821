//! One page of a list, split into its items without reading them.

use std::ops::Range;

use kube::api::ListMeta;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::workload::read::or_default;

pub(super) struct Page {
    text: String,
    pub items: Vec<Range<usize>>,
    /// How many more there are, if the API server says.
    pub on_later_pages: u64,
}

impl Page {
    pub fn split(text: String) -> serde_json::Result<(Self, ListMeta)> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: ListMeta,
            #[serde(borrow, deserialize_with = "or_default")]
            items: Vec<&'a RawValue>,
        }

        let List { metadata, items } = serde_json::from_str(&text)?;
        let ranges = items.into_iter().map(|item| {
            let start = item.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + item.get().len()
        });
        let items = ranges.collect();
        let on_later_pages = metadata.remaining_item_count.unwrap_or(0).unsigned_abs();
        Ok((Self { text, items, on_later_pages }, metadata))
    }

    /// Each as JSON.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.items.iter().map(|range| &self.text[range.clone()])
    }
}
