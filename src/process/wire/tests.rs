use std::fmt::Debug;
use std::time::Duration;

use super::buffer::LARGE;
use super::*;
use crate::process::error::MessageError;

fn bytes_of(value: &impl Wire) -> Vec<u8> {
    Encoder::of(value).unwrap().to_decoder().bytes
}

/// Why the encoding of `value` is not a `T`.
#[track_caller]
fn refusal<T: Wire + Debug>(value: impl Wire) -> String {
    match Decoder::new(bytes_of(&value)).finish::<T>() {
        Err(MessageError::Malformed { reason }) => reason,
        other => panic!("{other:?}"),
    }
}

#[test]
fn bytes_that_are_no_value_are_refused_with_the_reason() {
    assert_eq!(refusal::<bool>(2_u8), "a flag is neither 0 nor 1");
    assert_eq!(refusal::<()>(1_u8), "a unit is not 0");
    assert_eq!(refusal::<char>(0xd800_u32), "a char is out of range");
    assert_eq!(
        refusal::<Duration>((u64::MAX, 1_000_000_000_u32)),
        "a duration is out of range"
    );
    assert_eq!(refusal::<String>(vec![0xff_u8]), "a string is not UTF-8");
    assert_eq!(
        refusal::<[u8; 2]>([0_u8; 3]),
        "an array has the wrong length"
    );
    assert_eq!(refusal::<u8>(0_u16), "bytes follow the last value");
    assert_eq!(
        refusal::<MessageError>((9_u64, 0_u64, 0_u64, 0_u64)),
        "an error has no kind"
    );
}

#[test]
fn a_count_cannot_exceed_what_the_message_holds() {
    let too_long = "a sequence is longer than the message";
    assert_eq!(refusal::<Vec<()>>(u64::MAX), too_long);
    assert_eq!(refusal::<Vec<u8>>((2_u64, 0_u8)), too_long);
    assert_eq!(
        refusal::<Vec<u32>>((2_u64, 0_u32)),
        "it ends in the middle of a value"
    );
}

#[test]
fn a_damaged_count_reserves_no_more_than_the_message_could_fill() {
    type Huge = Option<[u8; 1 << 16]>;
    let mut bytes = vec![2; 16 << 20];
    bytes[..8].copy_from_slice(&u64::to_ne_bytes((16 << 20) - 8));
    // That many would take 1 TiB, and so give `OutOfMemory`.
    let outcome = Decoder::new(bytes).finish::<Vec<Huge>>();
    assert!(matches!(outcome, Err(MessageError::Malformed { .. })));
}

#[test]
fn no_prefix_of_a_message_is_a_value() {
    type Value = (Vec<Option<u16>>, String, Vec<f64>, Result<(), char>);
    let value: Value = (vec![Some(1), None], "text".into(), vec![0.5], Err('x'));
    let bytes = bytes_of(&value);
    for end in 0..bytes.len() {
        assert!(Decoder::new(bytes[..end].to_vec())
            .finish::<Value>()
            .is_err());
    }
    assert_eq!(Decoder::new(bytes).finish(), Ok(value));
}

#[test]
fn a_large_byte_string_is_copied_at_neither_end() {
    let value = (1_u8, vec![2_u8; LARGE], 3_u8);
    let encoder = Encoder::of(&value).unwrap();
    assert_eq!(encoder.len(), LARGE + 10);
    assert!(encoder
        .slices()
        .any(|slice| slice.as_ptr() == value.1.as_ptr()));
    let decoder = encoder.to_decoder();
    let allocation = decoder.bytes.as_ptr();
    let decoded: (u8, Vec<u8>, u8) = decoder.finish().unwrap();
    assert!(decoded == value && decoded.1.as_ptr() == allocation);
}

#[test]
fn a_small_part_does_not_keep_the_whole_message_alive() {
    let value = (vec![1_u8; LARGE], vec![2_u8; 10 * LARGE]);
    let decoded: (Vec<u8>, Vec<u8>) = Decoder::new(bytes_of(&value)).finish().unwrap();
    assert!(decoded == value && decoded.0.capacity() < 2 * LARGE);
}

#[test]
fn every_error_survives_the_trip_from_a_worker() {
    let errors = vec![
        MessageError::TooLarge { size: 5, limit: 4 },
        MessageError::OutOfMemory { size: 3 },
        MessageError::malformed("a"),
        MessageError::Unserializable { reason: "b".into() },
        MessageError::DescriptorsLost,
    ];
    assert_eq!(Decoder::new(bytes_of(&errors)).finish(), Ok(errors));
}
