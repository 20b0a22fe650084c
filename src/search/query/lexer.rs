//! Splits query text into operators and operands.

use crate::model::{ThreadRef, ThreadUrl};
use crate::text::{UnigramKind, classify_char, fold};

const OPENING_QUOTES: [char; 4] = ['"', '“', '＂', '「'];
const CLOSING_QUOTES: [char; 4] = ['"', '”', '＂', '」'];
const OPENING_PARENTHESES: [char; 2] = ['(', '（'];
const CLOSING_PARENTHESES: [char; 2] = [')', '）'];
const PIPES: [char; 2] = ['|', '｜'];
const MINUS_SIGNS: [char; 2] = ['-', '－'];
/// One of these in a run of Latin words makes it a sentence, where `or` is not an operator.
const SENTENCE_WORDS: [&str; 24] = [
    "i", "you", "we", "my", "is", "are", "be", "do", "does", "can", "should", "to", "the", "of",
    "in", "for", "not", "which", "what", "how", "where", "when", "why", "whether",
];
/// So do this many pairs of words with no `or` between them.
const MIN_SENTENCE_WORD_PAIRS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    Open,
    Close,
    And,
    Or,
    Not,
    /// `title:`, which applies to the next operand.
    TitleField,
    Word(&'a str),
    Phrase(&'a str),
    /// The comma-separated value of `board:`.
    Boards(&'a str),
    /// `is:op`.
    FirstPostFilter,
    Thread(ThreadRef),
}

impl Token<'_> {
    pub(crate) fn starts_operand(&self) -> bool {
        !matches!(self, Token::Close | Token::And | Token::Or)
    }

    fn ends_operand(&self) -> bool {
        !matches!(self, Token::Open | Token::And | Token::Or | Token::Not | Token::TitleField)
    }
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || ",，、;；。!！?？".contains(c)
}

fn ends_word(c: char) -> bool {
    is_separator(c) || PIPES.contains(&c) || CLOSING_PARENTHESES.contains(&c)
}

pub(crate) fn tokenize_query(input: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    // The indexes of the `or` and `或` words, which are operators depending on their context.
    let mut or_word_indexes = Vec::new();
    let mut rest = input;
    // The previous token is `-` or `title:`, so a keyword here is a word.
    let mut has_prefix = false;
    loop {
        let text = rest.trim_start_matches(is_separator);
        if text.is_empty() {
            break;
        }
        // The dash of `(北京)-后端` is a hyphen.
        let allows_minus = text.len() < rest.len()
            || !matches!(tokens.last(), Some(Token::Close | Token::TitleField | Token::Word(_)));
        let (token, remainder) = scan_token(text, allows_minus);
        rest = remainder;
        let is_prefix = matches!(token, Token::Not | Token::TitleField);
        tokens.push(match token {
            _ if has_prefix => token,
            Token::Word("AND" | "&&") => Token::And,
            Token::Word("OR") => Token::Or,
            Token::Word("NOT") => Token::Not,
            Token::Word("or" | "或" | "或者") => {
                or_word_indexes.push(tokens.len());
                token
            }
            _ => token,
        });
        has_prefix = is_prefix;
    }
    or_word_indexes.retain(|&index| !is_in_english_sentence(&tokens, index));
    for index in or_word_indexes {
        if tokens[..index].last().is_some_and(Token::ends_operand)
            && tokens.get(index + 1).is_some_and(Token::starts_operand)
        {
            tokens[index] = Token::Or;
        }
    }
    tokens
}

fn is_in_english_sentence(tokens: &[Token], index: usize) -> bool {
    let to_latin_word = |token: &Token| match token {
        Token::Word(word) if word.is_ascii() => Some(word.to_ascii_lowercase()),
        _ => None,
    };
    let start = index - tokens[..index].iter().rev().map_while(to_latin_word).count();
    let words: Vec<_> = tokens[start..].iter().map_while(to_latin_word).collect();
    let pair_count = words.windows(2).filter(|pair| pair.iter().all(|word| word != "or")).count();
    start + words.len() > index
        && (pair_count >= MIN_SENTENCE_WORD_PAIRS
            || words.iter().any(|word| SENTENCE_WORDS.contains(&word.as_str())))
}

/// Returns the token that starts the non-empty `text`, and the text after it.
fn scan_token(text: &str, allows_minus: bool) -> (Token<'_>, &str) {
    let is_operand = |rest: &&str| rest.starts_with(|c| !ends_word(c) && !MINUS_SIGNS.contains(&c));
    if let Some(rest) = text.strip_prefix(OPENING_PARENTHESES) {
        (Token::Open, rest)
    } else if let Some(rest) = text.strip_prefix(CLOSING_PARENTHESES) {
        (Token::Close, rest)
    } else if text.starts_with(PIPES) {
        (Token::Or, text.trim_start_matches(PIPES))
    } else if allows_minus && let Some(rest) = text.strip_prefix(MINUS_SIGNS).filter(is_operand) {
        (Token::Not, rest)
    } else if let Some(rest) = strip_field(text, "title") {
        (Token::TitleField, rest)
    } else if let Some(value) = strip_field(text, "board") {
        let end = value.find(|c| ends_word(c) && !",，、".contains(c)).unwrap_or(value.len());
        let (boards, rest) = scan_phrase(value).unwrap_or_else(|| value.split_at(end));
        (Token::Boards(boards), rest)
    } else if let Some((phrase, rest)) = scan_phrase(text) {
        (Token::Phrase(phrase), rest)
    } else if let Some(scanned) = scan_url(text) {
        scanned
    } else {
        let (word, rest) = text.split_at(find_word_end(text));
        (if fold(word) == "is:op" { Token::FirstPostFilter } else { Token::Word(word) }, rest)
    }
}

/// Returns the text after `name:`, if a value follows directly.
fn strip_field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let (prefix, rest) = text.split_at_checked(name.len())?;
    let value = rest.strip_prefix([':', '：']).filter(|_| prefix.eq_ignore_ascii_case(name))?;
    value.starts_with(|c| !ends_word(c)).then_some(value)
}

fn scan_phrase(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix(OPENING_QUOTES)?.split_once(CLOSING_QUOTES)
}

fn starts_with_scheme(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

/// Scans a URL, in which `?`, `!` and `,` are not separators.
fn scan_url(text: &str) -> Option<(Token<'_>, &str)> {
    let text = text.strip_prefix('<').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_graphic() || "\"|)>".contains(c));
    let (url, rest) = text.split_at(end.unwrap_or(text.len()));
    let url = url.trim_end_matches(['.', ',', ';', '!', '?']);
    let link = url.contains("article/").then(|| url.parse::<ThreadUrl>().ok()).flatten();
    let token = match link {
        Some(link) => Token::Thread(link.thread),
        None => starts_with_scheme(url).then_some(Token::Word(url))?,
    };
    Some((token, rest.strip_prefix('>').unwrap_or(rest)))
}

/// Returns the length of the word that starts `text`, which is at least one character.
fn find_word_end(text: &str) -> usize {
    let mut end = 0;
    while let Some(c) = text[end..].chars().next() {
        let (word, rest) = text.split_at(end);
        let follows_latin = word.ends_with(|c| {
            matches!(classify_char(c), Some(UnigramKind::Letters | UnigramKind::Digits))
        });
        let is_keyword = matches!(word, "AND" | "OR" | "NOT" | "or");
        let inner_length = match c {
            '(' if follows_latin && !is_keyword => measure_argument_list(rest),
            '0'..='9' => Some(measure_number_length(rest)),
            _ => None,
        };
        let starts_token =
            OPENING_PARENTHESES.contains(&c) || !follows_latin && starts_with_scheme(rest);
        match inner_length {
            Some(length) => end += length,
            None if end > 0 && (ends_word(c) || starts_token) => break,
            None => end += c.len_utf8(),
        }
    }
    end
}

/// Returns the length of the parentheses of `O(n)` or `main()`, which are not a group.
fn measure_argument_list(text: &str) -> Option<usize> {
    let end = 1 + text[1..].find(|c: char| !c.is_ascii_graphic() || "()|".contains(c))?;
    text[end..].starts_with(')').then_some(end + 1)
}

/// Returns the length of the number that starts `text`, with its thousands separators. A list such
/// as `985,211` is not one number.
fn measure_number_length(text: &str) -> usize {
    let count_digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let leading_length = count_digits(text);
    let mut end = leading_length;
    while text[end..].strip_prefix(',').is_some_and(|group| count_digits(group) == 3) {
        end += 4;
    }
    let is_grouped = leading_length < 3 || leading_length == 3 && text[..end].ends_with('0');
    if is_grouped { end } else { leading_length }
}
