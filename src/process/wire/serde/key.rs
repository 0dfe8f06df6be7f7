//! A map's key as JSON keeps it: text, which a type may ask for as a number.

use std::borrow::Cow;
use std::fmt;

use serde::de::value::CowStrDeserializer;
use serde::de::{Deserializer, Error as _, Visitor};

use super::error::SerdeError;

pub(super) struct TextKey<'de>(Cow<'de, str>);

impl<'de> TextKey<'de> {
    /// Reads a string, or a scalar as its text.
    pub(super) fn read(
        source: impl Deserializer<'de, Error = SerdeError>,
    ) -> Result<Self, SerdeError> {
        source.deserialize_any(ToText).map(Self)
    }
}

struct ToText;

macro_rules! to_text {
    ($($method:ident $type:ty,)*) => {$(
        fn $method<E>(self, value: $type) -> Result<Self::Value, E> {
            Ok(value.to_string().into())
        }
    )*};
}

impl<'de> Visitor<'de> for ToText {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(text.into())
    }

    to_text! {
        visit_bool bool, visit_char char, visit_u64 u64, visit_i64 i64, visit_u128 u128,
        visit_i128 i128, visit_f32 f32, visit_f64 f64,
    }
}

macro_rules! parsed {
    ($($method:ident $visit:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
            visitor.$visit(self.0.parse().map_err(SerdeError::custom)?)
        }
    )*};
}

/// JSON shows a number as signed only if it is negative.
macro_rules! signed {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
            match self.0.parse() {
                Ok(number) => visitor.visit_u64(number),
                Err(_) => visitor.visit_i64(self.0.parse().map_err(SerdeError::custom)?),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for TextKey<'de> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        match self.0 {
            Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
            Cow::Owned(text) => visitor.visit_string(text),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        visitor.visit_enum(CowStrDeserializer::new(self.0))
    }

    parsed! {
        deserialize_bool visit_bool, deserialize_f32 visit_f32, deserialize_f64 visit_f64,
        deserialize_u8 visit_u8, deserialize_u16 visit_u16, deserialize_u32 visit_u32,
        deserialize_u64 visit_u64, deserialize_u128 visit_u128,
        deserialize_i128 visit_i128,
    }

    signed!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);

    serde::forward_to_deserialize_any! {
        char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map struct
        identifier ignored_any
    }
}
