//! `auth login`, `status` and `logout`.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use anyhow::{Context as _, Result, ensure};
use argh::{ArgsInfo, FromArgs};

use super::CommandContext;
use crate::service::admin::auth::{AccountStatus, SESSION_COOKIE_ENV_VAR, SessionSource};
use crate::util::cancellation::CancellationToken;

/// Log in to the forum, check the session, or log out.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "auth", help_triggers("--help"), example = "{command_name} login")]
pub(crate) struct AuthCommand {
    #[argh(subcommand)]
    action: AuthSubcommand,
}

#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand)]
enum AuthSubcommand {
    Login(LoginCommand),
    Status(AuthStatusCommand),
    Logout(LogoutCommand),
}

/// Log in and keep the session in the system keyring. The password is kept nowhere.
#[derive(ArgsInfo, FromArgs)]
#[argh(
    subcommand,
    name = "login",
    help_triggers("--help"),
    example = "{command_name}\npass show byr | {command_name} --username alice --password-stdin"
)]
struct LoginCommand {
    /// your forum id; asked for if left out
    #[argh(option, arg_name = "id")]
    username: Option<String>,
    /// read the password from the first line of standard input
    #[argh(switch)]
    password_stdin: bool,
}

/// Ask the forum whether the session is still good.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "status", help_triggers("--help"), example = "{command_name} --json")]
struct AuthStatusCommand {}

/// End the session and remove it from the keyring. Stored posts stay.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "logout", help_triggers("--help"), example = "{command_name}")]
struct LogoutCommand {}

impl AuthCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let service = context.open_service()?;
        // Never canceled: Ctrl-C terminates the process, even at a prompt; no cleanup is needed.
        let cancel = CancellationToken::default();
        match self.action {
            AuthSubcommand::Login(login) => {
                let account = service.log_in(&cancel, || login.read_credentials())?;
                context.print_report(&account, format_account(&account))
            }
            AuthSubcommand::Status(AuthStatusCommand {}) => {
                let account = service.fetch_account_status(&cancel)?;
                context.print_report(&account, format_account(&account))
            }
            AuthSubcommand::Logout(LogoutCommand {}) => {
                let logout = service.log_out(&cancel)?;
                let text = match (logout.removed, logout.forum_notified) {
                    (false, _) => "Not logged in, so there was nothing to remove.",
                    (true, true) => "Logged out.",
                    (true, false) => "Removed the session here; the forum could not be told.",
                };
                context.print_report(&logout, text)
            }
        }
    }
}

impl LoginCommand {
    fn read_credentials(self) -> Result<(String, String)> {
        let can_prompt = !self.password_stdin && io::stdin().is_terminal();
        ensure!(
            can_prompt || self.password_stdin && self.username.is_some(),
            "cannot prompt for credentials; pass both --username ID and --password-stdin"
        );
        let user = match self.username {
            Some(user) => user,
            None => {
                write!(io::stderr(), "Forum id: ")?;
                read_stdin_line().context("failed to read the forum id; pass it with --username")?
            }
        };
        ensure!(!user.trim().is_empty(), "the forum id is empty; pass it with --username");
        let password = match io::stdin().is_terminal() {
            true => rpassword::prompt_password("Password: "),
            false => read_stdin_line(),
        };
        let password = password.context("the password could not be read")?;
        ensure!(!password.is_empty(), "the password is empty, so nothing was sent; try again");
        Ok((user.trim().to_owned(), password))
    }
}

/// Strips the byte-order mark and CR/LF. Keeps spaces, which may be part of a password.
fn read_stdin_line() -> io::Result<String> {
    let mut line = String::new();
    io::stdin().lock().take(4096).read_line(&mut line)?;
    Ok(line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}

fn format_account(account: &AccountStatus) -> String {
    let (session_location, renewal_hint) = match account.source {
        SessionSource::Keyring => ("the system keyring", "with `byr-mcp auth login`"),
        SessionSource::Environment => {
            (SESSION_COOKIE_ENV_VAR, "in a browser and copy its new cookie")
        }
    };
    match &account.user {
        Some(user) if account.logged_in => {
            format!("Logged in as {user}. The session is in {session_location}.")
        }
        Some(user) => {
            format!(
                "The session of {user} in {session_location} has expired; log in again {renewal_hint}."
            )
        }
        None => {
            "Not logged in. Public boards can be read; `byr-mcp auth login` opens the rest.".into()
        }
    }
}
