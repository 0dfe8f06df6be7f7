//! Those modules of polars' test program that need no more features than the job does.

mod joins;

mod core {
    use polars::prelude::*;

    mod group_by;
    mod joins;
}

mod lazy {
    use polars::prelude::*;

    mod aggregation;
    mod explodes;
    mod folds;
    mod group_by;
    mod predicate_queries;
    mod projection_queries;
}
