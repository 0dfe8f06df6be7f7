#!/bin/sh
# Builds the C library and installs it, with its links, forkpool.h and pthreadpool.pc.
set -eu

usage() {
    echo "usage: [DESTDIR=STAGE] $0 [--libdir DIR] [--from BUILT_DIR] PREFIX" >&2
    exit 2
}

absolute() {
    case $1 in
    /*) printf '%s\n' "$1" ;;
    *) printf '%s/%s\n' "$2" "$1" ;;
    esac
}

# pkg-config splits at a space that has no backslash before it.
escaped() {
    printf '%s\n' "$1" | sed 's/[\\ "#'\'']/\\&/g'
}

libdir=lib built='' prefix=''
while [ $# -gt 0 ]; do
    case $1 in
    --libdir) [ $# -gt 1 ] || usage; libdir=$2; shift ;;
    --from) [ $# -gt 1 ] || usage; built=$2; shift ;;
    -* | '') usage ;;
    *) [ -z "$prefix" ] || usage; prefix=$(absolute "$1" "$PWD") ;;
    esac
    shift
done
[ -n "$prefix" ] || usage
libdir=$(absolute "$libdir" "$prefix")

here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$here/Cargo.toml")
if [ -z "$built" ]; then
    # Cargo says where the library is, since its configuration can move it.
    messages=$("${CARGO:-cargo}" build --release --manifest-path "$here/Cargo.toml" \
        --message-format json-render-diagnostics)
    built=$(printf '%s\n' "$messages" | sed -n 's|.*"\([^"]*\)/libpthreadpool\.so".*|\1|p')
fi
for file in libpthreadpool.so libpthreadpool.a; do
    [ -f "$built/$file" ] || { echo "$0: there is no $file in '$built'" >&2; exit 1; }
done

lib=${DESTDIR:-}$libdir
include=${DESTDIR:-}$prefix/include
umask 022
mkdir -p "$lib/pkgconfig" "$include"
# `install` makes a new file, so programs that have the old one mapped keep running.
install -m 755 "$built/libpthreadpool.so" "$lib/libpthreadpool.so.$version"
ln -sf "libpthreadpool.so.$version" "$lib/libpthreadpool.so.0"
ln -sf libpthreadpool.so.0 "$lib/libpthreadpool.so"
install -m 644 "$built/libpthreadpool.a" "$lib"
install -m 644 "$here/include/forkpool.h" "$include"
cat >"$lib/pkgconfig/pthreadpool.pc" <<END
prefix=$(escaped "$prefix")
libdir=$(escaped "$libdir")
includedir=\${prefix}/include

Name: pthreadpool
Description: forkpool's fork-safe replacement for libpthreadpool
Version: $version
Cflags: -I\${includedir}
Libs: -L\${libdir} -lpthreadpool
Libs.private: -lpthread -ldl -lm
END
echo "installed libpthreadpool $version in $lib"
