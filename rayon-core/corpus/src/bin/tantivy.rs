//! Named pools that commit and merge, and a kept one that searches with a scope and a channel.

use tantivy::schema::{IndexRecordOption, Schema, TEXT};
use tantivy::{collector::Count, doc, query::TermQuery, Executor, Index, IndexWriter, Term};

fn index_and_search(executor: Executor) -> tantivy::Result<Vec<usize>> {
    let mut schema = Schema::builder();
    let body = schema.add_text_field("body", TEXT);
    let mut index = Index::create_in_ram(schema.build());
    index.set_executor(executor);
    let mut writer: IndexWriter = index.writer_with_num_threads(1, 20 << 20)?;
    for segment in corpus::numbers(1200).chunks(200) {
        for number in segment {
            writer.add_document(doc!(body => format!("w{} w{}", number % 13, number % 31)))?;
        }
        writer.commit()?;
    }
    writer.merge(&index.searchable_segment_ids()?[..3]).wait()?;
    writer.wait_merging_threads()?;
    let searcher = index.reader()?.searcher();
    let count = |word| {
        let term = Term::from_field_text(body, &format!("w{word}"));
        searcher.search(&TermQuery::new(term, IndexRecordOption::Basic), &Count)
    };
    (0..31).map(count).collect()
}

fn main() {
    let executor = Executor::multi_thread(rayon::current_num_threads(), "search-").unwrap();
    corpus::run(|| index_and_search(executor.clone()).unwrap());
}
