//! Dispatches a game's systems in stages on a pool of its own, waiting or in the background.

use rayon::prelude::*;
use shred::{DispatcherBuilder, System, World, Write};

#[derive(Default)]
struct Cells<const KIND: u64>(Vec<u64>);

struct Grow<const KIND: u64>;

impl<'a, const KIND: u64> System<'a> for Grow<KIND> {
    type SystemData = Write<'a, Cells<KIND>>;

    fn run(&mut self, mut cells: Self::SystemData) {
        cells.0.extend(0..100);
        cells
            .0
            .par_iter_mut()
            .for_each(|cell| *cell = (*cell * KIND + 1) % 1009);
    }
}

fn systems() -> DispatcherBuilder<'static, 'static> {
    let first_stage = DispatcherBuilder::new()
        .with(Grow::<2>, "a", &[])
        .with(Grow::<3>, "b", &[]);
    first_stage.with(Grow::<2>, "c", &["a", "b"])
}

fn main() {
    corpus::run(|| {
        let (mut world, mut dispatcher) = (World::empty(), systems().build());
        dispatcher.setup(&mut world);
        (0..10).for_each(|_| dispatcher.dispatch(&world));
        let mut background = systems().build_async(world);
        for _ in 0..10 {
            background.dispatch();
            background.wait();
        }
        let world = background.world();
        let (twos, threes) = (world.fetch::<Cells<2>>(), world.fetch::<Cells<3>>());
        (twos.0.clone(), threes.0.clone())
    });
}
