//! The shape of a document, with the position of every key and value.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::prune::is_bulk;

/// There is one for each value of a file, so it is small. A file's size limit fits in a `u32`.
#[derive(Default)]
pub struct Located {
    /// A field's name. The items of a list have none.
    name: Option<Box<str>>,
    place: Place,
    /// A mapping's are sorted by name.
    children: Box<[Located]>,
}

#[derive(Default, Clone, Copy)]
pub struct Place {
    /// Of the field's name, or of the item.
    pub line: u32,
    /// The bytes of the value, or of its anchor.
    pub start: u32,
    pub end: u32,
}

/// The place of `path`, or of as much of it as exists.
pub fn find(root: &Located, path: &[String]) -> Place {
    let mut found = root;
    for segment in path {
        let Some(child) = found.child(segment) else { break };
        found = child;
    }
    found.place
}

impl Located {
    fn child(&self, segment: &str) -> Option<&Self> {
        if self.children.first()?.name.is_none() {
            return self.children.get(segment.parse::<usize>().ok()?);
        }
        // Of repeated keys, the last counts.
        let up_to = self.children.partition_point(|child| child.name.as_deref() <= Some(segment));
        self.children[..up_to].last().filter(|child| child.name.as_deref() == Some(segment))
    }
}

impl<'de> Deserialize<'de> for Located {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let Spanned { value: Children(children), referenced, defined } = Spanned::deserialize(input)?;
        let (start, length) = (defined.span().byte_offset().unwrap_or(0), defined.span().byte_len().unwrap_or(0));
        let place = Place { line: small(referenced.line()), start: small(start), end: small(start + length) };
        Ok(Self { name: None, place, children: children.into() })
    }
}

fn small(number: u64) -> u32 {
    u32::try_from(number).unwrap_or(u32::MAX)
}

#[derive(Default)]
struct Children(Vec<Located>);

impl<'de> Deserialize<'de> for Children {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Shape)
    }
}

struct Shape;

macro_rules! scalars {
    ($($method:ident($($type:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $type)?) -> Result<Children, E> {
            Ok(Children::default())
        })*
    };
}

impl<'de> Visitor<'de> for Shape {
    type Value = Children;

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

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Children, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Children)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Children, A::Error> {
        let mut children = Vec::new();
        while let Some(key) = fields.next_key::<Spanned<String>>()? {
            let mut child: Located = if is_bulk(&key.value) {
                fields.next_value::<IgnoredAny>().map(|_| Located::default())?
            } else {
                fields.next_value()?
            };
            (child.name, child.place.line) = (Some(key.value.into()), small(key.defined.line()));
            children.push(child);
        }
        children.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Children(children))
    }
}
