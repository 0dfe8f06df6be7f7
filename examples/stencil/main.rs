//! A 5-point stencil over many short steps: `cargo run --release --example stencil`.

mod kernel;

use std::mem;
use std::time::{Duration, Instant};

const SIZE: usize = 254;
const STEPS: usize = 2000;

fn simulate(step: impl Fn(&[f32], &mut [f32])) -> (Vec<f32>, Duration) {
    let mut grid = vec![20.0; SIZE * SIZE];
    grid[..SIZE].fill(100.0);
    let mut next = grid.clone();
    let start = Instant::now();
    for _ in 0..STEPS {
        step(&grid, &mut next);
        mem::swap(&mut grid, &mut next);
    }
    (grid, start.elapsed() / STEPS as u32)
}

fn main() {
    let stencil = kernel::Stencil { size: SIZE };
    let (expected, serial) = simulate(|grid, next| stencil.serial(grid, next));
    let (grid, parallel) = simulate(|grid, next| stencil.parallel(grid, next));

    assert!(grid == expected, "the grids differ");
    let near_the_hot_edge = grid[5 * SIZE + SIZE / 2];
    assert!((80.0..100.0).contains(&near_the_hot_edge));
    println!(
        "{SIZE} × {SIZE}, a step: serial {serial:.1?}, parallel {parallel:.1?}, the same result"
    );
}
