//! What JSON carries, `Serde` carries; and what is too deep for it kills nobody.
#![cfg(all(feature = "serde", target_os = "linux", not(loom)))]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod support;

use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;
use std::rc::Rc;

use forkpool::invoke::{CallError, Invoker, MessageError, Serde};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use support::{isolated, on_a_stack_of};

const AMPLE: std::time::Duration = std::time::Duration::from_secs(60);

fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    source: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(source).map(Some)
}

fn from_borrowed<'de, D: Deserializer<'de>>(source: D) -> Result<String, D::Error> {
    <&str>::deserialize(source).map(str::to_owned)
}

fn as_bytes<S: Serializer>(bytes: &[u8], sink: S) -> Result<S::Ok, S::Error> {
    sink.serialize_bytes(bytes)
}

fn with_text_keys<S: Serializer>(map: &BTreeMap<u8, u8>, sink: S) -> Result<S::Ok, S::Error> {
    sink.collect_map(map.iter().map(|(key, value)| (key.to_string(), value)))
}

/// Reads a number only as JSON shows one that is not negative.
fn from_unsigned<'de, D: Deserializer<'de>>(source: D) -> Result<i32, D::Error> {
    struct Unsigned;

    impl serde::de::Visitor<'_> for Unsigned {
        type Value = i32;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an unsigned number")
        }

        fn visit_u64<E>(self, number: u64) -> Result<i32, E> {
            Ok(number as i32)
        }
    }

    source.deserialize_i32(Unsigned)
}

macro_rules! types {
    ($($item:item)*) => {$(#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)] $item)*};
}

types! {
    struct Patch<T> {
        #[serde(default = "Option::default", deserialize_with = "present", bound(deserialize = "T: Deserialize<'de>"))]
        field: Option<T>,
    }
    struct Flattened<T> { #[serde(flatten)] inner: T }
    struct Borrows(#[serde(deserialize_with = "from_borrowed")] String);
    struct Blob { #[serde(serialize_with = "as_bytes")] bytes: Vec<u8> }
    struct Keys(#[serde(serialize_with = "with_text_keys")] BTreeMap<u8, u8>);
    struct Wide { number: u128 }
    #[derive(Eq, PartialOrd, Ord)]
    struct Id(#[serde(deserialize_with = "from_unsigned")] i32);
    #[serde(untagged)]
    enum Name { Text(String), Raw(CString) }
    #[serde(untagged)]
    enum Measure { Count(Id), Length(f32) }

    struct Node { children: Vec<(u8, Option<Node>)> }
    enum Expression { Number(u8), Negated { operand: Box<Expression> } }
}

#[derive(Serialize, Deserialize)]
struct Endless(Option<Box<Endless>>);

impl Endless {
    fn of(depth: usize) -> Self {
        (0..depth).fold(Self(None), |rest, _| Self(Some(Box::new(rest))))
    }
}

type Large = Vec<Option<u8>>;
type LargeAndDeep = (Large, Vec<Option<Box<Serde<(Large, Endless)>>>>);

#[derive(Serialize, Deserialize)]
struct Shared {
    #[serde(skip)]
    _count: Rc<()>,
}

thread_local! {
    static SHARED: Rc<()> = Rc::default();
}

macro_rules! round_trips {
    ($($type:ty = $value:expr;)*) => {$({
        forkpool::timed_fn! { fn echo(value: Serde<$type>) -> Result<Serde<$type>, ()> { Ok(value) } }
        let value: $type = $value;
        assert_eq!(serde_json::from_str::<$type>(&serde_json::to_string(&value).unwrap()).unwrap(), value);
        assert_eq!(Invoker::new().call(echo, &Serde(value.clone()), AMPLE).unwrap().value.0, value);
    })*};
}

forkpool::timed_fn! {
    fn echo_raw(value: Serde<Box<RawValue>>) -> Result<Serde<Box<RawValue>>, ()> { Ok(value) }

    fn needs_both_views(_: Serde<(Patch<u8>, Option<Option<u8>>)>) -> Result<(), ()> { Ok(()) }

    fn echo_trees(trees: Serde<(Node, Expression)>) -> Result<Serde<(Node, Expression)>, ()> { Ok(trees) }

    /// The deep part comes after the point at which the rest is found to be too large.
    fn large_and_deep(is_inside: bool) -> Result<LargeAndDeep, ()> {
        let large = |is_here| vec![Some(1); usize::from(is_here) << 20];
        let deep = Serde((large(is_inside), Endless::of(1_000_000)));
        Ok((large(!is_inside), vec![Some(Box::new(deep))]))
    }

    /// Gives how many references there are to what each call of `large_and_shared` returns.
    fn references() -> Result<usize, ()> { Ok(SHARED.with(Rc::strong_count)) }

    fn large_and_shared() -> Result<Serde<(Vec<u8>, Shared)>, ()> {
        Ok(Serde((vec![1; 1 << 20], Shared { _count: SHARED.with(Rc::clone) })))
    }

    fn take_bytes(_: Serde<CString>) -> Result<(), ()> { Ok(()) }

    fn endless(_: Serde<Endless>, depth: usize) -> Result<Serde<Endless>, ()> { Ok(Serde(Endless::of(depth))) }
}

fn trees(node_depth: usize, expression_depth: usize) -> Serde<(Node, Expression)> {
    let node = (0..node_depth).fold(Node { children: vec![] }, |child, _| Node {
        children: vec![(0, Some(child))],
    });
    let negated = |operand, _| Expression::Negated {
        operand: Box::new(operand),
    };
    Serde((
        node,
        (0..expression_depth).fold(Expression::Number(1), negated),
    ))
}

isolated! {
    fn types_that_count_on_how_json_reads_back_travel() {
        round_trips! {
            Patch<u8> = Patch { field: Some(1) };
            Vec<Patch<Option<u8>>> = vec![Patch { field: Some(None) }, Patch { field: Some(Some(1)) }];
            Patch<serde_json::Value> = Patch { field: Some(serde_json::json!([1, null])) };
            Flattened<Patch<Option<u8>>> = Flattened { inner: Patch { field: Some(None) } };
            Flattened<Option<Patch<u8>>> = Flattened { inner: Some(Patch { field: Some(1) }) };
            Flattened<Blob> = Flattened { inner: Blob { bytes: vec![1, 2] } };
            Borrows = Borrows("text".into());
            Blob = Blob { bytes: vec![1, 2] };
            Keys = Keys([(1, 2)].into());
            (Wide, Blob) = (Wide { number: u128::MAX }, Blob { bytes: vec![] });
        }
        let raw = Serde(RawValue::from_string("[1, 2]".into()).unwrap());
        assert_eq!(Invoker::new().call(echo_raw, &raw, AMPLE).unwrap().value.get(), "[1, 2]");
    }

    fn an_untagged_enum_keeps_its_variant() {
        let names = || [Name::Raw(c"abc".into()), Name::Text("abc".into())];
        round_trips! {
            Name = names()[0].clone();
            HashMap<u8, Name> = (0..20).zip(names().into_iter().cycle()).collect();
            Vec<Measure> = vec![Measure::Count(Id(7)), Measure::Length(7.0)];
        }
    }

    fn a_signed_number_may_be_read_as_json_shows_it() {
        round_trips! {
            (Id, i8, i64, i128) = (Id(7), -1, 1, 1);
            (BTreeMap<Id, u8>, BTreeMap<i8, u8>) = ([(Id(7), 1)].into(), [(-1, 1), (1, 1)].into());
        }
    }

    fn a_value_that_would_come_back_changed_is_refused() {
        let value = Serde((Patch { field: Some(1) }, Some(None)));
        assert!(matches!(Invoker::new().call(needs_both_views, &value, AMPLE), Err(CallError::Message(_))));
    }

    fn the_depth_of_a_tree_is_counted_in_its_nodes_and_needs_no_stack_of_the_callers() {
        on_a_stack_of(64 << 20, || {
            let mut invoker = Invoker::new();
            let deepest = trees(512, 512);
            let reply = on_a_stack_of(128 << 10, || invoker.call(echo_trees, &deepest, AMPLE));
            assert!(reply.unwrap().value == deepest);
            for too_deep in [trees(513, 0), trees(0, 513)] {
                let error = invoker.call(echo_trees, &too_deep, AMPLE).unwrap_err();
                assert!(error.to_string().ends_with("nested more than 512 deep"), "{error}");
            }
        });
    }

    fn a_value_a_million_deep_kills_neither_side() {
        let mut invoker = Invoker::new();
        invoker.call(endless, &(Serde(Endless(None)), 0), AMPLE).map(drop).unwrap();
        let worker = invoker.worker_pid();
        for (argument, result) in [(1_000_000, 0), (0, 1_000_000)] {
            let input = std::mem::ManuallyDrop::new((Serde(Endless::of(argument)), result));
            assert!(matches!(invoker.call(endless, &input, AMPLE).map(drop), Err(CallError::Message(_))));
        }
        assert_eq!(invoker.worker_pid(), worker);
    }

    fn a_result_that_is_too_large_is_leaked_only_if_it_is_also_too_deep() {
        let mut invoker = Invoker::builder().message_limit(1 << 16).build();
        for outcome in [
            invoker.call(large_and_deep, &false, AMPLE).map(drop),
            invoker.call(large_and_deep, &true, AMPLE).map(drop),
            invoker.call(large_and_shared, &(), AMPLE).map(drop),
        ] {
            assert!(matches!(outcome, Err(CallError::Message(MessageError::TooLarge { .. }))), "{outcome:?}");
        }
        assert_eq!(invoker.call(references, &(), AMPLE).unwrap().value, 1);
    }

    #[cfg(feature = "loader")]
    fn a_batch_a_million_deep_costs_only_itself() {
        use forkpool::loader::{Dataset, DatasetError, LoadError, Loader};

        forkpool::dataset_fn! {
            fn lists() -> Result<Dataset<Vec<Serde<Endless>>>, DatasetError> {
                Ok(Dataset::indexed(3, |key| Ok(Serde(Endless::of(key.index() % 2 * 1_000_000)))))
            }
        }

        let mut loader = Loader::builder(lists, &()).workers(1).timeout(AMPLE).build().unwrap();
        let batches: Vec<_> = loader.epoch(0).map(|batch| batch.map(drop)).collect();
        assert!(matches!(batches[..], [Ok(()), Err(LoadError::Undelivered { .. }), Ok(())]), "{batches:?}");
    }

    fn a_worker_outlives_bytes_that_it_has_no_memory_to_copy() {
        if support::gvisor_lacks("limit on data") {
            return;
        }
        let bytes = Serde(CString::new(vec![1; 20 << 20]).unwrap());
        let outcome = Invoker::builder().memory_limit(32 << 20).build().call(take_bytes, &bytes, AMPLE);
        assert!(matches!(outcome, Err(CallError::Message(MessageError::OutOfMemory { .. }))), "{outcome:?}");
    }
}
