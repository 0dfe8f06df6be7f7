//! Cargo wants a build script for `links`. This one also turns on the fork storm's rayon mode.

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    println!("cargo:rustc-check-cfg=cfg(storm_with_rayon)");
    println!("cargo:rustc-cfg=storm_with_rayon");
}
