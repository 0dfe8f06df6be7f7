//! The serializer.

use serde::ser::{self, Serialize, Serializer};

use super::depth::{DepthCounter, Level};
use super::error::SerdeError;
use super::tag::Tag;
use crate::process::wire::Encoder;
use crate::sys::process::large_stack::StackLimit;

type Written = Result<(), SerdeError>;

pub(super) struct Writer<'e, 'a> {
    encoder: &'e mut Encoder<'a>,
    nesting: DepthCounter,
}

impl<'e, 'a> Writer<'e, 'a> {
    pub(super) fn new(encoder: &'e mut Encoder<'a>, stack: StackLimit) -> Self {
        Self {
            encoder,
            nesting: DepthCounter::new(stack),
        }
    }

    fn fixed(&mut self, tag: Tag, bytes: &[u8]) -> Written {
        self.encoder.copy(&[tag as u8]);
        self.encoder.copy(bytes);
        Ok(self.encoder.check()?)
    }

    fn counted(&mut self, tag: Tag, bytes: &[u8]) -> Written {
        self.fixed(tag, &(bytes.len() as u64).to_ne_bytes())?;
        self.encoder.copy(bytes);
        Ok(())
    }

    fn open(&mut self, level: Level, tag: Tag) -> Result<&mut Self, SerdeError> {
        self.nesting.enter(level)?;
        self.fixed(tag, &[])?;
        Ok(self)
    }

    fn open_variant(&mut self, name: &'static str, variant: &str) -> Result<&mut Self, SerdeError> {
        self.open(Level::Named(name), Tag::Map)?
            .serialize_str(variant)?;
        Ok(self)
    }

    /// Leaves a level, and ends that many sequences and maps.
    fn close(&mut self, ends: usize) -> Written {
        self.nesting.leave();
        (0..ends).try_for_each(|_| self.fixed(Tag::End, &[]))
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
    type Error = SerdeError;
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
        value.serialize(self.open(Level::Unnamed, Tag::Some)?)?;
        self.close(0)
    }

    fn serialize_unit(self) -> Written {
        self.fixed(Tag::Unit, &[])
    }

    fn serialize_unit_struct(self, _: &str) -> Written {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, name: &'static str, _: u32, variant: &str) -> Written {
        self.nesting.enter(Level::Named(name))?;
        self.serialize_str(variant)?;
        self.close(0)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Written {
        self.nesting.enter(Level::Newtype(name))?;
        value.serialize(&mut *self)?;
        self.close(0)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Written {
        value.serialize(self.open_variant(name, variant)?)?;
        self.close(1)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, SerdeError> {
        self.open(Level::Unnamed, Tag::Sequence)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, SerdeError> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_struct(self, name: &'static str, _: usize) -> Result<Self, SerdeError> {
        self.open(Level::Named(name), Tag::Sequence)
    }

    fn serialize_tuple_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Self, SerdeError> {
        self.open_variant(name, variant)?
            .fixed(Tag::Sequence, &[])?;
        Ok(self)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, SerdeError> {
        self.open(Level::Unnamed, Tag::Map)
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Self, SerdeError> {
        self.open(Level::Named(name), Tag::Map)
    }

    fn serialize_struct_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Self, SerdeError> {
        self.open_variant(name, variant)?.fixed(Tag::Map, &[])?;
        Ok(self)
    }
}

/// Implements the traits that write the parts of a value. The number is how many `End`s they write.
macro_rules! compounds {
    ($($name:ident $levels:literal $($method:ident($($key:ident)?))*,)*) => {$(
        impl ser::$name for &mut Writer<'_, '_> {
            type Ok = ();
            type Error = SerdeError;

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
