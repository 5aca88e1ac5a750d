//! About how much memory data takes once it is parsed, which can be a hundred times its text. Estimates err high.

use std::fmt::Error;

use serde::{Serialize, ser};
use serde_json::Value;

/// A place in a list or a map, with the spare room of a table that grows by doubling.
const ELEMENT: usize = size_of::<Value>() * 3 / 2;
const ENTRY: usize = ELEMENT + 64;
/// A table has room for several from the start.
const TABLE: usize = 2 * ELEMENT;
/// What an allocation adds to a text.
const TEXT: usize = 16;
/// A variant's data is taken to be in a box of this size.
const BOXED: usize = 256;

/// Of JSON that has not been parsed yet.
pub fn of_json(json: &[u8]) -> usize {
    let (mut bytes, mut is_text, mut is_escaped) = (0, false, false);
    for byte in json {
        if is_text {
            (is_text, is_escaped) = (is_escaped || *byte != b'"', !is_escaped && *byte == b'\\');
            bytes += 1;
        } else {
            is_text = *byte == b'"';
            bytes += match byte {
                b'"' => TEXT,
                b'[' | b'{' => TABLE + ELEMENT,
                b',' => ELEMENT,
                b':' => ENTRY - ELEMENT,
                _ => 0,
            };
        }
    }
    bytes
}

/// Of what a value points to. A struct's own fields are not counted, since they lie where it does.
pub fn of(value: &impl Serialize) -> usize {
    let mut meter = Meter { bytes: 0, was_index: false };
    value.serialize(&mut meter).map_or(0, |()| meter.bytes)
}

struct Meter {
    bytes: usize,
    /// The last value was a `u32`, which no JSON value is. Lists of those are dense.
    was_index: bool,
}

impl Meter {
    fn add(&mut self, bytes: usize) -> Result<(), Error> {
        (self.bytes, self.was_index) = (self.bytes + bytes, false);
        Ok(())
    }

    fn field(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        value.serialize(self)
    }
}

macro_rules! flat {
    ($($method:ident($($argument:ty),*))*) => {
        $(fn $method(self, $(_: $argument),*) -> Result<(), Error> {
            self.add(0)
        })*
    };
}

macro_rules! nested {
    ($($kind:ident $method:ident($($argument:ty),*) $bytes:expr;)*) => {
        $(type $kind = Self;

        fn $method(self, $(_: $argument),*) -> Result<Self, Error> {
            self.add($bytes).map(|()| self)
        })*
    };
}

type Name = &'static str;

impl ser::Serializer for &mut Meter {
    type Ok = ();
    type Error = Error;

    flat! {
        serialize_bool(bool) serialize_char(char) serialize_f32(f32) serialize_f64(f64)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u64(u64)
        serialize_none() serialize_unit() serialize_unit_struct(Name) serialize_unit_variant(Name, u32, Name)
    }

    nested! {
        SerializeSeq serialize_seq(Option<usize>) TEXT;
        SerializeMap serialize_map(Option<usize>) TABLE;
        SerializeTuple serialize_tuple(usize) 0;
        SerializeTupleStruct serialize_tuple_struct(Name, usize) 0;
        SerializeTupleVariant serialize_tuple_variant(Name, u32, Name, usize) 0;
        SerializeStruct serialize_struct(Name, usize) 0;
        SerializeStructVariant serialize_struct_variant(Name, u32, Name, usize) 0;
    }

    fn serialize_u32(self, _: u32) -> Result<(), Error> {
        self.was_index = true;
        Ok(())
    }

    fn serialize_str(self, text: &str) -> Result<(), Error> {
        self.add(TEXT + text.len())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), Error> {
        self.add(TEXT + bytes.len())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        self.field(value)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result<(), Error> {
        self.field(value)
    }

    fn serialize_newtype_variant<T>(self, _: Name, _: u32, _: Name, value: &T) -> Result<(), Error>
    where
        T: Serialize + ?Sized,
    {
        self.field(value)?;
        self.add(BOXED)
    }
}

macro_rules! fields {
    ($($kind:ident $method:ident($($name:ty)?))*) => {
        $(impl ser::$kind for &mut Meter {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Result<(), Error> {
                self.field(value)
            }

            fn end(self) -> Result<(), Error> {
                self.add(0)
            }
        })*
    };
}

fields! {
    SerializeTuple serialize_element() SerializeTupleStruct serialize_field() SerializeTupleVariant serialize_field()
    SerializeStruct serialize_field(Name) SerializeStructVariant serialize_field(Name)
}

impl ser::SerializeSeq for &mut Meter {
    type Ok = ();
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.field(value)?;
        self.add(if self.was_index { 2 * size_of::<u32>() } else { ELEMENT })
    }

    fn end(self) -> Result<(), Error> {
        self.add(0)
    }
}

impl ser::SerializeMap for &mut Meter {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.field(key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.field(value)?;
        self.add(ENTRY)
    }

    fn end(self) -> Result<(), Error> {
        self.add(0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn many_small_values_count_for_far_more_than_their_text_and_one_long_text_does_not() {
        let both = |value: Value| [of(&value), of_json(value.to_string().as_bytes())];
        for bytes in both(json!(vec![0; 1000])) {
            assert!((1000..2000).contains(&(bytes / size_of::<Value>())), "{bytes}");
        }
        for bytes in both(json!(r#"[{,:\"#.repeat(1000) + "\",,,,")) {
            assert!((5000..6100).contains(&bytes), "{bytes}");
        }
        assert!(of(&vec![0u32; 1000]) < 10_000);
    }
}
