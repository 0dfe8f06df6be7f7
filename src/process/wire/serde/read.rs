//! The deserializer.

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

use super::depth::MAX_LEVELS;
use super::error::SerdeError;
use super::key::TextKey;
use super::tag::Tag;
use crate::process::error::MessageError;
use crate::process::wire::buffer::try_copy;
use crate::sys::process::large_stack::StackLimit;

/// How values are shown to a type's `Deserialize`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    /// As they were written.
    Exact,
    /// As they would come back from JSON, which some types count on: `Some` is not marked, a unit
    /// and `None` are the same, bytes are a sequence, only a negative number is signed, and the keys
    /// of a map are text.
    LikeJson,
}

pub(super) struct Reader<'de> {
    /// What is yet to be read.
    pub(super) bytes: &'de [u8],
    view: Reading,
    /// Whether a part was shown that the other view might show otherwise without any error.
    pub(super) is_ambiguous: bool,
    levels: usize,
    stack: StackLimit,
}

impl<'de> Reader<'de> {
    pub(super) fn new(bytes: &'de [u8], view: Reading, stack: StackLimit) -> Self {
        Self {
            bytes,
            view,
            is_ambiguous: false,
            levels: 0,
            stack,
        }
    }

    fn take(&mut self, count: usize) -> Result<&'de [u8], SerdeError> {
        let (taken, rest) = (self.bytes.split_at_checked(count))
            .ok_or_else(|| SerdeError::custom("it ends in the middle of a value"))?;
        self.bytes = rest;
        Ok(taken)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], SerdeError> {
        Ok(self.take(N)?.try_into().expect("`take` gives N bytes"))
    }

    fn counted(&mut self) -> Result<&'de [u8], SerdeError> {
        let count = u64::from_ne_bytes(self.array()?);
        self.take(count.try_into().unwrap_or(usize::MAX))
    }

    fn text(&mut self) -> Result<&'de str, SerdeError> {
        std::str::from_utf8(self.counted()?)
            .map_err(|_| SerdeError::custom("a string is not UTF-8"))
    }

    fn peek(&mut self) -> Result<Tag, SerdeError> {
        while self.view == Reading::LikeJson && self.bytes.first() == Some(&(Tag::Some as u8)) {
            self.take(1)?;
        }
        let tag = (self.bytes.first()).and_then(|&index| Tag::ALL.get(usize::from(index)));
        tag.copied()
            .ok_or_else(|| SerdeError::custom("a value has no type"))
    }

    fn tag(&mut self) -> Result<Tag, SerdeError> {
        let tag = self.peek()?;
        self.take(1)?;
        Ok(tag)
    }

    /// The writer keeps to a limit. This one keeps a damaged message from overflowing the stack.
    fn nested<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, SerdeError>,
    ) -> Result<T, SerdeError> {
        // A variant with fields is one level to the writer, and two here.
        if self.levels == 2 * MAX_LEVELS || self.stack.is_near() {
            return Err(MessageError::too_deep().into());
        }
        self.levels += 1;
        let value = read(self);
        self.levels -= 1;
        value
    }

    /// Reads the items of a sequence or a map, and its end.
    fn items<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, SerdeError>,
    ) -> Result<T, SerdeError> {
        let value = self.nested(read)?;
        match self.tag()? {
            Tag::End => Ok(value),
            _ => Err(SerdeError::custom("a value has more parts than its type")),
        }
    }

    /// Apart from `deserialize_any`, so that each level of nesting takes little stack.
    fn scalar<V: Visitor<'de>>(&mut self, tag: Tag, visitor: V) -> Result<V::Value, SerdeError> {
        let is_like_json = self.view == Reading::LikeJson;
        macro_rules! signed {
            ($type:ident $visit:ident) => {
                match $type::from_ne_bytes(self.array()?) {
                    number @ 0.. if is_like_json => visitor.visit_u64(number as u64),
                    number => visitor.$visit(number),
                }
            };
        }
        match tag {
            Tag::Unit => visitor.visit_unit(),
            Tag::None if is_like_json => visitor.visit_unit(),
            Tag::None => visitor.visit_none(),
            Tag::False | Tag::True => visitor.visit_bool(tag == Tag::True),
            Tag::U8 => visitor.visit_u8(u8::from_ne_bytes(self.array()?)),
            Tag::U16 => visitor.visit_u16(u16::from_ne_bytes(self.array()?)),
            Tag::U32 => visitor.visit_u32(u32::from_ne_bytes(self.array()?)),
            Tag::U64 => visitor.visit_u64(u64::from_ne_bytes(self.array()?)),
            Tag::I8 => signed!(i8 visit_i8),
            Tag::I16 => signed!(i16 visit_i16),
            Tag::I32 => signed!(i32 visit_i32),
            Tag::I64 => signed!(i64 visit_i64),
            Tag::U128 => {
                let number = u128::from_ne_bytes(self.array()?);
                match u64::try_from(number) {
                    Ok(small) if is_like_json => visitor.visit_u64(small),
                    _ => visitor.visit_u128(number),
                }
            }
            Tag::I128 => {
                let number = i128::from_ne_bytes(self.array()?);
                match (u64::try_from(number), i64::try_from(number)) {
                    (Ok(small), _) if is_like_json => visitor.visit_u64(small),
                    (_, Ok(small)) if is_like_json => visitor.visit_i64(small),
                    _ => visitor.visit_i128(number),
                }
            }
            Tag::F32 => visitor.visit_f32(f32::from_ne_bytes(self.array()?)),
            Tag::F64 => visitor.visit_f64(f64::from_ne_bytes(self.array()?)),
            Tag::Char => {
                let character = char::from_u32(u32::from_ne_bytes(self.array()?));
                visitor.visit_char(
                    character.ok_or_else(|| SerdeError::custom("a char is out of range"))?,
                )
            }
            Tag::Bytes if is_like_json => {
                SeqDeserializer::new(self.counted()?.iter().copied()).deserialize_any(visitor)
            }
            Tag::Bytes => visitor.visit_byte_buf(try_copy(self.counted()?)?),
            Tag::Str => visitor.visit_borrowed_str(self.text()?),
            Tag::Some | Tag::Sequence | Tag::Map | Tag::End => {
                Err(SerdeError::custom("a value is missing"))
            }
        }
    }
}

/// A type that asks for a signed number and is shown one leaves nothing in doubt.
macro_rules! signed_methods {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
            if self.peek()?.is_signed() { self.tag().and_then(|tag| self.scalar(tag, visitor)) } else { self.deserialize_any(visitor)
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        let tag = self.tag()?;
        // Serde may keep the part for later, and then hide an error, as an untagged enum does.
        self.is_ambiguous |= matches!(tag, Tag::Some | Tag::Bytes) || tag.is_signed();
        match tag {
            Tag::Some => self.nested(|reader| visitor.visit_some(reader)),
            Tag::Sequence => self.items(|reader| visitor.visit_seq(reader)),
            Tag::Map => self.items(|reader| visitor.visit_map(reader)),
            tag => self.scalar(tag, visitor),
        }
    }

    /// A field may be written bare and read as an option, as `#[serde(serialize_with)]` allows.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        let tag = self.peek()?;
        if tag == Tag::None || (tag == Tag::Unit && self.view == Reading::LikeJson) {
            self.take(1)?;
            return visitor.visit_none();
        }
        if tag == Tag::Some {
            self.take(1)?;
        }
        self.is_ambiguous |= matches!(self.peek()?, Tag::None | Tag::Unit);
        self.nested(|reader| visitor.visit_some(reader))
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        match (self.peek()?, self.view) {
            (Tag::Bytes, Reading::Exact) => self.tag().and_then(|tag| self.scalar(tag, visitor)),
            (Tag::Bytes | Tag::Str, Reading::LikeJson) => {
                self.take(1)?;
                visitor.visit_borrowed_bytes(self.counted()?)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        // serde_json's `RawValue` writes itself as a struct, and asks for a newtype to get it back.
        if name.starts_with("$serde_json::") {
            return self.deserialize_any(visitor);
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        match self.tag()? {
            Tag::Str => visitor.visit_enum(BorrowedStrDeserializer::new(self.text()?)),
            Tag::Map => self.items(|reader| visitor.visit_enum(MapAccessDeserializer::new(reader))),
            _ => Err(SerdeError::custom("a value is not an enum")),
        }
    }

    signed_methods!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);

    serde::forward_to_deserialize_any! {
        bool u8 u16 u32 u64 u128 f32 f64 char str string unit
        unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> SeqAccess<'de> for Reader<'de> {
    type Error = SerdeError;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, SerdeError> {
        match self.peek()? {
            Tag::End => Ok(None),
            _ => seed.deserialize(self).map(Some),
        }
    }
}

impl<'de> MapAccess<'de> for Reader<'de> {
    type Error = SerdeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, SerdeError> {
        match (self.view, self.peek()?) {
            (Reading::Exact, _)
            | (_, Tag::End | Tag::Sequence | Tag::Map | Tag::Bytes | Tag::None | Tag::Unit) => {
                self.next_element_seed(seed)
            }
            (Reading::LikeJson, _) => seed.deserialize(TextKey::read(&mut *self)?).map(Some),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(
        &mut self,
        seed: V,
    ) -> Result<V::Value, SerdeError> {
        seed.deserialize(self)
    }
}
