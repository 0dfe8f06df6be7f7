//! Any serde type travels in the wrapper.

use std::collections::{BTreeMap, HashSet};
use std::ffi::CString;
use std::net::IpAddr;

use forkpool::invoke::{CallError, Invoker, MessageError, Serde};
use serde::{Deserialize, Serialize};

use crate::functions::worker_of;
use crate::support::isolated;
use crate::{matched, AMPLE};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Marker;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Plain {
    Unit,
    Newtype(Marker),
    Tuple(u128, char),
    Struct { scale: f64, name: CString },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(i64),
    Address(IpAddr),
    Nested(Plain),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Square { side: u8 },
    Point,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Config {
    plain: Vec<Plain>,
    untagged: Vec<Untagged>,
    tagged: [Tagged; 2],
    options: Vec<Option<Option<()>>>,
    by_shape: BTreeMap<(u8, i16), HashSet<bool>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    skipped: Option<u8>,
    #[serde(flatten)]
    rest: BTreeMap<String, f32>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct List(Option<Box<List>>);

#[derive(Debug, Deserialize)]
struct Refuses;

impl Serialize for Refuses {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("a handle cannot travel"))
    }
}

forkpool::timed_fn! {
    fn configure(config: Serde<Config>, fails: bool) -> Result<Serde<Config>, Serde<Plain>> {
        if fails { Err(Plain::Unit.into()) } else { Ok(config) }
    }

    fn list(list: Serde<List>) -> Result<Serde<List>, ()> { Ok(list) }

    fn refusal(_: Option<Serde<Refuses>>) -> Result<Serde<Refuses>, ()> { Ok(Serde(Refuses)) }
}

fn config() -> Serde<Config> {
    let named = || Plain::Struct {
        scale: f64::INFINITY,
        name: c"é".into(),
    };
    Serde(Config {
        plain: vec![
            Plain::Unit,
            Plain::Newtype(Marker),
            Plain::Tuple(u128::MAX, '🦀'),
            named(),
        ],
        untagged: vec![
            Untagged::Number(-1),
            Untagged::Address([192, 0, 2, 1].into()),
            Untagged::Nested(Plain::Unit),
            Untagged::Nested(named()),
        ],
        tagged: [Tagged::Square { side: 3 }, Tagged::Point],
        options: vec![None, Some(None), Some(Some(()))],
        by_shape: [((1, -2), [true, false].into())].into(),
        skipped: None,
        rest: [("alpha".to_owned(), 0.1)].into(),
    })
}

isolated! {
    fn every_serde_representation_survives_the_round_trip() {
        let mut invoker = Invoker::new();
        assert_eq!(invoker.call(configure, &(config(), false), AMPLE).unwrap().value, config());
        matched!(invoker.call(configure, &(config(), true), AMPLE), Err(CallError::Failed(Serde(Plain::Unit))));
    }

    fn nesting_is_limited_and_the_limit_is_named() {
        let nested = |depth| Serde((0..depth).fold(List(None), |list, _| List(Some(Box::new(list)))));
        let mut invoker = Invoker::new();
        assert!(invoker.call(list, &nested(512), AMPLE).unwrap().value == nested(512));
        let error = invoker.call(list, &nested(513), AMPLE).unwrap_err();
        assert!(error.to_string().ends_with("nested more than 512 deep"), "{error}");
    }

    fn a_failure_to_serialize_is_reported_from_either_side_and_costs_no_worker() {
        let mut invoker = Invoker::new();
        let worker = worker_of(&mut invoker);
        for input in [Some(Serde(Refuses)), None] {
            matched!(invoker.call(refusal, &input, AMPLE),
                Err(CallError::Message(MessageError::Unserializable { reason, .. })) if reason == "a handle cannot travel");
        }
        assert_eq!(worker_of(&mut invoker), worker);
    }
}
