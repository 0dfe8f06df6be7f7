//! The kernel's table of mounts, as `/proc/self/mountinfo` gives it.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// One line: `id parent device root point options [tags] - kind source kind's-options`.
#[derive(Debug)]
pub(crate) struct Mount<'a> {
    id: &'a [u8],
    parent: &'a [u8],
    /// The folder of its file system that it shows, which for a bind mount need not be `/`.
    pub(crate) root: Cow<'a, Path>,
    pub(crate) point: Cow<'a, Path>,
    pub(crate) kind: &'a [u8],
    /// The options of the file system, with commas between them.
    pub(crate) options: &'a [u8],
}

impl<'a> Mount<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        // One space parts the fields. The source may be empty, and other white space is not escaped.
        let mut fields = line.split(|&byte| byte == b' ');
        let (id, parent) = (fields.next()?, fields.next()?);
        let (root, point) = (unescape(fields.nth(1)?), unescape(fields.next()?));
        fields.find(|&field| field == b"-")?;
        Some(Self {
            id,
            parent,
            root,
            point,
            kind: fields.next()?,
            options: fields.nth(1)?,
        })
    }
}

#[derive(Debug)]
pub(crate) struct MountTable<'a>(Vec<Mount<'a>>);

impl<'a> MountTable<'a> {
    /// Lines that make no sense are passed over.
    pub(crate) fn parse(text: &'a [u8]) -> Self {
        let lines = text.split(|&byte| byte == b'\n');
        Self(lines.filter_map(Mount::parse).collect())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Mount<'a>> {
        self.0.iter()
    }

    /// Whether `path` leads into `mount`, and not into another that lies over it.
    pub(crate) fn leads_into(&self, path: &Path, mount: &Mount<'_>) -> bool {
        let on_the_way: Vec<_> = (self.iter().filter(|it| path.starts_with(&it.point))).collect();
        let is_on =
            |upper: &Mount<'_>, lower: &Mount<'_>| upper.parent == lower.id && upper.id != lower.id;
        // The table is not in the order of mounting once the root has changed, so follow it from
        // parent to child. Of two children on the way, the later was mounted over the earlier.
        let lowest = (on_the_way.iter()).rfind(|it| !on_the_way.iter().any(|on| is_on(it, on)));
        let upwards = std::iter::successors(lowest, |lower| {
            on_the_way.iter().rfind(|upper| is_on(upper, lower))
        });
        (upwards.take(on_the_way.len()).last()).is_some_and(|top| top.id == mount.id)
    }
}

/// Undoes the kernel's escapes in a path: a backslash and three octal digits.
pub(crate) fn unescape(mut field: &[u8]) -> Cow<'_, Path> {
    if !field.contains(&b'\\') {
        return Path::new(OsStr::from_bytes(field)).into();
    }
    let mut bytes = Vec::with_capacity(field.len());
    loop {
        let (byte, length) = match *field {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high & 7) << 6 | (middle & 7) << 3 | low & 7, 4)
            }
            [byte, ..] => (byte, 1),
            [] => return Cow::Owned(OsString::from_vec(bytes).into()),
        };
        bytes.push(byte);
        field = &field[length..];
    }
}

#[cfg(all(test, not(loom), not(miri)))]
mod tests {
    use super::*;

    #[test]
    fn a_path_leads_into_exactly_one_mount_of_the_real_table() {
        let path = Path::new("/proc/self/mountinfo");
        let text = std::fs::read(path).unwrap();
        let table = MountTable::parse(&text);
        let found = table.iter().filter(|mount| table.leads_into(path, mount));
        assert_eq!(Vec::from_iter(found.map(|mount| mount.kind)), [b"proc"]);
    }
}
