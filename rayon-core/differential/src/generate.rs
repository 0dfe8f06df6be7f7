//! Makes a seed's program, which always ends on rayon, with one result.
//!
//! It ends because a task waits only for jobs that descend from it. So the task that started last
//! can wait only for a job that has not started, and two rules make sure that some thread takes it:
//!
//! - Where no task blocks, a thread in `yield_local` finds its job in its own queue, and every other
//!   wait takes any job of its pool.
//! - In a round where a pool's tasks block, fewer of them than it has threads block or call
//!   `yield_local`. It gets no broadcast in that round, since a broadcast needs every thread.
//!
//! A round that could meet one of our core's documented exceptions is drawn again.

use fastrand::Rng;

use crate::exceptions::Demand;
use crate::program::{Loop, Node, Op, Pool, PoolId, PoolKind, Program, Queue, Step, Wait, GLOBAL};

pub fn generate(seed: u64) -> Program {
    let mut random = Rng::with_seed(seed);
    let fork_join_only = random.u8(..8) == 0;
    let waiters_take_jobs = random.u8(..5) == 0;
    let pool_count = random.usize(1..=if fork_join_only { 1 } else { 3 });
    let pool = |_| {
        use PoolKind::*;
        let kinds = [Plain, Plain, Plain, Plain, SetUpByBroadcast, SetUpByHandler];
        let kind = pick(&mut random, &kinds);
        Pool {
            threads: thread_count(&mut random),
            kind,
            // A first broadcast misses the thread-locals of a spare thread, so there must be none.
            gathers: kind != Plain || fork_join_only || waiters_take_jobs,
        }
    };
    let pools = Vec::from_iter((0..pool_count).map(pool));
    let size = 2 << random.u8(..7);
    let mut generator = Generator {
        random,
        has_spares: Vec::from_iter(pools.iter().map(|pool| pool.kind == PoolKind::Plain)),
        pools,
        fork_join_only,
        waiters_take_jobs,
        blocks: Vec::new(),
        demands: Vec::new(),
    };
    let rounds = generator.random.usize(1..=3);
    let children = Vec::from_iter((0..rounds).map(|_| generator.round(size)));
    Program {
        pools: generator.pools,
        waiters_take_jobs,
        root: Node {
            op: Op::Sequence,
            children,
        },
    }
}

/// Small pools run out of threads soonest, so most pools are small.
fn thread_count(random: &mut Rng) -> usize {
    let most = pick(random, &[2, 3, 4, 16]);
    random.usize(1..=most)
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// Where a node will run.
#[derive(Clone, Copy, Default)]
struct Place {
    /// `None` is a thread outside every pool.
    pool: Option<PoolId>,
    /// Whether it can spawn into a scope of that pool.
    in_scope: bool,
    /// Whether it is under a broadcast, and so runs more than once.
    repeated: bool,
    /// Whether a task waits for it by other means than rayon's own waits.
    awaited: bool,
}

impl Place {
    /// Where a job runs that is given to `pool`, or to a free function.
    fn of_job_in(self, pool: Option<PoolId>) -> Place {
        let pool = pool.or(self.pool).or(Some(GLOBAL));
        Place {
            pool,
            in_scope: false,
            ..self
        }
    }

    /// Where a part of a join or a loop runs.
    fn of_part(self) -> Place {
        Place {
            in_scope: self.in_scope,
            ..self.of_job_in(None)
        }
    }
}

struct Generator {
    random: Rng,
    pools: Vec<Pool>,
    /// One caller, and nothing but joins, loops and scopes, before the program's first broadcast.
    fork_join_only: bool,
    waiters_take_jobs: bool,
    /// For each pool: whether our core may still give it spare threads.
    has_spares: Vec<bool>,
    /// For each pool: whether its tasks may block in this round, or else may broadcast.
    blocks: Vec<bool>,
    demands: Vec<Demand>,
}

impl Generator {
    fn round(&mut self, size: usize) -> Node {
        loop {
            self.blocks = Vec::from_iter(self.pools.iter().map(|_| self.random.u8(..3) > 0));
            self.demands = vec![Demand::default(); self.pools.len()];
            let most = if self.fork_join_only { 1 } else { 4 };
            let callers = self.random.usize(1..=most);
            let children = self.nodes(callers, size, Place::default());
            let is_exception = |(id, demand): (PoolId, &Demand)| {
                demand.may_hang(self.pools[id].threads, self.has_spares[id])
            };
            if self.waiters_take_jobs || !self.demands.iter().enumerate().any(is_exception) {
                for (has_spares, demand) in self.has_spares.iter_mut().zip(&self.demands) {
                    *has_spares &= !demand.broadcasts;
                }
                return Node {
                    op: Op::Callers,
                    children,
                };
            }
        }
    }

    /// Shares about `size` nodes unevenly among `count` trees.
    fn nodes(&mut self, count: usize, size: usize, place: Place) -> Vec<Node> {
        let mut cuts = Vec::from_iter((1..count).map(|_| self.random.usize(..=size)));
        cuts.extend([0, size]);
        cuts.sort();
        Vec::from_iter(cuts.windows(2).map(|cut| self.node(cut[1] - cut[0], place)))
    }

    fn node(&mut self, size: usize, place: Place) -> Node {
        if size == 0 {
            return self.leaf();
        }
        loop {
            if let Some(node) = self.try_branch(size - 1, place) {
                let pool = match node.op {
                    Op::Scope { pool, .. } | Op::Broadcast { pool } => pool,
                    _ => None,
                };
                let pool = pool.or(place.pool).unwrap_or(GLOBAL);
                self.demands[pool].add(&node, place.awaited);
                return node;
            }
        }
    }

    fn leaf(&mut self) -> Node {
        let op = match self.random.u8(..16) {
            // Long enough for the other threads to fall asleep.
            0 => Op::Sleep {
                micros: self.random.u64(1000..4000),
            },
            1..=4 => Op::Sleep {
                micros: self.random.u64(..300),
            },
            _ => Op::Work(1 << self.random.u8(..15)),
        };
        Node {
            op,
            children: Vec::new(),
        }
    }

    /// Draws a kind of node, and gives up if that kind is not allowed in this place.
    fn try_branch(&mut self, size: usize, place: Place) -> Option<Node> {
        let few = self.random.usize(1..=3);
        let pool = self.named_pool();
        let kinds = if self.fork_join_only { 14 } else { 26 };
        let (op, children) = match self.random.u8(..kinds) {
            0 => (Op::Sequence, self.nodes(few + 1, size, place)),
            1 if place.pool.is_some() => (Op::HoldIndex, self.nodes(1, size, place)),
            2..=4 => (Op::Join, self.nodes(2, size, place.of_part())),
            5 => {
                let op = Op::JoinWithPanic {
                    panic_first: self.random.bool(),
                };
                (op, self.nodes(1, size, place.of_part()))
            }
            6..=8 => {
                let kinds = [
                    Loop::Collect,
                    Loop::CollectSingleItems,
                    Loop::Sum,
                    Loop::Bridge,
                ];
                // With two items or more, none of them runs on an outside caller.
                let items = self.random.usize(2..=2 + size.min(14));
                let op = Op::Loop(pick(&mut self.random, &kinds));
                (op, self.nodes(items, size, place.of_part()))
            }
            9..=10 => return Some(self.scope(pool, size, place)),
            11..=13 if place.in_scope => (Op::Task, self.nodes(few, size, place)),
            14..=15 => (
                Op::Install { pool: pool? },
                self.nodes(few, size, place.of_job_in(pool)),
            ),
            16..=21 => return self.awaited_job(pool, size, place),
            22 if self.allow(Wait::Block, place) => {
                let outside = Place {
                    repeated: place.repeated,
                    awaited: place.awaited || place.pool.is_some(),
                    ..Place::default()
                };
                (Op::Callers, self.nodes(few, size, outside))
            }
            23 => (
                Op::Broadcast { pool },
                self.broadcast_body(size, place.of_job_in(pool))?,
            ),
            24 if place.in_scope => (Op::BroadcastTask, self.broadcast_body(size, place)?),
            25 if size < 12 => {
                let (fifo, tasks_only) = (self.random.bool(), self.random.bool());
                (Op::Order { fifo }, self.steps(3, true, tasks_only))
            }
            _ => return None,
        };
        Some(Node { op, children })
    }

    /// The global pool has no handle, so only the free functions reach it.
    fn named_pool(&mut self) -> Option<PoolId> {
        Some(self.random.usize(..self.pools.len())).filter(|&pool| pool != GLOBAL)
    }

    fn scope(&mut self, pool: Option<PoolId>, size: usize, place: Place) -> Node {
        // A task that is spawned from outside the pool is a job, which a spare thread may take.
        let may_be_in_place = place.pool.is_some() || !self.fork_join_only;
        let (fifo, in_place) = (self.random.bool(), self.random.bool() && may_be_in_place);
        let inside = Place {
            in_scope: true,
            ..place.of_job_in(pool)
        };
        let mut body = inside;
        if in_place && place.pool != inside.pool {
            body = Place {
                in_scope: false,
                ..place
            };
        }
        let tasks = self.random.usize(1..=1 + size.min(5));
        let tasks = self.nodes(tasks, size - size / 3, inside).into_iter();
        let mut children = Vec::from_iter(tasks.map(|task| Node {
            op: Op::Task,
            children: vec![task],
        }));
        children.push(self.node(size / 3, body));
        Node {
            op: Op::Scope {
                pool,
                fifo,
                in_place,
            },
            children,
        }
    }

    fn awaited_job(&mut self, pool: Option<PoolId>, size: usize, place: Place) -> Option<Node> {
        let (queue, mut job_place) = if place.in_scope && self.random.bool() {
            (Queue::EnclosingScope, place)
        } else {
            (
                Queue::Spawn {
                    pool,
                    fifo: self.random.bool(),
                },
                place.of_job_in(pool),
            )
        };
        let waits = [Wait::Block, Wait::Block, Wait::YieldNow, Wait::YieldLocal];
        let wait = pick(&mut self.random, &waits);
        if wait == Wait::YieldLocal && job_place.pool != place.pool || !self.allow(wait, place) {
            return None;
        }
        job_place.awaited |= place.pool.is_some();
        let meanwhile = pick(&mut self.random, &[0, 0, size / 2]);
        let mut children = vec![self.node(size - meanwhile, job_place)];
        if meanwhile > 0 {
            children.push(self.node(meanwhile, place));
        }
        Some(Node {
            op: Op::Await { queue, wait },
            children,
        })
    }

    /// Says whether the rules at the top of this file allow one more such wait, and counts it if so.
    fn allow(&mut self, wait: Wait, place: Place) -> bool {
        let Some(pool) = place.pool else {
            return wait == Wait::Block;
        };
        if wait == Wait::YieldNow || !self.blocks[pool] {
            return wait != Wait::Block;
        }
        let blocked = &mut self.demands[pool].blocked;
        let allowed = !place.repeated && *blocked + 1 < self.pools[pool].threads;
        *blocked += usize::from(allowed);
        allowed
    }

    fn broadcast_body(&mut self, size: usize, place: Place) -> Option<Vec<Node>> {
        let allowed = !self.blocks[place.pool?] && !place.repeated && size < 8;
        allowed.then(|| {
            self.nodes(
                1,
                size,
                Place {
                    repeated: true,
                    ..place
                },
            )
        })
    }

    fn steps(&mut self, depth: u32, in_scope: bool, tasks_only: bool) -> Vec<Node> {
        use Step::*;
        let all = [
            Task, Task, Spawn, SpawnFifo, YieldNow, YieldLocal, Broadcast,
        ];
        let choices = match (tasks_only, in_scope) {
            (true, _) => &all[..1],
            (false, true) => &all[..],
            (false, false) => &all[2..],
        };
        let count = self.random.u32(depth / 2..=depth + depth / 2);
        let step = |_| {
            let step = pick(&mut self.random, choices);
            let children = match step {
                Task | Spawn | SpawnFifo => self.steps(depth - 1, step == Task, tasks_only),
                YieldNow | YieldLocal | Broadcast => Vec::new(),
            };
            Node {
                op: Op::Step(step),
                children,
            }
        };
        Vec::from_iter((0..count).map(step))
    }
}
