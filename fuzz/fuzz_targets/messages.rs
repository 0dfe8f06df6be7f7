//! No bytes make the message decoder panic, hang or allocate without bound.
#![no_main]

use std::collections::BTreeMap;

use forkpool::__process::fuzzing::{decode, encode, messages};
use forkpool::invoke::Serde;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Tree {
    Leaf,
    Maybe(Option<Option<Box<Tree>>>),
    Pair(i128, char),
    Node {
        children: Vec<Tree>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        names: BTreeMap<String, Loose>,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Loose {
    Number(u64),
    Text(String),
    List(Vec<bool>),
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    messages(data);
    let _ = decode::<Serde<Vec<Loose>>>(data);
    if let Ok(tree) = decode::<Serde<Tree>>(data) {
        match encode(&tree).and_then(|bytes| decode::<Serde<Tree>>(&bytes)) {
            Ok(again) => assert_eq!(again, tree),
            // The reader's limit on depth is looser than the writer's.
            Err(error) => assert!(error.to_string().contains("nested"), "{error}"),
        }
    }
});
