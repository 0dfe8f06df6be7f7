//! Finds which files of a crate use which, from the paths in their text.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, fs};

/// The segments of a path. That of a module starts below the crate's root.
type Path = Vec<String>;

/// One module's use of a name that another defines.
pub struct Import {
    pub from: Path,
    pub to: Path,
    name: String,
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (from, to) = (self.from.join("/"), self.to.join("/"));
        write!(f, "{from} uses {to} ({})", self.name)
    }
}

/// The name and the text of each Rust file below `folder`.
pub fn read_sources(folder: &str) -> Vec<(String, String)> {
    let mut sources = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let path = format!("{folder}/{}", entry.file_name().to_str().unwrap());
        if entry.path().is_dir() {
            sources.extend(read_sources(&path));
        } else if path.ends_with(".rs") {
            sources.push((path, fs::read_to_string(entry.path()).unwrap()));
        }
    }
    sources
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
}

/// Cuts code into words and punctuation, and drops comments and quoted text.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let past = |from, end: &str| from + text[from..].find(end).unwrap() + end.len();
        let (len, is_code) = match text.as_bytes() {
            [b'/', b'/', ..] => (text.find('\n').unwrap_or(text.len()), false),
            [b'/', b'*', ..] => (past(2, "*/"), false),
            [b'r', b'#', b'"', ..] => (past(3, "\"#"), false),
            [b'r', b'"', ..] => (past(2, "\""), false),
            [b'\'', b'\\', ..] => (past(3, "'"), false),
            [b'\'', _, b'\'', ..] => (3, false),
            bytes @ [b'"', ..] => {
                let mut end = 1;
                while bytes[end] != b'"' {
                    end += 1 + usize::from(bytes[end] == b'\\');
                }
                (end + 1, false)
            }
            [b':', b':', ..] => (2, true),
            _ if is_word(text) => {
                let end = text.find(|c: char| !c.is_alphanumeric() && c != '_');
                (end.unwrap_or(text.len()), true)
            }
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        tokens.extend(is_code.then_some(&text[..len]));
        text = &text[len..];
    }
    tokens
}

/// How many tokens the item, statement or field at the start of `code` has.
fn item_len(code: &[&str]) -> usize {
    let mut depth = 0;
    for (index, &token) in code.iter().enumerate() {
        match (token, depth) {
            (")" | "]" | "}", 0) => return index,
            (";", 0) | ("}", 1) => return index + 1,
            ("(" | "[" | "{", _) => depth += 1,
            (")" | "]" | "}", _) => depth -= 1,
            _ => {}
        }
    }
    code.len()
}

/// What one file defines and refers to.
#[derive(Default)]
pub struct File {
    is_mod_rs: bool,
    defined: BTreeSet<String>,
    /// The names in a `pub use`.
    exported: BTreeSet<String>,
    /// Each name that a `use` brings in, or `*`, with its path.
    uses: Vec<(String, Path)>,
    /// The paths in the rest of the code.
    mentions: BTreeSet<Path>,
    test_modules: Vec<String>,
}

impl File {
    /// `nesting` counts the inline modules around `code`.
    fn read(&mut self, mut code: &[&str], nesting: usize) {
        while !code.is_empty() {
            let mut len = 1;
            match code {
                ["#", "[", "cfg", "(", "test", ..]
                | ["#", "[", "cfg", "(", "all", "(", "test", ..] => {
                    len = item_len(code);
                    if let [.., "mod", name, ";"] = code[..len] {
                        self.test_modules.push(name.to_owned());
                    }
                }
                ["mod", name, "{", ..] => {
                    len = item_len(code);
                    self.defined.insert(name.to_string());
                    self.read(&code[3..len - 1], nesting + 1);
                }
                ["fn" | "struct" | "enum" | "trait" | "type" | "const" | "static", name, ..]
                | ["macro_rules", "!", name, ..]
                    if !matches!(*name, "fn" | "unsafe" | "crate" | "super") =>
                {
                    len = 2 + usize::from(code[1] == "!");
                    self.defined.insert(name.to_string());
                }
                ["use", ..] | ["pub", "use", ..] | ["pub", "(", _, ")", "use", ..] => {
                    let start = code.iter().position(|&token| token == "use").unwrap() + 1;
                    let known = self.uses.len();
                    len = code.iter().position(|&token| token == ";").unwrap() + 1;
                    self.read_use(&code[start..len], nesting);
                    if code[0] == "pub" {
                        let names = self.uses[known..].iter().map(|(name, _)| name.clone());
                        self.exported.extend(names);
                    }
                }
                ["pub", "(", ..] => len = code.iter().position(|&token| token == ")").unwrap(),
                // A method, a field or a module's declaration is no path.
                [".", ".", ..] => len = 2,
                [word, ":", ..] | ["." | "mod", word, ..] if is_word(word) => len = 2,
                [word, ..] if is_word(word) => {
                    while matches!(code[len..], ["::", next, ..] if is_word(next)) {
                        len += 2;
                    }
                    let path: Vec<_> = code[..len].iter().copied().step_by(2).collect();
                    self.mentions.insert(from_file(&path, nesting));
                }
                _ => {}
            }
            code = &code[len..];
        }
    }

    fn read_use(&mut self, tree: &[&str], nesting: usize) {
        let (mut path, mut groups, mut alias) = (Vec::new(), vec![0], None::<&str>);
        for (index, &token) in tree.iter().enumerate() {
            let previous = tree[index.saturating_sub(1)];
            match token {
                "{" => groups.push(path.len()),
                "," | "}" | ";" => {
                    if is_word(previous) || previous == "*" {
                        let name = alias.take().or(path.last().copied()).unwrap();
                        self.uses.push((name.to_owned(), from_file(&path, nesting)));
                    }
                    if token == "}" {
                        groups.pop();
                    }
                    path.truncate(*groups.last().unwrap());
                }
                "::" | "as" | "$" => {}
                "self" if !path.is_empty() => {}
                _ if previous == "as" => alias = Some(token),
                _ => path.push(token),
            }
        }
    }

    /// All the paths in the file, as they are written.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.uses.iter().map(|(_, path)| path).chain(&self.mentions)
    }
}

/// Drops each leading `super` that only leaves an inline module.
fn from_file(path: &[&str], nesting: usize) -> Path {
    let inner = &path[..nesting.min(path.len() - 1)];
    let skipped = inner.iter().take_while(|&&name| name == "super").count();
    path[skipped..].iter().map(ToString::to_string).collect()
}

/// A crate's files, by module, without those that only tests compile.
pub struct Crate {
    pub files: BTreeMap<Path, File>,
}

impl Crate {
    pub fn parse(sources: &[(String, String)]) -> Self {
        let (mut files, mut for_tests) = (BTreeMap::new(), Vec::new());
        for (name, text) in sources {
            let segments = name.trim_end_matches(".rs").split('/').skip(1);
            let mut module: Path = segments.map(str::to_owned).collect();
            let mut file = File::default();
            file.read(&tokens(text), 0);
            if name.ends_with("/mod.rs") || name == "src/lib.rs" {
                file.is_mod_rs = true;
                module.pop();
            }
            for_tests.extend(file.test_modules.iter().map(|name| child(&module, name)));
            files.insert(module, file);
        }
        files.retain(|module, _| !for_tests.iter().any(|test| module.starts_with(test)));
        Self { files }
    }

    pub fn imports(&self) -> Vec<Import> {
        let mut imports = Vec::new();
        for (from, file) in &self.files {
            for path in file.paths() {
                // A lone word that is a module's name stands for a variable or a function.
                if path.len() == 1 && self.files.contains_key(&child(from, &path[0])) {
                    continue;
                }
                let name = path.last().unwrap();
                for to in self.resolve(from, path, 0) {
                    let is_only_named = !file.mentions.contains(path);
                    let is_reexport = file.is_mod_rs && is_only_named && to.starts_with(from);
                    let is_own_folder = from.starts_with(&to)
                        && (to.last() == Some(name) || matches!(&**name, "*" | "super" | "crate"));
                    if !is_reexport && !is_own_folder {
                        let (from, name) = (from.clone(), name.clone());
                        imports.push(Import { from, to, name });
                    }
                }
            }
        }
        imports
    }

    /// The modules that define `path`, as seen from `module`: none if it is another crate's, and
    /// several if that depends on `cfg`. `hops` counts the `use`s so far, which may go round.
    fn resolve(&self, module: &[String], path: &[String], hops: usize) -> BTreeSet<Path> {
        let here = || BTreeSet::from([module.to_vec()]);
        let Some((name, rest)) = path.split_first().filter(|(name, _)| *name != "*") else {
            return here();
        };
        let next = match name.as_str() {
            "crate" => Some(Vec::new()),
            "self" => Some(module.to_vec()),
            "super" => Some(module[..module.len() - 1].to_vec()),
            _ => Some(child(module, name)).filter(|child| self.files.contains_key(child)),
        };
        if let Some(next) = next {
            // Only a `mod.rs` is looked through.
            let is_opaque = next != module && self.files.get(&next).is_some_and(|f| !f.is_mod_rs);
            if is_opaque && rest.first().map_or(true, |name| name != "super") {
                return BTreeSet::from([next]);
            }
            return self.resolve(&next, rest, hops);
        }
        let Some(file) = self.files.get(module).filter(|_| hops < 5) else {
            return BTreeSet::new();
        };
        let mut found = BTreeSet::new();
        for (alias, target) in &file.uses {
            if alias == name {
                found.extend(self.resolve(module, &[target, rest].concat(), hops + 1));
            } else if alias == "*" && !file.defined.contains(name) && target[0] != *name {
                for source in self.resolve(module, target, hops + 1) {
                    match self.files.get(&source) {
                        Some(file) if !file.is_mod_rs => {
                            let offers = file.defined.union(&file.exported).any(|n| n == name);
                            found.extend(offers.then_some(source));
                        }
                        _ => found.extend(self.resolve(&source, path, hops + 1)),
                    }
                }
            }
        }
        if file.defined.contains(name) && found.is_empty() {
            return here();
        }
        found
    }
}

fn child(module: &[String], name: &str) -> Path {
    [module, &[name.to_owned()]].concat()
}
