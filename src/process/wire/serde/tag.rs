//! The byte with which each serde value starts.

macro_rules! tags {
    ($($name:ident)*) => {
        /// What follows. A `Sequence` or a `Map` runs until an `End`. A unit variant is its name,
        /// and any other a `Map` from its name to its content.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(super) enum Tag { $($name),* }

        impl Tag {
            pub(super) const ALL: &'static [Self] = &[$(Self::$name),*];
        }
    };
}
tags!(Unit False True U8 U16 U32 U64 U128 I8 I16 I32 I64 I128 F32 F64 Char Str Bytes None Some
    Sequence Map End);

impl Tag {
    pub(super) fn is_signed(self) -> bool {
        matches!(
            self,
            Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::I128
        )
    }
}
