//! The lazy engine, in memory: nested `install`s, joins and sorts in a static pool of its own.

use polars::prelude::*;

fn query() -> PolarsResult<Vec<Vec<Option<i64>>>> {
    let numbers = corpus::numbers(50_000);
    let modulo = |divisor| Vec::from_iter(numbers.iter().map(|number| (number % divisor) as i64));
    let sales = df!("shop" => modulo(997), "amount" => modulo(10_007))?.lazy();
    let shops = Vec::from_iter(0..997i64);
    let towns = Vec::from_iter(shops.iter().map(|shop| shop % 41));
    let shops = df!("shop" => shops, "town" => towns)?.lazy();
    let totals = sales
        .filter(col("amount").gt(lit(100)))
        .inner_join(shops, col("shop"), col("shop"))
        .group_by([col("town")])
        .agg([col("amount").sum(), col("shop").max()])
        .sort(["town"], Default::default())
        .collect()?;
    let values = |name| Ok(totals.column(name)?.i64()?.iter().collect());
    ["town", "amount", "shop"].into_iter().map(values).collect()
}

fn main() {
    corpus::run(|| query().unwrap());
}
