//! The objects in one file of a dump, each as JSON. A JSON file is read as a stream, so it may have any size.

use std::fmt;
use std::io::{BufReader, Read};
use std::marker::PhantomData;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::{DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::limits;
use crate::manifest::{Remark, Source};

/// So much of a file is looked at to tell what it is.
const HEAD_BYTES: u64 = 64 * limits::KIB as u64;
const LOG_MARK: &str = "==== START logs for container";

pub(super) enum Part {
    /// With the fields that stand before its items. In YAML, its `kind` is not among them.
    ListStart(TypeMeta),
    Object(String),
    ListEnd(TypeMeta),
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TypeMeta {
    pub api_version: String,
    pub kind: String,
}

/// Unless `is_expected`, a file that does not begin like Kubernetes objects is passed over.
pub(super) fn read(
    name: &str,
    reader: &mut dyn Read,
    is_expected: bool,
    each: &mut dyn FnMut(Part),
) -> Result<(), Remark> {
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
    let mut head = Vec::new();
    text.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(|error| Remark::on_file(name, error))?;
    let start = String::from_utf8_lossy(&head);
    if !is_expected && !start.contains("apiVersion") {
        return Ok(());
    }
    let text = head.as_slice().chain(text);
    if !start.trim_start().starts_with(['{', '[']) {
        let source = Source::read(name, text)?;
        let documents: Vec<YamlDocument> =
            source.appended_documents().map_err(|remark| explained(remark, source.text().contains(LOG_MARK)))?;
        documents.into_iter().flat_map(|document| document.0).for_each(each);
        return Ok(());
    }

    let mut json = serde_json::Deserializer::from_reader(BufReader::new(text));
    // `jq`, and `>>`, put one value after another.
    while json.end().is_err() {
        if let Err(error) = (Document::<Box<RawValue>> { each, item: PhantomData }).deserialize(&mut json) {
            let message = if error.is_eof() { format!("it is cut short: {error}") } else { error.to_string() };
            return Err(explained(Remark::on_file(name, message), start.contains(LOG_MARK)));
        }
    }
    Ok(())
}

fn explained(mut remark: Remark, has_logs: bool) -> Remark {
    if has_logs {
        remark
            .message
            .push_str("; it has logs between its lists, so run `kubectl cluster-info dump` with --output-directory");
    }
    remark
}

struct YamlDocument(Vec<Part>);

impl<'de> Deserialize<'de> for YamlDocument {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut parts = Vec::new();
        Document::<Value> { each: &mut |part| parts.push(part), item: PhantomData }.deserialize(input)?;
        Ok(Self(parts))
    }
}

/// One object, a list, or a bare array. `Item` is what each item is read as, on its way to JSON.
struct Document<'e, Item> {
    each: &'e mut dyn FnMut(Part),
    item: PhantomData<Item>,
}

/// The value of `items`.
struct Items<'d, 'e, Item>(&'d mut Document<'e, Item>);

impl<Item> Document<'_, Item> {
    fn finish(&mut self, fields: Map<String, Value>) {
        (self.each)(if fields.contains_key("items") {
            Part::ListEnd(type_of(&fields))
        } else {
            Part::Object(Value::Object(fields).to_string())
        });
    }
}

fn type_of(fields: &Map<String, Value>) -> TypeMeta {
    TypeMeta::deserialize(fields).unwrap_or_default()
}

impl<'de, Item: DeserializeOwned + fmt::Display> DeserializeSeed<'de> for Document<'_, Item> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de, Item: DeserializeOwned + fmt::Display> Visitor<'de> for Document<'_, Item> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a Kubernetes object or a list of them")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, items: A) -> Result<(), A::Error> {
        (self.each)(Part::ListStart(TypeMeta::default()));
        Items(&mut self).visit_seq(items)?;
        (self.each)(Part::ListEnd(TypeMeta::default()));
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            // YAML that was appended with `>>` has no `---`, so the next object begins where a key repeats.
            if fields.contains_key(&key) {
                self.finish(std::mem::take(&mut fields));
            }
            let value = if key == "items" {
                (self.each)(Part::ListStart(type_of(&fields)));
                map.next_value_seed(Items(&mut self))?;
                Value::Null
            } else {
                map.next_value()?
            };
            fields.insert(key, value);
        }
        self.finish(fields);
        Ok(())
    }
}

impl<'de, Item: DeserializeOwned + fmt::Display> DeserializeSeed<'de> for Items<'_, '_, Item> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de, Item: DeserializeOwned + fmt::Display> Visitor<'de> for Items<'_, '_, Item> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of objects")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<Item>()? {
            (self.0.each)(Part::Object(item.to_string()));
        }
        Ok(())
    }
}
