//! Finds the command or option that a mistyped argument was meant to be.

use argh::CommandInfoWithArgs;
use strsim::{damerau_levenshtein, normalized_damerau_levenshtein};

use crate::service::format_single_line;

const MIN_SIMILARITY: f64 = 0.55;
/// The similarity of two names if one contains the other, as `list_boards` contains `boards`.
const SUBSTRING_SIMILARITY: f64 = 0.7;
const MAX_QUOTED_CHARS: usize = 60;
/// What an input method or a word processor makes of `-`.
const DASHES: [char; 5] = ['-', '–', '—', '−', '－'];

fn compute_similarity(typed: &str, name: &str) -> f64 {
    let similarity = normalized_damerau_levenshtein(typed, name);
    let is_substring = typed.len() >= 3 && (name.contains(typed) || typed.contains(name));
    if is_substring { similarity.max(SUBSTRING_SIMILARITY) } else { similarity }
}

/// Returns the value of the candidate whose name is most similar to `typed`; the first on a tie.
fn find_nearest_candidate<'a, T>(
    typed: &str,
    candidates: impl Iterator<Item = (&'a str, T)>,
) -> Option<T> {
    let typed = typed.to_lowercase();
    candidates
        .map(|(name, value)| (compute_similarity(&typed, name), value))
        .filter(|(similarity, _)| *similarity >= MIN_SIMILARITY)
        .min_by(|left, right| right.0.total_cmp(&left.0))
        .map(|(_, value)| value)
}

/// Lists the path of every descendant of `command`.
fn list_command_paths(command: &CommandInfoWithArgs) -> Vec<Vec<&'static str>> {
    let list_subtree = |child: &argh::SubCommandInfo| {
        let paths = [Vec::new()].into_iter().chain(list_command_paths(&child.command));
        paths.map(|path| [&[child.name], &path[..]].concat()).collect::<Vec<_>>()
    };
    command.commands.iter().flat_map(list_subtree).collect()
}

/// The error message for `typed`, which is not a subcommand of the command at `parent_path`.
pub(crate) fn describe_unknown_command(
    root: &CommandInfoWithArgs,
    parent_path: &[&str],
    typed: &str,
) -> String {
    let typed = format_single_line(typed, MAX_QUOTED_CHARS);
    let is_child = |path: &[&str]| path[..path.len() - 1] == *parent_path;
    let mut paths = list_command_paths(root);
    paths.sort_by_key(|path| (!is_child(path), path.len()));
    let children: Vec<_> =
        paths.iter().filter(|path| is_child(path)).map(|path| path[parent_path.len()]).collect();
    let hint =
        match find_nearest_candidate(&typed, paths.iter().map(|path| (path[path.len() - 1], path)))
        {
            Some(path) => format!("did you mean `byr-mcp {}`? See --help", path.join(" ")),
            None if parent_path.is_empty() && !typed.is_ascii() => {
                "to search for it, use `byr-mcp search`; see --help".to_owned()
            }
            None => format!("choose one of {}; see --help", children.join(", ")),
        };
    format!("{typed:?} is not a command; {hint}")
}

/// The error message for `typed`, which starts with `--` and is not one of `options`.
pub(crate) fn describe_unknown_option(typed: &str, options: &[&str]) -> String {
    let typed = format_single_line(typed, MAX_QUOTED_CHARS);
    let candidates = options.iter().map(|option| (option.trim_start_matches('-'), option));
    match find_nearest_candidate(typed.trim_start_matches('-'), candidates) {
        Some(option) => format!("{typed} is not an option; did you mean {option}? See --help"),
        None => format!("{typed} is not an option; see --help"),
    }
}

/// Returns the option that `argument` spells with the wrong dashes and at most one typo.
pub(crate) fn find_intended_option<'a>(argument: &str, options: &[&'a str]) -> Option<&'a str> {
    let typed = argument.strip_prefix(DASHES)?.trim_start_matches(DASHES).to_lowercase();
    options.iter().copied().find(|option| {
        let name = option.trim_start_matches('-');
        // One edit turns a four-letter name into an ordinary word (`sort`, `port`), so only a
        // transposition counts.
        let is_typo =
            name.len() > 4 || typed.len() == name.len() && name.chars().all(|c| typed.contains(c));
        typed.len() <= name.len() + 1 && damerau_levenshtein(&typed, name) <= usize::from(is_typo)
    })
}
