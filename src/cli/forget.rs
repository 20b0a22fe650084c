//! `forget`.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, bail, ensure};
use argh::{ArgsInfo, FromArgs};
use serde_json::json;

use super::CommandContext;
use crate::model::ThreadUrl;
use crate::service::admin::forget::{PurgePlan, PurgeTarget};
use crate::service::{Service, format_count};

/// Remove a thread or a board from the data directory, so that no sync or import brings it back.
#[derive(ArgsInfo, FromArgs)]
#[argh(subcommand, name = "forget", help_triggers("--help"))]
#[argh(example = "{command_name} https://bbs.byr.cn/article/Job/123")]
#[argh(example = "{command_name} --board Friends --yes")]
#[argh(example = "{command_name} --board Friends --undo")]
pub(crate) struct ForgetCommand {
    /// a link to a thread, or to one of its replies
    #[argh(positional)]
    url: Option<String>,
    /// a whole board, by name or Chinese title; may be repeated
    #[argh(option, short = 'b', arg_name = "b")]
    board: Vec<String>,
    /// the threads that the forum has said, on two different days, are deleted
    #[argh(switch)]
    deleted: bool,
    /// do not ask first
    #[argh(switch)]
    yes: bool,
    /// take the link as typed, even if it seems to be a mistake
    #[argh(switch)]
    force: bool,
    /// let syncs fetch it again; restores no text
    #[argh(switch)]
    undo: bool,
}

impl ForgetCommand {
    pub(crate) fn run_command(self, context: &CommandContext) -> Result<()> {
        let service = context.open_service()?;
        let target = self.resolve_target(&service)?;
        if self.undo {
            let undone_count = service.undo_forget(&target, &context.install_signal_handler()?)?;
            let text = match (undone_count, &target) {
                (0, _) => "That was not forgotten, so nothing has changed.",
                (_, PurgeTarget::Thread(_)) => "The next `byr-mcp sync recent` fetches it again.",
                _ => "Syncs fetch it again; `byr-mcp sync full` brings back all of it.",
            };
            return context.print_report(&json!({ "undone": undone_count }), text);
        }
        let mut plan = service.plan_forget(&target)?;
        if !plan.is_empty() {
            ensure!(self.yes || prompt_for_confirmation(&plan)?, "nothing was forgotten");
            plan = service.forget_threads(&target, &context.install_signal_handler()?)?;
        }
        context.print_report(&plan, format_result(&plan))
    }

    fn resolve_target(&self, service: &Service) -> Result<PurgeTarget> {
        let boards = service.resolve_boards(&self.board)?;
        Ok(match (&self.url, boards.is_empty(), self.deleted) {
            (Some(url), true, false) => {
                let key = ThreadUrl::parse_reference(url)?.thread;
                match self.force || self.undo {
                    true => PurgeTarget::Thread(key),
                    false => PurgeTarget::Thread(service.resolve_thread(key)?),
                }
            }
            (None, false, false) => PurgeTarget::Boards(boards),
            (None, true, true) => PurgeTarget::Deleted,
            _ => bail!("give one of a thread's link, --board B and --deleted; see --help"),
        })
    }
}

pub(super) fn format_result(plan: &PurgePlan) -> String {
    let mut text = match plan.keys.first() {
        _ if plan.is_empty() => {
            "No thread is confirmed as deleted, so nothing was forgotten.".to_owned()
        }
        Some(key) if plan.threads == 0 => format!(
            "{} is not stored, so no text was erased. No sync or import will store it.",
            key.url()
        ),
        _ => format!("Forgot {}. Exports made earlier are not changed.", format_purge_plan(plan)),
    };
    if plan.queries > 0 {
        text +=
            &format!("\nRemoved {} from the search history.", format_count(plan.queries, "line"));
    }
    if plan.unconfirmed_threads > 0 {
        let unconfirmed_count = format_count(plan.unconfirmed_threads, "thread");
        text += &format!(
            "\nKept {unconfirmed_count} seen deleted on one day only; a later sync checks again."
        );
    }
    if plan.old_files_remain {
        text += "\nOld files that hold the text could not be removed; close the agents and \
                 byr-search windows that use this directory, and the next write removes them.";
    }
    text
}

fn format_purge_plan(plan: &PurgePlan) -> String {
    let (threads, posts) = (format_count(plan.threads, "thread"), format_count(plan.posts, "post"));
    let boards: Vec<_> = plan.boards.iter().map(|board| board.as_str()).collect();
    match plan.keys.first() {
        Some(_) if !boards.is_empty() => {
            let others = format_count(plan.keys.len() as u64, "other thread");
            format!("{} and {others} ({threads} and {posts} stored)", boards.join(", "))
        }
        Some(key) if plan.keys.len() == 1 => format!("{} ({posts} stored)", key.url()),
        Some(_) => format!("{threads} ({posts} stored)"),
        None => format!("{} ({threads} and {posts} stored)", boards.join(", ")),
    }
}

pub(super) fn prompt_for_confirmation(plan: &PurgePlan) -> Result<bool> {
    let description = format_purge_plan(plan);
    ensure!(
        io::stdin().is_terminal(),
        "forgetting {description} is irreversible, and stdin is not a terminal to confirm on; add --yes"
    );
    write!(io::stderr(), "Forget {description}? This may be the only copy. [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
