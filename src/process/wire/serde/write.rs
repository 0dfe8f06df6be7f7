//! The serializer.

use serde::ser::{self, Serialize, Serializer};

use super::{Encoder, Error, Tag};

type Written = Result<(), Error>;

pub(super) struct Writer<'e, 'a>(pub(super) &'e mut Encoder<'a>);

impl Writer<'_, '_> {
    fn tag(&mut self, tag: Tag) -> &mut Self {
        self.0.copy(&[tag as u8]);
        self
    }

    fn fixed(&mut self, tag: Tag, bytes: &[u8]) -> Written {
        self.tag(tag).0.copy(bytes);
        Ok(())
    }

    fn counted(&mut self, tag: Tag, bytes: &[u8]) -> Written {
        self.tag(tag).0.put_u64(bytes.len() as u64);
        self.0.copy(bytes);
        Ok(())
    }

    fn open_variant(&mut self, name: &str) -> Result<&mut Self, Error> {
        self.tag(Tag::Map).serialize_str(name)?;
        Ok(self)
    }

    fn close(&mut self, levels: usize) -> Written {
        (0..levels).try_for_each(|_| self.fixed(Tag::End, &[]))
    }
}

macro_rules! numbers {
    ($($method:ident $number:ident $tag:ident,)*) => {$(
        fn $method(self, number: $number) -> Written {
            self.fixed(Tag::$tag, &number.to_ne_bytes())
        }
    )*};
}

impl Serializer for &mut Writer<'_, '_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers! {
        serialize_u8 u8 U8, serialize_u16 u16 U16, serialize_u32 u32 U32, serialize_u64 u64 U64,
        serialize_i8 i8 I8, serialize_i16 i16 I16, serialize_i32 i32 I32, serialize_i64 i64 I64,
        serialize_u128 u128 U128, serialize_i128 i128 I128,
        serialize_f32 f32 F32, serialize_f64 f64 F64,
    }

    fn serialize_bool(self, flag: bool) -> Written {
        self.fixed(if flag { Tag::True } else { Tag::False }, &[])
    }

    fn serialize_char(self, character: char) -> Written {
        self.fixed(Tag::Char, &u32::from(character).to_ne_bytes())
    }

    fn serialize_str(self, text: &str) -> Written {
        self.counted(Tag::Str, text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Written {
        self.counted(Tag::Bytes, bytes)
    }

    fn serialize_none(self) -> Written {
        self.fixed(Tag::None, &[])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        value.serialize(self.tag(Tag::Some))
    }

    fn serialize_unit(self) -> Written {
        self.fixed(Tag::Unit, &[])
    }

    fn serialize_unit_struct(self, _: &str) -> Written {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Written {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Written {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Written {
        value.serialize(self.open_variant(variant)?)?;
        self.close(1)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self.tag(Tag::Sequence))
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Error> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Self, Error> {
        self.open_variant(variant)?.serialize_seq(None)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Error> {
        Ok(self.tag(Tag::Map))
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Error> {
        self.serialize_map(None)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Self, Error> {
        self.open_variant(variant)?.serialize_map(None)
    }
}

/// Implements the traits that write the parts of a value. The number is how many levels they close.
macro_rules! compounds {
    ($($name:ident $levels:literal $($method:ident($($key:ident)?))*,)*) => {$(
        impl ser::$name for &mut Writer<'_, '_> {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Written {
                $(self.serialize_str($key)?;)?
                value.serialize(&mut **self)
            })*

            fn end(self) -> Written {
                self.close($levels)
            }
        }
    )*};
}
compounds! {
    SerializeSeq 1 serialize_element(),
    SerializeTuple 1 serialize_element(),
    SerializeTupleStruct 1 serialize_field(),
    SerializeTupleVariant 2 serialize_field(),
    SerializeMap 1 serialize_key() serialize_value(),
    SerializeStruct 1 serialize_field(key),
    SerializeStructVariant 2 serialize_field(key),
}
