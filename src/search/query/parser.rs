//! Recursive-descent parser for the query language. It never fails; it adds notes instead.
//!
//! ```text
//! conjunction = disjunction { ["AND"] disjunction }
//! disjunction = operand { "OR" operand }
//! operand     = { "-" | "NOT" | "title:" } ( word | phrase | filter | "(" conjunction ")" )
//! ```

use std::iter::Peekable;
use std::vec;

use super::lexer::{Token, tokenize_query};
use super::syntax_tree::{Expression, Query};
use super::terms::{parse_phrase, parse_word};

/// Bounds the recursion of the parser and of everything that traverses its result.
const MAX_NESTING_DEPTH: usize = 16;
const MAX_NOTES: usize = 5;

/// The prefixes of the enclosing groups.
#[derive(Clone, Copy, Default)]
struct Scope {
    is_negated: bool,
    title_only: bool,
}

struct Parser<'a> {
    tokens: Peekable<vec::IntoIter<Token<'a>>>,
    /// Filters and notes are added as they are parsed.
    query: Query,
    filter_count: usize,
    /// The reading depends on operator precedence or on an unspaced `或`.
    is_ambiguous: bool,
}

impl Query {
    pub fn parse(input: &str) -> Query {
        let mut query = Query::default();
        let mut tokens = tokenize_query(input);
        if tokens.len() == 1 && matches!(input.trim(), "AND" | "OR" | "NOT") {
            tokens = vec![Token::Word(input.trim())];
        }
        let tokens = balance_parentheses(tokens, &mut query).into_iter().peekable();
        let mut parser = Parser { tokens, query, filter_count: 0, is_ambiguous: false };
        let root = parser.parse_conjunction(Scope::default());
        let Parser { mut query, is_ambiguous, .. } = parser;
        let conjuncts = root.map_or_default(Expression::into_conjuncts);
        if is_ambiguous {
            let reading: Vec<_> = conjuncts.iter().map(Expression::to_string).collect();
            query.add_note(format!("The query was read as: {}", reading.join(" ")));
        }
        for conjunct in conjuncts {
            match conjunct {
                Expression::Not(operand) => query.excluded.push(*operand),
                clause => query.clauses.push(clause),
            }
        }
        query
    }

    fn add_note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// Removes the parentheses that are unpaired or nested deeper than `MAX_NESTING_DEPTH`.
fn balance_parentheses<'a>(tokens: Vec<Token<'a>>, query: &mut Query) -> Vec<Token<'a>> {
    let (mut open_indexes, mut unpaired_indexes) = (Vec::new(), Vec::new());
    for (index, token) in tokens.iter().enumerate() {
        match token {
            Token::Open => open_indexes.push(index),
            Token::Close if open_indexes.pop().is_none() => unpaired_indexes.push(index),
            _ => {}
        }
    }
    // Every unpaired `)` precedes every unpaired `(`, so the indexes are sorted.
    unpaired_indexes.extend(open_indexes);
    let (mut balanced, mut depth) = (Vec::new(), 0);
    for (index, token) in tokens.into_iter().enumerate() {
        if unpaired_indexes.binary_search(&index).is_ok() {
            query.add_note("An unpaired parenthesis was ignored.");
            continue;
        }
        depth += usize::from(token == Token::Open);
        let is_too_deep = depth > MAX_NESTING_DEPTH && matches!(token, Token::Open | Token::Close);
        depth -= usize::from(token == Token::Close);
        if is_too_deep {
            query.add_note(format!(
                "Parentheses nested more than {MAX_NESTING_DEPTH} deep were ignored."
            ));
        } else {
            balanced.push(token);
        }
    }
    balanced
}

fn mark_expression_mandatory(expression: &mut Expression) {
    match expression {
        Expression::Term(term) => term.is_mandatory = true,
        Expression::And(operands) => operands.iter_mut().for_each(mark_expression_mandatory),
        Expression::Or(_) | Expression::Not(_) => {}
    }
}

impl Parser<'_> {
    fn has_operand(&mut self) -> bool {
        self.tokens.peek().is_some_and(Token::starts_operand)
    }

    fn report_missing_operand(&mut self, operator: &str) {
        self.query.add_note(format!(
            "{operator} was ignored: it lacks a term. Put it in quotes to search for it."
        ));
    }

    /// Parses up to the end of the query, or through the `)` of the current group.
    fn parse_conjunction(&mut self, scope: Scope) -> Option<Expression> {
        let mut operands: Vec<Option<Expression>> = Vec::new();
        let (mut has_and, mut has_or) = (false, false);
        loop {
            let mut follows_and = false;
            match self.tokens.next_if(|token| !token.starts_operand()) {
                Some(Token::Close) => break,
                Some(Token::And) if !operands.is_empty() && self.has_operand() => {
                    follows_and = true
                }
                Some(operator) => {
                    self.report_missing_operand(if operator == Token::Or { "OR" } else { "AND" });
                    continue;
                }
                None if self.tokens.peek().is_none() => break,
                None => {}
            }
            operands.push(self.parse_disjunction(scope, &mut has_or));
            if follows_and {
                operands.iter_mut().rev().take(2).flatten().for_each(mark_expression_mandatory);
                has_and = true;
            }
        }
        self.is_ambiguous |= has_and && has_or;
        Expression::from_conjuncts(operands.into_iter().flatten().collect())
    }

    fn parse_disjunction(&mut self, scope: Scope, has_or: &mut bool) -> Option<Expression> {
        let initial_filter_count = self.filter_count;
        let mut operands = vec![self.parse_operand(scope)];
        while self.tokens.next_if_eq(&Token::Or).is_some() {
            if self.has_operand() {
                operands.push(self.parse_operand(scope));
            } else {
                self.report_missing_operand("OR");
            }
        }
        if operands.len() > 1 {
            *has_or = true;
            // `a -b OR c` could also mean `a -(b OR c)`.
            self.is_ambiguous |= matches!(operands[0], Some(Expression::Not(_)));
            if self.filter_count > initial_filter_count && operands.iter().any(Option::is_some) {
                self.query.add_note("A filter applies to the whole query, even beside OR.");
            }
        }
        Expression::from_disjuncts(operands.into_iter().flatten().collect())
    }

    /// Returns `None` for a filter, and for an operand that has no searchable text.
    fn parse_operand(&mut self, outer_scope: Scope) -> Option<Expression> {
        let mut scope = outer_scope;
        let expression = loop {
            match self.tokens.next_if(Token::starts_operand) {
                Some(Token::Not) => scope.is_negated ^= true,
                Some(Token::TitleField) => scope.title_only = true,
                Some(Token::Open) => break self.parse_conjunction(scope),
                Some(Token::Word(word)) => {
                    let expression = parse_word(word, scope.title_only);
                    self.is_ambiguous |= matches!(expression, Some(Expression::Or(_)));
                    break expression.or_else(|| self.report_unsearchable(word));
                }
                Some(Token::Phrase(phrase)) => {
                    let expression = parse_phrase(phrase, scope.title_only);
                    break expression.or_else(|| self.report_unsearchable(phrase));
                }
                Some(filter) => {
                    self.add_filter(filter, scope.is_negated);
                    break None;
                }
                None => {
                    self.report_missing_operand("NOT");
                    break None;
                }
            }
        }?;
        let is_negated = scope.is_negated != outer_scope.is_negated;
        Some(if is_negated { expression.into_negation() } else { expression })
    }

    fn report_unsearchable(&mut self, text: &str) -> Option<Expression> {
        self.query.add_note(format!(
            "{text:?} was ignored: it has no letter, digit or character to search for."
        ));
        None
    }

    fn add_filter(&mut self, filter: Token, is_negated: bool) {
        let query = &mut self.query;
        self.filter_count += 1;
        match (filter, is_negated) {
            (Token::Boards(names), _) => {
                let boards =
                    if is_negated { &mut query.excluded_boards } else { &mut query.boards };
                let names = names.split([',', '，', '、']).filter(|name| !name.is_empty());
                boards.extend(names.map(str::to_owned));
            }
            (Token::Thread(thread), false) => query.threads.push(thread),
            (Token::Thread(thread), true) => query.excluded_threads.push(thread),
            (_, false) => query.only_op = true,
            (_, true) => query.add_note("is:op was ignored: it cannot be negated."),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_expression(expression: &Expression) -> String {
        let join = |operands: &[Expression], separator: &str| {
            format!("({})", Vec::from_iter(operands.iter().map(format_expression)).join(separator))
        };
        match expression {
            Expression::Term(term) => {
                let quote = if term.is_quoted { "'" } else { "" };
                format!("{}{quote}{}{quote}", if term.title_only { "T " } else { "" }, term.text)
            }
            Expression::And(operands) => join(operands, " & "),
            Expression::Or(operands) => join(operands, "|"),
            Expression::Not(operand) => format!("NOT {}", format_expression(operand)),
        }
    }

    #[track_caller]
    fn assert_parses(input: &str, expected: &str) {
        let query = Query::parse(input);
        let parts: Vec<_> = (query.clauses.iter().map(format_expression))
            .chain(query.excluded.iter().map(|term| format!("NOT {}", format_expression(term))))
            .chain(query.boards.iter().map(|board| format!("IN {board}")))
            .chain(query.excluded_boards.iter().map(|board| format!("NOT IN {board}")))
            .chain(query.threads.iter().map(|thread| format!("AT {thread}")))
            .chain(query.only_op.then(|| "OP".to_owned()))
            .collect();
        assert_eq!(parts.join(" & "), expected, "{input}");
    }

    #[test]
    fn parses_fields_phrases_and_filters() {
        assert_parses("实习 -社招 a OR B OR title:c is:op", "实习 & (a|b|T c) & NOT 社招 & OP");
        assert_parses(
            "“学六 宿舍”网速 -\"a b\" Board：Job",
            "'学六 宿舍' & 网速 & NOT 'a b' & IN Job",
        );
        assert_parses("title:\"C++ 实习\" -title:急", "T 'c++ 实习' & NOT T 急");
        assert_parses(
            "title:(a | b) -(board:A OR board:B,C)",
            "(T a|T b) & NOT IN A & NOT IN B & NOT IN C",
        );
        assert_parses("看https://bbs.byr.cn/#!article/Job/7?p=2。", "看 & AT Job/7");
    }

    #[test]
    fn parses_boolean_operators() {
        assert_parses("a AND b NOT c AND NOT d", "a & b & NOT c & NOT d");
        assert_parses("（a||b）c -(d OR e)", "(a|b) & c & NOT (d|e)");
        assert_parses("(a b) OR (c -d) OR NOT(e)", "((a & b)|(c & NOT d)|NOT e)");
        assert_parses("NOT NOT a -(-b)", "a & b");
        assert_parses("go or rust 或 zig 实习", "(go|rust|zig) & 实习");
        assert_parses("考研或工作 不可或缺", "(考研|工作) & 不可或缺");
        assert_parses("should I stay or leave", "should & i & stay & or & leave");
        assert_parses("\"a OR b\" -OR", "'a or b' & NOT or");
    }

    #[test]
    fn splits_at_separators_and_strips_marks() {
        assert_parses("鼠标，耳机、go,rust;考研+英语", "鼠标 & 耳机 & go & rust & 考研 & 英语");
        assert_parses(
            "【内推】《活着》书评 #急# 'go' 租* +床 vue.",
            "内推 & 活着 & 书评 & 急 & go & 租 & 床 & vue",
        );
        assert_parses(
            "985,211 c+++java 南京/苏州 (北京)-后端",
            "985 & 211 & c++ & java & 南京 & 苏州 & 北京 & 后端",
        );
    }

    #[test]
    fn keeps_compound_terms() {
        for term in [
            "tcp/ip",
            "8:30",
            "c++",
            "c#",
            ".net",
            "3.8",
            "15,000",
            "o(n)",
            "a+",
            "2+2",
            "50%",
            "re:",
            "27\"",
            "\"没关",
            "is:new",
            "https://example.com/?a=1,2+b",
        ] {
            assert_parses(term, term);
        }
    }

    #[test]
    fn notes_ignored_and_ambiguous_input() {
        for (input, expected) in [
            ("a OR", "OR was ignored"),
            ("AND a", "AND was ignored"),
            ("a NOT", "NOT was ignored"),
            ("(a", "unpaired"),
            ("a ***", "\"***\" was ignored"),
            ("a AND b OR c", "read as: a (b OR c)"),
            ("a OR board:Job", "whole query"),
        ] {
            let notes = Query::parse(input).notes;
            assert!(notes.len() == 1 && notes[0].contains(expected), "{input}: {notes:?}");
        }
        for input in ["a OR b", "OR", "a \"OR\"", "a AND (b OR c)", "board:A OR board:B"] {
            assert_eq!(Query::parse(input).notes, [""; 0], "{input}");
        }
    }

    #[test]
    fn flattens_nesting_past_the_limit() {
        let nest = |depth: usize| format!("{}a OR b{}", "(".repeat(depth), ")".repeat(depth));
        assert_eq!(Query::parse(&nest(MAX_NESTING_DEPTH)).notes, [""; 0]);
        assert_parses(&nest(100_000), "(a|b)");
        assert!(Query::parse(&nest(MAX_NESTING_DEPTH + 1)).notes[0].contains("16 deep"));
    }
}
