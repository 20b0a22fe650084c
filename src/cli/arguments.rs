//! Normalizes command-line arguments for argh.
//!
//! argh has no global options, aliases or `--name=value`, and parses `-term` as an option.

use anyhow::{Result, bail, ensure};
use argh::{CommandInfoWithArgs, FlagInfoKind};

use super::suggestions::{describe_unknown_command, describe_unknown_option, find_intended_option};
use crate::model::get_built_in_boards;

const GLOBAL_OPTIONS: [&str; 4] = ["--database", "--delay", "--json", "--version"];
/// Each alias and its option. An alias applies only if the command has that option.
const OPTION_ALIASES: [(&str, &str); 5] = [
    ("-h", "--help"),
    ("-V", "--version"),
    ("--since", "--start-date"),
    ("--start-date", "--since"),
    ("--until", "--end-date"),
];

/// The command line, with the global options extracted.
#[derive(Debug, Default, PartialEq)]
pub struct NormalizedArguments {
    pub database: Option<String>,
    pub delay: Option<String>,
    pub json: bool,
    pub remaining: Vec<String>,
}

impl NormalizedArguments {
    /// Fails on an unknown command or option of `root`, and names the nearest one.
    pub fn new(
        root: &CommandInfoWithArgs,
        raw_arguments: impl IntoIterator<Item = String>,
    ) -> Result<NormalizedArguments> {
        let mut arguments = NormalizedArguments::default();
        // Positional arguments from the first that starts with `-`; appended after `--`.
        let mut positionals = Vec::new();
        let (mut command, mut command_path) = (root, Vec::new());
        let mut is_help_requested = false;
        let mut raw_arguments = raw_arguments.into_iter();
        while let Some(argument) = raw_arguments.next() {
            if argument == "--" {
                positionals.extend(&mut raw_arguments);
            } else if let Some((name, value)) = parse_option(command, &argument)? {
                if name == "--help" {
                    is_help_requested = true;
                } else {
                    arguments.add_option(command, name, value, &mut raw_arguments)?;
                }
            } else if command.commands.is_empty() {
                match argument.starts_with('-') || !positionals.is_empty() {
                    true => positionals.push(argument),
                    false => arguments.remaining.push(argument),
                }
            } else if let Some(child) = command.commands.iter().find(|child| child.name == argument)
            {
                command = &child.command;
                command_path.push(child.name);
                arguments.remaining.push(argument);
            } else if argument == "help" {
                is_help_requested = true;
            } else {
                bail!(describe_unknown_command(root, &command_path, &argument));
            }
        }
        if is_help_requested {
            arguments.remaining = command_path.into_iter().map(String::from).collect();
            arguments.remaining.push("--help".into());
        } else if !positionals.is_empty() {
            arguments.remaining.push("--".into());
            arguments.remaining.append(&mut positionals);
        }
        Ok(arguments)
    }

    fn add_option(
        &mut self,
        command: &CommandInfoWithArgs,
        name: &str,
        attached_value: Option<&str>,
        raw_arguments: &mut impl Iterator<Item = String>,
    ) -> Result<()> {
        let takes_value = matches!(name, "--database" | "--delay")
            || command
                .flags
                .iter()
                .any(|flag| flag.long == name && flag.kind != FlagInfoKind::Switch);
        let mut value = attached_value.map(String::from);
        ensure!(takes_value || value.is_none(), "{name} takes no value");
        if takes_value && value.is_none() {
            value = raw_arguments.next().filter(|next_argument| !next_argument.starts_with("--"));
            ensure!(value.is_some(), "{name} needs a value; see --help");
        }
        match name {
            "--json" => self.json = true,
            "--database" => self.database = value,
            "--delay" => self.delay = value,
            "--version" => self.remaining.insert(0, name.to_owned()),
            _ => self.remaining.extend([name.to_owned()].into_iter().chain(value)),
        }
        Ok(())
    }
}

/// Returns the long name and the attached value of the option in `argument`, or `None` if it is
/// a positional argument, which an exclusion such as `-java` is.
fn parse_option<'a>(
    command: &CommandInfoWithArgs,
    argument: &'a str,
) -> Result<Option<(&'static str, Option<&'a str>)>> {
    let (name, value) = split_attached_value(argument);
    let long_names = command.flags.iter().map(|flag| flag.long).chain(GLOBAL_OPTIONS);
    let mut options: Vec<_> = long_names.map(|long| (long, long)).collect();
    let aliases = OPTION_ALIASES.into_iter().filter(|&(_, long)| options.contains(&(long, long)));
    options.extend(aliases.collect::<Vec<_>>());
    let long_name = options.iter().find(|(spelling, _)| *spelling == name).map(|&(_, long)| long);
    let short_flag = command
        .flags
        .iter()
        .find(|flag| flag.short.is_some_and(|short| name == format!("-{short}")));
    if let Some(long_name) = long_name.or(short_flag.map(|flag| flag.long)) {
        return Ok(Some((long_name, value)));
    }
    let spellings: Vec<_> = options
        .iter()
        .map(|&(spelling, _)| spelling)
        .filter(|spelling| spelling.starts_with("--"))
        .collect();
    if name.starts_with("--") {
        bail!(describe_unknown_option(name, &spellings));
    }
    let is_short_option = matches!(name.as_bytes(), [b'-', letter] if letter.is_ascii_alphabetic());
    let hint = match find_intended_option(name, &spellings) {
        Some(option) => format!("did you mean {option}?"),
        None if is_short_option => "see --help.".to_owned(),
        None => return Ok(None),
    };
    match command.positionals.iter().any(|positional| positional.name == "query") {
        true => bail!("{name} is not an option; {hint} To use it in the query, put it after --"),
        false => bail!("{name} is not an option; {}", hint.trim_end_matches('.')),
    }
}

/// Splits `--name=value`, `-n5` and `-bJob`. `-bug` and `-n1b` are exclusions, and stay whole.
fn split_attached_value(argument: &str) -> (&str, Option<&str>) {
    let is_board = |text| get_built_in_boards().iter().any(|board| board.name.as_str() == text);
    match (argument.split_at_checked(2), argument.split_once('=')) {
        (_, Some((name, value))) => (name, Some(value)),
        (Some(("-n", count)), _) if count.parse::<u32>().is_ok() => ("-n", Some(count)),
        (Some(("-b", board)), _) if is_board(board) => ("-b", Some(board)),
        _ => (argument, None),
    }
}

#[cfg(test)]
mod tests {
    use argh::ArgsInfo;

    use super::*;

    fn parse_command_line(line: &str) -> Result<NormalizedArguments> {
        let root = crate::cli::RootCommand::get_args_info();
        NormalizedArguments::new(&root, line.split(' ').map(String::from))
    }

    #[test]
    fn accepts_global_options_in_any_position() {
        let arguments = parse_command_line("--database=a status --json --delay 2").unwrap();
        assert_eq!(arguments.database.as_deref(), Some("a"));
        assert_eq!(arguments.delay.as_deref(), Some("2"));
        assert_eq!((arguments.json, arguments.remaining), (true, vec!["status".to_owned()]));
    }

    #[test]
    fn rejects_unexpected_or_missing_value() {
        for line in ["search --exact=true 学六", "--database --json status"] {
            assert!(parse_command_line(line).is_err(), "{line}");
        }
    }

    #[test]
    fn treats_dash_prefixed_term_as_positional() {
        let arguments = parse_command_line("search 实习 -社招 --exact 北京 --board=Job").unwrap();
        assert_eq!(arguments.remaining.join(" "), "search 实习 --exact --board Job -- -社招 北京");
    }
}
