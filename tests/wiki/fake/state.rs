//! State of the fake Discord, and execution of the oracle's script.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Request, Response};

pub(crate) const TOKEN: &str = "made-up.courier-token.0123456789";
pub(crate) const GUILD: u64 = 100;
pub(crate) const CHANNEL: u64 = 200;
pub(crate) const OTHER_CHANNEL: u64 = 201;
pub(crate) const COURIER: u64 = 41;
pub(crate) const ORACLE: u64 = 42;
pub(crate) const OTHER_USER: u64 = 43;
pub(crate) const COURIER_ROLES: [u64; 2] = [301, 302];
/// The `permissions` bit set of the bot invite URL.
pub(crate) const INVITE_PERMISSIONS: u64 = 274877975552;
/// 2026-01-01T00:00:00Z, in milliseconds since Discord's epoch.
const START_MS: u64 = 1_767_225_600_000 - 1_420_070_400_000;

#[derive(Clone)]
pub(crate) enum ScriptStep {
    OpenThread,
    /// A message by this user, with these fields.
    Post(u64, Value),
    /// New fields for the oracle's last message.
    Edit(Value),
    /// The oracle's reply to the bystander's last message.
    ReplyToBystander(&'static str),
}

pub(crate) fn build_oracle_post(text: &str) -> ScriptStep {
    ScriptStep::Post(ORACLE, json!({"content": text}))
}

pub(crate) enum Fault {
    ReplaceResponse(Response),
    /// The request takes effect, but no response is sent.
    DropResponse,
    Headers(Vec<(&'static str, String)>),
}

type FaultInjector = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

pub(crate) struct DiscordState {
    pub guild: Value,
    pub channels: BTreeMap<u64, Value>,
    pub members: BTreeMap<u64, Value>,
    pub application_flags: u64,
    pub can_read_history: bool,
    /// By channel, then by id.
    pub messages: BTreeMap<u64, BTreeMap<u64, Value>>,
    pub script: Vec<(f64, ScriptStep)>,
    pub requests: Vec<Request>,
    /// Every user, role or mass mention notified by a courier message.
    pub notified_mentions: Vec<String>,
    pub(super) fault: FaultInjector,
    pub(super) now: f64,
    /// Pending steps, each with its time and thread id.
    pub(super) scheduled_steps: Vec<(f64, u64, ScriptStep)>,
    sequence: u64,
}

pub(crate) fn build_user(id: u64) -> Value {
    let name = ["courier", "oracle", "bystander"][(id - COURIER) as usize];
    json!({"id": id.to_string(), "username": name, "bot": id != OTHER_USER})
}

impl DiscordState {
    pub(crate) fn new() -> DiscordState {
        let role =
            |id: u64, bits: u64| json!({"id": id.to_string(), "permissions": bits.to_string()});
        let roles = [role(GUILD, 0), role(301, INVITE_PERMISSIONS), role(302, 0), role(303, 8)];
        let channel = |id: u64| {
            json!({
                "id": id.to_string(), "type": 0, "guild_id": GUILD.to_string(), "name": "ask",
                "parent_id": null, "permission_overwrites": [],
            })
        };
        let member = |id| {
            let roles = if id == COURIER { &COURIER_ROLES[..] } else { &[] };
            let roles: Vec<_> = roles.iter().map(u64::to_string).collect();
            json!({"user": build_user(id), "roles": roles, "communication_disabled_until": null})
        };
        DiscordState {
            guild: json!({"id": GUILD.to_string(), "owner_id": "1", "roles": roles}),
            channels: [CHANNEL, OTHER_CHANNEL].map(|id| (id, channel(id))).into(),
            members: [COURIER, ORACLE, OTHER_USER].map(|id| (id, member(id))).into(),
            application_flags: 1 << 19,
            can_read_history: true,
            messages: BTreeMap::new(),
            script: vec![
                (0.0, ScriptStep::OpenThread),
                (0.0, build_oracle_post("Use the script.")),
            ],
            requests: Vec::new(),
            notified_mentions: Vec::new(),
            fault: Box::new(|_| None),
            now: 0.0,
            scheduled_steps: Vec::new(),
            sequence: 0,
        }
    }

    pub(crate) fn channel_mut(&mut self, id: u64) -> &mut Value {
        self.channels.get_mut(&id).unwrap()
    }

    /// Returns the channel id and content of each courier message.
    pub(crate) fn get_courier_messages(&self) -> Vec<(u64, String)> {
        let messages = self
            .messages
            .iter()
            .flat_map(|(id, messages)| messages.values().map(|message| (*id, message)));
        messages
            .filter(|(_, message)| message["author"] == build_user(COURIER))
            .map(|(channel, message)| (channel, message["content"].as_str().unwrap().to_owned()))
            .collect()
    }

    pub(crate) fn add_message(&mut self, channel: u64, author: u64, fields: Value) -> u64 {
        self.sequence += 1;
        let id = (START_MS + (self.now * 1000.0) as u64) << 22 | self.sequence;
        let mut message = json!({
            "id": id.to_string(), "channel_id": channel.to_string(), "type": 0, "flags": 0,
            "author": build_user(author), "content": "", "embeds": [], "attachments": [],
            "components": [], "timestamp": self.format_timestamp(), "edited_timestamp": null,
        });
        merge_fields(&mut message, fields);
        if let Some(count) = self.channel_mut(channel).get_mut("message_count") {
            *count = json!(count.as_u64().unwrap() + u64::from(message["type"] != 21));
        }
        self.messages.entry(channel).or_default().insert(id, message);
        id
    }

    /// Adds a question by `OTHER_USER` and its thread.
    pub(crate) fn add_thread(&mut self, parent: u64) -> u64 {
        let id = self.add_message(parent, OTHER_USER, json!({"content": "An old question"}));
        self.open_thread(parent, id);
        id
    }

    fn open_thread(&mut self, parent: u64, id: u64) {
        let metadata = json!({
            "archived": false, "locked": false,
            "archive_timestamp": self.format_timestamp(), "create_timestamp": self.format_timestamp(),
        });
        let thread = json!({
            "id": id.to_string(), "type": 11, "guild_id": GUILD.to_string(), "name": "A question",
            "parent_id": parent.to_string(), "message_count": 0, "thread_metadata": metadata,
        });
        let starter_message = self.messages.get_mut(&parent).unwrap().get_mut(&id).unwrap();
        merge_fields(starter_message, json!({"flags": 1 << 5, "thread": thread}));
        self.channels.insert(id, thread);
        self.add_message(id, ORACLE, json!({"type": 21, "referenced_message": null}));
    }

    pub(super) fn advance_clock(&mut self, target_seconds: f64) {
        self.scheduled_steps.sort_by(|a, b| a.0.total_cmp(&b.0));
        let steps: Vec<_> =
            self.scheduled_steps.extract_if(.., |step| step.0 <= target_seconds).collect();
        for (time, thread, step) in steps {
            self.now = time;
            match step {
                ScriptStep::OpenThread if self.channels.contains_key(&thread) => {}
                ScriptStep::OpenThread => self.open_thread(CHANNEL, thread),
                ScriptStep::Post(author, fields) => drop(self.add_message(thread, author, fields)),
                ScriptStep::ReplyToBystander(text) => {
                    let mut messages = self.messages[&thread].values();
                    let target =
                        messages.rfind(|message| message["author"] == build_user(OTHER_USER));
                    let reference = json!({"message_id": target.unwrap()["id"]});
                    let fields =
                        json!({"type": 19, "content": text, "message_reference": reference});
                    self.add_message(thread, ORACLE, fields);
                }
                ScriptStep::Edit(mut fields) => {
                    fields["edited_timestamp"] = self.format_timestamp().into();
                    let mut messages = self.messages.get_mut(&thread).unwrap().values_mut();
                    merge_fields(
                        messages.rfind(|message| message["author"] == build_user(ORACLE)).unwrap(),
                        fields,
                    );
                }
            }
        }
        self.now = target_seconds;
    }

    fn format_timestamp(&self) -> String {
        let (minutes, seconds) = (self.now as u64 / 60, self.now % 60.0);
        format!("2026-01-01T00:{minutes:02}:{seconds:09.6}+00:00")
    }
}

pub(crate) fn merge_fields(object: &mut Value, fields: Value) {
    let Value::Object(fields) = fields else { panic!("{fields} is not an object") };
    object.as_object_mut().unwrap().extend(fields);
}
