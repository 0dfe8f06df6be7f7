//! The deserializer.

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Decoder, Error, Tag};

/// Keeps a damaged message from overflowing the stack.
const MAX_DEPTH: usize = 512;

pub(super) struct Reader<'d> {
    decoder: &'d mut Decoder,
    /// A tag that was read, and is yet to be acted on.
    peeked: Option<Tag>,
    depth: usize,
}

impl<'d> Reader<'d> {
    pub(super) fn new(decoder: &'d mut Decoder) -> Self {
        Self {
            decoder,
            peeked: None,
            depth: 0,
        }
    }

    fn tag(&mut self) -> Result<Tag, Error> {
        if let Some(tag) = self.peeked.take() {
            return Ok(tag);
        }
        let index = usize::from(self.decoder.get::<u8>()?);
        Tag::ALL
            .get(index)
            .copied()
            .ok_or_else(|| Error("a value has no type".into()))
    }

    fn peek(&mut self) -> Result<Tag, Error> {
        let tag = self.tag()?;
        Ok(*self.peeked.insert(tag))
    }

    fn text(&mut self) -> Result<&str, Error> {
        let count = self.decoder.count()?;
        std::str::from_utf8(self.decoder.take(count)?)
            .map_err(|_| Error("a string is not UTF-8".into()))
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.depth == MAX_DEPTH {
            return Err(Error(format!(
                "a value is nested more than {MAX_DEPTH} deep"
            )));
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    /// Reads the items of a sequence or a map, and its end.
    fn items<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        let value = self.nested(read)?;
        match self.tag()? {
            Tag::End => Ok(value),
            _ => Err(Error("a value has more parts than its type".into())),
        }
    }

    /// Apart from `deserialize_any`, so that each level of nesting takes little stack.
    fn scalar<'de, V: Visitor<'de>>(&mut self, tag: Tag, visitor: V) -> Result<V::Value, Error> {
        let decoder = &mut *self.decoder;
        match tag {
            Tag::Unit => visitor.visit_unit(),
            Tag::None => visitor.visit_none(),
            Tag::False | Tag::True => visitor.visit_bool(tag == Tag::True),
            Tag::U8 => visitor.visit_u8(decoder.get()?),
            Tag::U16 => visitor.visit_u16(decoder.get()?),
            Tag::U32 => visitor.visit_u32(decoder.get()?),
            Tag::U64 => visitor.visit_u64(decoder.get()?),
            Tag::U128 => visitor.visit_u128(decoder.get()?),
            Tag::I8 => visitor.visit_i8(decoder.get()?),
            Tag::I16 => visitor.visit_i16(decoder.get()?),
            Tag::I32 => visitor.visit_i32(decoder.get()?),
            Tag::I64 => visitor.visit_i64(decoder.get()?),
            Tag::I128 => visitor.visit_i128(decoder.get()?),
            Tag::F32 => visitor.visit_f32(decoder.get()?),
            Tag::F64 => visitor.visit_f64(decoder.get()?),
            Tag::Char => visitor.visit_char(decoder.get()?),
            Tag::Bytes => visitor.visit_byte_buf(decoder.get()?),
            Tag::Str => visitor.visit_str(self.text()?),
            Tag::Some | Tag::Sequence | Tag::Map | Tag::End => {
                Err(Error("a value is missing".into()))
            }
        }
    }
}

impl<'de> Deserializer<'de> for &mut Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.tag()? {
            Tag::Some => self.nested(|reader| visitor.visit_some(reader)),
            Tag::Sequence => self.items(|reader| visitor.visit_seq(reader)),
            Tag::Map => self.items(|reader| visitor.visit_map(reader)),
            tag => self.scalar(tag, visitor),
        }
    }

    /// A field may be written bare and read as an option, as `#[serde(serialize_with)]` allows.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.peek()? {
            Tag::None | Tag::Some => self.deserialize_any(visitor),
            _ => self.nested(|reader| visitor.visit_some(reader)),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.tag()? {
            Tag::Str => visitor.visit_enum(StrDeserializer::new(self.text()?)),
            Tag::Map => self.items(|reader| visitor.visit_enum(MapAccessDeserializer::new(reader))),
            _ => Err(Error("a value is not an enum".into())),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> SeqAccess<'de> for Reader<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        match self.peek()? {
            Tag::End => Ok(None),
            _ => seed.deserialize(self).map(Some),
        }
    }
}

impl<'de> MapAccess<'de> for Reader<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        seed.deserialize(self)
    }
}
