//! The endpoints, with the rules that Discord documents for them.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::*;

type RouteResult = Result<Value, Response>;

fn build_invalid_body_error() -> Response {
    Response::from_error(400, 50035, "Invalid Form Body")
}

impl DiscordState {
    pub(super) fn handle_request(&mut self, request: Request) -> Option<Response> {
        self.advance_clock(request.received_at);
        self.requests.push(request.clone());
        let fault = (self.fault)(&request);
        if let Some(Fault::ReplaceResponse(response)) = fault {
            return Some(response);
        }
        let response = self
            .route_request(&request)
            .map_or_else(|error| error, |body| Response::from_json(200, body));
        match fault {
            Some(Fault::DropResponse) => None,
            Some(Fault::Headers(headers)) => Some(Response { headers, ..response }),
            _ => Some(response),
        }
    }

    fn route_request(&mut self, request: &Request) -> RouteResult {
        let header = |name: &str| request.headers.get(name).map_or("", String::as_str);
        let fields = header("user-agent")
            .strip_prefix("DiscordBot (")
            .and_then(|rest| rest.split_once(", "));
        if !fields
            .is_some_and(|(url, version)| url::Url::parse(url).is_ok() && version.ends_with(')'))
        {
            return Err(Response::from_error(403, 40333, "internal network error"));
        }
        if header("authorization") != format!("Bot {TOKEN}") {
            return Err(Response::from_error(401, 0, "401: Unauthorized"));
        }
        let (method, target) = request.line.split_once(" /api/v10/").unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let query: HashMap<&str, u64> = (query.split('&').filter_map(|pair| pair.split_once('=')))
            .map(|(name, value)| (name, value.parse().unwrap()))
            .collect();
        let path: Vec<_> = path.split('/').collect();
        let id = |index: usize| path[index].parse::<u64>().unwrap();
        match (method, &path[..]) {
            (_, ["guilds", ..]) if id(1) != GUILD => {
                Err(Response::from_error(404, 10004, "Unknown Guild"))
            }
            (_, ["channels", ..]) if !self.channels.contains_key(&id(1)) => {
                Err(Response::from_error(404, 10003, "Unknown Channel"))
            }
            ("GET", ["users", "@me"]) => Ok(build_user(COURIER)),
            ("GET", ["applications", "@me"]) => Ok(json!({"flags": self.application_flags})),
            ("GET", ["guilds", _]) => Ok(self.guild.clone()),
            ("GET", ["guilds", _, "members", _]) => self
                .members
                .get(&id(3))
                .cloned()
                .ok_or(Response::from_error(404, 10007, "Unknown Member")),
            ("GET", ["guilds", _, "threads", "active"]) => Ok(
                json!({"threads": self.filter_threads(false).collect::<Vec<_>>(), "members": []}),
            ),
            ("GET", ["channels", _]) => Ok(self.channels[&id(1)].clone()),
            ("GET", ["channels", parent, "threads", "archived", "public"]) => {
                let mut entries =
                    self.filter_threads(true).filter(|thread| thread["parent_id"] == *parent);
                let threads: Vec<_> = entries.by_ref().take(query["limit"] as usize).collect();
                Ok(json!({"threads": threads, "members": [], "has_more": entries.next().is_some()}))
            }
            ("GET", ["channels", _, "messages"]) => self.list_messages(id(1), &query),
            ("GET", ["channels", _, "messages", _]) => (self.messages.get(&id(1)))
                .and_then(|messages| Some(self.redact_message(messages.get(&id(3))?)))
                .ok_or(Response::from_error(404, 10008, "Unknown Message")),
            ("POST", ["channels", _, "messages"])
                if header("content-type") == "application/json" =>
            {
                self.create_message(id(1), &request.body)
            }
            _ => Err(Response::from_error(404, 0, "404: Not Found")),
        }
    }

    fn filter_threads(&self, archived: bool) -> impl Iterator<Item = &Value> {
        self.channels.values().rev().filter(move |c| c["thread_metadata"]["archived"] == archived)
    }

    /// Without the intent, only the bot's own messages and those that mention it have content.
    fn redact_message(&self, message: &Value) -> Value {
        let mut message = message.clone();
        let mentions_us = message["content"].to_string().contains(&format!("<@{COURIER}>"));
        let has_intent = self.application_flags & (1 << 18 | 1 << 19) != 0;
        if !has_intent && !mentions_us && message["author"] != build_user(COURIER) {
            let blank = json!({"content": "", "embeds": [], "attachments": [], "components": []});
            merge_fields(&mut message, blank);
        }
        message
    }

    /// Returns the messages following `after`, or else the latest ones, newest first.
    fn list_messages(&mut self, channel: u64, query: &HashMap<&str, u64>) -> RouteResult {
        let limit = query.get("limit").map_or(50, |limit| *limit as usize);
        if !(1..=100).contains(&limit) {
            return Err(build_invalid_body_error());
        }
        let Some(entries) = self.messages.get(&channel).filter(|_| self.can_read_history) else {
            return Ok(json!([]));
        };
        let mut page: Vec<_> = match query.get("after") {
            Some(after) => entries.range(after + 1..).take(limit).collect(),
            None => entries.iter().rev().take(limit).collect(),
        };
        page.sort_by_key(|(id, _)| std::cmp::Reverse(**id));
        Ok(page.into_iter().map(|(_, message)| self.redact_message(message)).collect())
    }

    fn create_message(&mut self, channel: u64, body: &Value) -> RouteResult {
        let content = body["content"].as_str().unwrap_or_default();
        let allowed = |key: &str| body["allowed_mentions"][key].as_array().cloned();
        let parses = |kind: &str| {
            body.get("allowed_mentions").is_none()
                || allowed("parse").unwrap_or_default().contains(&json!(kind))
        };
        let long_nonce = body["nonce"].as_str().is_some_and(|nonce| nonce.len() > 25);
        if content.chars().count() > 2000
            || long_nonce
            || parses("users") && allowed("users").is_some()
        {
            return Err(build_invalid_body_error());
        }
        if self.channels[&channel]["thread_metadata"]["locked"] == true {
            return Err(Response::from_error(403, 160005, "Thread is locked"));
        }
        let mut earlier = self.messages.values().flat_map(|messages| messages.values());
        if body["enforce_nonce"] == true
            && let Some(first) =
                earlier.find(|message| message.get("nonce") == Some(&body["nonce"]))
        {
            return Ok(first.clone());
        }

        let listed = |key, id: &str| allowed(key).unwrap_or_default().contains(&json!(id));
        let mentions = content.split("<@").skip(1).filter_map(|rest| rest.split_once('>'));
        for (mention, _) in mentions {
            let kind = if mention.starts_with('&') { "roles" } else { "users" };
            if parses(kind) || listed(kind, mention.trim_start_matches(['&', '!'])) {
                self.notified_mentions.push(mention.to_owned());
            }
        }
        let mass_mentions =
            ["@everyone", "@here"].into_iter().filter(|mention| content.contains(mention));
        self.notified_mentions
            .extend(mass_mentions.filter(|_| parses("everyone")).map(str::to_owned));

        let id =
            self.add_message(channel, COURIER, json!({"content": content, "nonce": body["nonce"]}));
        let mut thread = id;
        if let Some(metadata) = self.channel_mut(channel).get_mut("thread_metadata") {
            metadata["archived"] = false.into();
            thread = channel;
        }
        if content.contains(&format!("<@{ORACLE}>")) {
            let steps =
                self.script.iter().map(|(delay, step)| (self.now + delay, thread, step.clone()));
            self.scheduled_steps.extend(steps);
        }
        Ok(self.messages[&channel][&id].clone())
    }
}
