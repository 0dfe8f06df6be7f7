//! A WordPiece tokenizer and some text for it, which need no download.

use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::Tokenizer;

const SYLLABLES: [&str; 7] = ["ka", "lo", "mi", "ne", "ru", "sha", "to"];

pub fn tokenizer() -> Tokenizer {
    let pieces = SYLLABLES
        .iter()
        .flat_map(|piece| [piece.to_string(), format!("##{piece}")]);
    let vocabulary: Vec<(String, u32)> = pieces.chain(["[UNK]".into()]).zip(0..).collect();
    let vocabulary: [_; 2 * SYLLABLES.len() + 1] = vocabulary.try_into().unwrap();
    let mut tokenizer = Tokenizer::new(WordPiece::builder().vocab(vocabulary).build().unwrap());
    tokenizer.with_normalizer(Some(BertNormalizer::default()));
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    tokenizer
}

/// Sentences of 8 to 24 words, each of one to three syllables.
pub fn sentences(count: usize) -> Vec<String> {
    let word = |seed: usize| -> String {
        let syllable = |place| SYLLABLES[(seed * seed + place) % SYLLABLES.len()];
        (0..=seed % 3).map(syllable).collect()
    };
    let sentence = |seed: usize| Vec::from_iter((seed..seed + 8 + seed % 17).map(word)).join(" ");
    (0..count).map(sentence).collect()
}
