//! The modules of `src/` depend one way, as `docs/internals/architecture.md` says.

#[path = "layers/imports.rs"]
mod imports;

use std::collections::BTreeMap;
use std::fs;

use imports::{read_sources, Crate, Import};

/// Each top-level module's row in the table of layers.
fn rows() -> BTreeMap<String, usize> {
    let page = fs::read_to_string("docs/internals/architecture.md").unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| Layer"));
    let mut rows = BTreeMap::new();
    for (row, line) in table.take_while(|line| line.starts_with('|')).enumerate() {
        let names = line.split('|').nth(1).unwrap().split('`');
        for name in names.skip(1).step_by(2) {
            rows.insert(name.trim_end_matches('/').to_owned(), row);
        }
    }
    rows
}

/// For each file or subfolder of a folder, the others that it uses, each with one example.
type Graph<'a> = BTreeMap<&'a str, BTreeMap<&'a str, &'a Import>>;

/// A shortest circle that starts at `start` and passes only through later names, so that a circle is
/// not reported once for each of its members.
fn circle_from<'a>(graph: &Graph<'a>, start: &'a str) -> Option<Vec<&'a Import>> {
    let mut reached = vec![(start, Vec::new())];
    let mut next = 0;
    while let Some((from, route)) = reached.get(next).cloned() {
        for (&to, &import) in graph.get(from).into_iter().flatten() {
            let route = [&route[..], &[import]].concat();
            if to == start {
                return Some(route);
            }
            if to > start && reached.iter().all(|(name, _)| *name != to) {
                reached.push((to, route));
            }
        }
        next += 1;
    }
    None
}

/// Describes the circles among the files and subfolders of each folder below `src/`.
fn circles(imports: &[Import]) -> Vec<String> {
    let mut folders = BTreeMap::<&[String], Graph<'_>>::new();
    for import in imports {
        let (from, to) = (&import.from, &import.to);
        let depth = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        let [user, used] = [from, to].map(|module| module.get(depth).map_or("", String::as_str));
        if depth > 0 && user != used {
            let graph = folders.entry(&from[..depth]).or_default();
            graph.entry(user).or_default().entry(used).or_insert(import);
        }
    }
    let mut found = Vec::new();
    for (folder, graph) in &folders {
        for circle in graph.keys().filter_map(|start| circle_from(graph, start)) {
            let steps: Vec<_> = circle.iter().map(ToString::to_string).collect();
            found.push(format!("in {}: {}", folder.join("/"), steps.join("; ")));
        }
    }
    found
}

#[track_caller]
fn assert_none(what: &str, mut faults: Vec<String>) {
    faults.dedup();
    assert!(faults.is_empty(), "{what}:\n{}", faults.join("\n"));
}

#[test]
fn a_layer_uses_only_those_above_it() {
    let rows = rows();
    let row = |name: &String| match rows.get(name) {
        Some(row) => row,
        None => panic!("the table of layers lacks `{name}`"),
    };
    let mut imports = Crate::parse(&read_sources("src")).imports();
    imports.retain(|import| match (import.from.first(), import.to.first()) {
        (Some(user), Some(used)) => user != used && row(used) >= row(user),
        _ => false,
    });
    let faults = imports.iter().map(ToString::to_string).collect();
    assert_none("imports against the order of the layers", faults);
}

#[test]
fn no_folder_has_an_import_circle() {
    let imports = Crate::parse(&read_sources("src")).imports();
    assert_none("import circles", circles(&imports));
}

#[test]
fn the_runtime_and_the_schedule_never_mention_rayon() {
    let mut files = [read_sources("src/runtime"), read_sources("src/schedule")].concat();
    files.retain(|(path, text)| format!("{path} {text}").to_lowercase().contains("rayon"));
    let paths = files.into_iter().map(|(path, _)| path).collect();
    assert_none("files that mention rayon", paths);
}

#[test]
fn openmp_calls_the_c_library_only_through_sys() {
    let is_type_or_constant = |name: &str| {
        name.starts_with("c_") || name.ends_with("_t") || name.starts_with(char::is_uppercase)
    };
    let mut faults = Vec::new();
    for (module, file) in Crate::parse(&read_sources("src/openmp")).files {
        for path in file.paths() {
            if path[0] == "libc" && !path.get(1).is_some_and(|name| is_type_or_constant(name)) {
                faults.push(format!("{} uses {}", module.join("/"), path.join("::")));
            }
        }
    }
    assert_none("functions of libc", faults);
}

#[test]
fn a_circle_is_found_however_it_is_spelled_and_only_in_code_that_ships() {
    let with_b = |b: &str| {
        let parent = "mod a; mod b; pub use a::A; pub use a::*; pub fn parent() { b::run() }";
        let a = "use super::b::B; pub struct A; pub fn free() {}";
        let files = [
            ("src/x/mod.rs", parent),
            ("src/x/a.rs", a),
            ("src/x/b.rs", b),
        ];
        let files = files.map(|(path, text)| (path.to_owned(), text.to_owned()));
        circles(&Crate::parse(&files).imports())
    };
    assert_eq!(
        with_b("use super::A;"),
        ["in x: x/a uses x/b (B); x/b uses x/a (A)"]
    );
    for b in [
        "use crate::{x::{a::{self as other}}};",
        "use crate::x; fn f() { x::free() }",
        "use super::*; fn f(_: A) {}",
        "mod inner { fn f() { super::super::parent() } }",
        "#[cfg(not(test))] use super::A;",
        "#[cfg(test)] fn f() {} const C: char = '\"'; use super::A;",
    ] {
        assert_eq!(with_b(b).len(), 1, "{b}");
    }
    for b in [
        "/// [`A`](super::A)\n /* super::A */ const S: &str = \"\\\" super::A\";",
        "#[cfg(all(test, loom))] mod models { use crate::x::A; }",
        "struct A; mod inner { use super::A; }",
    ] {
        assert_eq!(with_b(b), [""; 0], "{b}");
    }
}
