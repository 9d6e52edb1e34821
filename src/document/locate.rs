//! The shape of a document, with the position of every key and value.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::prune::BULK;

#[derive(Default)]
pub struct Located(Vec<Child>);

struct Child {
    /// A field's name, or an index.
    name: String,
    line: u64,
    value: Spanned<Located>,
}

/// The line and the node at `path`, or at as much of it as exists.
pub fn find<'a>(root: &'a Spanned<Located>, path: &[String]) -> (u64, &'a Spanned<Located>) {
    let mut found = (root.referenced.line(), root);
    for segment in path {
        let children = &found.1.value.0;
        let indexed = segment.parse().ok().and_then(|index: usize| children.get(index));
        let named = |child: &&Child| child.name == *segment;
        match indexed.filter(named).or_else(|| children.iter().rfind(named)) {
            Some(child) => found = (child.line, &child.value),
            None => break,
        }
    }
    found
}

impl<'de> Deserialize<'de> for Located {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Shape)
    }
}

struct Shape;

macro_rules! scalars {
    ($($method:ident($($type:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $type)?) -> Result<Located, E> {
            Ok(Located::default())
        })*
    };
}

impl<'de> Visitor<'de> for Shape {
    type Value = Located;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a YAML value")
    }

    scalars!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Located, A::Error> {
        let mut children = Vec::new();
        while let Some(value) = items.next_element::<Spanned<Located>>()? {
            children.push(Child { name: children.len().to_string(), line: value.referenced.line(), value });
        }
        Ok(Located(children))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Located, A::Error> {
        let mut children = Vec::new();
        while let Some(key) = fields.next_key::<Spanned<String>>()? {
            let value = if BULK.contains(&key.value.as_str()) {
                let Spanned { referenced, defined, .. } = fields.next_value::<Spanned<IgnoredAny>>()?;
                Spanned { value: Located::default(), referenced, defined }
            } else {
                fields.next_value()?
            };
            children.push(Child { name: key.value, line: key.defined.line(), value });
        }
        Ok(Located(children))
    }
}
