//! MCP prompts: message templates whose arguments the user supplies in the client.

use rmcp::ErrorData;
use rmcp::model::{self, GetPromptResult, JsonObject, PromptArgument, PromptMessage, Role};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::arguments::{InvalidArgumentsError, ParameterSchema};

type PromptRenderer = dyn Fn(JsonObject) -> Result<String, InvalidArgumentsError> + Send + Sync;

pub struct Prompt {
    pub(super) definition: model::Prompt,
    render: Box<PromptRenderer>,
}

impl Prompt {
    /// `render` returns the user message. `Args` is coerced and validated like a tool's arguments.
    pub fn new<Args: DeserializeOwned + JsonSchema>(
        name: &str,
        title: &str,
        description: &str,
        render: impl Fn(Args) -> String + Send + Sync + 'static,
    ) -> Prompt {
        let parameters = ParameterSchema::from_type::<Args>();
        let arguments = parameters.iter_properties().map(|(name, schema)| {
            let mut argument =
                PromptArgument::new(name).with_required(parameters.is_required(name));
            argument.description = schema["description"].as_str().map(str::to_owned);
            argument
        });
        let definition = model::Prompt::new(name, Some(description), Some(arguments.collect()));
        let render = move |arguments| {
            parameters.reject_unknown_arguments(&arguments)?;
            parameters.parse_arguments(arguments).map(&render)
        };
        Prompt { definition: definition.with_title(title), render: Box::new(render) }
    }

    pub(super) fn render_prompt(
        &self,
        arguments: JsonObject,
    ) -> Result<GetPromptResult, ErrorData> {
        let text = (self.render)(arguments)
            .map_err(|error| ErrorData::invalid_params(error.to_string(), None))?;
        Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]))
    }
}
