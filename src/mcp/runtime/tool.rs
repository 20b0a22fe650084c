//! A tool: its definition, its blocking handler, and the conversion to a `CallToolResult`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use rmcp::model::{self, CallToolResult, ContentBlock, JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::arguments::ParameterSchema;
use super::{ToolContext, schema, transport};

type ToolHandler =
    dyn Fn(&ParameterSchema, JsonObject, &ToolContext) -> Result<String> + Send + Sync;
type IsLocal = dyn Fn(&ParameterSchema, JsonObject) -> bool + Send + Sync;
type ErrorSerializer = dyn Fn(&Error) -> serde_json::Result<String> + Send + Sync;

pub struct Tool {
    pub(super) name: &'static str,
    title: &'static str,
    description: String,
    parameters: ParameterSchema,
    output_schema: JsonObject,
    annotations: ToolAnnotations,
    ignores_unknown_arguments: bool,
    pub(super) has_local_attempt: bool,
    handler: Box<ToolHandler>,
    is_local: Option<Box<IsLocal>>,
    error_serializer: Option<Box<ErrorSerializer>>,
}

impl Tool {
    /// Creates a tool annotated as read-only and closed-world. `Args` and `Output` must be structs.
    /// An error is returned as its chain of causes, with `isError` set.
    pub fn new<Args, Output>(
        name: &'static str,
        title: &'static str,
        description: impl Into<String>,
        handler: impl Fn(Args, &ToolContext) -> Result<Output> + Send + Sync + 'static,
    ) -> Tool
    where
        Args: DeserializeOwned + JsonSchema,
        Output: Serialize + JsonSchema,
    {
        Tool {
            name,
            title,
            description: description.into(),
            parameters: ParameterSchema::from_type::<Args>(),
            output_schema: schema::generate_output_schema::<Output>(),
            annotations: ToolAnnotations::new()
                .read_only(true)
                .destructive(false)
                .idempotent(true)
                .open_world(false),
            ignores_unknown_arguments: false,
            handler: Box::new(move |parameters, arguments, context| {
                Ok(serde_json::to_string(&handler(
                    parameters.parse_arguments(arguments)?,
                    context,
                )?)?)
            }),
            has_local_attempt: false,
            is_local: None,
            error_serializer: None,
        }
    }

    /// Marks the tool as using the network. Its calls are canceled when the client disconnects.
    pub fn with_open_world_hint(mut self) -> Tool {
        self.annotations = self.annotations.open_world(true);
        self
    }

    /// Calls of an open-world tool whose arguments satisfy `predicate` are scheduled as local calls.
    pub fn run_locally_if<Args: DeserializeOwned + 'static>(
        mut self,
        predicate: fn(&Args) -> bool,
    ) -> Tool {
        // Invalid arguments are rejected without a request.
        self.is_local = Some(Box::new(move |parameters, arguments| {
            parameters.parse_arguments(arguments).ok().is_none_or(|arguments| predicate(&arguments))
        }));
        self
    }

    /// A call that would queue for the network first runs as a local call. If it needs a request,
    /// the handler must cancel its `is_local_only` token, and the call is then queued.
    pub fn with_local_attempt(mut self) -> Tool {
        self.has_local_attempt = true;
        self
    }

    /// Marks the tool as neither read-only nor idempotent, for example because it posts a message.
    pub fn with_write_hint(mut self) -> Tool {
        self.annotations = self.annotations.read_only(false).idempotent(false);
        self
    }

    /// Marks the tool as able to overwrite or delete data.
    pub fn with_destructive_hint(mut self) -> Tool {
        self.annotations = self.annotations.destructive(true);
        self.with_write_hint()
    }

    /// Accepts unknown arguments. The handler must report [`ToolContext::unknown_arguments`].
    pub fn with_unknown_arguments_ignored(mut self) -> Tool {
        self.ignores_unknown_arguments = true;
        self
    }

    /// Reports every error, including invalid arguments and panics, as a JSON object. Clients
    /// validate it against the output schema, so the fields of `ErrorBody` are added to that.
    pub fn with_structured_errors<ErrorBody: Serialize + JsonSchema>(
        mut self,
        to_error_body: impl Fn(&Error) -> ErrorBody + Send + Sync + 'static,
    ) -> Tool {
        schema::widen_schema(
            &mut self.output_schema,
            &schema::generate_output_schema::<ErrorBody>(),
        );
        self.error_serializer =
            Some(Box::new(move |error| serde_json::to_string(&to_error_body(error))));
        self
    }

    pub(super) fn uses_network(&self, arguments: &JsonObject) -> bool {
        self.annotations.open_world_hint == Some(true)
            && !self
                .is_local
                .as_ref()
                .is_some_and(|is_local| is_local(&self.parameters, arguments.clone()))
    }

    pub(super) fn to_definition(&self) -> model::Tool {
        model::Tool::new(self.name, self.description.clone(), self.parameters.to_published_schema())
            .with_title(self.title)
            .with_raw_output_schema(Arc::new(self.output_schema.clone()))
            .with_annotations(self.annotations.clone())
    }

    pub(super) fn call_handler(
        &self,
        arguments: JsonObject,
        mut call: ToolContext,
    ) -> CallToolResult {
        if self.ignores_unknown_arguments {
            call.unknown_arguments = self.parameters.find_unknown_arguments(&arguments).collect();
        } else if let Err(error) = self.parameters.reject_unknown_arguments(&arguments) {
            return self.build_error_result(&error.into());
        }
        let result =
            catch_unwind(AssertUnwindSafe(|| (self.handler)(&self.parameters, arguments, &call)));
        match result {
            Ok(Ok(json)) => {
                let mut content = vec![ContentBlock::text(json)];
                content.extend(call.into_images());
                transport::mark_result_structured(CallToolResult::success(content))
            }
            Ok(Err(error)) => self.build_error_result(&error),
            Err(_) => self.build_error_result(&anyhow!(
                "{} hit a bug or a corrupt file and panicked; if `byr-mcp doctor` finds nothing, \
                 please report it with the server's log",
                self.name
            )),
        }
    }

    pub(super) fn build_error_result(&self, error: &Error) -> CallToolResult {
        let to_error_result = |text| CallToolResult::error(vec![ContentBlock::text(text)]);
        match self.error_serializer.as_ref().map(|serialize| serialize(error)) {
            Some(Ok(json)) => transport::mark_result_structured(to_error_result(json)),
            _ => to_error_result(format!("{error:#}")),
        }
    }
}
