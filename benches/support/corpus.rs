//! Generates a synthetic forum corpus and queries for it.

use std::io::{self, Write};

use byr_mcp::model::{PostTime, get_built_in_boards};
use fastrand::Rng;
use serde_json::json;

const LATIN_TERMS: [&str; 10] =
    ["offer", "Java", "C++", "Python", "GPA", "iPhone", "RTX4090", "Linux", "IPv6", "PyTorch"];
const START_UNIX_SECONDS: i64 = 1_100_000_000;
const TIME_SPAN_SECONDS: i64 = 690_000_000;

pub(crate) struct CorpusGenerator {
    rng: Rng,
    /// In descending frequency: real campus terms, then synthetic ones.
    words: Vec<String>,
}

impl CorpusGenerator {
    pub(crate) fn new(seed: u64) -> CorpusGenerator {
        let sample =
            [include_str!("../../fixtures/demo.jsonl"), include_str!("../../data/vocabulary.txt")]
                .concat();
        let mut words = Vec::new();
        byr_mcp::text::Segmenter::default()
            .segment_text(&sample, |word| words.push(sample[word].to_owned()));
        let mut distinct_words = std::collections::HashSet::new();
        words.retain(|word| distinct_words.insert(word.clone()));
        let characters: Vec<char> = words.concat().chars().collect();
        let mut rng = Rng::with_seed(0);
        while words.len() < 50_000 {
            words.push((0..rng.usize(2..=3)).filter_map(|_| rng.choice(&characters)).collect());
        }
        CorpusGenerator { rng: Rng::with_seed(seed), words }
    }

    /// Samples a rank in `0..item_count` from a Zipf distribution.
    fn sample_rank(&mut self, item_count: usize) -> usize {
        (item_count as f64).powf(self.rng.f64()) as usize - 1
    }

    fn generate_text(&mut self, words: usize) -> String {
        let mut text = String::new();
        for _ in 0..words {
            match self.rng.u8(0..50) {
                0 => text += LATIN_TERMS[self.rng.usize(..LATIN_TERMS.len())],
                1..8 => text += "，",
                _ => {
                    let rank = self.sample_rank(self.words.len());
                    text += &self.words[rank];
                }
            }
        }
        text
    }

    fn sample_board(&mut self) -> &'static str {
        get_built_in_boards()[self.sample_rank(get_built_in_boards().len())].name.as_str()
    }

    pub(crate) fn write_posts(&mut self, count: u64, mut output: impl Write) -> io::Result<()> {
        let mut id = 0;
        while id < count {
            let (board, title, thread_id) = (self.sample_board(), self.generate_text(8), id + 1);
            let thread_time = START_UNIX_SECONDS + TIME_SPAN_SECONDS * id as i64 / count as i64;
            for floor in 0..(self.sample_rank(40) as u64 + 1).min(count - id) {
                id += 1;
                let words =
                    if floor == 0 { self.rng.usize(10..250) } else { self.rng.usize(2..45) };
                let line = json!({
                    "board": board, "thread_id": thread_id, "post_id": id, "floor": floor,
                    "title": title, "author": format!("user{}", self.sample_rank(60_000)),
                    "posted_at": PostTime::from_unix_seconds(thread_time + 900 * floor as i64), "body": self.generate_text(words),
                });
                writeln!(output, "{line}")?;
            }
        }
        output.flush()
    }

    fn sample_word(&mut self, chars: std::ops::RangeInclusive<usize>) -> String {
        loop {
            let word = &self.words[self.rng.usize(30..5000)];
            if chars.contains(&word.chars().count()) {
                return word.clone();
            }
        }
    }

    /// Returns TSV lines of class, query, board, start date and end date.
    pub(crate) fn generate_queries(&mut self) -> String {
        let mut lines = String::new();
        for _ in 0..30 {
            let (bigram, other) = (self.sample_word(2..=2), self.sample_word(2..=3));
            lines += &format!("one-char\t{}\n", self.sample_word(1..=1));
            lines += &format!("two-char\t{}\n", self.sample_word(2..=2));
            lines += &format!("word\t{}\n", self.sample_word(3..=4));
            lines += &format!("multi-word\t{bigram} {other}\n");
            lines += &format!(
                "latin/mixed\t{}{bigram}\n",
                LATIN_TERMS[self.rng.usize(..LATIN_TERMS.len())]
            );
            lines += &format!("question\t{other}{}怎么样？\n", self.generate_text(4));
            lines += &format!("filtered\t{bigram}\t{}\t2015\t2018\n", self.sample_board());
            lines += &format!("no-hit\t鬻{other}\n");
        }
        lines
    }
}
