//! Computes a member's effective permissions in a channel, using Discord's algorithm.

use super::discord::{Channel, Guild, Member, PermissionOverwrite};

const ADMINISTRATOR: u128 = 1 << 3;
const VIEW_CHANNEL: u128 = 1 << 10;
const SEND_MESSAGES: u128 = 1 << 11;
const READ_MESSAGE_HISTORY: u128 = 1 << 16;
const SEND_MESSAGES_IN_THREADS: u128 = 1 << 38;

const REQUIRED_PERMISSIONS: [(u128, &str); 4] = [
    (VIEW_CHANNEL, "View Channel"),
    (SEND_MESSAGES, "Send Messages"),
    (READ_MESSAGE_HISTORY, "Read Message History"),
    (SEND_MESSAGES_IN_THREADS, "Send Messages in Threads"),
];

/// Returns the display names of the `REQUIRED_PERMISSIONS` that `member` lacks in `channel`.
pub(crate) fn find_missing_permissions(
    guild: &Guild,
    channel: &Channel,
    member: &Member,
) -> Vec<&'static str> {
    let granted = compute_permissions(guild, channel, member);
    REQUIRED_PERMISSIONS
        .into_iter()
        .filter(|(bit, _)| granted & bit == 0)
        .map(|(_, name)| name)
        .collect()
}

fn compute_permissions(guild: &Guild, channel: &Channel, member: &Member) -> u128 {
    let everyone_role = guild.id;
    let mut granted = (guild.roles.iter())
        .filter(|role| role.id == everyone_role || member.roles.contains(&role.id))
        .fold(0, |granted, role| granted | role.permissions);
    if guild.owner_id == member.user.id || granted & ADMINISTRATOR != 0 {
        return u128::MAX;
    }
    let overwrite_filters: [&dyn Fn(&PermissionOverwrite) -> bool; 3] = [
        &|overwrite| overwrite.is_for_role() && overwrite.id == everyone_role,
        &|overwrite| overwrite.is_for_role() && member.roles.contains(&overwrite.id),
        &|overwrite| !overwrite.is_for_role() && overwrite.id == member.user.id,
    ];
    for applies in overwrite_filters {
        let (deny, allow) = (channel.permission_overwrites.iter())
            .filter(|overwrite| applies(overwrite))
            .fold((0, 0), |(deny, allow), overwrite| {
                (deny | overwrite.deny, allow | overwrite.allow)
            });
        granted = granted & !deny | allow;
    }
    if granted & VIEW_CHANNEL == 0 {
        0
    } else if member.is_timed_out() {
        granted & (VIEW_CHANNEL | READ_MESSAGE_HISTORY)
    } else {
        granted
    }
}
